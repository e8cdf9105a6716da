"""A learning rule is a step size: how much of a row to add, given how far it fell short of the margin.

To add one, write its parameters as a named tuple with a `step`, and enter it in `RULES`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastperc.base.arrays import FeatureRows
from fastperc.kernels.jit import by_type, class_of
from fastperc.kernels.rows import squared_norm
from fastperc.kernels.state import Gains


class Perceptron(NamedTuple):
    """The step is 1 or, if it is logistic, the probability that the scores give to the wrong side.

    The trial tries both, and as one type they share one compiled loop.
    """

    margin: float
    log_odds: float = 0.0  # that a lead of 1 stands for, if the step is logistic

    def step(self, loss: float, moved: int, rows: FeatureRows, i: int, gains: Gains | None) -> float:
        if not self.log_odds:
            return 1.0
        return 1.0 / (1.0 + math.exp((self.margin - loss) * self.log_odds))


class PassiveAggressive(NamedTuple):
    """PA-I caps the step, and PA-II softens it."""

    margin: float
    cap: float
    softness: float

    def step(self, loss: float, moved: int, rows: FeatureRows, i: int, gains: Gains | None) -> float:
        """The least step that reaches the margin, when it moves so many classes."""
        norm = moved * squared_norm(rows, i, gains) + self.softness
        return min(self.cap, loss / norm) if norm > 0 else 0.0


Rule = Perceptron | PassiveAggressive

# Each takes the margin, counted in the weights' unit, the learning rate, and that unit.
RULES: dict[str, Callable[[float, float, float], Rule]] = {
    "perceptron": lambda margin, lr, unit: Perceptron(margin),
    "pa1": lambda margin, lr, unit: PassiveAggressive(margin, lr, 0.0),
    "pa2": lambda margin, lr, unit: PassiveAggressive(margin, math.inf, 0.5 / (lr * unit)),
    "logistic": lambda margin, lr, unit: Perceptron(margin, unit),
}


@by_type
def step_size(rule: Any, *args: Any) -> Any:
    return vars(class_of(rule))["step"]
