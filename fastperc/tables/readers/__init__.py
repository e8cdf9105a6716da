"""One reader per format. Each yields batches of cells, and `formats.py` chooses among them."""
