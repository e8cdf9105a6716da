"""The columns of a pandas frame. Polars plays no part, so this works in a forked process too."""

from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fastperc.base.arrays import Array
from fastperc.base.strings import packed
from fastperc.tables.readers import typed
from fastperc.tables.readers.typed import Type
from fastperc.tables.table import Spelled

_FEW_CELLS = 2000  # up to here, Python's own objects are quicker than pandas' calls for each column
_BY_KIND = dict.fromkeys("iuf", Type.NUMBER) | {"b": Type.BOOL, "M": Type.TIME, "m": Type.DURATION}


class PandasRows:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.rows = len(frame)
        self._names = frame.columns.tolist()
        self._dtypes = frame.dtypes.tolist()
        self._is_small = self.rows * len(self._dtypes) <= _FEW_CELLS
        self.types = [_BY_KIND.get(dtype.kind) or self._type_of(j, dtype) for j, dtype in enumerate(self._dtypes)]

    def _type_of(self, j: int, dtype: Any) -> Type:
        if isinstance(dtype, pd.CategoricalDtype):
            return Type.NUMBERED_CATEGORY if dtype.categories.dtype.kind in "iufb" else Type.CATEGORY
        if isinstance(dtype, pd.StringDtype) or dtype.kind == "U":
            return Type.STRING
        if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
            return Type.OTHER
        if not self._is_small and pd.api.types.infer_dtype(self._column(j)) == "string":
            return Type.STRING
        return typed.type_of_objects(self._objects(j))

    def _column(self, j: int) -> pd.Series:
        name = self._names[j]
        return self.frame[name] if isinstance(name, str) else self.frame.iloc[:, j]  # by name is the quicker

    @cached_property
    def _all_objects(self) -> Array:
        cells = self.frame.to_numpy(object, copy=True)
        cells[pd.isna(cells)] = None
        return cells

    def _objects(self, j: int) -> list[object]:
        """With `None` for every kind of gap."""
        if self._is_small:
            return self._all_objects[:, j].tolist()
        cells = self._column(j).to_numpy(object, copy=True)
        cells[pd.isna(cells)] = None
        return cells.tolist()

    def matrix(self, places: list[int]) -> Array:
        dtypes = {self._dtypes[j] for j in places}
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            if len(places) == len(self.types):
                return self.frame.to_numpy(np.result_type(*dtypes))
            if self._is_small:
                return self._all_objects[:, places].astype(np.float64)
            if len(dtypes) == 1:
                return self.frame.iloc[:, places].to_numpy()
        return typed.side_by_side([self.values(j) for j in places])

    def values(self, j: int) -> Array:
        dtype = self._dtypes[j]
        if dtype.kind not in _BY_KIND or (self._is_small and dtype.kind in "Mm"):
            return typed.values_of_objects(self._objects(j))
        column = self._column(j)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return typed.seconds_of(column.dt.tz_convert(None).to_numpy())
        if isinstance(dtype, np.dtype):
            return typed.seconds_of(column.to_numpy()) if dtype.kind in "Mm" else column.to_numpy()
        if dtype.kind in "Mm":
            return typed.values_of_objects(self._objects(j))
        if dtype.kind in "iu" and not column.hasnans:
            return column.to_numpy(f"{dtype.kind}8")
        return column.to_numpy(np.float64, na_value=np.nan)

    def spelled(self, j: int) -> Spelled:
        found = self.types[j]
        if found in (Type.TIME, Type.DURATION):  # as models that take them for categories have learned them
            column = self._column(j)
            return Spelled.of(column.astype(str).where(column.notna(), "").tolist())
        if self._is_small or found is Type.OTHER:
            return Spelled.of(self._objects(j))
        codes, distinct = _factorised(self._column(j))
        texts = list(map(str, distinct))
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, len(texts), codes)
            texts.append("")
        return Spelled(packed(texts), codes)


def _factorised(column: pd.Series) -> tuple[Array, list[object]]:
    """Each cell's position among the values that occur, or -1 for a gap; and those values."""
    values = column.array
    if isinstance(values, pd.Categorical) and len(values.categories) <= len(values):
        codes = values.codes.astype(np.intp) + 1
        occurs = np.bincount(codes, minlength=len(values.categories) + 1)[1:] > 0
        places = np.append(-1, np.cumsum(occurs) - 1)
        return places[codes], list(compress(values.categories.tolist(), occurs.tolist()))
    codes, distinct = pd.factorize(column)
    return codes, distinct.tolist()
