"""The Python door: from rows in any form to a `Run` or a `Model`."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fastperc.base.arrays import Array
from fastperc.base.notes import log, note
from fastperc.errors import SettingsError, prefix_errors
from fastperc.features.dataset import Dataset
from fastperc.features.pipeline import announce
from fastperc.learners.linear.state import Initial
from fastperc.model.model import Model, computed, later_rows
from fastperc.model.record import Record
from fastperc.settings import Settings, checked, resumed
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_training
from fastperc.training.giveaway import giveaway_notes
from fastperc.training.run import Run
from fastperc.training.setup import Job, set_up

if TYPE_CHECKING:
    from distributed import Client

_STREAM_HISTORY = 100  # epochs that `partial_fit` keeps the statistics of


class Trainer:
    """Trains classifiers with the given settings.

    Args:
        **settings: The CLI's options, with underscores, such as `epochs=10`, `average=False`, `kernel="rbf"` or
            `class_weight="balanced"`. docs/cli.md lists them all.

    Attributes:
        model: What `partial_fit` has learned so far.

    Example:
        model = Trainer().fit("train.csv", "species", test="test.csv")
        model.predict("new.csv")
    """

    def __init__(self, **settings: object) -> None:
        self._given = checked(settings)  # how they go together is checked later: a resumed model adds its own
        self.model: Model | None = None

    def fit(self, X: object, y: object = None, **options: Any) -> Model:
        """Train for all epochs, and return the model. It takes the same arguments as `start`, and changes none."""
        return self.start(X, y, **options).finish()

    def partial_fit(self, X: object, y: object = None, **options: Any) -> Model:
        """Train for one more epoch, on these rows, and return the model so far. The arguments are as for `start`.

        Scaling follows the rows as they come, and they may bring new classes, categories and words. If the first
        rows have a single class, pass `classes`.
        """
        options = {"resume": self.model, "stream": True} | options
        self.model = Trainer(**self._given | {"epochs": 1}).fit(X, y, **options)
        return self.model

    def start(
        self,
        X: object,
        y: object = None,
        *,
        test: object = None,
        validation: object = None,
        sample_weight: object = None,
        resume: Model | str | os.PathLike[str] | None = None,
        classes: Sequence[object] | None = None,
        initial: tuple[Array | None, ...] | None = None,
        train_accuracy: bool = False,
        stream: bool = False,
        client: Client | None = None,
    ) -> Run:
        """Read the rows, fit the features, and return a run to step through.

        Args:
            X: An array, a SciPy sparse matrix, a frame, a Dask collection, a path, a glob or a `Source`.
            y: The labels or, for a frame or file, their column. Without it, that column is guessed.
            test: Rows to measure after each epoch: `(X, y)`, or a frame or file that holds its labels.
            validation: Rows to stop and calibrate by, in the same form.
            sample_weight: A weight for each row or, for a frame or file, their column.
            resume: A model, or its path, to go on from.
            classes: Classes that these rows may lack.
            initial: `(coef, intercept)` to start from.
            train_accuracy: Also measure the training rows after each epoch.
            stream: Treat the rows as one batch of a stream, as `partial_fit` does.
            client: A Dask client to train on.

        Raises:
            DataError, SettingsError, ModelError: With what was found, where, and what to do.
        """
        earlier = None if resume is None else _as_model(resume)
        settings = resumed(earlier.settings, self._given) if earlier else Settings.of(**self._given)
        if initial is not None and (earlier or settings.kernel or not isinstance(initial, tuple) or len(initial) < 2):
            raise SettingsError("initial takes a pair, (coef, intercept), and goes with neither resume nor a kernel.")
        given = Input.of(X, y, sample_weight)
        known = earlier.schema if earlier else None
        classes = () if classes is None else classes
        if client is not None or hasattr(X, "dask") or hasattr(given.source.paths, "dask"):
            from fastperc.cluster.loading import load_shards

            loaded = load_shards(client, given, settings, known, classes, validation is not None)
        else:
            loaded = load_training(given, settings, known, classes)

        if earlier and stream and len(earlier.history) >= _STREAM_HISTORY:
            earlier = replace(earlier, history=earlier.history[1 - _STREAM_HISTORY :])
        job = Job(self._given, earlier, initial and Initial(*initial), validation is not None, stream)  # type: ignore[arg-type]
        with prefix_errors(loaded.summaries[0].name):
            setup = set_up(job, loaded.schema, loaded.examples, settings)
        announce(setup.whole.first(lambda data: data.features.report(data.examples, training=True)))
        if log.isEnabledFor(logging.INFO) and not earlier:  # only then would anyone hear of it
            for message in loaded.examples.first(giveaway_notes):
                note(message)
        test_rows, validation_rows = (_other_rows(setup.start, given, rows) for rows in (test, validation))
        return Run(setup, test_rows, validation_rows, train_accuracy, sources=loaded.summaries)

    def __repr__(self) -> str:
        return f"Trainer({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"


def _as_model(resume: object) -> Model:
    if not isinstance(resume, Model | str | os.PathLike):
        raise SettingsError(f"resume takes a Model or its path, not a {type(resume).__name__}.")
    return resume if isinstance(resume, Model) else Model.load(resume)


def _other_rows(start: Record, training: Input, rows: object) -> Dataset | None:
    if rows is None:
        return None
    if training.matrix is None and isinstance(rows, str | os.PathLike):
        rows = training.source.alike(rows)
    given = Input.of(*map(computed, rows if isinstance(rows, tuple) else [rows]))
    settings = replace(start.settings, memory=start.settings.memory and start.settings.memory // 4)
    return later_rows(start.schema, start.features, given, True, settings)


Trainer.__module__ = "fastperc"  # the name by which pickles find it
