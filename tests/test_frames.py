"""Typed tables keep their types: pandas and Polars frames, and Parquet."""

import datetime as dt
import io
import multiprocessing
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import python
from loaded import as_csv, labelled, read

from fastperc.errors import DataError

START = dt.datetime(2021, 3, 4, 5, 6, 7, 250000)


def columns(rows):
    return labelled(
        amount=[None if n == 3 else n % 11 + 0.5 for n in range(rows)],
        count=[n % 7 for n in range(rows)],
        flag=[None if n == 2 else n % 3 == 0 for n in range(rows)],
        city=[["Oslo", "NA", None][n % 3] for n in range(rows)],
        when=[None if n == 1 else START + dt.timedelta(hours=7 * n) for n in range(rows)],
        day=[START.date() + dt.timedelta(days=n % 50) for n in range(rows)],
        clock=[dt.time(n % 24, 30) for n in range(rows)],
        price=[Decimal(n % 9) / 4 for n in range(rows)],
        dollars=[f"${n % 13},000.50" if n % 13 else "$0.00" for n in range(rows)],
    )


def parquet(frame):
    file = io.BytesIO()
    (frame.write_parquet if isinstance(frame, pl.DataFrame) else frame.to_parquet)(file)
    return file.getvalue()


HOLDERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pl.DataFrame(data).to_pandas(use_pyarrow_extension_array=True),
    "pandas zone": lambda data: pd.DataFrame(data).assign(
        when=lambda frame: frame.when.dt.tz_localize("UTC").dt.tz_convert("+05:30")
    ),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "polars zone": lambda data: pl.DataFrame(data).with_columns(pl.col("when").dt.convert_time_zone("Asia/Kolkata")),
    "polars wide types": lambda data: pl.DataFrame(data).cast({"count": pl.Int128, "city": pl.Categorical}),
    "parquet": lambda data: parquet(pl.DataFrame(data)),
    "parquet with an offset": lambda data: parquet(HOLDERS["pandas zone"](data)),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("rows", [12, 600])
def test_a_typed_table_is_read_as_its_csv_is(holder, rows):
    if holder in ("pandas arrow", "parquet with an offset"):
        pytest.importorskip("pyarrow")
    data = columns(rows)
    expected = read(as_csv(data))
    assert read(HOLDERS[holder](data)).content() == expected.content()
    for count in (1, rows):
        later = expected.later(HOLDERS[holder]({name: cells[:count] for name, cells in data.items()}), labelled=True)
        assert later.content() == expected.later(as_csv({k: v[:count] for k, v in data.items()}), True).content()


@pytest.mark.parametrize("rows", [12, 3000])
@pytest.mark.parametrize("as_file", [False, True])
def test_types_without_a_meaning_are_left_out_by_name(rows, as_file):
    frame = pd.DataFrame(labelled(size=[1.5, 2.5] * (rows // 2)))
    frame["month"] = pd.period_range("2020-01", periods=rows, freq="M")
    frame["span"] = pd.interval_range(0, rows)
    frame["tags"] = [["a"], []] * (rows // 2)
    frame["wait"] = pd.to_timedelta(np.arange(rows) % 4, "min")
    if as_file:
        pytest.importorskip("pyarrow")
    found = read(parquet(frame) if as_file else frame)
    for name in ("month", "span", "tags"):
        assert found.roles[name] == "ignored"
        assert f"{name!r} is left out" in found.warnings
    assert found["wait"][:3] == [0, 60, 120]


@pytest.mark.parametrize("rows", [12, 3000])
def test_a_categorical_dtype_over_numbers_is_categories(rows):
    frame = pd.DataFrame(labelled(zone=pd.Categorical([10, 20, None] * (rows // 3), [10, 20, 30])))
    found = read(frame)
    assert found.content()[0] == [("category", ["10", "20", ""] * (rows // 3))]
    assert found.later(pd.DataFrame({"zone": [20.0, np.nan]}))["zone"] == ["20", ""]
    assert read(frame, numeric="zone")["zone"][:3] == [10, 20, None]


@pytest.mark.parametrize("rows", [12, 3000])
@pytest.mark.parametrize("name", ["label", "left"])
@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        ([False, True], "boolean"),
        ([False, True], bool),
        (["1", "2"], str),
        ([3, 2**60 + 1], "Int64"),
        ([1, 2], "category"),
    ],
)
def test_labels_come_back_as_they_went_in(rows, name, classes, dtype):
    labels = classes * (rows // 2)
    frame = pd.DataFrame({"size": np.arange(rows) / 7, name: pd.Series(labels, dtype=dtype)})
    for found in (read(frame).labels, read(pl.DataFrame({"size": frame["size"].to_numpy(), name: labels})).labels):
        assert found == labels
        assert type(found[0]) is type(labels[0])


def test_integer_column_names_are_names():
    frame = pd.DataFrame({2020: [1.5, 2.5] * 3, 7: [3, 4] * 3, 1: ["a", "b"] * 3})
    found = read(frame, label="1")
    assert found.later(frame[[7, 2020]])["2020"] == [1.5, 2.5] * 3
    numbered = read(pd.DataFrame([[1.5, 3, "a"], [2.5, 4, "b"]] * 3), label=2)
    assert not numbered.schema.columns.named
    assert numbered.later(pd.DataFrame({1: [9], 0: [8]}))["0"] == [8]


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.DataFrame])
def test_infinity_is_named_and_no_rows_are_none(holder):
    with pytest.raises(DataError, match="row 3, column 'b': inf"):
        read(holder(labelled(a=[1.5] * 4, b=[1.0, 2.0, np.inf, 3.0])))
    frame = holder(columns(12))
    assert read(frame).later(frame[:0]).examples.count == 0
    with pytest.raises(DataError, match="no rows"):
        read(frame[:0])


FORKED = """
import datetime, decimal, multiprocessing, sys, pandas, polars
from fastperc.settings import Settings
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_like, load_training

data = {"a": [1.5, None], "b": ["x", "y"], "c": [datetime.datetime(2020, 1, 2), None], "d": [True, None]}
data |= {"e": [decimal.Decimal(1), None], "f": [datetime.date(2020, 1, 2)] * 2, "g": [1, 2], "label": [0, 1]}
data = {name: cells * 5000 for name, cells in data.items()}
frame = polars.DataFrame(data).with_columns(h=polars.col("b").cast(polars.Categorical))
frames = [polars.concat([frame, frame], rechunk=False), pandas.DataFrame(data | {"h": data["b"]})]
schema = load_training(Input.of(frames[0]), Settings()).schema

def count(n):
    return load_like(schema, Input.of(frames[n]), True, keep=["c", "d"]).count

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(count, [0, 1]).get(60))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_frames_are_read_in_a_forked_child():
    result = python(FORKED)
    assert result.stdout == "[20000, 10000]\n", result.stderr
