"""scikit-learn estimators: its names and conventions over `Trainer`. See docs/scikit-learn.md."""

from fastperc.errors import require

require("sklearn", "sklearn", "The estimator")
