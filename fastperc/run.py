"""One training run: epochs, their statistics, when to stop, and which epoch to keep. It prints nothing."""

import math
from collections.abc import Generator, Iterator
from threading import Event
from typing import Any

import numpy as np

from fastperc import linear_learner
from fastperc.arrays import frozen
from fastperc.calibration import Calibration, fit_calibration
from fastperc.data.dataset import Dataset
from fastperc.epochs import Learner, State, Tally, class_weights
from fastperc.errors import ModelError, SettingsError
from fastperc.linear import Initial
from fastperc.model import Model
from fastperc.notices import log
from fastperc.record import Epoch
from fastperc.scaling import fit_scaling
from fastperc.scoring import count_errors, scored_data
from fastperc.settings import Settings
from fastperc.splits import held_out
from fastperc.threads import ahead, cores

_CALIBRATION_HOLDOUT = 0.1
_CALIBRATION_SCORES = 1 << 21  # far more than its few parameters need
_FIGURES = ("test_errors", "test_accuracy", "validation_accuracy", "train_accuracy")
_PATIENCE = 5  # when only `tol` is given


class Run:
    """Iterate over it to train one epoch at a time. `model()` is valid after any of them."""

    def __init__(
        self,
        settings: Settings,
        data: Any,  # a `Dataset`, or the `Shards` on a cluster
        test: Dataset | None = None,
        validation: Dataset | None = None,
        earlier: Model | None = None,
        initial: Initial | None = None,
        train_accuracy: bool = False,
        stop: Event | None = None,  # lets another thread abandon the run
    ) -> None:
        self.settings, self.all_rows, self.test = settings, data, test
        self.data, self.validation = _split(settings, data, validation)
        self.history: list[Epoch] = list(earlier.history) if earlier else []
        self._first = len(self.history)
        self.ending: str | None = None  # why it stopped early
        self._on_train = train_accuracy or (settings.keep_best and self.validation is None)
        self._kept: tuple[State, int] | None = None
        self._best, self._outer_stop = -math.inf, stop
        self._stale = _Staleness(settings)
        if earlier:
            self._resume(earlier)
        else:
            self.state = _blank_state(self.data, settings, initial)
        self.learner = _learner(self.data, settings, self.state)
        self._epochs: Generator[Epoch] | None = None

    def _resume(self, earlier: Model) -> None:
        self.state = _among_classes(earlier.latest or earlier.state, earlier, self.data)
        self._kept = _among_classes(earlier.state, earlier, self.data), earlier.epoch
        if self.settings.keep_best:
            self._best = self._accuracy(self._kept[0], self.validation or self.data)
        if self.validation is None:
            return
        last = self.history[-1]
        if (last.rows, last.validation_accuracy) == (self.data.count, self._accuracy(self.state, self.validation)):
            for epoch in self.history:  # these are the same rows, so the count of stale epochs carries on
                self._stale.verdict(epoch)
        elif self.all_rows is not self.data and not self.settings.kernel:
            log.info(
                "The rows have changed, so the holdout is drawn anew. If the model has trained on some of them, "
                "its validation accuracy is too high; --validation FILE keeps those rows fixed."
            )

    def __iter__(self) -> Iterator[Epoch]:
        return self

    def __next__(self) -> Epoch:
        self._epochs = self._epochs or self._run(True)
        return next(self._epochs)

    def close(self) -> None:
        """Abandon the epochs that are left, and the one under way."""
        self._epochs = self._epochs or self._run(True)
        self._epochs.close()

    def finish(self) -> Model:
        """Run the epochs that are left. If nothing looks at them, no epoch but the last is copied out."""
        watched = self.test or self.validation or self._on_train or self.settings.tol is not None
        self._epochs = self._epochs or self._run(bool(watched))
        for _ in self._epochs:
            pass
        return self.model()

    def _run(self, watched: bool) -> Generator[Epoch]:
        settings, learner, stop = self.settings, self.learner, self._outer_stop or Event()
        numbers = range(len(self.history) + 1, len(self.history) + 1 + settings.epochs)
        sets = self.test, self.validation, self._on_train and self.data
        measured = next((data for data in sets if isinstance(data, Dataset)), None)

        def trained() -> Iterator[tuple[int, Tally, State | None]]:
            for number, tally in zip(numbers, learner.epochs(numbers, stop), strict=False):
                last = bool(tally.ending) or number == numbers[-1]
                yield number, tally, learner.snapshot(last) if watched or last else None

        # While one epoch is measured, the next is learned. A kernel model keeps all threads busy with either.
        overlap = (settings.threads or cores()) > 1 and self.data.nbytes > 1 << 20 and not settings.kernel
        overlap = overlap and measured is not None and not self._outer_stop
        if overlap and measured and measured.resident:  # compile the scoring before any epoch is timed
            self.state.scores(next(measured.blocks()).rows, frozen(np.arange(0)))
        try:
            for number, tally, state in ahead(trained(), overlap):
                epoch = self._measure(number, tally, state, 1 if overlap and not self._on_train else settings.threads)
                self._accept(epoch, state)
                self.ending = tally.ending or self._stale.verdict(epoch)
                yield epoch
                if self.ending:
                    return
        finally:
            if stop is not self._outer_stop:
                stop.set()

    def _errors(self, state: State, data: Any, threads: int | None = None) -> int:
        return sum(data.each_part(count_errors, state, self.settings.classic, threads or self.settings.threads))

    def _accuracy(self, state: State, data: Any, threads: int | None = None) -> float:
        return (data.count - self._errors(state, data, threads)) / data.count

    def _figures(self, state: State, threads: int | None) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.test:
            errors = self._errors(state, self.test, threads)
            found = {"test_errors": errors, "test_accuracy": (self.test.count - errors) / self.test.count}
        if self.validation:
            found["validation_accuracy"] = self._accuracy(state, self.validation, threads)
        if self._on_train:
            found["train_accuracy"] = self._accuracy(state, self.data, threads)
        return found

    def _measure(self, number: int, tally: Tally, state: State | None, threads: int | None) -> Epoch:
        rows, mistakes, updates, loss, seconds, support, _ = tally
        found = {} if state is None else self._figures(state, threads)
        return Epoch(
            number, rows, mistakes, updates, loss / max(rows, 1), seconds, rows / max(seconds, 1e-9), support, **found
        )

    def _accept(self, epoch: Epoch, state: State | None) -> None:
        kept, best = self._kept, self._best
        if state is not None:
            accuracy = (epoch.validation_accuracy if self.validation else epoch.train_accuracy) or 0.0
            if not self.settings.keep_best or accuracy > best:
                kept, best = (state, epoch.epoch), accuracy
        # Ctrl-C is seen at calls, so with the only call last it cannot part a state from its history.
        self.state, self._kept, self._best = state or self.state, kept, best
        self.history.append(epoch)

    def model(self) -> Model:
        if self._kept is None:
            raise ModelError("No epoch has finished yet.")
        state, epoch = self._kept
        latest = self.state if epoch != len(self.history) else None
        calibration = self._calibration(state) if self.settings.calibrate else None
        return Model(self.data.schema, self.settings, state, epoch, list(self.history), latest, calibration)

    def final_figures(self) -> dict[str, Any]:
        """The accuracies of the epoch that is kept, on this run's rows."""
        assert self._kept is not None
        state, number = self._kept
        if number > self._first:
            return {name: getattr(self.history[number - 1], name) for name in _FIGURES}
        return dict.fromkeys(_FIGURES) | self._figures(state, self.settings.threads)

    def _calibration(self, state: State) -> Calibration:
        assert self.validation is not None
        stride = 1 + self.validation.count * state.outputs // _CALIBRATION_SCORES
        rows = self.validation.where(np.arange(self.validation.count) % stride == 0)
        parts = scored_data(state, rows, lambda scores, labels: (scores, labels), self.settings.threads)
        scores, labels = map(np.concatenate, zip(*parts, strict=True))
        return fit_calibration(scores, labels)


