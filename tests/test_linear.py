"""The linear kernels, against the naive reference, scikit-learn, and their own plain path."""

import numpy as np
import pytest
import reference
from helpers import STORAGES, assert_same, blobs, dense
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model

from fastperc import Trainer
from fastperc import settings as options_of
from fastperc.base.arrays import Csr, as_rows, frozen
from fastperc.kernels import rules
from fastperc.kernels.storage.screened import Screened
from fastperc.learners.linear import fast_paths
from fastperc.learners.linear.scorer import LinearScorer

EXACT = [
    {},
    {"average": False},
    {"margin": 20.0},
    {"multiclass": "ovr"},
    {"intercept": False},
    {"lr": 0.25},
    {"class_weight": {0: 2.0, 1: 0.5}},
    {"class_weight": {0: 2.0, 1: 0.5}, "multiclass": "ovr"},
    {"sample_weight": np.arange(60) % 4 / 2},
]
ROUNDED = [
    {"rule": "pa1", "lr": 0.01},
    {"rule": "pa2", "lr": 0.01, "multiclass": "ovr"},
    {"rule": "pa2", "class_weight": {0: 0.7}},
    {"penalty": "l2", "alpha": 0.0137},
    {"penalty": "l2", "alpha": 0.437},
    {"penalty": "l1", "alpha": 0.125},
    {"penalty": "elasticnet", "alpha": 0.0713, "l1_ratio": 0.83},
    {"penalty": "elasticnet", "alpha": 0.0713, "average": False, "multiclass": "ovr"},
]


def fit(X, y, epochs=4, sample_weight=None, **options):
    options = {"shuffle": False, "scale": "none"} | options
    return Trainer(epochs=epochs, **options).fit(X, y, sample_weight=sample_weight)


def test_every_rule_that_can_be_chosen_has_a_step():
    assert rules.RULES.keys() == options_of.RULES.keys()


@pytest.mark.parametrize("storage", STORAGES)
def test_each_storage_is_reached(storage):
    rows = as_rows(STORAGES[storage](blobs()[0]))
    assert ("sparse" if isinstance(rows, Csr) else rows.dtype.name) == storage


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("classes", [2, 7, 19])
@pytest.mark.parametrize("options", EXACT + ROUNDED, ids=lambda options: "-".join(options))
def test_equals_the_reference(storage, classes, options):
    X, y = blobs(60, 19, classes, density=0.3)
    X = STORAGES[storage](X)
    model = fit(X, y, **options)
    weights, bias, mistakes = reference.linear(dense(X), y, 4, **options)
    assert [epoch.mistakes for epoch in model.history] == mistakes
    exact = options == {"average": False}
    np.testing.assert_allclose(model.coef, weights, rtol=0, atol=0 if exact else 1e-9)
    np.testing.assert_allclose(model.intercept, bias, rtol=0, atol=0 if exact else 1e-9)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("scale", ["standard", "common"])
@pytest.mark.parametrize(
    "options", [{"margin": 0.3}, {"intercept": False, "margin": 0.3}, *ROUNDED[:2], *ROUNDED[3:7]], ids=str
)
def test_folded_scaling_equals_scaling_the_rows(storage, scale, options):
    X, y = blobs(60, 9, 3, density=np.linspace(0.1, 1, 9))
    X[:, 0], X[:, 4] = 5, X[:, 6] > 0
    X = STORAGES[storage](X)
    Z = (
        reference.standardised(dense(X), options.get("intercept", True))
        if scale == "standard"
        else dense(X) / abs(X).max()
    )
    options = options if "rule" in options else {"margin": 0.0} | options
    weights, bias, _ = reference.linear(Z, y, 4, **options)
    model = fit(X, y, scale=scale, **options)
    np.testing.assert_allclose(model.decision_function(X), Z @ weights.T + bias, atol=1e-8)
    np.testing.assert_allclose(model.scaled_coef, weights, atol=1e-8)


@settings(max_examples=40)
@given(st.integers(1, 70), st.integers(2, 45), st.integers(0, 99), st.sampled_from(["joint", "ovr"]))
def test_dense_and_sparse_agree_to_the_bit_at_any_width(width, classes, seed, multiclass):
    X, y = blobs(50, width, classes, seed, high=255)
    trainer = Trainer(epochs=3, scale="common", seed=seed, multiclass=multiclass)
    model = trainer.fit(X, y)
    assert_same(model, trainer.fit(sparse.csr_matrix(X), y))
    for rows in (X[1:], sparse.csr_matrix(X[1:])):
        expected = X[1:] @ model.coef.T + model.intercept
        np.testing.assert_allclose(model.decision_function(rows), expected.squeeze(), atol=1e-9)


