import os
from functools import partial
from pathlib import Path

import pytest
from helpers import assert_same, blobs, libsvm, posix, python, table, text_of, write

from fastperc import Source, Trainer

trainer = partial(Trainer, features="plain")
X, Y = blobs()


def train(path="a/train.csv", **options):
    run = trainer(epochs=2).start(Source(path, **options))
    return run.sources[0].cache, run.finish()


def entries():
    return list(Path("a/.fastperc_cache").glob("*/[0-9a-f]*"))


@pytest.fixture(autouse=True)
def source(in_empty_folder):
    write("a/train.csv", table(X, Y))


@pytest.mark.parametrize("content", [table(X, Y), libsvm(X, Y)], ids=["csv", "libsvm"])
def test_miss_hit_and_off_give_one_model(content):
    write("a/train.csv", content)
    states, models = zip(train(cache=False), train(), train(), strict=True)
    assert states == ("off", "miss", "hit")
    assert_same(models[0], models[1])
    assert_same(models[0], models[2])


def test_an_edit_that_keeps_size_and_time_replaces_the_entry():
    train()
    train(ignore="x0")
    before = os.stat("a/train.csv")
    write("a/train.csv", table(X, (Y + 1) % 3))
    os.utime("a/train.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.path.getsize("a/train.csv") == before.st_size
    assert_same(train()[1], trainer(epochs=2).fit(X, (Y + 1) % 3))
    assert len(entries()) == 1


def test_namesakes_and_other_options_have_their_own_entries(monkeypatch):
    write("b/train.csv", table(X[:, 1:], Y))
    monkeypatch.setenv("FASTPERC_CACHE_DIR", "shared")
    for state in ("miss", "hit"):
        found = [train(), train("b/train.csv"), train(ignore="x0,x1")]
        assert [(cache, model.schema.numeric) for cache, model in found] == [(state, 7), (state, 6), (state, 5)]
    assert not entries()
    for j in range(7):
        train(ignore=f"x{j}")
    assert len(list(Path("shared").glob("*/*"))) == 4 + 1


@pytest.mark.parametrize("name", ["1.npy", "2.npy", "3.npy", "entry.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9] + b"7" * 9, lambda b: b.replace(b"e", b"f")],
)
def test_a_damaged_entry_is_rewritten(name, damage):
    _, expected = train()
    file = entries()[0] / name
    file.write_bytes(damage(file.read_bytes()))
    (first, model), (second, _) = train(), train()
    assert (first, second) == ("miss", "hit")
    assert_same(model, expected)


def test_an_unwritable_folder_trains_all_the_same():
    state, model = train(cache_dir="a/train.csv/below")
    assert state == "unwritable"
    assert_same(model, train()[1])


@posix
def test_only_the_owner_can_read_it():
    train()
    assert not any(path.stat().st_mode & 0o077 for path in [entries()[0], *entries()[0].iterdir()])


def test_a_hit_needs_no_polars():
    train()
    code = "import sys, fastperc; fastperc.Trainer().fit('a/train.csv'); print('polars' in sys.modules)"
    assert python(code).stdout == "False\n"


def test_list_and_clear_touch_nothing_else(cli):
    train()
    train(write("a/other.csv", text_of(table(X, Y))))
    write("a/.fastperc_cache/my-notes/keep.txt", "mine")
    assert "train.csv   120" in cli("cache list").out
    assert cli("cache clear a/other.csv").out.startswith("Deleted 1 cached table,")
    assert cli("cache clear").out.startswith("Deleted 1 cached table,")
    assert cli("cache list").out.startswith("0 cached tables")
    assert [path.name for path in Path("a/.fastperc_cache").glob("*/*")] == ["keep.txt"]


def test_another_threshold_hits_the_same_entry():
    train()
    assert trainer(threshold=0).start("a/train.csv").sources[0].cache == "hit"


def test_typed_columns_come_back_from_the_cache_without_polars():
    rows = [[f"2020-01-{n % 28 + 1:02}", f"${n % 9}.50", "abc"[n % 3], n % 2] for n in range(60)]
    write("a/train.csv", [["day", "price", "shop", "label"], *rows])
    assert_same(train()[1], train()[1])
    code = "import sys, fastperc; fastperc.Trainer().fit('a/train.csv'); print('polars' in sys.modules)"
    assert python(code).stdout == "False\n"


def test_many_files_hold_no_descriptors():
    pytest.importorskip("resource")
    for n in range(80):
        write(f"parts/{n}.csv", "a,b,label\n" + f"{n}.1,x,0\n0.3,y,1\n" * 1100)
    code = "import resource, fastperc; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
    code += "for _ in range(2): print(fastperc.Trainer(features='plain').start('parts/*.csv').sources[-1].cache)"
    assert python(code).stdout == "miss\nhit\n"
