"""Delimited text as people save it: the same model as from a clean file, or a refusal that names the cause."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, blobs, table, text_of, write
from loaded import read, training_rows

from fastperc import DataError, Source, Trainer
from fastperc.base import limits
from fastperc.tables.readers import delimited, streams
from scripts.examples import animals

trainer = partial(Trainer, features="plain")
X, Y = blobs(80, 4)
X[:, [0, -1]] += np.random.default_rng(0).integers(0, 100, (80, 2)) / 100
X = X.round(2)
ROWS = table(X, Y)
CLEAN, BARE = text_of(ROWS), text_of(ROWS[1:])
QUOTED = [[f'"{cell}"' for cell in row] for row in ROWS]


@pytest.fixture(params=["whole", "small chunks", "wide"], autouse=True)
def parsing(request, monkeypatch):
    if request.param == "small chunks":
        monkeypatch.setattr(streams, "CHUNK_BYTES", 601)
    if request.param == "wide":
        monkeypatch.setattr(delimited, "_WIDEST_FRAME", 0)


def fit(content, **options):
    return trainer(epochs=3).fit(Source(write("data.csv", content), cache=False, **options))


def with_cell(row, column, cell, rows=ROWS):
    rows = [list(one) for one in rows]
    rows[row][column] = cell
    return rows


SAME = {
    "header": CLEAN,
    "no header": BARE,
    "pixel-like names": "label,1x1,1x2,2x1,2x2\n" + BARE,
    "numbered names": "Letter,1,2,3,4\n" + BARE,
    "savetxt header": "# " + CLEAN.replace(",", " "),
    "R row names": [ROWS[0]] + [[f'"{n}"', *row] for n, row in enumerate(ROWS[1:], 1)],
    "default names": "0,1,2,3,4\n" + BARE,
    "label last": [["a", "b", "c", "d", "Class"]] + [[*row[1:], row[0]] for row in ROWS[1:]],
    "label last, no header": [[*row[1:], row[0]] for row in ROWS[1:]],
    "label inside": [[*row[1:3], row[0], *row[3:]] for row in ROWS],
    "savetxt": [[f"{cell:.18e}" for cell in row] for row in ROWS[1:]],
    "label spellings": [ROWS[0]]
    + [[["{}", "{}.0", "+{}", '"{}"'][n % 4].format(row[0]), *row[1:]] for n, row in enumerate(ROWS[1:])],
    "row index": [["" if n == 0 else n - 1, *row] for n, row in enumerate(ROWS)],
    "row index, no header": [[n, *row] for n, row in enumerate(ROWS[1:])],
    "id": [[*row, "ID" if n == 0 else n * 7 % 50] for n, row in enumerate(ROWS)],
    "names": [[*row, f'"Row, ""{n}""\nOf Many"'] for n, row in enumerate(ROWS)],
    "stray quotes": [[*row, f'disk {n}" wide'] for n, row in enumerate(ROWS)],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": "\ufeff" + BARE,
    "no last line end": CLEAN[:-1],
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "bare separators": CLEAN.replace("\n", "\n,,,,\n", 9) + ",,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator, no header": BARE.replace("\n", ",\n"),
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator on the rows": text_of(ROWS[:1]) + BARE.replace("\n", ",\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "doubled tabs": CLEAN.replace(",", "\t").replace("\t0\t", "\t\t0\t"),
    "spaces": BARE.replace(",", " "),
    "runs of white space": "  " + CLEAN.replace(",", " \t ").replace("\n", " \n  "),
    "space after comma": CLEAN.replace(",", ", "),
    "space around comma": CLEAN.replace(",", " , "),
    "quoted": QUOTED,
    "quoted after a space": text_of(QUOTED, ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BARE.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": text_of(QUOTED).replace(".", ","),
    "title": "My data\n\n" + CLEAN,
    "title, no header": "My data\n" + BARE,
    "padded title": "My data,,,,\n" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_model(form):
    model, expected = fit(SAME[form]), trainer(epochs=3).fit(X, Y)
    assert_same(model, expected)
    np.testing.assert_array_equal(model.predict("data.csv"), expected.predict(X))


REFUSED = {
    "both ends": ([[row[0], *row[1:], row[0] % 2] for row in ROWS[1:]], "'0' and column '5'.*--label"),
    "two names": ([["class", "a", "target"], [0, 1, 0], [1, 2, 1]], "'class', 'target'.*--label"),
    "no label": ([row[1:] for row in ROWS], "no label found.*--label.*--threshold"),
    "constant label": (table(X, Y * 0), "constant.*--label"),
    "continuous label": (table(X, X[:, 0]), "continuous.*--threshold"),
    "distinct label": (table(X, np.arange(80) * 3), "nearly all distinct"),
    "padded title, no header": ("My data,,,,\n" + BARE, "line 1 .*--skip-rows 1"),
    "units": ([ROWS[0], ["", "cm", "cm", "g", "g"], *ROWS[1:]], "line 2, column 'x0'.*units"),
    "totals": ([*ROWS, ["Total", *X.sum(axis=0).tolist()]], "line 82 .*totals"),
    "short row": ([*ROWS[:60], ROWS[60][:3], *ROWS[61:]], "line 61 has 3 columns, not 5"),
    "cut off": (CLEAN[: CLEAN.rindex(",")], "line 81 has 4 columns"),
    "cut off in quotes": (text_of(QUOTED)[:-2], "line 81 opens a quote"),
    "long row": (with_cell(60, 2, "1,2"), "line 61 has 6 columns, not 5"),
    "short and long": (with_cell(60, 2, "1,2", [*ROWS[:59], ROWS[59][:4], *ROWS[60:]]), "line 60 has 4"),
    "missing label": (with_cell(50, 0, "NA"), "line 51 has no label"),
    **{
        cell: (with_cell(70, 2, f'"{cell}"'), f"line 71, column 'x1': '{cell}'")
        for cell in ("oops", "#DIV/0!", "inf", "1,23,4.5", "5%")
    },
    "oops after blanks": (text_of(with_cell(3, 2, "oops")).replace("\n", "\n\n"), "line 7, column 'x1'"),
    "oops in the first row": (with_cell(0, 2, "oops", ROWS[1:]), "line 1 has 'oops'"),
    "overflow": (with_cell(9, 2, "1e308"), "line 10.*overflow"),
    "a point beside decimal commas": (SAME["decimal commas"] + "1;1.23;1;1;1\n", "line 82.*'1.23'"),
    "latin-1": ((CLEAN + "é,1,1,1,1\n").encode("latin-1"), "line 82 is not UTF-8.*--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "empty": ("", "empty"),
    "only blanks": ("\n \n", "empty"),
    "only a header": (ROWS[:1], "no data rows"),
    "one column": ("1\n0\n1\n", "only one column"),
    "mostly a word": (
        [ROWS[0]] + [[*r[:4], "unknown" if n % 4 else r[4]] for n, r in enumerate(ROWS[1:])],
        "'unknown' is not a number",
    ),
    "a word at first": (
        "label,a\n" + "0,unknown\n" * 5000 + "".join(f"1,{n % 50}.5\n" for n in range(500)),
        "'unknown' is not a number",
    ),
    "HTML": ("<!DOCTYPE html>\n<p>Not found, sorry</p>\n", "web page"),
    "LFS": ("version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 5\n", "git lfs pull"),
    "cut-off gzip": (SAME["gzip"][:-30], "cut off"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refusals(form):
    content, cause = REFUSED[form]
    with pytest.raises(DataError, match=f"^data.csv: .*{cause}"):
        fit(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("My data\n\n" + CLEAN, {"skip_rows": 2}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("x0", "é").encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        ("7,3,9,2,5\n" + BARE, {"header": True, "label": 0}),
        (REFUSED["both ends"][0], {"label": "0", "ignore": -1}),
        (CLEAN.replace("label", "kind"), {"label": "KIND"}),
    ],
)
def test_each_guess_has_an_override(content, options):
    assert_same(fit(content, **options), trainer(epochs=3).fit(X, Y))


@pytest.mark.parametrize(
    "names", [["0", "1"], ["-1", "+1"], ["B", "M"], ["-5", "2", "10", "1000000"], ["2", "10", "x"], ["FALSE", "TRUE"]]
)
def test_classes_are_sorted_and_keep_their_spelling(names):
    for order in (1, -1):
        assert fit(table(X, (names * 40)[:80][::order])).schema.labels.names == names


@pytest.mark.parametrize("cell", ["", "?", "NA", "NaN", " NA "])
@pytest.mark.parametrize("column", [2, 4])
def test_a_missing_number_is_the_training_mean(cell, column, caplog):
    filled = X.copy()
    filled[9, column - 1] = np.delete(X[:, column - 1], 9).mean()
    with caplog.at_level("INFO"):
        model = fit(with_cell(10, column, cell))
    assert "1 missing value is filled" in caplog.text
    np.testing.assert_allclose(model.coef, trainer(epochs=3).fit(filled, Y).coef)
    later = write("later.csv", with_cell(1, column, cell, [ROWS[0], ROWS[10], [0, 99, 99, 99, 99]]))
    np.testing.assert_allclose(model.decision_function(later)[0], model.decision_function(filled)[9])


def test_text_columns():
    model = fit(with_cell(5, 2, "?", animals()))
    assert model.feature_names == ["mass", "legs", "coat=(missing)", "coat=down", "coat=fur", "coat=scales"]
    scores = model.decision_function(write("new.csv", "coat,legs,mass\nwool,1,2\nfur,1,2\n,1,2\n"))
    base = model.coef[:, :2] @ [2, 1] + model.intercept
    np.testing.assert_allclose(scores, [base, base + model.coef[:, 4], base + model.coef[:, 2]])
    assert "x1=7" in fit(CLEAN, categorical="x1").feature_names
    assert (
        "x1=3+"
        in fit(
            [ROWS[0]] + [[*row[:2], ["0", "1", "2", "3+"][n % 4], *row[3:]] for n, row in enumerate(ROWS[1:])]
        ).feature_names
    )
    assert fit("a,kind\n" + "red,yes\nblue,no\n" * 9, label="kind").feature_names == ["a=blue", "a=red"]
    assert fit("red,yes\nblue,no\n" * 9, label=1).history[0].rows == 18


def test_many_categories_are_held_sparse():
    rows = [["label", "size", "shop"]] + [[n % 200 % 2, n % 7 + 0.5, f"s{n % 200}"] for n in range(1000)]
    run = trainer().start(write("shops.csv", rows))
    assert training_rows(run).sparse
    assert run.finish().score("shops.csv") == 1


def test_later_columns_are_matched_by_name():
    model = fit(CLEAN)
    swapped = [["X3 ", "x2", "extra", "x1", "X0"]] + [[r[4], r[3], "?!", r[2], r[1]] for r in ROWS[1:]]
    np.testing.assert_array_equal(model.predict(write("new.csv", swapped)), model.predict(X))
    with pytest.raises(DataError, match=r"new\.csv: it lacks the training column 'x1'"):
        model.predict(write("new.csv", [[*row[:2], *row[3:]] for row in ROWS]))
    with pytest.raises(DataError, match="lacks the training column 'label'"):
        model.score(write("new.csv", swapped))


@pytest.mark.parametrize("training", [CLEAN, BARE, None])
def test_later_files_without_a_header_are_matched_by_width(training):
    model = fit(training) if training else trainer().fit(X, Y)
    for rows, count in [([row[1:] for row in ROWS[1:]], 80), (ROWS[1:], 80), ([ROWS[1][1:]], 1), (ROWS, 80)]:
        np.testing.assert_array_equal(model.predict(write("new.csv", rows)), model.predict(X[:count]))
    with pytest.raises(DataError, match="3 columns, but the model takes 4, or 5 with the label"):
        model.predict(write("new.csv", [row[2:] for row in ROWS[1:]]))


def test_unseen_test_labels(caplog):
    model = fit(table(X, np.array(["no", "yes", "maybe"])[Y]))
    predicted = model.predict(X).tolist()
    with caplog.at_level("INFO"):
        assert model.score(write("test.csv", table(X, ["yes.", *predicted[1:]]))) == 79 / 80
    assert "'yes.'" in caplog.text
    with pytest.raises(DataError, match=r"none of its labels .*'yes\.'"):
        model.score(write("test.csv", table(X, [label + "." for label in predicted])))


@pytest.mark.parametrize("late", [0.5, 300, -1, 0.1])
def test_a_late_odd_value_is_read_exactly(monkeypatch, late):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 1 << 17)
    assert read("label,a,b\n" + "0,1,2\n1,3,4\n" * 50_000 + f"1,5,{late}\n")["b"] == [2, 4] * 50_000 + [late]


def test_the_label_is_chosen_on_all_rows_not_the_first():
    rows = [[0, n * 0.37, n // 3000] for n in range(6000)]
    assert fit(rows).schema.label_name == "2"
    with pytest.raises(DataError, match="both look like classes"):
        fit([[n % 2, *row[1:]] for n, row in enumerate(rows)])


def test_sorted_rows_constant_columns_and_wild_scales_train_as_well():
    X, y = blobs(900, 4, density=1)
    order = np.argsort(y)
    wild = np.column_stack([X * [1e-6, 1, 1e6, 1] + [0, 1.7e9, 0, 0], np.full(900, 3.3), np.zeros(900)])
    np.savetxt("wild.csv", np.column_stack([y, wild])[order], delimiter=",")
    assert trainer().fit("wild.csv").score("wild.csv") > trainer().fit(X, y).score(X, y) - 0.02


def test_a_weight_column_and_binary_tasks():
    weights = np.arange(80) % 3
    rows = [[*row, weight] for row, weight in zip(ROWS, ["w", *weights], strict=True)]
    model = fit(rows, weight="w")
    assert_same(model, trainer(epochs=3).fit(X, Y, sample_weight=weights))
    assert len(model.predict(write("plain.csv", CLEAN))) == 80
    with pytest.raises(DataError, match="line 4, column 'w'"):
        fit(with_cell(3, 5, -1, rows), weight="w")
    assert_same(trainer(positive="1,2.0").fit("plain.csv"), trainer().fit(X, Y > 0))
    assert_same(trainer(threshold=0.7).fit(write("real.csv", table(X, Y + X[:, 0] / 100))), trainer().fit(X, Y > 0))
    for options, cause in [({"threshold": 9}, "no row positive"), ({"positive": "7"}, "names '7'")]:
        with pytest.raises(DataError, match=cause):
            trainer(**options).fit("plain.csv")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("COLUMNS", "limit is 2"),
        ("CLASSES", "over 2 values"),
        ("CATEGORIES", "over 2 categories"),
        ("WEIGHTS", "15 weights"),
    ],
)
def test_limits(monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(DataError, match=cause):
        fit(animals())
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_unseen_labels_do_not_pass_for_the_rest_in_a_binary_task():
    names = np.array(["no", "yes", "maybe"])[Y]
    model = trainer(positive="yes").fit(write("data.csv", table(X, names)))
    with pytest.raises(DataError, match="none of its labels"):
        model.score(write("test.csv", table(X, [name + "." for name in names])))
    resumed = trainer().fit(write("more.csv", table(X, ["never", *names[1:]])), resume=model)
    assert resumed.schema.labels.negative == ["maybe", "never", "no"]


def test_accents_are_composed_and_lookalikes_merge_and_new_categories_are_named(caplog):
    with caplog.at_level("INFO"):
        model = fit("label,a\n" + "0,caf\u00e9\n0,cafe\u0301\n1,tea\n1,Tea\n" * 5)
        model.predict(write("new.csv", "a\ntea\nmilk\n"))
    assert len(model.feature_names) == 2
    assert "add nothing: 'milk'" in caplog.text


def test_a_header_of_years_is_no_row_but_a_rare_class_is():
    rows = [[["cat", "dog"][n % 2], n % 9, n % 7] for n in range(40)]
    assert fit([["kind", 2019, 2020], *rows], label=0).feature_names == ["2019", "2020"]
    assert fit([["kind", 3, 4], *rows], label="kind").history[0].rows == 40
    assert fit([["hen", 3, 4], *rows], label=0).history[0].rows == 41


def test_a_feature_that_counts_up_can_be_kept():
    rows = [["hours", "y"]] + [[n, n > 5] for n in range(1, 11)]
    with pytest.raises(DataError, match="--numeric"):
        fit(rows)
    assert fit(rows, numeric="hours").score("data.csv") == 1


def test_a_label_at_the_other_end_of_a_later_file_never_shifts_the_features(caplog):
    model, moved = fit(CLEAN), write("new.csv", [[*row[1:], row[0]] for row in ROWS[1:]])
    for path in (moved, write("ids.csv", [[n + 7, *row[1:]] for n, row in enumerate(ROWS[1:])])):
        with pytest.raises(DataError, match=r"training had them in column 0.*--label"):
            model.predict(path)
    np.testing.assert_array_equal(model.predict(Source(moved, label=-1)), model.predict(X))
    with caplog.at_level("INFO"):
        assert len(model.predict(write("gaps.csv", [*ROWS[:3], [""] * 5, ROWS[3]]))) == 3
    assert "separators are skipped: 1" in caplog.text
