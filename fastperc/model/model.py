"""A trained classifier, and all that can be asked of it."""

import io
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.files import replacing
from fastperc.base.parts import Local, Parts
from fastperc.errors import DataError, ModelError, SettingsError, listed, plain, quoted
from fastperc.features.dataset import Dataset
from fastperc.features.pipeline import Features, announce
from fastperc.learners.linear.scorer import LinearScorer
from fastperc.learners.linear.state import LinearState, empty_like
from fastperc.learners.protocol import Scorer
from fastperc.model import file, metrics
from fastperc.model.calibration import Calibration, calibrated
from fastperc.model.reasons import Effect, Explanation, effects, explanations
from fastperc.model.record import Record
from fastperc.model.scoring import errors_and_accuracy, scored_data, scored_matrix, squeezed, winners
from fastperc.settings import Settings
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_like
from fastperc.tables.reading import flattened
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, TEXT, TIME


def computed(rows: object) -> object:
    """A Dask collection in this process's memory. Anything else stays as it is."""
    return rows.compute() if hasattr(rows, "dask") and hasattr(rows, "compute") else rows


def later_rows(
    schema: Schema, features: Features, given: Input, labelled: bool, settings: Settings, keep: Sequence[str] = ()
) -> Dataset:
    """Rows to predict or to test on, read and encoded as the training rows were."""
    examples = load_like(schema, given, labelled, settings.memory, keep, settings.threads)
    data = Dataset(examples, features, settings.threads)
    announce(features.report(examples, training=False))
    return data


