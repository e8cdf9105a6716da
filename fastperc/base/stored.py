"""Records as JSON and plain arrays, and back. The cache and the model file both use it, and neither is trusted.

A record is a dataclass or a named tuple. Its annotations say what each field may hold.
"""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastperc.base.arrays import Array

Json: TypeAlias = Any


def need(sound: object, what: str) -> None:
    if not sound:
        raise ValueError(f"{what} is not as expected")


def need_array(
    array: Array | None,
    what: str,
    *shape: int | None,
    dtypes: Sequence[object] = (np.float64,),
    below: int | None = None,
) -> None:
    """An array of finite values, with this shape (`None` is any length), perhaps all from 0 to `below`."""
    if array is None or array.ndim != len(shape) or array.dtype not in dtypes:
        raise ValueError(f"{what} is not as expected")
    need(all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)), what)
    need(np.isfinite(array).all(), what)
    need(below is None or ((array >= 0) & (array < below)).all(), what)


@functools.cache
def _fields(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def _is_record(kind: object) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def dump(value: object, name: str, arrays: dict[str, Array]) -> Json:
    """The value as JSON. Each array moves into `arrays`, under its path from `name`, which stands in its place.

    An array that is there already keeps its name.
    """
    if isinstance(value, np.ndarray):
        name = next((known for known, array in arrays.items() if array is value), name)
        arrays[name] = value
        return name
    if _is_record(type(value)):
        kind: type = type(value)
        fields = {field: dump(getattr(value, field), f"{name}.{field}", arrays) for field in _fields(kind)}
        return {"type": kind.__name__, **fields}
    if isinstance(value, dict):
        return {str(key): dump(item, f"{name}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], str):
        return [dump(item, f"{name}.{n}", arrays) for n, item in enumerate(value)]
    return value


@dataclasses.dataclass
class Restorer:
    """Undoes `dump`, checking types all the way down. It raises `ValueError`, `KeyError` or `TypeError`."""

    arrays: Mapping[str, Array]
    implementations: Mapping[object, Sequence[type]] = dataclasses.field(default_factory=dict)  # of each protocol

    def __call__(self, hint: Any, value: Json) -> Any:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin in (types.UnionType, typing.Union):
            return self._one_of(arguments, value)
        if hint in self.implementations:
            return self._one_of([hint], value)
        if origin is np.ndarray:
            return self.arrays[value]
        if _is_record(hint):
            need(isinstance(value, dict), f"the {hint.__name__}")
            return hint(**{name: self(_fields(hint)[name], item) for name, item in value.items() if name != "type"})
        if origin is dict:
            need(isinstance(value, dict), "a mapping")
            return {arguments[0](key): self(arguments[1], item) for key, item in value.items()}
        if origin in (list, tuple):
            need(isinstance(value, list), "a list")
            if arguments == (str,) and set(map(type, value)) <= {str}:
                return value
            return origin(self(arguments[0], item) for item in value)
        return _plain(hint, value)

    def _one_of(self, hints: Sequence[Any], value: Json) -> Any:
        if value is None and types.NoneType in hints:
            return None
        choices = [one for hint in hints for one in self.implementations.get(hint, [hint]) if one is not types.NoneType]
        if len(choices) > 1:
            wanted = value["type"] if isinstance(value, dict) else "ndarray"
            choices = [choice for choice in choices if choice.__name__ == wanted]
            need(choices, f"the type {wanted!r:.40}")
        return self(choices[0], value)


def _plain(hint: type, value: Json) -> object:
    what = f"the {hint.__name__} {value!r:.40}"
    need(type(value) is hint or (hint is float and type(value) is int), what)
    if hint is float:
        need(math.isfinite(value), what)
        return float(value)
    need(hint is not int or 0 <= value < 2**62, what)
    return value
