"""Each fast path on and off. One that buys less than 1.3x on every job does not earn its code."""

from functools import partial
from unittest.mock import patch

import numpy as np

from fastperc import Model, Trainer
from fastperc.base.arrays import Array
from fastperc.learners.linear import fast_paths
from scripts.bench import samples
from scripts.bench.harness import clock, heading, race, row
from scripts.bench.mnist import digits


def _without(test: str, trainer: Trainer, X: Array, y: Array) -> Model:
    with patch.object(fast_paths, test, return_value=False):
        return trainer.fit(X, y)


def paths() -> None:
    X, y, floats, *_ = digits()
    noisy = floats + np.random.default_rng(0).normal(0, 0.01, floats.shape)
    jobs = [
        ("int16 weights", "fits_int16", "MNIST, textbook", Trainer(classic=True), X, y > 4),
        ("", "fits_int16", "MNIST, ten classes", Trainer(), X, y),
        ("Screening", "worth_screening", "MNIST, ten classes", Trainer(), X, y),
        ("", "worth_screening", "MNIST, PA-I", Trainer(rule="pa1", epochs=10), X, y),
        ("The int16 sketch", "worth_sketching", "Noisy float64, ten classes", Trainer(scale="common"), noisy, y),
        ("", "worth_sketching", "Noisy float64, textbook", Trainer(classic=True), noisy, y > 4),
        ("", "worth_sketching", "100 classes", Trainer(epochs=10), *samples.dense(50_000, 100, 100)),
    ]
    heading("Fast paths", "Path", "Job", "On", "Off", "Gain")
    for path, test, job, trainer, rows, labels in jobs:
        contenders = {"on": partial(trainer.fit, rows, labels), "off": partial(_without, test, trainer, rows, labels)}
        for contender in contenders.values():
            contender()  # compiles it
        on, off = (found.seconds for found in race(contenders).values())
        row(path, job, clock(on), clock(off), f"{off / on:.2f}x")
