"""What the estimators share. `Trainer` sees class numbers only, so labels may be anything that scikit-learn takes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastperc.base.arrays import Array
from fastperc.base.system import cores
from fastperc.errors import DataError, FastpercError
from fastperc.model.model import Model
from fastperc.model.record import Epoch
from fastperc.model.scoring import squeezed, winners
from fastperc.settings import Settings, conflicts
from fastperc.trainer import Trainer

# Where a parameter has another name than the CLI's option.
_PARAMETERS = {
    "lr": "eta0",
    "epochs": "max_iter",
    "seed": "random_state",
    "threads": "n_jobs",
    "holdout": "validation_fraction",
    "patience": "n_iter_no_change",
    "calibrate": "probability",
    "no-intercept": "fit_intercept",
}
_OPTION = re.compile(r"(?<![\w'-])--([a-z][a-z1-]*)")


@contextmanager
def parameter_names() -> Iterator[None]:
    """Let errors name the estimator's parameters, in place of the CLI's options."""
    try:
        yield
    except FastpercError as error:
        message = _OPTION.sub(lambda option: _PARAMETERS.get(option[1], option[1].replace("-", "_")), str(error))
        raise type(error)(message) from None


def is_plain(X: object) -> TypeGuard[Array]:
    """Whether scikit-learn's validation, which costs more than a small fit, would pass X on unchanged."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _checked_weights(weights: object, rows: int) -> Array:
    found = (
        np.full(rows, weights, float)
        if np.isscalar(weights)
        else check_array(weights, ensure_2d=False, dtype=np.float64)
    )
    if found.shape != (rows,):
        raise DataError(f"sample_weight.shape == {found.shape}, expected {(rows,)}.")
    if not found.any():
        raise DataError("Sample weights must not all be zero.")
    return found