def test_lazy_penalty_spans_gaps_longer_than_its_table():
    X, y = blobs(70_000, 4, 2, density=np.array([1, 1, 1, 0]))
    X[[1, 69_990], 3] = 9
    options = {"epochs": 1, "penalty": "elasticnet", "alpha": 1.37e-5, "margin": 1e4}
    lazy, eager = fit(sparse.csr_array(X), y, **options), fit(X, y, **options)
    assert lazy.coef[0, 3] != 0
    np.testing.assert_allclose(lazy.coef, eager.coef, rtol=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"intercept": False}, {"fit_intercept": False}),
        ({"class_weight": {0: 2.0}},) * 2,
        ({"class_weight": "balanced"},) * 2,
        *[({"penalty": name, "alpha": 0.0137},) * 2 for name in ("l1", "l2", "elasticnet")],
        *[
            ({"rule": name, "lr": 0.01}, {"loss": "hinge", "learning_rate": name, "eta0": 0.01})
            for name in ("pa1", "pa2")
        ],
        ({"average": True},) * 2,
    ],
    ids=str,
)
def test_equals_scikit_learn(classes, ours, theirs):
    X, y = blobs(100, 12, classes)
    base = {"loss": "perceptron", "learning_rate": "constant", "eta0": 1, "penalty": None}
    peer = linear_model.SGDClassifier(max_iter=4, tol=None, shuffle=False, **base | theirs).fit(X, y)
    model = fit(X, y, **{"average": False, "multiclass": "ovr"} | ours)
    np.testing.assert_allclose(model.coef, peer.coef_, rtol=0, atol=1e-8 if ours else 0)
    np.testing.assert_allclose(model.intercept, peer.intercept_, rtol=0, atol=1e-8 if ours else 0)


def near_ties(classes):
    """Rows whose scores differ by less than a sketch can see, in columns of very different sizes."""
    rng = np.random.default_rng(1)
    base = rng.normal(size=(10, 80)) * 10.0 ** rng.integers(-6, 7, 80)
    return base[rng.integers(0, 10, 300)] * (1 + 1e-7 * rng.normal(size=(300, 80))), rng.integers(0, classes, 300)


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize(
    "options",
    [
        {"scale": "common"},
        {"scale": "standard", "rule": "pa1"},
        {"scale": "none", "multiclass": "ovr"},
        {"penalty": "l2", "alpha": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["uint8", "int16", "float32", "float64", "near ties", "huge", "tiny"])
def test_fast_paths_change_nothing(monkeypatch, kind, options, classes):
    X, y = near_ties(classes) if kind == "near ties" else blobs(300, 77, classes, high=255)
    X = X * {"huge": 1e40, "tiny": 1e-40}[kind] if kind in ("huge", "tiny") else STORAGES.get(kind, np.array)(X)
    plain = Trainer(epochs=6, **options).fit(X, y)
    monkeypatch.setattr(fast_paths, "worth_screening", lambda *_: True)
    monkeypatch.setattr(fast_paths, "WORTH_NARROWING", 0)
    run = Trainer(epochs=6, **options).start(X, y)
    next(run)
    (part,) = run.learner.parts
    has_none = classes == 2 and (kind == "int16" or (kind == "uint8" and options.keys() & {"rule", "penalty"}))
    assert has_none or isinstance(part.rows, Screened) or part.model.weights.dtype == np.int16
    list(run)
    assert_same(plain, run.model())
    assert [e.mistakes for e in plain.history] == [e.mistakes for e in run.history]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("width", [65, 4096])
def test_short_weights_widen_before_they_overflow(monkeypatch, classes, width):
    monkeypatch.setattr(fast_paths, "WORTH_NARROWING", 0)
    y = np.arange(600) % classes
    X = np.full((600, width), 255.0) * (y == 1)[:, None]
    model = fit(X, y, epochs=2, average=False, margin=1e13)
    assert abs(model.coef).max() > 40_000
    assert_same(model, fit(sparse.csr_array(X), y, epochs=2, average=False, margin=1e13))


@pytest.mark.parametrize("storage", ["float64", "sparse"])
def test_classes_on_threads_change_nothing(storage):
    X, y = blobs(6000, 100, 7)
    X = STORAGES[storage](X * np.pi)
    runs = [Trainer(epochs=2, multiclass="ovr", threads=threads).start(X, y) for threads in (1, 3)]
    assert [len(run.learner.parts) for run in runs] == [1, 3]
    assert_same(*(run.finish() for run in runs))


@pytest.mark.parametrize("classes", [2, 3, 5, 12, 23, 24])
@pytest.mark.parametrize(("rows", "width"), [(1, 3), (131, 3), (131, 784), (7, 9001)])
def test_scores_equal_the_matrix_product(classes, rows, width):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(0, 256, (rows, width), np.uint8), rng.integers(-99, 99, (classes, width)).astype(float)
    plane = LinearScorer(weights[: 1 if classes == 2 else None], np.arange(1.0 if classes == 2 else classes), 0.5)
    picks = frozen(rng.permutation(rows))
    assert np.array_equal(plane.scores(as_rows(X), picks), (X[picks] @ plane.weights.T + plane.intercept) / 2)
