"""The fastest perceptron trainer: from a labelled table to a classifier in one call."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastperc.errors import DataError, FastpercError, ModelError, SettingsError

if TYPE_CHECKING:
    from fastperc.crossval import cross_validate
    from fastperc.data.source import Source
    from fastperc.estimator import KernelPerceptron as KernelPerceptron
    from fastperc.estimator import Perceptron as Perceptron
    from fastperc.model import Model
    from fastperc.trainer import Trainer

__version__ = "0.1.0"
# The estimators are left out, so that `import *` works without scikit-learn.
__all__ = ["DataError", "FastpercError", "Model", "ModelError", "SettingsError", "Source", "Trainer", "cross_validate"]

_HOMES = {
    "KernelPerceptron": "estimator",
    "Model": "model",
    "Perceptron": "estimator",
    "Source": "data.source",
    "Trainer": "trainer",
    "cross_validate": "crossval",
}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps NumPy and Numba out of `fastperc --help`."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fastperc' has no attribute {name!r}")
    return getattr(import_module(f"fastperc.{_HOMES[name]}"), name)
