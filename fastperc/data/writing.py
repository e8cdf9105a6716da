"""Predictions as CSV."""

from collections.abc import Sequence

import polars as pl

from fastperc.arrays import Array

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_FORMULA = r"^[=+\-@\t\r]"


def _inert(texts: pl.Series) -> pl.Series:
    """Text that a terminal will not obey, and that a spreadsheet will not take for a formula."""
    texts = texts.str.replace_all(_CONTROL, "\ufffd")
    risky = texts.str.contains(_FORMULA) & texts.cast(pl.Float64, strict=False).is_null()
    return ("'" + texts).zip_with(risky, texts)


def csv_rows(texts: Sequence[Sequence[str]], numbers: Array | None = None) -> bytes:
    """Lines of the text columns, then the columns of `numbers`."""
    columns = [_inert(pl.Series(column, dtype=pl.String)) for column in texts]
    columns += [] if numbers is None else [pl.Series(column) for column in numbers.T]
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)}).write_csv(include_header=False).encode()