class Model(Record):
    """A trained classifier. `Trainer.fit` and `Model.load` give one, and it never changes.

    Wherever a method takes `X`, that is an array, a SciPy sparse matrix, a pandas, Polars or Dask frame, a path,
    a `Source`, a list of dicts, or one row as a dict or a Series. Files and frames are read as the training table
    was, so they may hold the label and other columns too. Where it takes `y`, leave that out if the labels are in
    the file or frame.

    Attributes:
        settings: What it was trained with.
        history: The statistics of each epoch.
        epoch: The number of the epoch whose weights it has.

    Example:
        model = Model.load("model.npz")
        model.predict("new.csv")
    """

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model that this or any earlier release has saved. Raises `ModelError` if the file is not one."""
        try:
            with open(path, "rb") as opened:
                return cls(**vars(file.read(opened, str(path))))
        except OSError as error:
            raise ModelError(f"{path}: {error.strerror}.") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one pickle-free file. An earlier file at `path` stays whole until this one is."""
        with replacing(path) as opened:
            file.write(self, opened)

    def __getstate__(self) -> tuple[bytes, int | None, int | None]:
        """A pickle holds the model file, so that it opens in later releases as the file does."""
        file.write(self, content := io.BytesIO())
        return content.getvalue(), self.settings.threads, self.settings.memory

    def __setstate__(self, state: tuple[bytes, int | None, int | None]) -> None:
        content, threads, memory = state
        record = file.read(io.BytesIO(content), "The pickled model")
        vars(self).update(vars(record), settings=replace(record.settings, threads=threads, memory=memory))

    @property
    def classes(self) -> Array:
        """The labels that it predicts, in the order of its scores and probabilities."""
        return self.schema.labels.classes

    @cached_property
    def scorer(self) -> Scorer:
        return calibrated(self.state, self.calibration)

    @property
    def feature_names(self) -> list[str]:
        """The name of each column of `coef`."""
        if self._used is not None:
            return [self.schema.title(j) for j in range(self.schema.numeric)]
        return self.features.names(self.schema, range(self.features.width))

    @property
    def coef(self) -> Array:
        """The weights for unscaled features: a row per class or, with two classes, one for the second."""
        return self._for_all_columns(self._weights())

    @property
    def intercept(self) -> Array:
        """What is added to the product of `coef` and a row."""
        own = self._linear().intercept * self._linear().unit
        return own if self.calibration is None else own + self.calibration.shift

    @property
    def scaled_coef(self) -> Array:
        """The weights for the scaled features, which can be compared with one another."""
        return self._for_all_columns(self._scaled_weights())

    def strongest(self, count: int = 5) -> list[list[tuple[str, float]]]:
        """For each row of `scaled_coef`, the names and weights of its `count` largest non-zero entries."""
        found = []
        for weights in self._scaled_weights():
            used = np.flatnonzero(weights)
            top = used[np.argsort(-np.abs(weights[used]), kind="stable")[:count]]
            found.append(list(zip(self.features.names(self.schema, top), weights[top].tolist(), strict=True)))
        return found

    def _linear(self) -> LinearScorer:
        if not isinstance(self.state, LinearState):
            raise ModelError("A kernel model has support rows, not weights.")
        return self.state.scorer

    def _weights(self) -> Array:
        linear = self._linear()
        return np.multiply(linear.weights, linear.unit, out=empty_like(linear.weights))

    def _scaled_weights(self) -> Array:
        return self._weights() / self.state.scaling.factors(self.features.width)

    @property
    def _used(self) -> Array | None:
        return self.features.numbers.used if self.features.numbers else None

    def _for_all_columns(self, weights: Array) -> Array:
        if self._used is None:
            return weights
        spread = np.zeros((self.schema.numeric, len(weights)))
        spread[self._used] = weights.T
        return spread.T

    def with_cutoff(self, cutoff: float | None) -> "Model":
        """The model that predicts the second of two classes from this probability on. `None` changes nothing."""
        if cutoff is None:
            return self
        if not isinstance(cutoff, Real) or not 0 < cutoff < 1:
            raise SettingsError(f"--cutoff must be a probability between 0 and 1, not {cutoff!r}.")
        if len(self.classes) != 2:
            raise SettingsError(f"--cutoff needs two classes, and the model has {len(self.classes):,}.")
        # A hair lower, so that a probability of exactly the cut-off counts whatever the rounding.
        log_weights = [math.log(cutoff) - 1e-12, math.log1p(-cutoff)]
        return replace(self, calibration=replace(self.require_calibration(), log_weights=log_weights))

    def predict(self, X: object, cutoff: float | None = None) -> Array:
        """The label of each row, of the training labels' type. For `cutoff`, see `with_cutoff`."""
        return self.with_cutoff(cutoff).apply(X, lambda scores: self.classes[winners(scores)])

    def decision_function(self, X: object) -> Array:
        """A score per row and class. With two classes, one per row: over 0 means the second."""
        return self.apply(X, squeezed)

    def predict_proba(self, X: object) -> Array:
        """A probability per row and class. Raises `ModelError` if the model has none."""
        return self.apply(X, self.require_calibration().probabilities)

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise ModelError("This model has no probabilities. Train it with --calibrate (calibrate=True).")
        return self.calibration

    def score(self, X: object, y: object = None) -> float:
        """The accuracy of `predict`, from 0 to 1."""
        return errors_and_accuracy(self.scorer, Local([self._labelled(X, y)]))[1]

    def evaluate(self, X: object, y: object = None, cutoff: float | None = None) -> metrics.Report:
        """A report with the accuracy, its baseline, AUC, log loss, each class's figures and the confusions."""
        return self.with_cutoff(cutoff).report_on(Local([self._labelled(X, y)]))

    def report_on(self, data: Parts[Dataset]) -> metrics.Report:
        return metrics.report(self.scorer, data, self.schema.labels.names, self.calibration)

    def export(self, path: str | os.PathLike[str], cutoff: float | None = None) -> None:
        """Write the model as ONNX, which needs the `onnx` extra. Raises `ModelError` if ONNX cannot express it."""
        from fastperc.model.export import as_onnx

        content = as_onnx(self.with_cutoff(cutoff))
        with replacing(path) as opened:
            opened.write(content)

    def hardest(self, X: object, y: object = None, count: int = 10) -> list[metrics.HardRow]:
        """The `count` rows that the model gets most wrong, worst first: the likely label errors."""
        if count < 1:
            raise SettingsError(f"count must be 1 or more, not {count}.")
        return metrics.hardest(self.scorer, self._labelled(X, y), count)

    def explain(self, X: object, count: int | None = 3) -> list[Explanation]:
        """For each row, the `count` columns or words that moved its score most; with `None`, all that did."""
        if count is not None and count < 1:
            raise SettingsError(f"count must be 1 or more, not {count}.")
        data = later_rows(self.schema, self.features, Input.of(computed(X)), False, self.settings)
        return list(explanations(self, data, count))

    def importances(self) -> dict[str, float]:
        """By how much each column moves the scores over the training values, the largest first.

        It is empty for a model of an array or of a very wide table; see `strongest` for those, and for words.
        """
        return {effect.column: effect.size for effect in self.column_effects}

    @cached_property
    def column_effects(self) -> list[Effect]:
        """What `importances` ranks, with the change in the scores at each value."""
        return effects(self)

    def _labelled(self, X: object, y: object) -> Dataset:
        return later_rows(self.schema, self.features, Input.of(computed(X), computed(y)), True, self.settings)

    def apply(self, X: object, use: Callable[[Array], Array]) -> Array:
        """`use(scores)` for one stretch of the rows after another, joined."""
        if hasattr(X, "dask") and hasattr(X, "to_delayed"):  # one partition at a time
            whole_rows = X.rechunk({1: -1}) if hasattr(X, "rechunk") else X
            parts = (part.compute() for part in np.array(whole_rows.to_delayed(), object).ravel())
            return np.concatenate([self.apply(part, use) for part in parts if len(part)])
        given, numbers = Input.of(X), self.features.numbers
        if given.matrix is not None and numbers is not None:
            once = isinstance(self.state, LinearState)
            return scored_matrix(
                self.scorer, flattened(X), self.schema.numeric, use, self.settings.threads, numbers.of_matrix, once
            )
        if given.matrix is not None and not self.schema.only_numbers:
            others = listed(self.schema.names(CATEGORY, TIME, TEXT))
            raise DataError(
                f"This model reads the columns {others}, which are no numbers. Pass a data frame or a file."
            )
        data = later_rows(self.schema, self.features, given, False, self.settings)
        return np.concatenate(list(scored_data(self.scorer, data, lambda scores, _: use(scores))))

    def __repr__(self) -> str:
        label = self.schema.label_name
        parts = [
            f"Model{'' if label is None else f' of {quoted(label)}'}: {self.schema.labels.describe()}",
            f"{self.features.width:,} features ({self.settings.features})",
            self.state.describe(self.settings),
            f"epoch {self.epoch}",
        ]
        if self.estimated_accuracy is not None:
            parts.append(f"estimated accuracy {self.estimated_accuracy:.1%}")
        return f"<{plain('; '.join(parts))}>"


Model.__module__ = "fastperc"  # the name by which pickles find it
