import multiprocessing
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import blobs, posix
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastperc import KernelPerceptron, Perceptron, Trainer

LIKE_THEIRS = {"average": False, "scale": None, "shuffle": False, "tol": None, "multiclass": "ovr"}
ORDER_MATTERS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "an online learner takes one large step for a weight, and several small ones for repeated rows",
)


@parametrize_with_checks([Perceptron(), KernelPerceptron()], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_takes_every_parameter_of_scikit_learns():
    assert linear_model.Perceptron().get_params().keys() <= Perceptron().get_params().keys()


@pytest.mark.parametrize("classes", [2, 4])
def test_one_changed_import_gives_the_same_weights(classes):
    X, y = blobs(200, 9, classes)
    y, outputs = np.array(list("dcba"))[y], classes if classes > 2 else 1
    options = {"max_iter": 5, "class_weight": {"c": 2}}

    def arguments():
        return {
            "coef_init": np.ones((outputs, 9)),
            "intercept_init": np.ones(outputs),
            "sample_weight": np.arange(200) % 3,
        }

    theirs = linear_model.Perceptron(tol=None, shuffle=False, **options).fit(X, y, **arguments())
    for rows in (X, sparse.csr_matrix(X)):
        ours = Perceptron(**LIKE_THEIRS, **options).fit(rows, y, **arguments())
        for name in ("coef_", "intercept_", "classes_", "n_iter_", "t_", "n_features_in_"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
        np.testing.assert_array_equal(ours.predict(rows), theirs.predict(X))


def test_coef_applies_to_unscaled_features_and_may_be_set():
    X, y = blobs()
    X = X * 1000 + 5
    fitted = Perceptron().fit(X, y)
    np.testing.assert_array_equal(fitted.coef_, Trainer().fit(X, y).coef)
    np.testing.assert_allclose(fitted.model_.decision_function(X), X @ fitted.coef_.T + fitted.intercept_)
    fitted.intercept_[1] = 1e12
    assert (fitted.predict(X) == 1).all()


@pytest.mark.parametrize("kind", [Perceptron, KernelPerceptron])
def test_warm_start_and_partial_fit_equal_one_run(kind):
    X, y = blobs(200)
    whole, stepwise = kind(max_iter=6, class_weight={0: 2}).fit(X, y), kind(class_weight={0: 2})
    warm = kind(max_iter=2, warm_start=True, class_weight={0: 2}).fit(X, y).set_params(max_iter=4).fit(X, y)
    for _ in range(6):
        stepwise.partial_fit(X, y)
    for other in (warm, stepwise):
        np.testing.assert_array_equal(other.decision_function(X), whole.decision_function(X))


@pytest.mark.parametrize("change", [{}, {"margin": 1.0}])
def test_later_rows_may_bring_a_class_that_sorts_first(change):
    X, y = blobs(300)
    y = np.array(["ant", "bee", "cow"])[y]
    fitted = Perceptron(warm_start=True).fit(X[y != "ant"], y[y != "ant"]).set_params(**change).fit(X, y)
    assert fitted.classes_.tolist() == ["ant", "bee", "cow"]
    assert fitted.score(X, y) > 0.75


def test_a_warm_start_with_new_parameters_begins_from_the_weights():
    X, y = blobs()
    first = Perceptron(warm_start=True).fit(X, y)
    expected = Perceptron(penalty="l2").fit(X, y, first.coef_, first.intercept_)
    np.testing.assert_array_equal(first.set_params(penalty="l2").fit(X, y).coef_, expected.coef_)


def test_own_validation_rows_learning_curves_and_probabilities():
    X, y = blobs(600)
    fitted = Perceptron(early_stopping=True, keep_best=True, probability=True, max_iter=500)
    fitted.fit(X[:400], y[:400], validation=(X[400:], y[400:]))
    assert fitted.n_iter_ == len(fitted.history_) < 500
    assert fitted.model_.epoch == 1 + np.argmax([epoch.validation_accuracy for epoch in fitted.history_])
    assert (fitted.predict_proba(X).argmax(axis=1) == y).mean() > 0.7
    assert not hasattr(Perceptron(), "predict_proba")


def fit_big(_=None):
    return Perceptron(max_iter=3, multiclass="ovr", n_jobs=2).fit(*blobs(8000, 100, 4)).coef_


@posix
def test_in_a_search_pickled_forked_and_on_two_threads():
    X, y = blobs(300)
    pipeline, grid = make_pipeline(StandardScaler(), Perceptron()), {"perceptron__margin": [0, 1]}
    search, serial = (GridSearchCV(pipeline, grid, n_jobs=jobs).fit(X, y) for jobs in (2, 1))
    assert search.best_score_ == serial.best_score_ > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), serial.predict(X))
    expected = fit_big()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_big).get(120), expected)
    with ThreadPoolExecutor(2) as threads:
        for coef in threads.map(fit_big, range(4)):
            np.testing.assert_array_equal(coef, expected)


