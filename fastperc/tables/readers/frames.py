"""Data frames. The library of each is imported already, and the other one is left alone."""

from importlib.util import find_spec
from typing import Any

from fastperc.errors import DataError
from fastperc.tables.readers.dict_rows import DictRows
from fastperc.tables.readers.plan import Opened, Request
from fastperc.tables.readers.typed import TypedRows, open_typed
from fastperc.tables.schema import column_names
from fastperc.tables.source import Source
from fastperc.tables.table import FRAME, Layout


def _comes_from(frame: object, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(frame).__mro__)


def open_frame(frame: Any, source: Source, request: Request) -> Opened:
    rows: TypedRows
    if isinstance(frame, DictRows):
        rows = frame
        names = frame.columns
    elif _comes_from(frame, "polars"):
        from fastperc.tables.readers.polars_rows import PolarsRows

        frame = frame.collect() if hasattr(type(frame), "collect") else frame
        rows = PolarsRows(frame)
        names = frame.columns
    elif _comes_from(frame, "pandas"):
        from fastperc.tables.readers.pandas_rows import PandasRows

        if not frame.columns.is_unique:
            raise DataError("two of its columns have the same name. Rename one.")
        rows = PandasRows(frame)
        names = frame.columns.tolist()
    else:
        raise DataError(f"it is a {type(frame).__module__} frame. Pass one of pandas or Polars.")
    if not names:
        raise DataError("it has no columns.")
    named = names != list(range(len(names)))
    layout = Layout(FRAME, column_names([str(name).strip() for name in names], len(names)), named)
    return open_typed(layout, iter([rows]), source, request)


def named_frame(rows: Any, names: list[str]) -> Any:
    """A frame or an array of any cells as a frame with these column names."""
    if _comes_from(rows, "pandas"):
        return rows.set_axis(names, axis=1)
    if _comes_from(rows, "polars"):
        return rows.rename(dict(zip(rows.columns, names, strict=True)))
    if find_spec("pandas"):  # it takes mixed objects, and works in a forked process
        import pandas as pd

        return pd.DataFrame(rows, columns=names, copy=False).infer_objects()
    import polars as pl

    columns = [column.tolist() if rows.dtype == object else column for column in rows.T]
    return pl.DataFrame(dict(zip(names, columns, strict=True)), strict=False)
