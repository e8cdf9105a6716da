"""The trial: a few candidates learn from a sample of the training rows, and are judged on rows held out of it.

On a cluster it runs on one worker, and only its verdict reaches the client.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Coded
from fastperc.base.parts import Local
from fastperc.base.system import cores
from fastperc.base.threads import parallel_map
from fastperc.features.categories import Categories
from fastperc.features.crosses.inputs import Inputs, Readings
from fastperc.features.crosses.transform import STYLES, Crosses
from fastperc.features.dataset import Dataset
from fastperc.features.pipeline import Features
from fastperc.features.transform import Transform
from fastperc.model.calibration import Calibration
from fastperc.model.record import Entrant
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.training import splits
from fastperc.training.rehearsal import Judge, Outcome, Rehearsal

PLAIN, PLAIN_LOGISTIC, LINEAR = "plain", "plain logistic", "linear"
CHECKS = (1, 2, 4, 8)  # the epochs after which a candidate is measured
MOST_EPOCHS = 100  # that are rehearsed, however many the model is to have
_FEW_ROWS = 1500  # under which every row is held out once, in one of three folds
_SOLVED = 0.01  # added to losses before they are compared, so that gains on a solved table do not count
_PROGRESS = 0.01  # the share by which the loss must fall for a candidate to go on
_HOPELESS = 1.05  # times the best loss
_CLOSE_LOSS = 1.05
_CLOSE_ACCURACY = 0.005
_DOUBLINGS = 2  # of its epochs, over which the linear candidate is trusted to keep up its progress
_WORTH_THREADS = 500  # rows


@dataclass(frozen=True)
class Terms:
    """All that the trial is told of the whole training set."""

    given: Mapping[str, object]  # the user's settings
    class_weights: Array
    categories: list[Categories] | None  # `None` if there is nothing to cross
    shared: list[Transform]  # those that plain features and crosses both have


class Verdict(NamedTuple):
    chosen: str
    crosses: Crosses | None
    settings: Settings
    epochs: int  # at which the chosen one did best
    entrants: list[Entrant]
    held_out: int
    calibration: Calibration
    accuracy: float


def settings_for(features: Features, given: Mapping[str, object]) -> Settings:
    """The user's settings, and for the rest those that suit these features."""
    first = features.transforms[0]
    if not isinstance(first, Crosses):
        return Settings.of(**{**features.defaults(), **given})
    own = dict(first.defaults)
    if given.get("rule", "perceptron" if "margin" in given else None) == "perceptron":  # a margin implies that rule
        own["rule"] = "perceptron"
        own["margin"] = 2 * sum(first.shares) * Settings.of(**given).lr  # two steps
    return Settings.of(**{**own, **given})


class Stage:
    """The sample, its folds, and the features that the candidates share."""

    def __init__(self, sample: Examples, terms: Terms) -> None:
        self.sample, self.terms = sample, terms
        self.given = {name: value for name, value in terms.given.items() if name not in ("epochs", "features")}
        self.settings = Settings.of(**self.given)
        self.threads = (self.settings.threads or cores()) if sample.count >= _WORTH_THREADS else 1
        is_small = sample.count < _FEW_ROWS
        part = splits.folds(sample.labels, 3 if is_small else 4, self.settings.seed)
        part[np.bincount(sample.labels)[sample.labels] == 1] = -1  # a class's only row is never held out
        self.folds = [held for n in range(3 if is_small else 1) if (held := part == n).any()]

    @cached_property
    def judge(self) -> Judge:
        return Judge(
            self.sample.labels, self.sample.weights(), self.terms.class_weights, self.folds, self.settings.metric
        )

    @cached_property
    def _inputs(self) -> tuple[Inputs, Readings]:
        inputs = Inputs.fit(self.sample, self.terms.categories or [])
        return inputs, inputs.read_all(self.sample)

    @cached_property
    def _crossed(self) -> list[tuple[Crosses, Coded]]:
        """For each fold, crosses that have not seen its held-out labels, and the sample in their features."""
        inputs, readings = self._inputs
        shared = Dataset(self.sample, Features(self.terms.shared), 1).sparse_rows() if self.terms.shared else None

        def grow(held: Array) -> tuple[Crosses, Coded]:
            crosses, own = Crosses.grow(self.sample, inputs, readings, np.flatnonzero(~held), self.settings.seed)
            rows = crosses.coded(own)
            return crosses, rows if shared is None else rows._replace(rest=shared)

        return parallel_map(grow, self.folds, self.threads)

    @cached_property
    def _plain(self) -> Dataset:
        schema = self.sample.schema
        features = Features.fit(Local([self.sample]), schema, self.settings, "plain", self.terms.shared)
        return Dataset(self.sample, features, 1)

    def rehearsal(self, name: str, settings: Settings | None = None) -> Rehearsal:
        if name in STYLES:
            samples = [self._styled(crosses.styled(name), rows) for crosses, rows in self._crossed]
        else:
            samples = [self._plain] * len(self.folds)
        own = {"rule": "logistic", "lr": self._plain_rate()} if name == PLAIN_LOGISTIC else {}
        return Rehearsal(name, settings or settings_for(samples[0].features, own | self.given), samples, self.judge)

    def _plain_rate(self) -> float:
        """A standardised column adds about 1 to a row's squared norm."""
        columns = self.sample.schema.columns
        return float(f"{1 / (1 + len(columns.features if columns else ())):.2g}")

    def _styled(self, crosses: Crosses, rows: Coded) -> Dataset:
        features = Features([crosses, *self.terms.shared])
        return Dataset.of_rows(
            self.sample, features, rows._replace(bases=crosses.bases, shape=(rows.shape[0], features.width))
        )

    def final_crosses(self, style: str) -> Crosses:
        """Those of the one fold or, where every row counts, new ones from all rows."""
        if self.sample.count >= _FEW_ROWS:
            return self._crossed[0][0].styled(style)
        every = np.arange(self.sample.count)
        return Crosses.grow(self.sample, *self._inputs, every, self.settings.seed)[0].styled(style)

    def race(self, rehearsals: Sequence[Rehearsal]) -> None:
        """Measure them after more and more epochs. One drops out once it stalls, or lies far behind."""
        running = list(rehearsals)
        for epochs in CHECKS:
            parallel_map(lambda one: one.after(epochs), running, self.threads)  # noqa: B023
            best = min(_loss(outcome) for one in rehearsals for outcome in one.outcomes)
            running = [one for one in running if _is_promising(one.outcomes, best)]


