"""Rows as Python's own objects: a dict, a list of dicts, or a pandas Series."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastperc.base.arrays import Array
from fastperc.errors import DataError
from fastperc.tables.readers import typed
from fastperc.tables.table import Spelled


def _is_gap(cell: object) -> bool:
    return cell != cell if isinstance(cell, float) else type(cell).__name__ in ("NoneType", "NAType", "NaTType")


class DictRows:
    """It serves as a frame, and as that frame's typed rows."""

    def __init__(self, rows: Sequence[Any]) -> None:
        if not all(hasattr(row, "items") for row in rows):
            raise DataError("X mixes dicts with other things. Pass one dict for each row.")
        self.is_keyed = isinstance(rows[0], Mapping)  # so its order means nothing
        self._names = list(dict.fromkeys(name for row in rows for name, _ in row.items()))
        self._cells = [[None if _is_gap(cell := row.get(name)) else cell for row in rows] for name in self._names]
        self.rows = len(rows)
        self.shape = self.rows, len(self._names)
        if any(isinstance(cells[0], list) for cells in self._cells) and self.rows == 1:
            raise DataError("A dict stands for one row, but this one holds lists. Pass a list of dicts, or a frame.")
        self.types = [typed.type_of_objects(cells) for cells in self._cells]

    @property
    def columns(self) -> list[object]:
        return self._names

    @property
    def dtypes(self) -> list[typed.Type]:
        return self.types

    def matrix(self, places: list[int]) -> Array:
        return typed.values_of_objects([cell for j in places for cell in self._cells[j]]).reshape(len(places), -1).T

    def values(self, j: int) -> Array:
        return typed.values_of_objects(self._cells[j])

    def spelled(self, j: int) -> Spelled:
        return Spelled.of(self._cells[j])
