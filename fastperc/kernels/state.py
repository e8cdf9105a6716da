"""The named tuples in which related arrays reach the epoch loop."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper

u64 = np.uint64  # Numba tests a signed index for being negative, which stops vectorisation
Index: TypeAlias = Any  # a `u64`. Numba keeps that type through `range`, where mypy sees an int
LEAST_SCALE = 1e-5  # below it, the factor of L2 is folded into the weights


class Gains(NamedTuple):
    """Per-column scaling, folded into the update: a step adds `gain * (x - centre)` to the weights."""

    gain: Array
    centre: Array
    centred: Array  # the columns whose centre is not 0, in rising order


class Targets(NamedTuple):
    labels: Array  # class numbers, by row
    row_weights: Array  # by row, or empty
    class_weights: Array


class Weights(NamedTuple):
    """The mean of the weights over the first T rows is `weights - sums / T`, so right rows cost nothing."""

    weights: Array
    sums: Array  # of each change times the clock at which it was made; empty without averaging
    bias: Array
    bias_sums: Array
    offset: Array  # the weights' product with the centre
    scores: Array  # of the current row
    room: Array  # one count: the steps that surely fit in int16 weights. At 0 they must be widened before the next row
    # L2 shrinks all weights at once through a factor on them. This holds that factor, and the sum of
    # its values so far, which takes the clock's place in `sums`. Without L2 they are 1 and the clock.
    decay: Array
    keep: float  # what each row multiplies the factor by
    boost: float  # L2 falls before a row's step but is charged after it; this makes up the difference
    bias_gain: float  # the square of the constant feature, in the weights' units


class Visit(NamedTuple):
    """One row's turn."""

    i: int
    label: int
    clock: int
    scale: float  # these two are `Weights.decay`
    scaled_clock: float


class Joint(NamedTuple):
    """All classes compete for each row."""

    classes: int


class OneVsRest(NamedTuple):
    """Each row of the weights tells one class from the rest, which carry no class weights."""

    first: int
    weigh_rest: bool = False


class Binary(NamedTuple):
    """One such row, for class 1. As a type of its own, it compiles to a loop that has no loops over classes."""

    first: int = 1
    weigh_rest: bool = True


class BinaryOrJoint(NamedTuple):
    """Whichever suits the number of classes, so that one compiled loop serves both."""

    first: int = 1
    weigh_rest: bool = True


Strategy = Joint | OneVsRest | Binary | BinaryOrJoint


@helper
def row_weight(targets: Targets, i: int, by_class: bool) -> float:
    weight = targets.class_weights[targets.labels[i]] if by_class else 1.0
    return weight * targets.row_weights[i] if len(targets.row_weights) else weight


@helper
def score_of(model: Weights, visit: Visit, k: int, product: float) -> float:
    """The score of class k, from the row's product with its weights."""
    return visit.scale * (product - model.offset[k]) + model.bias[k]
