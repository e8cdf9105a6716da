"""Stratified cross-validation over a grid of settings. Each fold fits its own features and scaling."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from threading import Event
from typing import NamedTuple

import numpy as np

from fastperc.base.notes import progress
from fastperc.base.parts import Local, local_part
from fastperc.base.system import cores
from fastperc.base.threads import lazy_map
from fastperc.errors import DataError, SettingsError
from fastperc.features.dataset import Dataset
from fastperc.model.metrics import defined_metric
from fastperc.model.model import Model, computed
from fastperc.model.scoring import errors_and_accuracy
from fastperc.settings import METRICS, Settings, checked, flag
from fastperc.tables.examples import Examples
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_training
from fastperc.training import splits
from fastperc.training.run import Run
from fastperc.training.setup import Job, set_up

_FIXED = ("threshold", "positive", "metric", "threads", "memory")


class Point(NamedTuple):
    """One point of the grid."""

    choice: dict[str, object]
    given: dict[str, object]  # with the settings that do not vary
    settings: Settings


@dataclass(frozen=True)
class Candidate:
    """One point of the grid, and its metric on each fold."""

    point: Point
    scores: list[float]

    @property
    def choice(self) -> dict[str, object]:
        """The values that it has from the grid."""
        return self.point.choice

    @property
    def settings(self) -> Settings:
        return self.point.settings

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def spread(self) -> float:
        """The sample standard deviation over the folds."""
        return float(np.std(self.scores, ddof=1))

    def __repr__(self) -> str:
        metric = METRICS[self.settings.metric]
        figures = f"{self.mean:{metric.form}}, standard deviation {self.spread:{metric.form}}"
        return f"<{self.choice or 'As given'}: {metric.title} {figures}>"


@dataclass(frozen=True)
class Search:
    """The result of `cross_validate`. Its `trials` are the grid's points, in order."""

    examples: Examples
    trials: list[Candidate]

    @property
    def best(self) -> Candidate:
        """The one with the best mean; on a tie, the first."""
        return max(self.trials, key=lambda one: round(METRICS[one.settings.metric].sign * one.mean, 12))

    def refit(self) -> Model:
        """Train the best setting on all rows."""
        return _run(self.best.point.given, self.examples).finish()

    def __repr__(self) -> str:
        return f"<Search of {len(self.trials)} settings on {self.examples.count:,} rows; best: {self.best!r}>"


def _run(given: Mapping[str, object], examples: Examples, stop: Event | None = None) -> Run:
    job = Job(given)
    return Run(set_up(job, examples.schema, Local([examples]), job.settings()), stop=stop)


def grid_points(fixed: Mapping[str, object], grid: Mapping[str, Sequence[object]]) -> list[Point]:
    if not isinstance(grid, Mapping) or not all(np.ndim(np.array(values, object)) for values in grid.values()):
        raise SettingsError('grid takes a list of values for each setting, as in {"margin": [0, 1]}.')
    if varying := grid.keys() & _FIXED:
        raise SettingsError(f"{flag(min(varying))} cannot vary in a grid. Give it once, on its own.")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if not choices:
        raise SettingsError("Each setting in the grid needs at least one value.")
    given = [checked({**fixed, **choice}) for choice in choices]
    return [Point(choice, own, Settings.of(**own)) for choice, own in zip(choices, given, strict=True)]


def _at_once(examples: Examples, points: Sequence[Point], threads: int) -> int:
    """How many folds to train together. Streamed rows, and a kernel's scores, fill the memory budget once."""
    columns = len(examples.schema.columns.features) if examples.schema.columns else 0
    size = sum(table.matrix.nbytes for table in examples.tables) + 8 * columns * examples.total
    fits = 1 << 16 < size <= examples.memory // (8 * threads)
    return threads if fits and not any(point.settings.kernel for point in points) else 1


def candidates(examples: Examples, points: Sequence[Point], folds: int) -> Iterator[Candidate]:
    if not isinstance(folds, Integral) or folds < 2:
        raise SettingsError(f"--folds must be a whole number, 2 or more, not {folds}.")
    if folds > examples.count:
        raise DataError(f"{examples.count:,} rows cannot be split into {folds:,} folds. Lower --folds.")
    first, stop = points[0].settings, Event()
    fold_of = splits.folds(examples.own(examples.labels), folds, first.seed)
    threads = first.threads or cores()
    at_once = _at_once(examples, points, threads)

    def measure(task: tuple[Point, int]) -> float:
        point, fold = task
        given, training = point.given | {"threads": threads // at_once}, examples.where(fold_of != fold)
        run = _run(given, training, stop)
        if first.metric == "logloss" and run.setup.start.calibration is None and not run.settings.calibrate:
            run = _run(given | {"calibrate": True}, training, stop)  # no trial has given it probabilities
        model = run.finish()
        test = Dataset(examples.where(fold_of == fold), model.features, model.settings.threads)
        if first.metric == "accuracy":
            return errors_and_accuracy(model.scorer, Local([test]), model.settings.classic)[1]
        return defined_metric(model.report_on(Local([test])), first.metric)

    scores = lazy_map(measure, product(points, range(folds)), at_once)
    try:
        for n, point in enumerate(points):
            found = []
            for fold in range(folds):
                progress("Cross-validating", n * folds + fold, len(points) * folds)
                found.append(next(scores))
            yield Candidate(point, found)
    finally:
        stop.set()


def cross_validate(
    X: object,
    y: object = None,
    *,
    folds: int = 5,
    grid: Mapping[str, Sequence[object]] | None = None,
    sample_weight: object = None,
    **settings: object,
) -> Search:
    """Score each point of a grid of settings on the same stratified folds.

    Args:
        X, y, sample_weight: As for `Trainer.fit`.
        folds: How many parts to split the rows into. Each is scored by a model of the others.
        grid: The values to try for each setting. Every combination is scored.
        **settings: Those that do not vary, as for `Trainer`.

    Returns:
        A search, with its `trials`, the `best` of them, and `refit()`.

    Example:
        model = cross_validate("train.csv", grid={"margin": [0, 10]}).refit()
    """
    points = grid_points(settings, grid or {})
    given = Input.of(computed(X), computed(y), computed(sample_weight))
    examples = local_part(load_training(given, points[0].settings).examples)
    return Search(examples, list(candidates(examples, points, folds)))
