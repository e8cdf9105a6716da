"""Workbooks, JSON, ARFF, fastText and archives: the same table as from CSV, within the stated limits."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import sys
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import xlsxwriter
from helpers import linux, process, python, write
from hypothesis import given, settings
from hypothesis import strategies as st
from loaded import as_csv, labelled, mangled, read

from fastperc.base import limits
from fastperc.errors import DataError, FastpercError
from fastperc.tables.readers import streams
from fastperc.tables.writing import check_format, write_predictions

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COLUMNS = labelled(
    day=[dt.date(2021, 3, 4) + dt.timedelta(days=5 * n) for n in range(40)],
    clock=[dt.time(n % 24, 30) for n in range(40)],
    shop=[["north", "it's, south", "NA"][n % 3] for n in range(40)],
    amount=[None if n == 5 else n % 11 + 0.25 for n in range(40)],
)
ROWS = [list(COLUMNS), *map(list, zip(*COLUMNS.values(), strict=True))]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
CSV = as_csv(COLUMNS).encode()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        formats = {dt.date: book.add_format({"num_format": 14}), dt.time: book.add_format({"num_format": 20})}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows, corner[0]):
                for j, cell in enumerate(row, corner[1]):
                    if isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(i, j, "=1/0", None, cell)
                    else:
                        sheet.write(i, j, cell, formats.get(type(cell)))
    return file.getvalue()


def edited(book, old, new, part="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert old in files[part]
    return zipped(files | {part: files[part].replace(old, new)})


def arff(sparse=False):
    def cell(value):
        return "?" if value is None else "'" + value.replace("'", "\\'") + "'" if isinstance(value, str) else str(value)

    head = "% a comment\n@RELATION sales\n\n@attribute day date 'yyyy-MM-dd'\n@attribute 'clock' string\n"
    head += "@attribute shop {north, 'it\\'s, south', NA}\n@ATTRIBUTE amount REAL\n@attribute label {no,yes}\n@data\n"
    rows = [list(map(cell, row)) for row in ROWS[1:]]
    if sparse:
        rows = [[f"{j} {one}" for j, one in enumerate(row) if one not in ("'no'", "'north'")] for row in rows]
    line = "{{{}}}\n" if sparse else "{}\n% so far\n"
    return head + "".join(line.format(", ".join(row)) for row in rows)


def json_lines(records):
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


SAME = {
    "workbook": workbook(Data=ROWS),
    "workbook with titles": workbook(Data=[["Sales"], [], ["Made", "today"], *ROWS]),
    "workbook off the corner": workbook((3, 2), Data=ROWS),
    "workbook with blank rows": workbook(Data=[*ROWS[:9], [], *ROWS[9:]]),
    "workbook with other sheets": workbook(Notes=[["By Ann"], ["in May"]], Data=ROWS, Empty=[]),
    "workbook with #N/A": workbook(Data=[["#N/A" if cell is None else cell for cell in row] for row in ROWS]),
    "zipped workbook": zipped({"sales.xlsx": workbook(Data=ROWS)}),
    "JSON Lines": json_lines(RECORDS),
    "JSON Lines, keys left out": json_lines({k: v for k, v in one.items() if v is not None} for one in RECORDS),
    "JSON Lines with NaN": "\ufeff" + json_lines(RECORDS).replace("null", "NaN").replace("\n", "\r\n\r\n"),
    "JSON Lines below a comment": "# made in May\n" + json_lines(RECORDS),
    "JSON array": json.dumps(RECORDS, default=str),
    "JSON array, indented and nested": json.dumps(
        [one | {"tags": [{"a": "]"}]} for one in RECORDS], default=str, indent=2
    ),
    "ARFF": arff(),
    "sparse ARFF": arff(sparse=True),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "Zstandard": zstd.compress(CSV),
    "zip": zipped({"data/": "", "data/a.csv": CSV, "__MACOSX/data/._a.csv": "x", "README.txt": "x"}),
    "gzipped zip": gzip.compress(zipped({"a.csv": CSV})),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("chunk", [97, 1 << 20])
def test_the_same_table_as_from_csv(form, chunk, monkeypatch):
    expected = read(CSV)
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk)
    assert read(SAME[form]).content() == expected.content()
    assert expected.later(SAME[form], labelled=True).content() == expected.content()


@pytest.mark.parametrize("form", ["workbook", "bzip2", "zip"])
def test_from_standard_input(form):
    with open(write("packed", SAME[form])) as file:
        assert "standard input: 40 rows" in process("train - --features plain", stdin=file).stderr


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (workbook(Other=ROWS[:9], Data=ROWS), "Data"),
        (zipped({"x/Other": CSV[:99], "x/Data": CSV}), "Data"),
        (zipped({"x/Other": CSV[:99], "x/Data": CSV}), "x/Data"),
    ],
    ids=range(3),
)
def test_several_tables_are_listed(content, name):
    with pytest.raises(DataError, match=r"Other', '.*Data' .*--sheet"):
        read(content)
    assert read(content, sheet=name).content() == read(CSV).content()


REFUSED = {
    "error cell": (
        workbook((2, 1), Data=[*ROWS, [*ROWS[1][:3], "#DIV/0!", "no"]]),
        "row 44, column 'amount': '#DIV/0!'",
    ),
    "totals": (workbook(Data=[*ROWS, ["Total", None, None, 9]]), "row 42 .*totals"),
    "only a header": (workbook(Data=ROWS[:1]), "no data rows"),
    "empty workbook": (workbook(Data=[]), "empty"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), r"Save it as \.xlsx"),
    "cut-off JSON": (SAME["JSON array"][:-1], "cut off"),
    "cut-off JSON Lines": (SAME["JSON Lines"][:-9], "record 40.*cut off"),
    "bad JSON": (SAME["JSON Lines"] + '{"amount": 1,, }\n', "record 41 is not valid JSON"),
    "JSON below a title": ("Sales\n" + SAME["JSON Lines"], "JSON below other lines"),
    "infinity in JSON": (SAME["JSON Lines"] + '{"amount": Infinity}', "record 41 .*Infinity"),
    "JSON of lists": ("[[1, 2], [3, 4]]", "no JSON object"),
    "JSON of columns": (json.dumps(COLUMNS, default=str), 'orient="records"'),
    "a word in JSON": (json_lines([*RECORDS, RECORDS[0] | {"amount": "oops"}]), "record 41, column 'amount': 'oops'"),
    "short ARFF row": (arff() + "2020-01-01,1:30\n", "line 90 has 2 columns"),
    "a word in ARFF": (arff() + "2020-01-01,1:30,north,oops,no\n", "line 90, column 'amount': 'oops'"),
    "no ARFF data": (arff().partition("@data")[0], "no @data"),
    "several fastText labels": (
        "__label__a x y\n__label__a __label__b y z\n",
        r"line 2 has several labels \('a', 'b'\)",
    ),
    "packed thrice": (gzip.compress(SAME["gzipped zip"]), "packed more than 2 times"),
    **{f"cut-off {form}": (SAME[form][:-30], "cut off") for form in ("bzip2", "xz", "Zstandard", "zip", "workbook")},
}


@pytest.mark.parametrize("form", REFUSED)
def test_refusals(form):
    content, cause = REFUSED[form]
    with pytest.raises(DataError, match=f"^data: .*{cause}"):
        read(content)


def test_a_key_may_first_occur_late_and_change_its_type(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 64)
    records = [{"a": n % 3, "label": n % 2} for n in range(30)] + [{"b": "x", "a": 0.1, "label": 1}]
    found = read(json_lines(records))
    assert (found["a"][-2:], found["b"][-2:]) == ([2, 0.1], ["", "x"])


@settings(max_examples=60)
@given(
    st.lists(st.text('\\"{}[],\n é', max_size=6).map("aNaN{}z".format), min_size=2, max_size=9),
    st.sampled_from([None, 1]),
)
def test_any_json_text_reads_back(texts, indent):
    records = [{"a": text, "label": n % 2} for n, text in enumerate(texts)]
    assert read(json.dumps(records, indent=indent), text="a")["a"] == texts


def test_fasttext():
    found = read("__label__good fine, warm food\n\n__label__bad\tcold soup\nslow service __label__bad\n" * 2)
    assert found.content() == (
        [("text", ["fine, warm food", "cold soup", "slow service"] * 2)],
        ["good", "bad", "bad"] * 2,
    )
    for later in ("warm, fine\ncold\n", "__label__x warm, fine\n__label__y cold\n", 'text\n"warm, fine"\ncold\n'):
        assert found.later(later)["text"] == ["warm, fine", "cold"]


@pytest.mark.parametrize(
    "form", ["workbook", "JSON Lines", "JSON array", "ARFF", "sparse ARFF", "xz", "Zstandard", "zip"]
)
def test_no_mangled_file_ends_in_a_traceback(form, tries=100):
    content, rng = SAME[form], np.random.default_rng(0)
    first = read(content)
    for _ in range(tries):
        if form == "workbook" and rng.random() < 0.8:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                part = rng.choice([name for name in archive.namelist() if name.startswith("xl/")])
                damaged = edited(content, archive.read(part), mangled(archive.read(part), rng), part)
        else:
            damaged = mangled(content.encode() if isinstance(content, str) else content, rng)
        with suppress(DataError):
            read(damaged).content()
        with suppress(DataError):
            first.later(damaged)


def repeated(compress, head, piece, count):
    """Compressed streams may simply follow each other."""
    return compress(head) + compress(piece) * count


SMALL = workbook(Data=ROWS)
TOO_LARGE = {
    "a far cell": (lambda: edited(SMALL, b'r="E41"', b'r="XFD1048576"'), "cells or more in a sheet"),
    "cells without places": (
        lambda: edited(SMALL, b"</sheetData>", b'<row r="1000000">' + b"<c><v>1</v></c>" * 999 + b"</row></sheetData>"),
        "cells or more in a sheet",
    ),
    "a count of texts": (
        lambda: edited(SMALL, b'uniqueCount="', b'uniqueCount="99999999', "xl/sharedStrings.xml"),
        "distinct texts",
    ),
    "blank lines": (lambda: repeated(bz2.compress, b"a,label\n1,0\n", b" " * 999_999 + b"\n", 2000), "1,000 times"),
    "an endless line": (lambda: repeated(lzma.compress, b"a,label\n", b"1" * 10**7, 200), "no line end"),
    "deep JSON": (lambda: '{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "levels of nesting"),
    "ever new keys": (lambda: json_lines({f"k{n}": 1} for n in range(50_000)), "nearly all of them empty"),
}


@linux
@pytest.mark.parametrize("form", TOO_LARGE)
def test_limits_hold_under_a_memory_cap(form):
    content, cause = TOO_LARGE[form]
    write("large", content())
    code = "import resource, fastperc; resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))\n"
    code += "try: fastperc.Trainer(threads=2).fit('large')\nexcept fastperc.DataError as error: print(error)"
    result = python(code)
    assert cause in result.stdout, result.stderr


def test_the_limit_on_a_workbook_counts_its_unpacked_size(monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", len(SMALL))
    with pytest.raises(DataError, match="bytes in the workbook, unpacked"):
        read(SMALL)


TEXTS = ["=1+1", "007", "http://example.com", "<r>x</r>", "-5"]


def written(name, batches=2):
    with open(name, "wb") as file:
        batch = [TEXTS, ["no", "yes", "no", "no", "no"]], np.arange(5.0)[:, None] / 4
        write_predictions(name, file, ["kept", "label", "score"], iter([batch] * batches))
    with open(name, "rb") as file:
        return file.read()


@pytest.mark.parametrize("name", ["out.csv", "out", "out.TSV", "out.jsonl", "out.parquet", "out.xlsx"])
def test_predictions_are_written_as_their_name_says(name):
    content = written(name)
    starts = {".jsonl": b'{"kept"', ".parquet": b"PAR1", ".xlsx": b"PK", ".TSV": b"kept\tlabel"}
    assert content.startswith(starts.get(name[3:], b"kept,label"))
    found = read(content, text="kept")
    guarded = name[3:] in ("", ".csv", ".TSV")
    assert found["kept"] == ["'=1+1" if guarded else "=1+1", *TEXTS[1:]] * 2
    assert found["score"] == [0, 0.25, 0.5, 0.75, 1] * 2


def test_what_cannot_be_written_is_refused(monkeypatch):
    for name in ("a.xls", "a.csv.gz", "a.npz", "a.json"):
        with pytest.raises(FastpercError, match=r"\.parquet or \.xlsx"):
            check_format(name)
    monkeypatch.setattr("fastperc.tables.writing._SHEET_ROWS", 10)
    with pytest.raises(FastpercError, match="over 10 rows"):
        written("out.xlsx")
    code = (
        "import sys; from fastperc.tables.writing import check_format as c; c('a.csv'); print('polars' in sys.modules)"
    )
    assert python(code).stdout == "False\n"
