"""Crashes, full disks, races and closed pipes, in real processes."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import FASTPERC, ROOT, assert_same, blobs, process, python, table, write

from fastperc import DataError, Model, Trainer, notices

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
import fastperc.run, numba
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
    "action", ["Model.load('new.npz').save('model.npz')", "Trainer(epochs=2).fit('data.csv')"], ids=["model", "cache"]
)
def test_kill_9_at_every_file_operation(action):
    Trainer(epochs=1).fit(X, Y).save("model.npz")
    Trainer(epochs=2).fit(X, Y).save("new.npz")
    result = python(KILLED_AT_EACH_STEP.replace("ACTION", action))
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 5
    assert_same(Trainer(epochs=2).fit("data.csv"), Model.load("new.npz"))
    assert not litter()


def test_a_full_disk_spares_the_run_and_the_earlier_model():
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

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
        notices.watchers.clear()

    monkeypatch.setattr(notices, "watchers", [append])
    with pytest.raises(DataError, match="changed while it was being read"):
        Trainer().fit("data.csv")
    assert Trainer().fit("data.csv").history[0].rows == 3001


@pytest.mark.parametrize("command", ["predict model.npz data.csv --scores", "train data.csv --epochs 100000"])
def test_a_closed_pipe_ends_quietly(command):
    Trainer().fit("data.csv").save("model.npz")
    run = launch(command)
    run.stdout.close()
    errors = run.stderr.read()
    assert run.wait(60) == 128 + signal.SIGPIPE
    assert "Error" not in errors


@pytest.mark.parametrize("earlier", [False, True])
def test_ctrl_c_keeps_the_finished_epochs_and_any_earlier_model(earlier):
    if earlier:
        write("model.npz", "earlier")
    run = launch(
        "train data.csv --epochs 10000000 -o model.npz", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    for _ in range(5):
        run.stdout.readline()
    run.send_signal(signal.SIGINT)
    _, errors = run.communicate(timeout=60)
    assert run.returncode == 130
    assert "Traceback" not in errors
    model = Model.load("model.interrupted.npz" if earlier else "model.npz")
    assert_same(model, Trainer(epochs=len(model.history)).fit(X, Y))
    assert not earlier or Path("model.npz").read_text() == "earlier"


PAST_A_LIMIT = {
    "columns": (lambda: ("0," * 1_000_001 + "1\n") * 2, "limit is 1,000,000"),
    "classes": (lambda: "label,a\n" + "".join(f"c{n},1\n" for n in range(10_001)) * 3, "over 10,000"),
    "categories": (
        lambda: "label,a\n" + "".join(f"{n % 2},c{max(0, n - 3000)}\n" for n in range(1_004_000)),
        "over 1,000,000",
    ),
    "index": (lambda: "1 4294967297:1\n", "134,217,727"),
    "weights": (lambda: "".join(f"{n % 9} 134217727:1\n" for n in range(99)), "536,870,912"),
    "line": (lambda: "a" * (70 << 20), "no line end"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(limit):
    make, mention = PAST_A_LIMIT[limit]
    write("big.txt", make())
    env = os.environ | {"POLARS_MAX_THREADS": "2"}  # each thread's stack counts towards the cap
    result = process(
        "train big.txt --threads 2",
        env=env,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
    )
    assert result.returncode == 1
    assert result.stderr.startswith("Error: big.txt")
    assert mention in result.stderr
