"""An ONNX graph under construction. It is plain lists, so that what adds to it needs no ONNX library."""

from dataclasses import dataclass, field
from typing import NamedTuple, NewType

import numpy as np
from numpy.typing import ArrayLike

from fastperc.base.arrays import Array

Tensor = NewType("Tensor", str)
FLOAT, DOUBLE, INT64 = 1, 11, 7  # ONNX's numbers for these types


class Node(NamedTuple):
    operator: str
    inputs: list[Tensor]
    output: Tensor
    attributes: dict[str, object]


class Values(NamedTuple):
    """Adjacent features: float64, `[row, feature]`."""

    tensor: Tensor
    width: int


class Choices(NamedTuple):
    """Adjacent features, of which some are 1 and the others 0: int64, `[row, slot]`, with -1 for none."""

    tensor: Tensor
    width: int


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    constants: dict[Tensor, Array] = field(default_factory=dict)

    def tensor(self, value: Tensor | ArrayLike) -> Tensor:
        """Anything but a tensor's name becomes a constant."""
        if isinstance(value, str):
            return Tensor(value)
        name = Tensor(f"fastperc/constant {len(self.constants)}")
        self.constants[name] = np.asarray(value)
        return name

    def add(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: object) -> Tensor:
        output = Tensor(f"fastperc/{operator} {len(self.nodes)}")
        self.nodes.append(Node(operator, [self.tensor(one) for one in inputs], output, attributes))
        return output

    def beside(self, tensors: list[Tensor]) -> Tensor:
        return tensors[0] if len(tensors) == 1 else self.add("Concat", *tensors, axis=1)

    def filled(self, values: Tensor, fill: ArrayLike) -> Tensor:
        """The values, with `fill` in place of NaN."""
        return self.add("Where", self.add("IsNaN", values), fill, values)

    def clipped(self, values: Tensor, low: ArrayLike, high: ArrayLike) -> Tensor:
        """NaN stays NaN, which runtimes do not promise of Min and Max."""
        raised = self.add("Where", self.add("Less", values, low), low, values)
        return self.add("Where", self.add("Greater", values, high), high, raised)

    def row_sums(self, values: Tensor, keep: bool = False) -> Tensor:
        return self.add("ReduceSum", values, [1], keepdims=int(keep))
