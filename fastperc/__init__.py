"""The fastest perceptron trainer: from a labelled table to a classifier in one call."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastperc.errors import DataError, FastpercError, FastpercWarning, ModelError, SettingsError

if TYPE_CHECKING:
    from fastperc.estimators.auto import AutoPerceptron as AutoPerceptron
    from fastperc.estimators.kernel import KernelPerceptron as KernelPerceptron
    from fastperc.estimators.linear import Perceptron as Perceptron
    from fastperc.model.model import Model
    from fastperc.tables.source import Source
    from fastperc.trainer import Trainer
    from fastperc.training.crossval import cross_validate

__version__ = "0.2.0"
# The estimators are left out, so that `import *` works without scikit-learn.
__all__ = [
    "DataError",
    "FastpercError",
    "FastpercWarning",
    "Model",
    "ModelError",
    "SettingsError",
    "Source",
    "Trainer",
    "cross_validate",
]

_HOMES = {
    "AutoPerceptron": "estimators.auto",
    "KernelPerceptron": "estimators.kernel",
    "Model": "model.model",
    "Perceptron": "estimators.linear",
    "Source": "tables.source",
    "Trainer": "trainer",
    "cross_validate": "training.crossval",
}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps NumPy and Numba out of `fastperc --help`."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fastperc' has no attribute {name!r}")
    return getattr(import_module(f"fastperc.{_HOMES[name]}"), name)
