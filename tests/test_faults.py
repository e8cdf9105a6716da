"""Crashes, full disks, races and closed pipes, in real processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import FASTPERC, ROOT, assert_same, blobs, capped, linux, posix, process, python, table, write

from fastperc import DataError, Model, Trainer
from fastperc.base import digests, files, notes, system
from scripts.examples import animals

X, Y = blobs(3000)


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    write("data.csv", table(X, Y))


def litter():
    return list(Path().rglob(".fastperc-draft-*"))


def launch(args, **options):
    return subprocess.Popen(
        [*FASTPERC, *args.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


KILLED_AT_EACH_STEP = """
import os, signal, sys
import fastperc.training.run, filelock, numba
from fastperc import Model, Trainer
import numpy as np
old = Model.load("model.npz")
old.predict(np.zeros((1, 7)))
for step in range(1, 1000):
    if not (child := os.fork()):
        left = [step]
        def hook(event, args):
            on_a_file = event in ("open", "os.mkdir", "os.rename", "os.rmdir", "os.remove", "fcntl.flock")
            if on_a_file and "site-packages" not in str(args[0]):
                left[0] -= 1
                if not left[0]:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        ACTION
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL), status
    assert len(Model.load("model.npz").history) in (1, 2)
    if not status:
        break
print(step)
"""


@pytest.mark.parametrize(
    "action",
    ["Model.load('new.npz').save('model.npz')", "Trainer(epochs=2, features='plain').fit('data.csv')"],
    ids=["model", "cache"],
)
@posix
def test_kill_9_at_every_file_operation(action):
    Trainer(epochs=1).fit(X, Y).save("model.npz")
    Trainer(epochs=2).fit(X, Y).save("new.npz")
    result = python(KILLED_AT_EACH_STEP.replace("ACTION", action))
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 5
    assert_same(Trainer(epochs=2, features="plain").fit("data.csv"), Model.load("new.npz"))
    assert not litter()


@posix
def test_a_full_disk_spares_the_run_and_the_earlier_model():
    no_room = capped("RLIMIT_FSIZE", 2000)
    assert "cache not writable" in process("train data.csv", preexec_fn=no_room, check=True).stderr
    write("model.npz", "earlier")
    result = process("train data.csv -o model.npz", preexec_fn=no_room)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Cannot write model.npz")
    assert Path("model.npz").read_text() == "earlier"
    assert not litter()


def test_eight_first_runs_at_once_then_a_truncated_kernel_cache():
    env, command = (os.environ | {"NUMBA_CACHE_DIR": "kernels"}, "train data.csv --classic --epochs 2 --threshold")
    runs = [launch(f"{command} {n % 2} -o {n}.npz", env=env) for n in range(8)]
    assert any("Compiling" in err for _, err in [run.communicate(timeout=280) for run in runs])
    for n in range(8):
        assert_same(Model.load(f"{n}.npz"), Trainer(classic=True, epochs=2, threshold=n % 2).fit(X, Y))
    assert not litter()
    second = process(f"{command} 0", env=env, check=True).stderr
    assert "Compiling" not in second
    assert "cache hit" in second
    for file in Path("kernels").rglob("fastperc.kernels.*"):
        os.truncate(file, file.stat().st_size // 2)
    assert "Compiling" in process(f"{command} 0 -o again.npz", env=env, check=True).stderr
    assert_same(Model.load("again.npz"), Model.load("0.npz"))
    assert "Compiling" not in process(f"{command} 0", env=env, check=True).stderr


def test_an_upgrade_of_one_helper_never_runs_stale_code():
    shutil.copytree(ROOT / "fastperc", "fastperc")  # `python -m` finds this copy first
    env, command = (os.environ | {"NUMBA_CACHE_DIR": "kernels"}, "train data.csv --classic --epochs 1 --threshold 0 -o")
    process(f"{command} old.npz", env=env, check=True)
    rules = Path("fastperc/kernels/rules.py")
    rules.write_text(rules.read_text().replace("return 1.0", "return 2.00"))
    process(f"{command} new.npz", env=env, check=True)
    np.testing.assert_array_equal(Model.load("new.npz").coef, 2 * Model.load("old.npz").coef)


@linux
def test_with_no_writable_home_kernels_are_kept_in_a_private_temporary_folder():
    os.mkdir("temp")
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": os.path.abspath("data.csv/home"), "TMPDIR": os.path.abspath("temp")}
    compiled = ["Compiling" in process("train data.csv --classic", env=env, check=True).stderr for _ in range(2)]
    assert compiled == [True, False]
    (folder,) = Path("temp").glob("fastperc-*")
    folder.chmod(0o777)  # others could have planted code now
    assert "Compiling" in process("train data.csv --classic", env=env, check=True).stderr


def test_a_source_that_changes_while_it_is_read(monkeypatch):
    def append(*_):
        with open("data.csv", "a") as file:
            file.write("0,1,1,1,1,1,1,1\n")
        notes.watchers.clear()

    monkeypatch.setattr(notes, "watchers", [append])
    with pytest.raises(DataError, match="changed while it was being read"):
        Trainer().fit("data.csv")
    assert Trainer().fit("data.csv").history[0].rows == 3001


@pytest.mark.parametrize("command", ["predict model.npz data.csv --scores", "train data.csv --epochs 100000"])
def test_a_closed_pipe_ends_quietly(command):
    Trainer().fit("data.csv").save("model.npz")
    run = launch(command)
    run.stdout.close()
    errors = run.stderr.read()
    assert run.wait(60) == 141
    assert "Error" not in errors


INTERRUPTED = """
import signal, sys, threading
from fastperc import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
show = cli.reporting.say
def say(line=""):
    if line.split()[:1] == ["3"]:
        threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
    show(line)
