"""scikit-learn estimators: its names and conventions over `Trainer`. See docs/scikit-learn.md."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastperc.arrays import Array
from fastperc.data.labels import Labels
from fastperc.errors import DataError, require
from fastperc.linear import Plane, among
from fastperc.model import Model
from fastperc.scoring import scored_matrix, winners
from fastperc.settings import Settings, conflicts
from fastperc.threads import cores
from fastperc.trainer import Trainer

require("sklearn", "sklearn", "The estimator")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.linear_model._base import SparseCoefMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data  # noqa: E402


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which costs more than a small fit, would pass X on unchanged."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


class _Base(ClassifierMixin, BaseEstimator):
    _SAME_NAME: ClassVar[tuple[str, ...]]
    model_: Model
    classes_: Array

    def _remember(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def _settings(self, classes: Array) -> dict[str, Any]:
        seed, jobs = self.random_state, self.n_jobs
        settings = {name: getattr(self, name) for name in ("shuffle", "average", "margin", "tol", *self._SAME_NAME)}
        settings |= {
            "scale": self.scale or "none",
            "seed": seed if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31 - 1)),
            "threads": max(1, cores() + 1 + int(jobs)) if isinstance(jobs, int | np.integer) and jobs < 0 else jobs,
            "calibrate": self.probability,
            "keep_best": self.keep_best,
            "class_weight": self.class_weight,
        }
        if isinstance(self.class_weight, dict):
            weights = {k: self.class_weight[c] for k, c in enumerate(classes.tolist()) if c in self.class_weight}
            if len(weights) < min(len(self.class_weight), len(classes)):
                raise ValueError(f"The keys of class_weight are not among the classes, {classes.tolist()}.")
            settings["class_weight"] = weights or None
        if self.early_stopping or self.tol is not None:
            settings["patience"] = self.n_iter_no_change
        if self.early_stopping or self.probability:
            settings["holdout"] = self.validation_fraction
        return settings

    def _validated(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        labels_are_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"
        if reset and _is_plain(X) and labels_are_plain and len(y) == len(X):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X, y
        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite=False, reset=reset)
        check_classification_targets(y)
        return X, y

    def _train(self, X: Any, y: Any, weights: Any, carry_on: bool, classes: Any = None, **options: Any) -> Self:
        """`Trainer` sees class numbers only, so the labels may be anything that scikit-learn accepts."""
        X, y = self._validated(X, y, not carry_on)
        if weights is not None:
            weights = _check_sample_weight(weights, X, ensure_non_negative=True)
        known = [*([self.classes_] if carry_on else []), *([] if classes is None else [classes])]
        merged = np.unique(np.concatenate([*known, np.unique(y)])) if known else np.unique(y)
        settings = self._settings(merged) | {"epochs": options.pop("epochs")}
        if options.get("validation") is not None:
            options["validation"], settings["holdout"] = self._numbered(merged, *options["validation"]), None
        if carry_on:
            settings["seed"] = self.model_.settings.seed
            options |= self._continuation(merged, Settings.of(**settings))
        every = range(len(merged)) if known else None
        run = Trainer(**settings).start(X, np.searchsorted(merged, y), sample_weight=weights, classes=every, **options)
        before = len(run.history)
        for epoch in run if self.verbose else ():
            print(f"Epoch {epoch.epoch}: {epoch.mistakes} mistakes, mean loss {epoch.loss:.6f}")
        self.model_ = run.finish()
        self.classes_, self.history_ = merged, self.model_.history
        self.n_iter_, self.t_ = len(self.history_) - before, sum(epoch.rows for epoch in self.history_) + 1.0
        self._publish()
        return self

    def _numbered(self, classes: Array, X: Any, y: Any) -> tuple[Any, Array]:
        X, y = self._validated(X, y, False)
        known = np.isin(y, classes)
        if not known.any():
            raise DataError(f"None of the validation labels is among the classes, {classes.tolist()}.")
        return X, np.where(known, np.searchsorted(classes, y), -1)

    def _continuation(self, classes: Array, settings: Settings) -> dict[str, Any]:
        """How `Trainer` goes on from the fitted model, whose classes are among these: exactly, if it can."""
        model = self.model_
        if conflicts(model.settings, vars(settings)):
            return {}
        labels = Labels([str(place) for place in np.searchsorted(classes, self.classes_)], "int")
        return {"resume": replace(model, schema=replace(model.schema, labels=labels), settings=settings)}

    def _publish(self) -> None:
        raise NotImplementedError

    def _scorer(self) -> Any:
        return self.model_.state

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows. `classes` is needed only if the first call sees a single class."""
        return self._train(X, y, sample_weight, hasattr(self, "model_"), classes, epochs=1)

    def _apply(self, X: Any, use: Any) -> Array:
        if not (
            _is_plain(X) and X.shape[1] == vars(self).get("n_features_in_") and "classes_" in vars(self)
        ) or "feature_names_in_" in vars(self):
            check_is_fitted(self, "classes_")
            X = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, reset=False)
        scorer = self._scorer()
        width = scorer.weights.shape[1] if isinstance(scorer, Plane) else self.model_.schema.width
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        return scored_matrix(scorer, X, width, use, threads, isinstance(scorer, Plane))

    def decision_function(self, X: Any) -> Array:
        return self._apply(X, lambda scores: scores[:, 0] if scores.shape[1] == 1 else scores)

    def predict(self, X: Any) -> Array:
        return self._apply(X, lambda scores: self.classes_[winners(scores)])

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self._apply(X, self.model_.probabilities())

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Perceptron(SparseCoefMixin, _Base):
    """A replacement for `sklearn.linear_model.Perceptron`, with fastperc's defaults."""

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
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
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

    def _settings(self, classes: Array) -> dict[str, Any]:
        return super()._settings(classes) | {
            "lr": self.eta0,
            "intercept": self.fit_intercept,
            "alpha": self.alpha if self.penalty else None,
            "l1_ratio": self.l1_ratio if self.penalty == "elasticnet" else None,
        }

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """`validation` is your own `(X, y)`, for `early_stopping`, `keep_best`, `probability` and `history_`."""
        initial = None if coef_init is None and intercept_init is None else (coef_init, intercept_init)
        warm = self._is_warm() and not initial
        return self._train(X, y, sample_weight, warm, epochs=self.max_iter, validation=validation, initial=initial)

    def _continuation(self, classes: Array, settings: Settings) -> dict[str, Any]:
        """Once a parameter or `coef_` itself has been changed, only the weights and the scaling carry over."""
        model, plane = self.model_, self._scorer()
        weights = [plane.weights, plane.intercept]
        if all(map(np.array_equal, weights, [model.coef, model.intercept])) and (
            exact := super()._continuation(classes, settings)
        ):
            return exact
        if len(classes) > len(self.classes_):
            weights = [among(old, np.searchsorted(classes, self.classes_), len(classes)) for old in weights]
        rescaled = (settings.scale, settings.intercept) != (model.settings.scale, model.settings.intercept)
        return {"initial": (*weights, None if rescaled else model.state.scaling)}

    def _publish(self) -> None:
        self.coef_, self.intercept_ = self.model_.coef, self.model_.intercept

    def _scorer(self) -> Plane:
        """`coef_` and `intercept_` are what predicts, so that setting them works as in scikit-learn."""
        coef = np.asarray(self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_, np.float64)
        intercept = np.asarray(self.intercept_, np.float64).reshape(-1)
        outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        if coef.shape != (outputs, vars(self).get("n_features_in_", coef.shape[-1])) or len(intercept) != outputs:
            raise DataError(f"coef_, of shape {coef.shape}, and intercept_ do not fit the classes and features.")
        return Plane(coef, intercept)


class KernelPerceptron(_Base):
    """The averaged kernel perceptron: close to `sklearn.svm.SVC` in accuracy, in a fraction of its time."""

    _SAME_NAME = ("kernel", "budget")

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 4,
        margin: float | None = None,
        budget: int = 20_000,
        max_iter: int = 10,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool = True,
        scale: str | None = "auto",
        keep_best: bool = False,
        probability: bool = False,
    ) -> None:
        self._remember(locals())

    def _settings(self, classes: Array) -> dict[str, Any]:
        return super()._settings(classes) | {
            "kernel": str(self.kernel),
            "gamma": None if self.kernel == "linear" else self.gamma,
            "degree": self.degree if self.kernel == "poly" else None,
        }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: tuple[Any, Any] | None = None) -> Self:
        return self._train(X, y, sample_weight, self._is_warm(), epochs=self.max_iter, validation=validation)

    def _publish(self) -> None:
        state: Any = self.model_.state
        self.support_, self.gamma_ = state.origins, state.gamma
