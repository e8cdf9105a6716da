"""The Python door: from rows in any form to a `Run` or a `Model`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fastperc.arrays import Array
from fastperc.data.dataset import Dataset
from fastperc.data.loading import Given, load_like, load_training, tell
from fastperc.errors import SettingsError
from fastperc.settings import Settings, checked, resumed

if TYPE_CHECKING:  # these bring Numba, which the CLI imports on another thread while the rows are read
    from fastperc.model import Model
    from fastperc.run import Run


class Trainer:
    """`Trainer(epochs=30, ...).fit(X, y)`. The keywords are the CLI's options; see docs/python.md."""

    def __init__(self, **settings: Any) -> None:
        self._given = checked(settings)  # how they go together is checked later: a resumed model adds its own
        self.model: Model | None = None  # what `partial_fit` has learned so far

    def fit(self, X: Any, y: Any = None, **options: Any) -> Model:
        """Train for all epochs. It takes the same arguments as `start`."""
        return self.start(X, y, **options).finish()

    def partial_fit(self, X: Any, y: Any = None, **options: Any) -> Model:
        """One more epoch, on these rows, after those of earlier calls."""
        self.model = Trainer(**self._given | {"epochs": 1}).fit(X, y, **{"resume": self.model} | options)
        return self.model

    def start(
        self,
        X: Any,
        y: Any = None,
        *,
        test: Any = None,
        validation: Any = None,
        sample_weight: Any = None,
        resume: Model | str | os.PathLike[str] | None = None,
        classes: Sequence[Any] | None = None,
        initial: tuple[Array, Array] | None = None,
        train_accuracy: bool = False,
        client: Any = None,
    ) -> Run:
        """Read the rows and return a run to step through.

        `X` is an array, a SciPy sparse matrix, a frame, a Dask collection, a path or a `Source`. With a
        frame or a file, `y` and `sample_weight` may name columns. `test` and `validation` are `(X, y)`,
        or a frame or file with its labels in it. `classes` adds classes that these rows lack, `initial`
        is a `(coef, intercept)` to start from, `train_accuracy` measures that too after each epoch, and
        `client` is a Dask client to train on.
        """
        earlier = None if resume is None else _as_model(resume)
        classes = () if classes is None else classes
        settings = resumed(earlier.settings, self._given) if earlier else Settings.of(**self._given)
        given, schema = Given(X, y, sample_weight), earlier.schema if earlier else None
        if initial is not None and (earlier or settings.kernel or not isinstance(initial, tuple) or len(initial) < 2):
            raise SettingsError("initial takes a pair, (coef, intercept), and goes with neither resume nor a kernel.")
        if client is not None or hasattr(X, "dask"):
            from fastperc.shards import load_shards

            data: Any = load_shards(client, given, settings, schema, classes, validation is not None)
        else:
            data = load_training(given, settings, schema, classes)
        tell(data)
        others = [None if rows is None else _other_rows(data, given, rows, settings) for rows in (test, validation)]
        from fastperc.linear import Initial
        from fastperc.run import Run

        return Run(settings, data, others[0], others[1], earlier, initial and Initial(*initial), train_accuracy)

    def __repr__(self) -> str:
        return f"Trainer({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"


def _as_model(resume: Any) -> Model:
    from fastperc.model import Model

    if not isinstance(resume, Model | str | os.PathLike):
        raise SettingsError(f"resume takes a Model or its path, not a {type(resume).__name__}.")
    return resume if isinstance(resume, Model) else Model.load(resume)


def _other_rows(data: Any, training: Given, rows: Any, settings: Settings) -> Dataset:
    source = training.source()
    if source is not None and isinstance(rows, str | os.PathLike):
        rows = source.alike(rows)
    given = Given(*rows) if isinstance(rows, tuple) else Given(rows)
    return tell(load_like(data.schema, given, True, settings.memory and settings.memory // 4, threads=settings.threads))
