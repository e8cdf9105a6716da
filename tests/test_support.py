"""The kernel perceptron."""

import math

import numpy as np
import pytest
import reference
from helpers import STORAGES, blobs, dense, table, write
from scipy import sparse

from fastperc import DataError, Model, ModelError, SettingsError, Trainer
from fastperc.learners.kernel import learner as support_learner
from fastperc.learners.kernel import state as support

KERNELS = {
    "rbf": ({"gamma": 0.02}, lambda a, b: math.exp(-0.02 * sum((p - q) ** 2 for p, q in zip(a, b, strict=True)))),
    "poly": ({"gamma": 0.125, "degree": 3}, lambda a, b: (0.125 * reference.dot(a, b) + 1) ** 3),
    "linear": ({}, lambda a, b: reference.dot(a, b) + 1),
}


def rings(rows=400):
    X = np.random.default_rng(0).normal(size=(rows, 2)) * [1, 1000]
    return X, np.hypot(X[:, 0], X[:, 1] / 1000) > 1.2


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("classes", "margin"), [(2, 0.3), (4, 0.0)])
def test_equals_the_reference(storage, kernel, classes, margin):
    X, y = blobs(90, 8, classes)
    X, (options, similarity) = STORAGES[storage](X), KERNELS[kernel]
    model = Trainer(kernel=kernel, epochs=3, shuffle=False, scale="none", margin=margin, **options).fit(X, y)
    scores, mistakes = reference.kernel(dense(X), y, 3, similarity, margin)
    assert [epoch.mistakes for epoch in model.history] == mistakes
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-9 * abs(scores).max())


@pytest.mark.parametrize("storage", ["uint8", "sparse"])
def test_folded_scaling_equals_scaling_the_rows(storage):
    X, y = blobs(90, 8, 3, density=np.linspace(0.2, 1, 8))
    model = Trainer(kernel="rbf", gamma=0.02, epochs=3, shuffle=False, scale="standard", margin=0).fit(
        STORAGES[storage](X), y
    )
    scores, _ = reference.kernel(reference.standardised(X), y, 3, KERNELS["rbf"][1])
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-9)


@pytest.mark.parametrize("width", [3, 5, 22, 23, 24])
def test_blocks_threads_storage_and_byte_instructions_change_nothing(monkeypatch, width):
    X, y = blobs(3000, width, 3, high=255)

    def scores(X=X, threads=1):
        return Trainer(kernel="rbf", epochs=3, scale="common", threads=threads).fit(X, y).decision_function(X)

    expected = scores()
    np.testing.assert_array_equal(scores(threads=3), expected)
    np.testing.assert_array_equal(scores(sparse.csr_array(X)), expected)
    for module, name, value in [
        (support_learner, "ROUND_PANELS", 1),
        (support, "has_byte_products", lambda: False),
        (support, "_WIDEST_FULL_PANEL", 0),
    ]:
        monkeypatch.setattr(module, name, value)
        np.testing.assert_array_equal(scores(threads=2), expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [10, 300], ids=["separable", "noisy"])
