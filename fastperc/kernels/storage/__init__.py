"""One module per way of storing rows. Each defines the operations that `rows.py` lists."""
