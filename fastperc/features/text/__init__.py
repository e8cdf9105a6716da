"""Words, word pairs and character grams of a text column. `transform.py` puts the other modules together."""
