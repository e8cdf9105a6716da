"""LIBSVM, Parquet, NumPy and IDX files, and properties that hold for every format."""

import csv
import gzip
import io
import struct
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import assert_same, blobs, libsvm, process, table, text_of, write
from hypothesis import given, settings
from hypothesis import strategies as st
from loaded import mangled, read, training_rows

from fastperc import DataError, Source, Trainer
from fastperc.base.arrays import Csr, check_csr, to_dense
from fastperc.tables.readers import streams
from scripts.examples import animals

trainer = partial(Trainer, features="plain")
X, Y = blobs(60, 6)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def saved(save, *args, **named):
    save(file := io.BytesIO(), *args, **named)
    return file.getvalue()


def as_csv(X, y):
    return text_of([map(str, row) for row in table(X, y)]).encode()


FORMATS = {
    "csv": as_csv,
    "tsv": lambda X, y: as_csv(X, y).replace(b",", b"\t").replace(b"\n", b"\r\n"),
    "libsvm": lambda X, y: libsvm(X, y).encode(),
    "parquet": lambda X, y: saved(pl.DataFrame(X, orient="row").with_columns(label=y).write_parquet),
    "npz": lambda X, y: saved(np.savez, X=X, y=y),
    "compressed npz": lambda X, y: saved(
        np.savez_compressed, x_train=np.asfortranarray(X), y_train=y, x_test=X, y_test=y
    ),
    "npy": lambda X, y: saved(np.save, np.column_stack([y, X]).astype(">f8")),
}


def start(content, **options):
    return trainer(epochs=2, scale="common").start(Source(write("data", content), cache=False, **options))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_format_gives_the_same_model(form, pack):
    model = start(pack(FORMATS[form](X, Y)), label=0 if form == "npy" else None).finish()
    assert_same(model, trainer(epochs=2, scale="common").fit(X, Y))
    np.testing.assert_array_equal(model.predict("data"), model.predict(X))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_standard_input(form):
    from_file = start(FORMATS[form](X, Y)).finish()
    with open(write("packed", gzip.compress(FORMATS[form](X, Y)))) as file:
        result = process("train - --features plain --epochs 2 --scale common -o model.npz", stdin=file)
    assert "standard input: 60 rows" in result.stderr
    assert_same(type(from_file).load("model.npz"), from_file)


NUMBERS = st.one_of(
    st.integers(-300, 300).map(float), st.floats(-1e99, 1e99).filter(lambda x: x == 0 or abs(x) > 1e-99)
)


@settings(max_examples=120)
@given(
    st.sampled_from(list(FORMATS)),
    st.integers(1, 5).flatmap(lambda w: st.lists(st.lists(NUMBERS, min_size=w, max_size=w), min_size=2, max_size=9)),
)
def test_any_numbers_read_back_equal(form, rows):
    X, y = np.array(rows), np.arange(len(rows)) % 2
    X[0, -1] = 7  # LIBSVM has no other way to state its width
    block = next(training_rows(start(FORMATS[form](X, y), label=0 if form == "npy" else None)).blocks())
    np.testing.assert_array_equal(to_dense(block.rows), X)
    np.testing.assert_array_equal(block.labels, y)


@settings(max_examples=80)
@given(
    st.lists(
        st.text(",;\t\"'\n #é字x|", max_size=6).map(lambda text: f"a{text}z"), min_size=2, max_size=4, unique=True
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_reads_back_equal(texts, separator, quoting):
    file = io.StringIO()
    rows = [[text, n + 0.5, text] for n, text in enumerate(texts * 4)]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([["label", "size", "kind"], *rows])
    found = read(file.getvalue(), categorical="kind")
    assert found["kind"] == texts * 4
    assert found.schema.labels.numbers(texts * 4).tolist() == found.examples.labels.tolist()


@pytest.mark.parametrize("form", [*FORMATS, "animals", "idx"])
def test_no_mangled_file_ends_in_a_traceback_or_reaches_a_kernel_unchecked(form, tries=150):
    content = {"animals": text_of(animals(20)).encode(), "idx": idx(np.column_stack([Y, X * 20]))}.get(form) or FORMATS[
        form
    ](X[:20], Y[:20])
    options = {"label": 0} if form in ("npy", "idx") else {}
    model, rng = start(content, **options).finish(), np.random.default_rng(0)
    for _ in range(tries):
        with suppress(DataError):
            run = start(mangled(content, rng), **options)
            rows, labels, *_ = next(training_rows(run).blocks())
            assert rows.shape == (len(labels), training_rows(run).width)
            assert 0 <= labels.min() <= labels.max() < len(run.setup.start.schema.labels.names)
            if isinstance(rows, Csr):
                check_csr(*rows)
            assert np.isfinite(run.finish().intercept).all()
        with suppress(DataError):
            assert set(model.predict(Source("data", cache=False))) <= set(model.classes)


def test_libsvm_indices_mean_the_same_in_every_file(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 64)
    messy = "# made by hand\n+1 qid:3 2:1 0:1 # note\n\n-1\t1:2.5  \r\n-1\n" * 9
    run = start(messy)
    assert training_rows(run).sparse
    np.testing.assert_array_equal(
        to_dense(next(training_rows(run).blocks()).rows), [[1, 0, 1], [0, 2.5, 0], [0, 0, 0]] * 9
    )
    model = run.finish()
    assert model.schema.labels.names == ["-1", "+1"]
    for later in ("1 2:1 9:1\n", "2:1\n"):
        np.testing.assert_array_equal(
            model.decision_function(write("test", later)), model.decision_function([[0, 0, 1]])
        )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 4294967297:1", "over the limit of 134,217,727"),
        ("1 134217728:1", "over the limit"),
        ("1 2:1 2:3", "stands twice"),
        ("1,2 1:1", "single label"),
        *[
            (f"1 1:1 {token}", "not index:value")
            for token in ("3", "3:", "3:x", "-3:1", "3:nan", "3:inf", "3:1:1", "::1", ":1")
        ],
    ],
)
def test_libsvm_refusals(line, cause):
    with pytest.raises(DataError, match=f"data: line 41: .*{cause}"):
        start("0 1:1\n1 2:1\n" * 20 + line + "\n0 1:1\n")