def test_changed_parameters_keep_the_scaling_and_restart_a_kernel():
    X, y = blobs()
    fitted = Perceptron().partial_fit(X, y)
    scaling = fitted.model_.state.scaling
    assert fitted.set_params(eta0=0.5, n_jobs=np.int64(-1)).partial_fit(X[:9], y[:9]).model_.state.scaling is scaling
    kernel = KernelPerceptron(warm_start=True).fit(X, y).set_params(gamma=0.1).fit(X, y)
    np.testing.assert_array_equal(kernel.support_, KernelPerceptron(gamma=0.1).fit(X, y).support_)


@pytest.mark.parametrize("kind", [Perceptron, KernelPerceptron])
def test_a_warm_refit_has_the_classes_of_its_own_rows(kind):
    X, y = blobs()
    fitted = kind(warm_start=True).fit(X, y).fit(X, y + 10)
    assert fitted.classes_.tolist() == [10, 11, 12]
    np.testing.assert_array_equal(fitted.predict(X), kind().fit(X, y + 10).predict(X))


def test_it_takes_the_extreme_values_that_scikit_learn_takes():
    X, y = blobs(200, classes=2)
    options = {"penalty": "l2", "alpha": 1, "max_iter": 2}
    theirs = linear_model.Perceptron(tol=None, shuffle=False, **options).fit(X, y)
    np.testing.assert_allclose(Perceptron(**LIKE_THEIRS, **options).fit(X, y).coef_, theirs.coef_, atol=1e-6)
    assert Perceptron(early_stopping=True, validation_fraction=0.95).fit(X, y).history_[0].rows == 10


@pytest.mark.parametrize(
    ("name", "value"), [("max_iter", 0), ("eta0", -1), ("margin", -1), ("n_jobs", 0), ("class_weight", "even")]
)
def test_errors_name_parameters_and_not_flags(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be") as caught:
        Perceptron(**{name: value}).fit(*blobs())
    assert "--" not in str(caught.value)


@pytest.mark.parametrize("kind", [Perceptron, KernelPerceptron])
def test_the_likeliest_class_is_predicted_and_class_weights_still_count(kind):
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.02
    X = rng.normal(size=(4000, 3)) + y[:, None]
    fitted = kind(class_weight="balanced", probability=True, validation_fraction=0.3).fit(X, y)
    np.testing.assert_array_equal(fitted.predict(X), fitted.predict_proba(X).argmax(axis=1))
    np.testing.assert_array_equal(fitted.predict(X), fitted.decision_function(X) > 0)
    assert fitted.predict(X)[y].mean() > 0.5


@pytest.mark.parametrize("kind", [Perceptron, KernelPerceptron])
def test_a_pickle_names_no_module_inside_the_package(kind):
    X, y = blobs()
    fitted = kind(probability=True).fit(X, y)
    for thing in (fitted, fitted.model_):
        content = pickle.dumps(thing)
        names = [arg for _, arg, _ in pickletools.genops(content) if isinstance(arg, str) and "fastperc" in arg]
        assert set(names) == {"fastperc"}
        np.testing.assert_array_equal(pickle.loads(content).predict_proba(X), thing.predict_proba(X))


def test_sparsify_keeps_the_predictions():
    X, y = blobs()
    fitted = Perceptron().fit(X, y)
    expected = fitted.predict(X)
    assert sparse.issparse(fitted.sparsify().coef_)
    np.testing.assert_array_equal(fitted.predict(X), expected)
    assert isinstance(fitted.densify().coef_, np.ndarray)
