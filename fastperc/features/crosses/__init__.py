"""Bins and crosses of a table's columns. `transform.py` puts the other modules together."""
