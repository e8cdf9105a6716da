"""The kernel estimator."""

from typing import Self

from fastperc.base.arrays import Array
from fastperc.estimators.base import OnlineEstimator
from fastperc.learners.kernel.state import KernelState


class KernelPerceptron(OnlineEstimator):
    """The averaged kernel perceptron: close to `sklearn.svm.SVC` in accuracy, in a fraction of its time.

    It follows Freund and Schapire (1999). Parameters that are not listed here are as for `Perceptron`.

    Args:
        kernel: "rbf", "poly" or "linear".
        gamma: For the scaled features; by default, from their spread.
        degree: Of the polynomial.
        budget: The most support rows to keep. Beyond it, the nearest of them takes each correction.

    Attributes:
        support_: The numbers of the support rows.
        gamma_: The gamma that was used.

    Example:
        KernelPerceptron().fit(X_train, y_train).score(X_test, y_test)
    """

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
        random_state: object = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: object = None,
        warm_start: bool = False,
        average: bool = True,
        scale: str | None = "auto",
        keep_best: bool = False,
        probability: bool = False,
    ) -> None:
        self._remember(locals())

    def _settings(self, classes: Array) -> dict[str, object]:
        return super()._settings(classes) | {
            "kernel": str(self.kernel),
            "gamma": None if self.kernel == "linear" else self.gamma,
            "degree": self.degree if self.kernel == "poly" else None,
        }

    def fit(
        self, X: object, y: object, sample_weight: object = None, validation: tuple[object, object] | None = None
    ) -> Self:
        """Train on the rows `X` and their labels `y`. `validation` is as for `Perceptron.fit`."""
        return self._train(X, y, sample_weight, self._is_warm(), self.max_iter, validation=validation)

    def _publish(self) -> None:
        state = self.model_.state
        assert isinstance(state, KernelState)
        self.support_ = state.origins
        self.gamma_ = state.gamma


KernelPerceptron.__module__ = "fastperc"  # the name by which pickles find it
