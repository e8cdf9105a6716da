"""The trained model: its file, its scores and probabilities, and how good it is."""