cli.reporting.say = say
sys.argv[1:] = "train data.csv --features plain --epochs 10000000 -o model.npz".split()
cli.run()
"""


@pytest.mark.parametrize("earlier", [False, True])
def test_ctrl_c_keeps_the_finished_epochs_and_any_earlier_model(earlier):
    if earlier:
        write("model.npz", "earlier")
    run = python(INTERRUPTED)
    assert run.returncode == 130
    assert "Traceback" not in run.stderr
    model = Model.load("model.interrupted.npz" if earlier else "model.npz")
    assert_same(model, Trainer(epochs=len(model.history)).fit(X, Y))
    assert not earlier or Path("model.npz").read_text() == "earlier"


PAST_A_LIMIT = {
    "columns": (lambda: ("0," * 1_000_001 + "1\n") * 2, "limit is 1,000,000"),
    "classes": (lambda: "label,a\n" + "".join(f"c{n},1\n" for n in range(10_001)) * 3, "over 10,000"),
    "categories": (
        lambda: "label,a\n" + "".join(f"{n % 2},c{n // 3}\n" for n in range(3_004_000)),
        "over 1,000,000",
    ),
    "index": (lambda: "1 4294967297:1\n", "134,217,727"),
    "weights": (lambda: "".join(f"{n % 9999} {n + 50}:1\n" for n in range(60_000)), "536,870,912"),
    "line": (lambda: "a" * (70 << 20), "no line end"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
@linux
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(limit):
    make, mention = PAST_A_LIMIT[limit]
    write("big.txt", make())
    env = os.environ | {"POLARS_MAX_THREADS": "2"}  # each thread's stack counts towards the cap
    result = process(
        "train big.txt --threads 2",
        env=env,
        preexec_fn=capped("RLIMIT_DATA", 10**9),
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Error: big.txt")
    assert mention in result.stderr


@pytest.mark.parametrize("folder", ["tables", "kernels"])
def test_editing_any_source_file_that_shapes_a_cache_retires_it(folder, monkeypatch):
    shutil.copytree(ROOT / "fastperc", "fastperc")
    monkeypatch.setattr(digests, "PACKAGE", Path("fastperc"))
    version = digests.code_version.__wrapped__
    shaping = [path for top in (folder, "base") for path in Path("fastperc", top).rglob("*.py")]
    assert any(len(path.parts) > 3 for path in shaping)
    for path in shaping:
        before = version(folder)
        path.write_text(path.read_text() + "#")
        assert version(folder) != before, path


def test_an_edited_reader_misses_the_cache():
    shutil.copytree(ROOT / "fastperc", "fastperc")  # `python -m` finds this copy first
    command = "train data.csv --classic --epochs 1"
    assert ["cache hit" in process(command, check=True).stderr for _ in range(2)] == [False, True]
    with open("fastperc/tables/readers/delimited.py", "a") as file:
        file.write("#")
    assert "cache miss" in process(command, check=True).stderr


@pytest.mark.parametrize(
    "change",
    [
        "del numba.core.compiler.CompileResult._rebuild",
        "del numba.core.compiler.CompileResult._reduce; numba.core.compiler.CompileResult._rebuild = None",
        "numba.core.caching.NullCache.__setattr__ = lambda *args: None.gone",
        "del numba.core.cpu.CPUTargetOptions",
    ],
    ids=["loading", "saving", "the hook", "the options"],
)
def test_it_still_runs_if_numba_changes_its_internals(change):
    code = f"import numba; {change}; from fastperc.cli import run; run()"
    command = [sys.executable, "-c", code, "train", "data.csv", "--classic", "--threshold", "0", "-o", "model.npz"]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": "kernels"}, check=True, capture_output=True)
    assert_same(Model.load("model.npz"), Trainer(classic=True, threshold=0).fit(X, Y))


def test_another_hosts_draft_is_left_alone_until_it_is_old(monkeypatch):
    """Its lock is free here, as it would be on a network drive."""
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(files.platform, "node", lambda: "another host")
        theirs = Path(files._own_prefix() + "1")
    ours = Path(files._own_prefix() + "2")
    theirs.mkdir()
    ours.mkdir()
    with files.draft_folder(Path()) as live:
        files.sweep(Path())
        assert (theirs.exists(), ours.exists(), live.exists()) == (True, False, True)
    os.utime(theirs, (0, 0))
    files.sweep(Path())
    assert not litter()


@pytest.mark.parametrize(
    ("listing", "contents"),
    [
        ("0::/job/step", {"job/memory.max": "7000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/job",
            {
                "memory/job/step/memory.limit_in_bytes": "7000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_the_limits_of_the_process_own_cgroup_count(monkeypatch, listing, contents):
    for name, content in contents.items():
        write(f"cgroup/{name}", content)
    monkeypatch.setattr(system, "_PROC_CGROUP", Path(write("listing", listing)))
    monkeypatch.setattr(system, "_CGROUP_ROOT", Path("cgroup"))
    monkeypatch.setattr(system, "_cpu_quota", system._cpu_quota.__wrapped__)
    assert (system.usable_memory(), system.cores()) == (7000, 1)


@linux
def test_memory_follows_the_features_that_occur_and_the_confusions_that_occur():
    def within_1_gb(command):
        env = os.environ | {"POLARS_MAX_THREADS": "2"}
        result = process(command, env=env, preexec_fn=capped("RLIMIT_DATA", 10**9))
        assert result.returncode == 0, result.stderr
        return result.stdout

    write("wide.svm", "0 5:1\n1 100000000:1\n2 77:1 130000000:2\n" * 2)
    within_1_gb("train wide.svm -o wide.npz --threads 2")
    assert within_1_gb("predict wide.npz wide.svm --threads 2").split() == ["0", "1", "2"] * 2
    assert "feature 100000000" in within_1_gb("inspect wide.npz")
    labels = np.arange(30_000) % 10_000
    write("many.csv", table(np.column_stack([labels % 7, labels % 11]), labels))
    Trainer(epochs=1, features="plain").fit("many.csv").save("many.npz")
    assert "The commonest confusions" in within_1_gb("eval many.npz many.csv --memory 100MB --threads 2")


FORKED = """
import multiprocessing, pandas, polars
from fastperc import FastpercError, Source, Trainer
model = Trainer().fit("mixed.csv")
frames = [pandas.read_csv("mixed.csv"), polars.read_csv("mixed.csv")]
def predict(n):
    try:
        return model.predict(frames[n] if n < 2 else Source("mixed.csv", cache=False)).tolist()
    except FastpercError as error:
        return str(error)
with multiprocessing.get_context("fork").Pool(1) as pool:
    first, second, refusal = pool.map_async(predict, range(3)).get(200)
assert first == second == predict(0)
assert "spawn" in refusal
"""


@posix
def test_frames_are_predicted_after_a_fork_and_files_name_spawn():
    header, *rows = animals(3000)
    extra = [[f"2024-01-{1 + n % 28:02} 10:{n % 60:02}", f"${n % 97}.50"] for n in range(3000)]
    write("mixed.csv", [["when", "price", *header], *(more + row for more, row in zip(extra, rows, strict=True))])
    result = python(FORKED)
    assert result.returncode == 0, result.stderr