def test_idx_finds_its_labels_and_keeps_its_shape():
    write("a-labels-idx1-ubyte", idx(Y))
    model = trainer().fit(write("a-images-idx3-ubyte", idx(X.reshape(-1, 2, 3))))
    assert_same(model, trainer().fit(X, Y))
    assert model.schema.image == [2, 3]
    write("a-labels-idx1-ubyte", idx((Y + 1) % 3))
    assert_same(trainer().fit("a-images-idx3-ubyte"), trainer().fit(X, (Y + 1) % 3))


IMAGES = idx(X.reshape(-1, 2, 3))


@pytest.mark.parametrize(
    ("content", "labels", "cause"),
    [
        (IMAGES[:-1], idx(Y), "shorter than its header"),
        (IMAGES + b"\0", idx(Y), "longer than its header"),
        (IMAGES, idx(Y) + b"\0", "longer than its header"),
        (IMAGES, idx(Y[1:]), "60 rows, but its labels"),
        (IMAGES, None, "--labels"),
        (struct.pack(">HBB3I", 0, 8, 3, 2**31, 2**31, 2**31), None, "the limit"),
        (saved(np.save, np.array([[{}, 1]])), None, "never loaded"),
        (saved(np.savez, a=X, b=Y), None, "as X and the labels as y"),
        (FORMATS["parquet"](X, Y)[:-20], None, "damaged Parquet"),
    ],
    ids=range(9),
)
def test_binary_refusals(content, labels, cause):
    with pytest.raises(DataError, match=cause):
        start(content, labels=labels and write("labels", labels))


@pytest.mark.parametrize(
    ("x", "y"), [("X", "labels"), ("data", "y"), ("images", "target"), ("features", "Y"), ("train_x", "train_y")]
)
def test_any_pair_of_known_names_in_an_npz(x, y):
    assert read(saved(np.savez, **{x: X, y: Y})).labels == Y.tolist()


@pytest.mark.parametrize("other", [Y, Y.astype(object)], ids=["numbers", "pickled"])
def test_an_unused_array_that_could_be_the_label_is_refused(other):
    content = saved(np.savez, X=np.column_stack([X, Y]), species=other)
    with pytest.raises(DataError, match=r"'species\.npy' could be the labels.*--label"):
        read(content)
    assert read(content, label=-1).labels == Y.tolist()
    assert read(saved(np.savez, X=np.column_stack([X, Y]), mean=X[0]), label=-1).labels == Y.tolist()


def test_an_array_of_text_is_a_table():
    found = read(saved(np.save, np.array([["1.5", "red", "no"], ["2", "blue", "yes"]] * 3)), label=2)
    assert found.content() == ([("number", [1.5, 2] * 3), ("category", ["red", "blue"] * 3)], ["no", "yes"] * 3)


def test_libsvm_features_never_shift_under_a_model_of_a_matrix():
    model = trainer().fit(X, Y)
    expected = model.decision_function([[0, 2, 0, 0, 0, 3]])
    for settled in ("1 0:0 1:2 5:3\n", "1 2:2 6:3\n"):
        np.testing.assert_array_equal(model.decision_function(write("later", settled)), expected)
    with pytest.raises(DataError, match="--first-index 0 or --first-index 1"):
        model.predict(write("later", "1 1:2 5:3\n"))
    np.testing.assert_array_equal(model.decision_function(Source("later", first_index=0)), expected)
    shifted = model.decision_function([[2, 0, 0, 0, 3, 0]])
    np.testing.assert_array_equal(model.decision_function(Source("later", first_index=1)), shifted)
