"""Columns as people really have them: each is read as what it is, or refused with a remedy that works."""

import csv
import datetime as dt
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loaded import as_csv, column, labelled, read

from fastperc.errors import DataError
from fastperc.tables.levels import UNSEEN, Levels, merge_spellings
from fastperc.tables.readers import delimited, streams


@pytest.fixture(params=["whole", "small chunks", "wide"], autouse=True)
def parsing(request, monkeypatch):
    if request.param == "small chunks":
        monkeypatch.setattr(streams, "CHUNK_BYTES", 301)
    if request.param == "wide":
        monkeypatch.setattr(delimited, "_WIDEST_FRAME", 0)


def seconds(time):
    return time.replace(tzinfo=time.tzinfo or dt.UTC).timestamp()


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(("opens", "closes"), [(0, 149), (20, 21), (30, 140), (7, None), (149, None), (None, 9)])
def test_a_stray_quote_swallows_no_rows(separator, place, opens, closes):
    words = [["red", "green", "blue"][n % 3] for n in range(150)]
    if opens is not None:
        words[opens] = '"odd'
    if closes is not None:
        words[closes] = '12 inch"'
    rows = [["label", "size"]] + [[str(n % 2), str(n % 7)] for n in range(150)]
    for row, word in zip(rows, ["a", *words], strict=True):
        row.insert(place, word)
    assert read("".join(separator.join(row) + "\n" for row in rows))["a"] == words


def test_a_quoted_cell_whose_lines_have_separators_is_one_cell():
    texts = [f"dear reader\nword{'s' * (n % 40)}, and so on" if n % 9 == 4 else "plain words" for n in range(90)]
    assert read(as_csv({"label": ["ham", "spam", "ham"] * 30, "a": texts}), text="a")["a"] == texts


