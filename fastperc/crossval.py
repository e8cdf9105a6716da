"""Stratified cross-validation over a grid of settings. All folds read one copy of the rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from threading import Event
from typing import Any

import numpy as np

from fastperc import splits
from fastperc.data.dataset import Dataset
from fastperc.data.loading import Given, load_training, tell
from fastperc.errors import SettingsError
from fastperc.model import Model
from fastperc.notices import progress
from fastperc.run import Run
from fastperc.scoring import count_errors
from fastperc.settings import Settings, flag
from fastperc.threads import cores, mapped

_FIXED = ("threshold", "positive", "threads", "memory")


@dataclass(frozen=True)
class Trial:
    choice: dict[str, Any]  # its point on the grid
    settings: Settings
    scores: list[float]  # the accuracy on each fold

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def spread(self) -> float:
        """The sample standard deviation over the folds."""
        return float(np.std(self.scores, ddof=1))


@dataclass(frozen=True)
class Search:
    data: Dataset
    trials: list[Trial]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: round(trial.mean, 12))  # on a tie, the first

    def refit(self) -> Model:
        """Train the best setting on all rows."""
        return Run(self.best.settings, self.data).finish()


def grid_points(fixed: Mapping[str, Any], grid: Mapping[str, Sequence[Any]]) -> list[tuple[dict[str, Any], Settings]]:
    if not isinstance(grid, Mapping) or not all(np.ndim(np.array(values, object)) for values in grid.values()):
        raise SettingsError('grid takes a list of values for each setting, as in {"margin": [0, 1]}.')
    for name in grid.keys() & _FIXED:
        raise SettingsError(f"{flag(name)} cannot vary in a grid. Give it once, on its own.")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if not choices:
        raise SettingsError("Each setting in the grid needs at least one value.")
    return [(choice, Settings.of(**{**fixed, **choice})) for choice in choices]


def trials(data: Dataset, points: Sequence[tuple[dict[str, Any], Settings]], folds: int) -> Iterator[Trial]:
    if not isinstance(folds, Integral) or folds < 2:
        raise SettingsError(f"--folds must be a whole number, 2 or more, not {folds}.")
    first, stop = points[0][1], Event()
    fold_of = splits.folds(data.labels(), folds, first.seed)
    # Streamed rows, and a kernel's scores, fill the memory budget once; there, the threads go to each fit.
    threads = first.threads or cores()
    at_once = threads if data.resident and data.nbytes > 1 << 16 and not any(s.kernel for _, s in points) else 1

    def accuracy(task: tuple[Settings, int]) -> float:
        settings, held = replace(task[0], threads=threads // at_once), fold_of == task[1]
        model, test = Run(settings, data.where(~held), stop=stop).finish(), data.where(held)
        return (test.count - count_errors(test, model.state, settings.classic, settings.threads)) / test.count

    scores = mapped(accuracy, product((settings for _, settings in points), range(folds)), at_once)
    try:
        for n, (choice, settings) in enumerate(points):
            found = []
            for fold in range(folds):
                progress("Cross-validating", n * folds + fold, len(points) * folds)
                found.append(next(scores))
            yield Trial(choice, settings, found)
    finally:
        stop.set()


def cross_validate(
    X: Any,
    y: Any = None,
    *,
    folds: int = 5,
    grid: Mapping[str, Sequence[Any]] | None = None,
    sample_weight: Any = None,
    **settings: Any,
) -> Search:
    """Score each point of `grid`, such as `{"margin": [0, 1]}`, on the same folds. Scaling is fitted per fold."""
    points = grid_points(settings, grid or {})
    data = tell(load_training(Given(X, y, sample_weight), points[0][1]))
    return Search(data, list(trials(data, points, folds)))
