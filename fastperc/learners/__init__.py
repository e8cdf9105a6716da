"""What learns from rows of features. `protocol.py` says what a model family provides."""
