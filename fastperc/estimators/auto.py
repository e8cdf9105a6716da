"""The estimator for tables of any columns."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fastperc.base.arrays import Array
from fastperc.estimators.base import Estimator
from fastperc.tables.readers.frames import named_frame
from fastperc.tables.source import ROLE_OPTIONS, Source, is_frame


class AutoPerceptron(Estimator):
    """A classifier for frames as they come: with numbers, categories, dates, text and gaps.

    A trial on part of the training rows picks plain features or crosses, and the epochs and rule unless they are
    given. It also yields the probabilities. An array is taken as a table too. See docs/tables.md.

    Args:
        features: "auto", "plain" or "crosses".
        numeric, categorical, time, text: Columns to use as that kind whatever they look like, by name or position.
        ignore: Columns to leave out.
        time_format: How dates are written, as for `strptime`.
        missing: The cells that stand for a gap, in place of the usual ones.
        max_iter: The epochs, or `None` for the trial's choice.
        rule: "logistic", "perceptron", "pa1", "pa2", or `None` for the trial's choice.
        penalty, alpha, l1_ratio, class_weight, random_state, n_jobs, verbose: As for `Perceptron`.
        calibrate: Fit the probabilities on a tenth of the rows, held out. Where there is no trial, as with
            `features="plain"` or pixel-like rows, `predict_proba` needs this.

    Attributes:
        estimated_accuracy_: What the trial expects on new rows, or `None` if there was no trial.
        history_: The statistics of each epoch.
        model_: The fitted `Model`, with its `trial`, `coef` and `feature_names`. Its classes are positions in
            `classes_`.

    Example:
        cross_val_score(AutoPerceptron(categorical=["zip"]), frame, labels, scoring="roc_auc")
    """

    _SAME_NAME = ("features", "rule", "penalty", "calibrate")

    def __init__(
        self,
        *,
        features: str = "auto",
        numeric: Sequence[str | int] | None = None,
        categorical: Sequence[str | int] | None = None,
        time: Sequence[str | int] | None = None,
        text: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        time_format: str | None = None,
        missing: Sequence[str | float] | None = None,
        max_iter: int | None = None,
        rule: str | None = None,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        class_weight: object = None,
        calibrate: bool = False,
        random_state: object = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._remember(locals())

    def _settings(self, classes: Array) -> dict[str, object]:
        return super()._settings(classes) | {
            "alpha": self.alpha if self.penalty else None,
            "l1_ratio": self.l1_ratio if self.penalty == "elasticnet" else None,
        }

    def fit(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Train on the rows `X`, a pandas or Polars frame or an array, and their labels `y`."""
        return self._train(X, y, sample_weight, False, self.max_iter)

    def _frame(self, X: Any, reset: bool) -> Any:
        """With the column names of training, or made-up ones if it had none."""
        if not is_frame(X):
            cells = np.asarray(X, object) if isinstance(X, list | tuple) else X  # or numbers beside text become text
            X = check_array(cells, dtype=None, ensure_all_finite="allow-nan", estimator=self, input_name="X")
        validate_data(self, X, skip_check_array=True, reset=reset)
        known = getattr(self, "feature_names_in_", None)
        names = [f"feature {j}" for j in range(self.n_features_in_)] if known is None else known.tolist()
        return X if list(getattr(X, "columns", ())) == names else named_frame(X, names)

    def _validated(self, X: object, y: object, reset: bool) -> tuple[object, Array]:
        if y is None:
            raise ValueError("AutoPerceptron requires y to be passed, but the target y is None.")
        frame = self._frame(X, reset)
        labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, labels)
        check_classification_targets(labels)
        kinds: dict[str, Any] = {name: given for name in ROLE_OPTIONS if (given := getattr(self, name)) is not None}
        return Source(frame, time_format=self.time_format, missing=self.missing, **kinds), labels

    def _checked_rows(self, X: object) -> object:
        check_is_fitted(self, "classes_")
        return self._frame(X, False)

    def _publish(self) -> None:
        self.estimated_accuracy_ = self.model_.estimated_accuracy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


AutoPerceptron.__module__ = "fastperc"  # the name by which pickles find it
