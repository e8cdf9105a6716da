"""The linear estimator."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastperc.base.arrays import Array
from fastperc.errors import DataError
from fastperc.estimators.base import OnlineEstimator
from fastperc.learners.linear.scorer import LinearScorer
from fastperc.learners.linear.state import among
from fastperc.model.scoring import scored_matrix
from fastperc.settings import Settings
from fastperc.tables.labels import output_count


class Perceptron(OnlineEstimator):
    """A linear replacement for `sklearn.linear_model.Perceptron`. It takes all of that one's parameters.

    By default it scales the features, averages the weights, and learns all classes as one model.

    Args:
        average: Predict with the mean of the weights over training (Freund and Schapire, 1999).
        scale: "auto", "standard", "common" or `None`. `coef_` applies to the features as given all the same.
        multiclass: "joint", or "ovr" for each class against the rest.
        rule: "perceptron", "logistic", or "pa1" and "pa2" for passive-aggressive steps (Crammer et al., 2006).
        margin: Also learn from right answers that lead by at most this.
        keep_best: Keep the epoch with the best validation accuracy, in place of the last.
        probability: Offer `predict_proba`, calibrated on `validation_fraction` of the rows.

    Attributes:
        coef_, intercept_: What predicts. They may be set.
        history_: The statistics of each epoch.
        model_: The fitted `Model`. Its classes are positions in `classes_`.

    Example:
        Perceptron().fit(X_train, y_train).score(X_test, y_test)
    """

    _SAME_NAME = ("multiclass", "rule", "penalty")

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 30,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: object = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: object = None,
        warm_start: bool = False,
        average: bool = True,
        scale: str | None = "auto",
        multiclass: str = "joint",
        rule: str = "perceptron",
        margin: float | None = None,
        keep_best: bool = False,
        probability: bool = False,
    ) -> None:
        self._remember(locals())

    def _settings(self, classes: Array) -> dict[str, object]:
        return super()._settings(classes) | {
            "lr": self.eta0,
            "intercept": self.fit_intercept,
            "alpha": self.alpha if self.penalty else None,
            "l1_ratio": self.l1_ratio if self.penalty == "elasticnet" else None,
        }

    def fit(
        self,
        X: object,
        y: object,
        coef_init: object = None,
        intercept_init: object = None,
        sample_weight: object = None,
        validation: tuple[object, object] | None = None,
    ) -> Self:
        """Train on the rows `X` and their labels `y`.

        `validation` is your own `(X, y)`, for `early_stopping`, `keep_best`, `probability` and `history_`.
        """
        initial = None if coef_init is None and intercept_init is None else (coef_init, intercept_init)
        warm = self._is_warm() and not initial
        return self._train(X, y, sample_weight, warm, self.max_iter, validation=validation, initial=initial)

    def _continuation(self, classes: Array, settings: Settings) -> dict[str, object]:
        """Once a parameter or `coef_` itself has been changed, only the weights and the scaling carry over."""
        model, scorer = self.model_, self._scorer()
        weights = [scorer.weights, scorer.intercept]
        if all(map(np.array_equal, weights, [model.coef, model.intercept])) and (
            exact := super()._continuation(classes, settings)
        ):
            return exact
        if len(classes) > len(self.classes_):
            weights = [among(old, np.searchsorted(classes, self.classes_), len(classes)) for old in weights]
        rescaled = (settings.scale, settings.intercept) != (model.settings.scale, model.settings.intercept)
        is_whole = model.features.width == scorer.weights.shape[1]
        return {"initial": (*weights, model.state.scaling if is_whole and not rescaled else None)}

    def _publish(self) -> None:
        self.coef_ = self.model_.coef
        self.intercept_ = self.model_.intercept

    def sparsify(self) -> Self:
        """Hold `coef_` as a SciPy sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array."""
        check_is_fitted(self)
        self.coef_ = self._scorer().weights
        return self

    def _apply(self, X: object, use: Callable[[Array], Array]) -> Array:
        rows = self._checked_rows(X)
        scorer = self._scorer()
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        return scored_matrix(scorer, rows, scorer.weights.shape[1], use, threads)

    def _scorer(self) -> LinearScorer:
        """`coef_` and `intercept_` are what predicts, so that setting them works as in scikit-learn."""
        coef = np.asarray(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_, np.float64)
        intercept = np.asarray(self.intercept_, np.float64).reshape(-1)
        outputs = output_count(len(self.classes_))
        if coef.shape != (outputs, vars(self).get("n_features_in_", coef.shape[-1])) or len(intercept) != outputs:
            raise DataError(f"coef_, of shape {coef.shape}, and intercept_ do not fit the classes and features.")
        return LinearScorer(coef, intercept)


Perceptron.__module__ = "fastperc"  # the name by which pickles find it