def _loss(outcome: Outcome) -> float:
    return outcome.loss + _SOLVED


def _is_promising(outcomes: Sequence[Outcome], best: float) -> bool:
    if len(outcomes) < 2:
        return True
    return _loss(outcomes[-1]) <= min((1 - _PROGRESS) * _loss(outcomes[-2]), _HOPELESS * best)


def _could_win(judge: Judge, linear: Rehearsal, best: Outcome) -> bool:
    """Whether plain features, with their many more epochs, might beat the best, to go by the linear candidate."""
    before, last = linear.outcomes[-2:]
    hoped = _loss(linear.best) - _DOUBLINGS * max(0.0, before.loss - last.loss)
    return hoped <= _CLOSE_LOSS * _loss(best) or judge.accuracy(linear.best) >= judge.accuracy(best) - _CLOSE_ACCURACY


def _is_more_accurate(judge: Judge, one: Outcome, other: Outcome) -> bool:
    """By half a point, and by two standard errors of the difference."""
    gaps = judge.weights * (judge.hits(one).astype(np.float64) - judge.hits(other))
    return bool(gaps.mean() > max(0.005, 2 * gaps.std() / np.sqrt(len(gaps))))


def _leader(rehearsals: Sequence[Rehearsal]) -> Rehearsal:
    return min((one for one in rehearsals if one.name != LINEAR), key=lambda one: one.best.rank)


def _contest(stage: Stage) -> tuple[Rehearsal, list[Rehearsal]]:
    """The winner, and all that took part.

    The linear candidate costs little, as it reads the rows of the crosses. It stands in for plain features, which
    need rows and compiled kernels of their own, and so enter only if it shows that they could win.
    """
    terms, judge = stage.terms, stage.judge
    may_be_plain = terms.given.get("features") != "crosses"
    entered = []
    if terms.categories is not None:
        entered = [stage.rehearsal(name) for name in STYLES if may_be_plain or name != LINEAR]
        stage.race(entered)
        leader = _leader(entered)
        if not may_be_plain or not (terms.shared or _could_win(judge, entered[-1], leader.best)):
            return leader, entered
        entered.pop()
    plain = stage.rehearsal(PLAIN)
    plain.after(plain.settings.epochs)
    entered.append(plain)
    if not (terms.shared or stage.given.keys() & {"rule", "margin", "lr"}):
        entered.append(stage.rehearsal(PLAIN_LOGISTIC))
        stage.race(entered[-1:])
    leader = _leader(entered)
    if judge.metric == "accuracy" and _is_more_accurate(judge, plain.best, leader.best):
        return plain, entered
    return leader, entered


def run_trial(sample: Examples, terms: Terms) -> Verdict | None:
    """`None` if no row can be held out, as when no class has two."""
    stage = Stage(sample, terms)
    if not stage.folds:
        return None
    winner, entered = _contest(stage)
    entrants = [
        Entrant(one.name, one.best.epochs, stage.judge.accuracy(one.best), one.best.loss, one.best.metric)
        for one in entered
    ]
    outcome = best = winner.best
    if "epochs" in terms.given:
        outcome = winner.after(min(Settings.of(**terms.given).epochs, MOST_EPOCHS))
    crosses = stage.final_crosses(winner.name) if winner.name in STYLES else None
    held_out = len(stage.judge.labels)
    calibration, accuracy = stage.judge.calibration(outcome)
    return Verdict(winner.name, crosses, winner.settings, best.epochs, entrants, held_out, calibration, accuracy)


def measure_again(
    sample: Examples, terms: Terms, name: str, settings: Settings, epochs: int
) -> tuple[Calibration, float] | None:
    """The calibration and accuracy of an earlier trial's winner, had it been given so many epochs."""
    stage = Stage(sample, terms)
    if not stage.folds:
        return None
    return stage.judge.calibration(stage.rehearsal(name, settings).after(min(epochs, MOST_EPOCHS)))