def test_the_linear_kernel_is_the_linear_trainer(classes, rows):
    X, y = blobs(rows, 12, classes)
    kernel, linear = (Trainer(kernel=name, scale="common").fit(X, y) for name in ("linear", None))
    assert (len(kernel.history) < 30) == (rows == 10)
    np.testing.assert_allclose(kernel.decision_function(X), linear.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_defaults_learn_a_curve(kernel):
    X, y = rings(800)
    assert Trainer(kernel=kernel).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("storage", ["uint8", "sparse"])
def test_resuming_equals_one_run_and_stores_each_row_once(storage):
    X, y = blobs(300, 8)
    X = STORAGES[storage](X)
    Trainer(kernel="rbf", epochs=2).fit(X, y).save("model.npz")
    resumed, whole = (Trainer(epochs=3).fit(X, y, resume="model.npz"), Trainer(kernel="rbf", epochs=5).fit(X, y))
    np.testing.assert_array_equal(resumed.decision_function(X), whole.decision_function(X))
    state = resumed.state
    assert len(state.rows) > state.support.shape[0] == len(set(state.origins)) == whole.state.support.shape[0]
    assert getattr(state.support, "values", state.support).dtype == np.uint8


def test_it_ends_when_nothing_is_left_and_resuming_then_changes_nothing():
    X, y = blobs(40)
    model = Trainer(kernel="rbf", epochs=500).fit(X, y)
    assert len(model.history) < 500
    assert model.history[-1].updates == 0
    np.testing.assert_array_equal(Trainer().fit(X, y, resume=model).decision_function(X), model.decision_function(X))


def test_new_rows_may_bring_a_new_class():
    X, y = blobs(300)
    first = Trainer(kernel="rbf").fit(X[y > 0], y[y > 0])
    assert Trainer().fit(X, y, resume=first).score(X, y) > 0.9


def test_the_budget_binds_and_says_so(cli):
    write("noise.csv", table(blobs(500)[0], np.arange(500) % 2))
    assert "budget of 50 support rows is full" in cli("train noise.csv --kernel rbf --budget 50 -o model.npz").err
    model = Model.load("model.npz")
    assert model.state.support.shape[0] == 50
    assert [epoch.rows for epoch in model.history] == [500] * 10
    assert len(model.state.rows) <= 2 * 50


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_full_budget_learns_on_at_no_less_accuracy_than_stopping(kernel):
    X, truth = rings(12_000)
    y = truth ^ (np.random.default_rng(1).random(len(X)) < 0.15)
    model = Trainer(kernel=kernel, budget=200, shuffle=False, epochs=3).fit(X[:8000], y[:8000])
    seen = model.state.origins.max() + 1
    stopped = Trainer(kernel=kernel, shuffle=False, epochs=1).fit(X[:seen], y[:seen])
    assert seen < 1000
    assert model.score(X[8000:], truth[8000:]) > stopped.score(X[8000:], truth[8000:])


@pytest.mark.parametrize("storage", ["uint8", "sparse"])
def test_a_full_budget_resumes_exactly_on_any_threads(storage):
    X, y = blobs(3000, 8)
    X = STORAGES[storage](X)
    Trainer(kernel="rbf", budget=100, epochs=2, threads=1).fit(X, y).save("model.npz")
    resumed = Trainer(epochs=2).fit(X, y, resume="model.npz")
    whole = Trainer(kernel="rbf", budget=100, epochs=4, threads=2).fit(X, y)
    np.testing.assert_array_equal(resumed.decision_function(X), whole.decision_function(X))


def test_a_full_budget_makes_room_for_a_later_class():
    rng, trainer = np.random.default_rng(0), Trainer(kernel="rbf", budget=60)
    for batch in range(30):
        y = rng.integers(0, 2 if batch < 10 else 3, 200)
        X = rng.normal(size=(200, 2)) + np.array([[0, 0], [1.5, 0], [0, 9]])[y]
        model = trainer.partial_fit(X, y)
        assert model.state.support.shape[0] <= 60
    assert model.evaluate(X, y).recall[2] > 0.95
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize(
    "option", [{"rule": "pa1"}, {"penalty": "l2"}, {"multiclass": "ovr"}, {"classic": True}, {"degree": 2}]
)
def test_options_that_do_not_apply_are_refused_by_name(option):
    with pytest.raises(SettingsError, match=f"--{next(iter(option))}"):
        Trainer(kernel="rbf", **option).fit(*blobs())


def test_overflow_is_refused_and_there_are_no_weights():
    X, y = blobs()
    with pytest.raises(DataError, match="overflowed"):
        Trainer(kernel="poly", scale="none", gamma=1, degree=20).fit(X * 1e20, y)
    with pytest.raises(ModelError, match="support rows"):
        _ = Trainer(kernel="rbf").fit(X, y).coef


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"kernel": "rbf", "gamma": 0.02}, {"kernel": "poly"}], ids=str)
def test_one_bright_pixel_in_a_stream_leaves_the_kernel_as_wide_as_it_was(mnist, options):
    def accuracy(pixel):
        X, y = mnist[0][:3000] / 255, mnist[1][:3000]
        X[1500, 400] = pixel
        trainer = Trainer(**options)
        trainer.partial_fit(X[:1500], y[:1500])
        model = trainer.partial_fit(X[1500:], y[1500:])
        assert model.state.scaling.peak == pixel
        return model.score(mnist[2][:2000] / 255, mnist[3][:2000])

    assert accuracy(3.0) > accuracy(1.0) - 0.015