class Estimator(ClassifierMixin, BaseEstimator):
    _SAME_NAME: ClassVar[tuple[str, ...]]  # the parameters that are settings as they stand
    model_: Model
    classes_: Array

    def _remember(self, parameters: dict[str, object]) -> None:
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def _settings(self, classes: Array) -> dict[str, object]:
        seed, jobs = self.random_state, self.n_jobs
        settings = {name: getattr(self, name) for name in self._SAME_NAME}
        settings |= {
            "seed": seed if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31 - 1)),
            "threads": max(1, cores() + 1 + int(jobs)) if isinstance(jobs, int | np.integer) and jobs < 0 else jobs,
            "class_weight": self.class_weight,
        }
        if isinstance(self.class_weight, dict):
            weights = {k: self.class_weight[c] for k, c in enumerate(classes.tolist()) if c in self.class_weight}
            if len(weights) < min(len(self.class_weight), len(classes)):
                raise ValueError(f"The keys of class_weight are not among the classes, {classes.tolist()}.")
            settings["class_weight"] = weights or None
        return settings

    def _validated(self, X: object, y: object, reset: bool) -> tuple[object, Array]:
        if reset and is_plain(X) and type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "biuU":
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X, y
        X, labels = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite=False, reset=reset)
        check_classification_targets(labels)
        return X, labels

    def _train(
        self,
        X: object,
        y: object,
        weights: object,
        carry_on: bool,
        epochs: int | None,
        classes: object = None,
        **options: Any,
    ) -> Self:
        X, labels = self._validated(X, y, not carry_on)
        weights = None if weights is None else _checked_weights(weights, len(labels))
        merged = np.unique(labels)
        if carry_on and not options.get("stream"):  # a warm refit has the classes of its own rows
            carry_on = bool(np.isin(self.classes_, merged).all())
        known = [*([self.classes_] if carry_on else []), *([] if classes is None else [np.asarray(classes)])]
        merged = np.unique(np.concatenate([*known, merged])) if known else merged
        with parameter_names():
            settings = self._settings(merged) | {"epochs": epochs}
            if options.get("validation") is not None:
                options["validation"] = self._numbered(merged, *options["validation"])
                settings["holdout"] = None
            if carry_on:
                settings["seed"] = self.model_.settings.seed
                options |= self._continuation(merged, Settings.of(**settings))
            every = range(len(merged)) if known else None
            run = Trainer(**settings).start(
                X, np.searchsorted(merged, labels), sample_weight=weights, classes=every, **options
            )
            before = len(run.history)
            if self.verbose:
                for epoch in run:
                    print(f"Epoch {epoch.epoch}: {epoch.mistakes} mistakes, mean loss {epoch.loss:.6f}")
            self.model_ = run.finish()
        self.classes_ = merged
        self.n_iter_ = len(run.history) - before
        self.t_ = run.state.clock + 1.0
        self._publish()
        return self

    def _numbered(self, classes: Array, X: object, y: object) -> tuple[object, Array]:
        X, labels = self._validated(X, y, False)
        known = np.isin(labels, classes)
        if not known.any():
            raise DataError(f"None of the validation labels is among the classes, {classes.tolist()}.")
        return X, np.where(known, np.searchsorted(classes, labels), -1)

    def _continuation(self, classes: Array, settings: Settings) -> dict[str, object]:
        """How `Trainer` goes on from the fitted model, whose classes are among these: exactly, if it can."""
        model = self.model_
        if conflicts(model.settings, vars(settings)):
            return {}
        labels = replace(model.schema.labels, names=[str(place) for place in np.searchsorted(classes, self.classes_)])
        settings = replace(settings, features=model.settings.features)
        return {"resume": replace(model, schema=replace(model.schema, labels=labels), settings=settings)}

    def _publish(self) -> None:
        """Set the fitted attributes that are particular to this estimator."""

    @property
    def history_(self) -> list[Epoch]:
        """The statistics of each epoch."""
        return self.model_.history

    def _checked_rows(self, X: object) -> object:
        fitted = vars(self)
        if (
            is_plain(X)
            and X.shape[1] == fitted.get("n_features_in_")
            and "classes_" in fitted
            and "feature_names_in_" not in fitted
        ):
            return X
        check_is_fitted(self, "classes_")
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=False, reset=False)

    def _apply(self, X: object, use: Callable[[Array], Array]) -> Array:
        rows = self._checked_rows(X)
        return self.model_.apply(rows, use)

    def decision_function(self, X: object) -> Array:
        """A score per row and class. With two classes, one per row: over 0 means the second."""
        return self._apply(X, squeezed)

    def predict(self, X: object) -> Array:
        """The class of each row."""
        return self._apply(X, lambda scores: self.classes_[winners(scores)])

    @available_if(lambda self: getattr(self, "probability", True))
    def predict_proba(self, X: object) -> Array:
        """A probability per row and class. Class weights count in it, so `predict` gives the likeliest class."""
        check_is_fitted(self, "model_")
        with parameter_names():
            return self._apply(X, self.model_.require_calibration().weighted_probabilities)

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class OnlineEstimator(Estimator):
    """One that takes numbers, with the parameters for stopping and going on that scikit-learn's `Perceptron` has."""

    def _settings(self, classes: Array) -> dict[str, object]:
        settings = super()._settings(classes)
        settings |= {name: getattr(self, name) for name in ("shuffle", "average", "margin", "tol", "keep_best")}
        settings |= {"scale": self.scale or "none", "calibrate": self.probability}
        if self.early_stopping or self.tol is not None:
            settings["patience"] = self.n_iter_no_change
        if self.early_stopping or self.probability:
            settings["holdout"] = self.validation_fraction
        return settings

    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "model_")

    def partial_fit(self, X: object, y: object, classes: object = None, sample_weight: object = None) -> Self:
        """Train for one more epoch, on these rows. `classes` is needed only if the first call sees a single class."""
        return self._train(X, y, sample_weight, hasattr(self, "model_"), 1, classes, stream=True)
