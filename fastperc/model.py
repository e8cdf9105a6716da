"""A trained classifier, and all that can be asked of it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from fastperc import metrics, modelfile
from fastperc.arrays import Array
from fastperc.data.dataset import Dataset
from fastperc.data.loading import Given, load_like, tell
from fastperc.data.reading import as_source, is_frame
from fastperc.errors import DataError, ModelError, SettingsError
from fastperc.linear import LinearState, Plane, empty_like
from fastperc.record import Record
from fastperc.scoring import count_errors, scored_data, scored_matrix, winners


class Model(Record):
    """`X` may be an array, a SciPy sparse matrix, a pandas or Polars frame, a path or a `Source`.

    Files and frames are read by the training schema, so they may hold the label and other columns too.
    """

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        return cls(**vars(modelfile.load(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one pickle-free file. An earlier file at `path` stays whole until this one is."""
        modelfile.save(self, path)

    @property
    def classes(self) -> Array:
        return self.schema.labels.classes

    @property
    def feature_names(self) -> list[str]:
        return self.schema.feature_names(range(self.schema.width))

    @property
    def coef(self) -> Array:
        """The weights for unscaled features: a row per class or, with two classes, one for the second."""
        plane = self._plane()
        return np.multiply(plane.weights, plane.unit, out=empty_like(plane.weights))

    @property
    def intercept(self) -> Array:
        return self._plane().intercept * self._plane().unit

    @property
    def scaled_coef(self) -> Array:
        """The weights for the scaled features, which can be compared with one another."""
        factors = self.state.scaling.factors(self.schema.width)
        return self.coef / factors

    def strongest(self, count: int = 5) -> list[list[tuple[str, float]]]:
        """For each row of `scaled_coef`, the names and weights of its largest non-zero entries."""
        weights = self.scaled_coef
        used = [np.flatnonzero(row) for row in weights]
        tops = [
            some[np.argsort(-np.abs(row[some]), kind="stable")[:count]] for row, some in zip(weights, used, strict=True)
        ]
        names = iter(self.schema.feature_names(np.concatenate(tops)))
        return [[(next(names), float(row[j])) for j in top] for row, top in zip(weights, tops, strict=True)]

    def _plane(self) -> Plane:
        if not isinstance(self.state, LinearState):
            raise ModelError("A kernel model has support rows, not weights.")
        return self.state.plane

    def predict(self, X: Any) -> Array:
        return self._apply(X, lambda scores: self.classes[winners(scores)])

    def decision_function(self, X: Any) -> Array:
        """A score per row and class. With two classes, one per row: over 0 means the second."""
        return self._apply(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict_proba(self, X: Any) -> Array:
        return self._apply(X, self.probabilities())

    def probabilities(self) -> Callable[[Array], Array]:
        if self.calibration is None:
            raise ModelError("This model has no probabilities. Train it with --calibrate (calibrate=True).")
        return self.calibration.probabilities

    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy of `predict`. Without `y`, the labels are in the file or frame."""
        data = self._read(X, y, True)
        return (data.count - count_errors(data, self.state, False, self.settings.threads)) / data.count

    def evaluate(self, X: Any, y: Any = None) -> metrics.Report:
        return metrics.report(self.state, self._read(X, y, True), self.settings.threads)

    def hardest(self, X: Any, y: Any = None, count: int = 10) -> list[metrics.HardRow]:
        """The rows that the model gets most wrong, worst first: the likely label errors."""
        if count < 1:
            raise SettingsError(f"count must be 1 or more, not {count}.")
        data = X if isinstance(X, Dataset) else self._read(X, y, True)
        found = []
        for row, label, predicted, lead in metrics.hardest(self.state, data, count, self.settings.threads):
            table, line = data.locate(row)
            own, other = self.classes[[label, predicted]].tolist()
            found.append(metrics.HardRow(row, table.name, line, own, other, lead))
        return found

    def _read(self, X: Any, y: Any, labelled: bool) -> Dataset:
        settings = self.settings
        return tell(load_like(self.schema, Given(X, y), labelled, settings.memory, threads=settings.threads))

    def _apply(self, X: Any, use: Callable[[Array], Array]) -> Array:
        threads = self.settings.threads
        if is_frame(X) or as_source(X):
            return np.concatenate(
                list(scored_data(self.state, self._read(X, None, False), lambda s, _: use(s), threads))
            )
        if self.schema.categories:
            raise DataError("This model reads text columns. Pass a data frame or a file, not an array.")
        return scored_matrix(self.state, X, self.schema.width, use, threads, not self.settings.kernel)

    def __repr__(self) -> str:
        return f"<Model: {len(self.classes)} classes, {self.schema.width} features, epoch {self.epoch}>"
