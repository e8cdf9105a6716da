"""The columns of a Polars frame."""

import numpy as np
import polars as pl

from fastperc.base import system
from fastperc.base.arrays import Array
from fastperc.tables.readers import typed
from fastperc.tables.readers.series import spelled_series
from fastperc.tables.readers.typed import Type
from fastperc.tables.table import Spelled

_FEW_ROWS = 100  # up to here, Python's own objects are quicker than Polars' queries
_TYPES: dict[object, Type] = {
    pl.Boolean: Type.BOOL,
    pl.Duration: Type.DURATION,
    pl.Date: Type.TIME,
    pl.Datetime: Type.TIME,
    pl.Time: Type.TIME,
    pl.String: Type.STRING,
    pl.Categorical: Type.CATEGORY,
    pl.Enum: Type.CATEGORY,
    pl.Null: Type.NUMBER,
}


def _is_native(dtype: pl.DataType) -> bool:
    """Whether NumPy has this type of number."""
    return dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype))


class PolarsRows:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.rows = len(frame)
        self._dtypes = frame.dtypes
        self.types = [Type.NUMBER if one.is_numeric() else _TYPES.get(type(one), Type.OTHER) for one in self._dtypes]
        # A query would wait for ever on threads that a fork has left behind.
        self._may_query = self.rows > _FEW_ROWS and not system.was_forked_with("polars")

    def matrix(self, places: list[int]) -> Array:
        dtypes = {self._dtypes[j] for j in places}
        if self._may_query and len(dtypes) == 1 and _is_native(dtypes.pop()):
            return self.frame[:, places].to_numpy(order="c")
        return typed.side_by_side([self.values(j) for j in places])

    def values(self, j: int) -> Array:
        column, dtype = self.frame.to_series(j), self._dtypes[j]
        if _is_native(dtype) or (dtype == pl.Boolean and not column.null_count()):
            return column.to_numpy()
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            return typed.seconds_of(column.to_numpy())
        if not self._may_query:
            return typed.values_of_objects(column.to_list())
        if dtype == pl.Time:
            return column.to_physical().to_numpy() / np.float64(1e9)
        return column.cast(pl.Float64).to_numpy()

    def spelled(self, j: int) -> Spelled:
        column = self.frame.to_series(j)
        is_time = self.types[j] is Type.TIME and not system.was_forked_with("polars")  # Python spells it otherwise
        if self.types[j] in (Type.OTHER, Type.DURATION) or not (self._may_query or is_time):
            return Spelled.of(column.to_list())
        return spelled_series(column.cast(pl.String))