@settings(max_examples=60)
@given(
    st.lists(st.text(",;\t\"'\n #é|1", max_size=8).map(lambda text: f"a{text}z"), min_size=6, max_size=40),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_properly_quoted_text_reads_back(texts, separator, quoting):
    content = as_csv(labelled(size=[n % 5 for n in range(len(texts))], a=texts), separator, quoting=quoting)
    assert read(content, text="a")["a"] == texts


AMOUNTS = [4086.76, 12.5, -1200.0, 0.25, 1_234_567.89, 999.0] * 4


def swapped(text):
    return text.translate(str.maketrans(".,", ",."))


SPELLINGS = {
    "dollars": lambda x: f"${x:,.2f}",
    "sign first": lambda x: f"{'-' if x < 0 else ''}${abs(x):,.2f}",
    "accounting": lambda x: f"(${-x:,.2f})" if x < 0 else f" ${x:,.2f} ",
    "euros": lambda x: f"{x} €",
    "German euros": lambda x: swapped(f"{x:,.2f}\u00a0€"),
    "reais": lambda x: swapped(f"R$ {x:,.2f}"),
    "rupees": lambda x: f"₹{x}",
    "code": lambda x: f"USD {x}",
    "percent": lambda x: f"{x}%",
    "kilos": lambda x: f"{x} kg",
    "speed": lambda x: f"{x}km/h",
    "commas": lambda x: f"{x:,}",
    "points": lambda x: swapped(f"{x:,}"),
    "spaces": lambda x: swapped(f"{x:,}").replace(".", " "),
    "narrow spaces": lambda x: swapped(f"{x:,}").replace(".", "\u202f"),
    "apostrophes": lambda x: f"{x:,}".replace(",", "'"),
    "minus sign": lambda x: f"{x}".replace("-", "\u2212"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("separator", ",;\t")
def test_dressed_numbers_are_numbers(spelling, separator):
    assert column(list(map(SPELLINGS[spelling], AMOUNTS)), separator)["a"] == AMOUNTS


@settings(max_examples=60)
@given(st.lists(st.integers(-(10**14), 10**14), min_size=3, max_size=20), st.sampled_from(list(SPELLINGS)))
def test_any_amount_reads_back(cents, spelling):
    amounts = [0.25, *(one / 100 for one in cents)]
    assert column(list(map(SPELLINGS[spelling], amounts)), ";")["a"] == amounts


@settings(max_examples=60)
@given(st.lists(st.floats(-1e99, 1e99), min_size=3, max_size=20), st.sampled_from(["{!r} kg", "{:.17e}", "{!r}"]))
def test_any_float_reads_back(values, spelling):
    assert column([spelling.format(value) for value in [0.25, *values]])["a"] == [0.25, *values]


def test_a_few_values_in_several_units_are_grades():
    assert column(["1st", "2nd", "3rd"] * 2).roles["a"] == "category"
    years = ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years", "n/a"]
    assert column(years * 9).roles["a"] == "category"
    assert column(["1st", "2nd", "3rd"] * 200).roles["a"] == "category"


def test_one_message_names_all_the_bad_columns():
    weights = [f"{n} kg" for n in range(1, 40)]
    columns = labelled(a=[*weights, "3 lb"], b=[f"${n}.5" for n in range(39)] + ["€4"], c=[*range(39), "oops"])
    with pytest.raises(DataError, match=r"line 41, column 'a': '3 lb'.*several units.*column 'b'.*column 'c': 'oops'"):
        read(as_csv(columns))


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("late", [0, 3000])
def test_a_mark_that_fits_two_readings_is_refused(mark, separator, late):
    cells = ["850"] * late + [f"2{mark}203", "850", f"1{mark}000", "17"]
    with pytest.raises(DataError, match=f"line {late + 2:,}, column 'a'.*--decimal"):
        column(cells, separator)
    assert column(cells, separator, decimal=mark)["a"][-4:] == [2.203, 850, 1, 17]
    assert column(cells, separator, decimal=swapped(mark))["a"][-4:] == [2203, 850, 1000, 17]


@pytest.mark.parametrize("spelling", ["${:,}", "{:,} EUR", "{:,} €"])
def test_money_has_no_three_decimals(spelling):
    cells = [spelling.format(amount) for amount in (2203, 850, 0, 114_986)]
    assert column(cells)["a"] == column(list(map(swapped, cells)), ";")["a"] == [2203, 850, 0, 114_986]


def test_another_column_or_the_training_file_settles_the_mark():
    first = read(as_csv(labelled(a=["2.203", "850"] * 3, b=["0,5", "1,25"] * 3), ";"))
    assert first["a"] == first.later("a;b\n" + "2.203;1\n850;2\n" * 3)["a"] == [2203, 850] * 3
    assert first.later("a;b\n2.203;1\n")["a"] == [2203]
    assert read(as_csv(labelled(a=["2.203", "850"] * 3, b=["0.5", "1.25"] * 3)))["a"] == [2.203, 850] * 3


def test_percentages_beside_bare_numbers_are_warned_of():
    assert "holds bare numbers" in column(["11.9%", "3%"] * 3).later("size,a\n1,0.119\n").warnings
    assert "holds percentages" in column(["0.119", "0.03"] * 3).later("size,a\n1,11.9%\n").warnings
    assert not column(["11.9%", "3%"] * 3).later("size,a\n1,4%\n2,\n").warnings
    with pytest.raises(DataError, match="is in 'lb', but training had 'kg'"):
        column(["1 kg", "3 kg"] * 3).later("size,a\n1,4 lb\n")


TIMES = [dt.datetime(2013, 1, 2, 0, 28) + dt.timedelta(days=37 * n, minutes=611 * n) for n in range(24)]
DATE_PATTERNS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]
CLOCK_PATTERNS = [" %H:%M", "T%H:%M:%S", " %I:%M %p", " %H:%M:%S.%f", "T%H:%M:%SZ", " %H:%M:%S +0000"]


@pytest.mark.parametrize("date", [*DATE_PATTERNS, "%Y%m%d"])
def test_dates(date):
    expected = [seconds(time.replace(hour=0, minute=0)) for time in TIMES]
    assert column([time.strftime(date) for time in TIMES]).content()[0][1] == ("time", expected)


@settings(max_examples=80)
@given(
    st.lists(st.datetimes(dt.datetime(1940, 1, 1), dt.datetime(2030, 1, 1)), min_size=3, max_size=12),
    st.sampled_from(DATE_PATTERNS),
    st.sampled_from(CLOCK_PATTERNS),
)
def test_any_time_reads_back(times, date, clock):
    times = [dt.datetime(1999, 12, 31), *(time.replace(second=0, microsecond=0) for time in times)]
    assert column([time.strftime(date + clock) for time in times])["a"] == list(map(seconds, times))


def test_zones_short_years_and_times_of_day():
    zone = dt.timezone(dt.timedelta(hours=5, minutes=30))
    zoned = [time.replace(tzinfo=dt.UTC).astimezone(zone).isoformat() for time in TIMES]
    assert column(zoned)["a"] == list(map(seconds, TIMES))
    assert column(["16-Mar-39", "1-Jan-05"])["a"] == [
        seconds(dt.datetime(1939, 3, 16)),
        seconds(dt.datetime(2005, 1, 1)),
    ]
    assert column(["1/2/13 0:28", "1/22/13 9:05"])["a"][0] == seconds(TIMES[0])
    assert column(["0:28", "13:05:30", "1:05 PM", ""])["a"] == [1680, 47130, 47100, None]


def test_the_order_of_a_date_is_settled_once_or_refused():
    cells = ["1/2/2013", "3/4/2013", "5/6/2014", "7/7/2014"]
    with pytest.raises(DataError, match=r"line 2, column 'a'.*--time-format %d/%m/%y or --time-format %m/%d/%y"):
        column(cells)
    assert column(cells, time_format="%d/%m/%y")["a"][0] == seconds(dt.datetime(2013, 2, 1))
    assert column(cells, time_format="%m/%d/%Y")["a"][0] == seconds(dt.datetime(2013, 1, 2))
    settled = column([*cells, "13/1/2013"])
    assert settled.later("size,a\n1,1/2/2013\n")["a"] == [seconds(dt.datetime(2013, 2, 1))]
    with pytest.raises(DataError, match="'1/13/2013' is not a date or time in the order dmy"):
        settled.later("size,a\n1,1/2/2013\n1,1/13/2013\n")


@pytest.mark.parametrize("late", [0, 3000])
@pytest.mark.parametrize(
    "form", ["{},{},{}\n", "{1},{0},{2}\n", '{},"{}",{}\n', "{}, {}, {}\n", "{} {} {}\n", "{}|{}|{}\n"]
)
@pytest.mark.parametrize("code", ["02139", "07", "000123456789"])
def test_codes_with_leading_zeros_are_categories(late, form, code):
    cells = ["10001", "94110"] * (late // 2 + 1) + [code, "10001"]
    rows = [("size", "a", "label"), *((n % 5, cell, n % 2) for n, cell in enumerate(cells))]
    content = "".join(form.format(*row) for row in rows)
    assert read(content)["a"] == cells
    assert read(content, numeric="a")["a"] == list(map(int, cells))


def test_na_among_codes_is_a_value():
    cells = ["EU", "NA", "AS", "", "?", "NA"] * 2
    assert column(cells)["a"] == ["EU", "NA", "AS", "", "", "NA"] * 2
    assert column(cells, missing=["NA"])["a"] == ["EU", "", "AS", "", "?", ""] * 2
    assert column(["NA"] * 3000 + cells)["a"][:2] == ["NA", "NA"]
    assert read(as_csv({"a": [1.5, 2, 3] * 3, "label": ["EU", "NA", "AS"] * 3})).labels == ["EU", "NA", "AS"] * 3


@pytest.mark.parametrize("marker", ["None", "-", ".", "\\N", "NA", "n/a", "\u2014", "null"])
@pytest.mark.parametrize("late", [0, 3000])
@pytest.mark.parametrize("spelling", ["{}", "${}"])
def test_markers_among_numbers_are_gaps(marker, late, spelling):
    cells = [spelling.format(n % 9 + 0.5) for n in range(late + 3)]
    assert column([*cells, marker])["a"][-2:] == [(late + 2) % 9 + 0.5, None]


def test_declared_markers_replace_the_usual_ones():
    assert column([1.5, -999, "-999.0", 2], missing=[-999])["a"] == [1.5, None, None, 2]
    assert column(["$1.5", "-999", "$2", "$3"], missing="-999").later("size,a\n1,-999\n")["a"] == [None]
    with pytest.raises(DataError, match="'NA' is not a number"):
        column([1.5, 2, 3, 4, 5, "NA"], missing=["-999"])


@pytest.mark.parametrize("name", ["customer_no", "CustomerID", "order number", "Ticket #", "ref"])
def test_an_id_by_its_name_is_left_out(name):
    ids = np.random.default_rng(0).permutation(40) + 7000
    found = read(as_csv(labelled(size=[1, 2] * 20, **{name: ids})))
    assert found.roles[name] == "ignored"
    assert f"{name!r} is left out" in found.warnings
    assert read(as_csv(labelled(size=[1, 2] * 20, **{name: ids % 4}))).roles[name] == "number"


def test_whole_numbers_that_rise_down_the_first_column_are_left_out():
    rising = [1000 + 3 * n + n % 2 for n in range(20)]
    assert read(as_csv(labelled(a=rising, b=rising))).roles == {"a": "ignored", "b": "number", "label": "label"}
    assert read(as_csv(labelled(a=rising, b=rising)), numeric="a")["a"] == rising


def test_tiny_files_make_no_id_of_a_feature():
    parts = tuple(as_csv(labelled(a=[n % 3, 7], store_id=[1, 2])) for n in range(12))
    assert read(parts).roles == {"a": "number", "store_id": "number", "label": "label"}


def test_kinds_do_not_depend_on_the_order_of_rows():
    rows = 7500
    columns = labelled(
        store=[f"s{n % 2500}" for n in range(rows)],
        store_no=[n % 2500 for n in range(rows)],
        remark=["" if n < 5000 else ["late", "early"][n % 2] for n in range(rows)],
        closed=["" if n < 5000 else "2020-03-17" for n in range(rows)],
    )
    order = np.random.default_rng(0).permutation(rows)
    shuffled = {name: [cells[n] for n in order] for name, cells in columns.items()}
    expected = ["category", "number", "category", "time", "label"]
    assert list(read(as_csv(columns)).roles.values()) == list(read(as_csv(shuffled)).roles.values()) == expected


@pytest.mark.parametrize(("cells", "kind"), [(["x", "y"], "category"), (["2020-01-31", "2021-05-17"], "time")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_in_which_a_column_is_empty_has_no_say(cells, kind, order):
    parts = tuple(as_csv(labelled(size=[1, 1] * 3, a=some * 3)) for some in [["", "NA"], cells][::order])
    assert read(parts).roles["a"] == kind


@pytest.mark.parametrize("late", [0, 3000])
def test_labels_that_differ_only_in_digits_after_the_point(late):
    labels = ["1"] * late + ["1.1", "1.10", "1", "1.0", "+1"] * 4
    found = read(as_csv({"a": [n % 7 + 0.5 for n in range(len(labels))], "label": labels}))
    assert found.schema.labels.names == ["1", "1.1", "1.10"]
    assert found.labels[-5:] == ["1.1", "1.10", "1", "1", "1"]


def test_spellings_of_one_category():
    spellings = {"Oslo": 5, "OSLO": 1, "Oslo\u00a0": 1, "\uff2f\uff53\uff4c\uff4f": 1, "a": 2, "A": 2}
    assert merge_spellings(spellings) == {"A": 2, "a": 2, "Oslo": 8}
    assert Levels(["A", "a", "Oslo", "b"]).find(["oslo ", "a", "A", "B", "c"]).tolist() == [2, 1, 0, 3, UNSEEN]


def test_true_is_1():
    found = read("a,label\n" + "1,0\n0,1\n" * 3).later("a,label\nTRUE,false\nFalse,TRUE\n", labelled=True)
    assert (found["a"], found.labels) == ([1, 0], [0, 1])


TABLE = as_csv(labelled(a=[1.5, 2, 7, 4] * 5, b=["x", "y"] * 10))


@pytest.mark.parametrize(
    "top",
    [
        "Sales report\n",
        "Sales report\n\nMade on 4 May, 2020\n\n",
        "Sales report,,\n,,\n",
        "Sales, by month, region, and shop\n",
        "# made by a script\n# a, b, and label\n",
        "# one\n" * 40,
        "// units: m\n",
        '"Sales, all"\n',
        "sep=,\n",
        '"sep=,"\nSales report\n',
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_lines_above_the_header_are_skipped_with_a_note(top, separator, caplog):
    top = top.replace(",,", separator * 2).replace("sep=,", f"sep={separator}")
    expected = read(TABLE)
    with caplog.at_level("INFO"):
        found = read(top + TABLE.replace(",", separator))
    assert "skipped" in caplog.text
    assert (found.roles, found.content()) == (expected.roles, expected.content())


def test_a_short_first_row_is_no_title():
    with pytest.raises(DataError, match=r"line 1 .*--skip-rows 1"):
        read("1,2\n" + "0,1,2.5\n1,3,4.5\n" * 5)
    assert read("0,,,\n" + "0,1,2.5,0.1\n1,3,4.5,0.2\n" * 5, label=0).examples.count == 11


def test_the_label_is_not_hundreds_of_surnames_nor_a_count_beside_a_flag():
    surnames = [f"{'ABCDEFGHIJKLMNOPQRST'[n % 20]}{'abcdefghijklmno'[n // 20 % 15]}son" for n in range(1200)]
    sizes = [n % 37 + 0.5 for n in range(1200)]
    for order in (1, -1):
        found = read(as_csv(dict([("name", surnames), ("size", sizes), ("left", [0, 1] * 600)][::order])))
        assert found.schema.label_name == "left"
        assert "'left' is taken as the label" in found.warnings
    for flags in (["yes", "no"], [0, 1], ["TRUE", "FALSE"]):
        content = as_csv({"size": sizes, "left": flags * 600, "calls": [n % 18 for n in range(1200)]})
        with pytest.raises(DataError, match=r"any of 'left', 'calls' could be the label.*--label"):
            read(content)


@pytest.mark.parametrize("gap", ["", "?", "NA", " "])
@pytest.mark.parametrize("classes", [["0", "1"], ["no", "yes"]])
def test_rows_without_a_label(gap, classes, caplog):
    content = as_csv({"a": [1.5] * 12, "label": [*classes, gap] * 4})
    with pytest.raises(DataError, match=r"line 4 has no label.*--skip-unlabelled"):
        read(content)
    with caplog.at_level("INFO"):
        assert list(map(str, read(content, skip_unlabelled=True).labels)) == classes * 4
    assert "left out 4 rows" in caplog.text


def test_a_width_that_fits_two_layouts_is_refused():
    found = read("id,a,b,c,label\n" + "".join(f"{n + 50},{n % 3},2.5,{n % 4},{n % 2}\n" for n in range(20)))
    with pytest.raises(DataError, match=r"4 columns could be.*Add a header"):
        found.later("1,2.5,3,0\n1,2.5,2,1\n2,2.5,1,1\n")
    assert found.later("1,2.5,3,0\n1,2.5,2,1\n", label=3)["c"] == [3, 2]
    assert found.later("71,1,2.5,3\n72,1,2.5,2\n")["c"] == [3, 2]


@pytest.mark.parametrize("form", ["{},{},{}", "{}, {}, {}", "{0}\t{2}", "{0},2020-01-31 {2}", "{};{};{}", "{0} {2}"])
def test_rows_that_end_in_a_time_are_not_libsvm(form):
    found = read("".join(form.format(n % 2, n % 7, f"{n % 12 + 10}:30") + "\n" for n in range(30)), label=0)
    assert found.schema.columns.roles[-1] == "time"


@pytest.mark.parametrize("first", ["x^2", "x\u009c", "BZh91", "PAR1", "PK", "[a]", "{a}"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_first_cell_that_looks_like_another_format(first, has_header):
    content = ("a,b,label\n" if has_header else "") + f"{first},3,0\n{first},4,1\n" * 40
    assert read(content, label=2).content()[0] == [("category", [first] * 80), ("number", [3, 4] * 40)]


def test_sentences_are_text_and_names_are_left_out():
    words = ["the", "food", "was", "good", "bad", "and", "we", "left", "early", "again"]
    rng = np.random.default_rng(0)
    sentences = [" ".join(rng.choice(words, 6)) for _ in range(60)]
    names = [f"Ann {'Bcdefghijk'[n % 10].upper()}{'aeiouy'[n // 10]}nsen" for n in range(60)]
    content = as_csv(labelled(name=names, review=sentences))
    found = read(content)
    assert found.roles == {"name": "ignored", "review": "text", "label": "label"}
    assert found.later(as_csv({"review": sentences}))["review"] == sentences
    assert "--text" in found.warnings
    assert read(content, text="name")["name"] == names
    assert "can only be memorised" in read(content, categorical="review").warnings


ODD = [*range(1, 30), "unknown"]


@pytest.mark.parametrize(
    ("cells", "remedy", "options", "kind"),
    [
        (ODD, "--missing", {"missing": ["unknown"]}, "number"),
        (ODD, "--categorical", {"categorical": "a"}, "category"),
        ([f"2020-01-{n:02}" for n in range(1, 30)] + ["never"], "--missing", {"missing": "never"}, "time"),
        (["1/2/13", "3/4/13"] * 3, "--time-format %d/%m/%y", {"time_format": "%d/%m/%y"}, "time"),
        (["2,203", "850"] * 3, "--decimal .", {"decimal": "."}, "number"),
    ],
)
def test_each_remedy_for_a_cell_works(cells, remedy, options, kind):
    with pytest.raises(DataError, match=remedy):
        column(cells)
    assert column(cells, **options).roles["a"] == kind


def test_a_pattern_reads_any_other_time():
    cells = [time.strftime("%H.%M on day %j of %Y") for time in TIMES]
    assert column(cells, time="a", time_format="%H.%M on day %j of %Y")["a"] == list(map(seconds, TIMES))
    assert column([int(seconds(time)) for time in TIMES], time="a")["a"] == list(map(seconds, TIMES))


def test_the_features_of_a_plain_table_are_its_matrix_as_it_stands():
    rows = [[n, n % 3, *(n * j % 200 for j in range(2, 6)), 0] for n in range(60)]
    for top in ([], [["id", "digit", *"abcde"]]):
        file = io.StringIO()
        csv.writer(file).writerows(top + rows)
        found = read(file.getvalue())
        for some in (found, found.later(file.getvalue(), labelled=True)):
            assert some.examples.tables[0].is_matrix(found.schema.number_columns)
