"""How often a user waits for the compiler, and the kernels that are compiled ahead."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import FASTPERC, ROOT, STORAGES, blobs, posix, process, python, table, write

from fastperc import Trainer
from fastperc.kernels.usual import JOBS
from scripts.examples import bookings, messages

PIXELS = """
from scripts.mnist_to_csv import mnist
X, y = mnist("train")
"""
EXAMPLES = {
    "crosses": "Trainer().fit('bookings.csv')",
    "plain tables": "[Trainer(features='plain').fit(path).predict(path) for path in glob('plain/*.csv')]",
    "text": "Trainer().fit('messages.csv')",
    "images": PIXELS + "Trainer(features='image', epochs=1).fit(X[:9000], y[:9000]).predict(X[:9])",
    "pixels, two classes": PIXELS + "Trainer(classic=True).fit(X, y > 4).predict(X[:9])",
    "pixels": PIXELS + "Trainer().fit(X, y).predict(X[:9])",
}
UNCALLED = """
from glob import glob
from fastperc import Trainer
from fastperc.kernels import ahead
job = ahead._unseen[{name!r}]
ahead._unseen.clear()
{example}
print([variant for variant in job.variants if variant.types not in variant.kernel.signatures])
print(any(sign in job.variants or sign.signatures for sign in job.signs))
"""


@pytest.fixture
def plain_tables():
    """Of every type of number, dense and sparse, with two classes and with more."""
    write("bookings.csv", bookings(600))
    for n, name in enumerate(["uint8", "int16", "float32", "float64"]):
        X, y = blobs(200, 5, 2 + n % 2)
        rows = [
            [repr(cell) if isinstance(cell, float) else cell for cell in row] for row in table(STORAGES[name](X), y)
        ]
        write(f"plain/{name}.csv", rows)
    for classes in (2, 3):
        shops = [[n % classes, f"shop{n % 150}", 1 + n % 7 if classes == 3 else n // 7 % 2] for n in range(900)]
        write(f"plain/shops{classes}.csv", [["label", "shop", "size"], *shops])
    return sorted(map(str, Path("plain").iterdir()))


@pytest.mark.parametrize("name", JOBS)
def test_what_is_compiled_ahead_is_what_the_job_calls(name, plain_tables):
    write("messages.csv", messages())
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    result = python(UNCALLED.format(name=name, example=EXAMPLES[name]), env=env)
    assert result.stdout.splitlines() == ["[]", "True"], result.stderr


def test_of_many_small_tables_only_two_wait_for_the_compiler(plain_tables):
    env = os.environ | {"NUMBA_CACHE_DIR": "kernels"}
    runs = [f"{path} --features {choice}" for choice in ("auto", "plain") for path in ["bookings.csv", *plain_tables]]
    waits = ["Compiling" in process(f"train {run}", env=env, check=True).stderr for run in runs]
    assert waits[0]
    assert sum(waits) <= 2


@pytest.mark.parametrize("executable", ["python-that-is-absent", "host-program"])
def test_without_a_worker_the_job_compiles_all_by_itself(executable):
    code = f"""
import gc, sys
import numpy as np
from fastperc import Trainer
sys.executable = {executable!r}
X = np.random.default_rng(0).integers(0, 256, (2000, 400), np.uint8)
print(Trainer(classic=True).fit(X, X[:, 0] > 127).score(X, X[:, 0] > 127), gc.isenabled())
"""
    accuracy, collecting = python(code, env=os.environ | {"NUMBA_CACHE_DIR": "kernels"}, check=True).stdout.split()
    assert float(accuracy) > 0.7
    assert collecting == "True"


@pytest.mark.parametrize("rule", ["perceptron", "logistic", "pa1"])
@pytest.mark.parametrize("scale", ["standard", "common"])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_loop_for_small_tables_gives_what_the_specialised_ones_do(rule, scale, classes):
    X, y = blobs(200, 21, classes)
    trainer = Trainer(features="plain", rule=rule, scale=scale, epochs=3)
    general, special = trainer.start(write("table.csv", table(X, y))), trainer.start(X, y)
    assert type(general.learner.parts[0].strategy) is not type(special.learner.parts[0].strategy)
    np.testing.assert_array_equal(general.finish().coef, special.finish().coef)


@posix
def test_ctrl_c_while_compiling_leaves_no_worker_behind():
    write("bookings.csv", bookings(600))
    command = [*FASTPERC, "train", "bookings.csv"]
    with psutil.Popen(command, env=os.environ | {"NUMBA_CACHE_DIR": "kernels"}, stderr=subprocess.DEVNULL) as run:
        while not (workers := run.children()):
            if run.poll() is not None:
                pytest.skip("one core has no workers")
            time.sleep(0.01)
        time.sleep(0.1)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert not any(worker.is_running() for worker in workers)
