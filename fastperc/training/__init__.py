"""From labelled rows to a model: the split, the run and cross-validation."""
