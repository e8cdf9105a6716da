"""The linear model: its state, its epochs on one machine, and mixing it across shards."""
