"""From Polars' series to arrays, with no Python work for each cell."""

import numpy as np
import polars as pl

from fastperc.base.arrays import frozen, starts_of
from fastperc.base.strings import Strings
from fastperc.tables.table import Spelled

_PROBED = 2000


def _strings(texts: pl.Series) -> Strings:
    data = texts.str.join("").cast(pl.Binary).item()
    return Strings(np.frombuffer(data, np.uint8), frozen(starts_of(texts.str.len_bytes().to_numpy())))


def spelled_series(texts: pl.Series) -> Spelled:
    """A series of strings. Where they repeat much, each stands in the pool just once."""
    texts = texts.fill_null("") if texts.null_count() else texts
    probe = texts.gather_every(len(texts) // _PROBED + 1)
    if len(texts) < 100 or probe.n_unique() > 0.8 * len(probe):
        return Spelled(_strings(texts), np.arange(len(texts), dtype=np.int32))
    distinct = texts.unique(maintain_order=True)
    return Spelled(_strings(distinct), texts.cast(pl.Enum(distinct)).to_physical().to_numpy())


def read_csv(data: bytes, schema: dict[str, pl.DataType], separator: str, **options: object) -> pl.DataFrame:
    """Rows without a header. Polars unpacks whatever starts as compressed data does, as `x^2` happens to."""
    if not data[:1].isdigit():
        data = b"0\n" + data
        options["skip_lines"] = 1
    return pl.read_csv(data, has_header=False, separator=separator, schema=schema, **options)  # type: ignore[arg-type]