def _blank_state(data: Any, settings: Settings, initial: Initial | None) -> State:
    scaling = (initial and initial.scaling) or fit_scaling(data, settings)
    if settings.kernel:
        from fastperc import support_learner

        return support_learner.blank_state(data, scaling, settings)
    state = linear_learner.blank_state(scaling, settings, len(data.schema.labels.names), data.schema.width)
    return state.starting_from(initial) if initial else state


def _learner(data: Any, settings: Settings, state: Any) -> Learner:
    arguments = data, settings, state, class_weights(data, settings)
    if not isinstance(data, Dataset):
        return data.learner(*arguments)
    if settings.kernel:
        from fastperc.support_learner import KernelLearner

        return KernelLearner(*arguments)
    return linear_learner.LinearLearner(*arguments)


def _split(settings: Settings, data: Any, validation: Dataset | None) -> tuple[Any, Dataset | None]:
    """The rows to learn from, and those to make choices on."""
    if validation is not None:
        if settings.holdout:
            raise SettingsError("--holdout and --validation both provide validation rows. Give one of them.")
        return data, validation
    fraction = settings.holdout or (_CALIBRATION_HOLDOUT if settings.calibrate else None)
    if fraction is None:
        if settings.patience and settings.tol is None:
            raise SettingsError(
                "--patience watches validation rows, never the test rows. Add --holdout 0.1 or --validation FILE."
            )
        return data, None
    mask = held_out(data.labels(), fraction, settings.seed)
    return data.where(~mask), data.where(mask)


def _among_classes(state: State, earlier: Model, data: Any) -> State:
    old, new = earlier.schema.labels, data.schema.labels
    return state if old.names == new.names else state.with_classes(new.numbers(old.names), len(new.names))


class _Staleness:
    """Counts the epochs since validation accuracy, or else the training loss, improved by more than `tol`."""

    def __init__(self, settings: Settings) -> None:
        self.patience = settings.patience or (None if settings.tol is None else _PATIENCE)
        self.tol, self.best, self.count = settings.tol or 0.0, -math.inf, 0

    def verdict(self, epoch: Epoch) -> str | None:
        if self.patience is None:
            return None
        value = -epoch.loss if epoch.validation_accuracy is None else epoch.validation_accuracy
        self.count, self.best = 0 if value > self.best + self.tol else self.count + 1, max(self.best, value)
        watched = "the training loss" if epoch.validation_accuracy is None else "validation accuracy"
        return f"{watched} has not improved for {self.count} epochs" if self.count >= self.patience else None
