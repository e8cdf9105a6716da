"""From typed columns to rows of features: one transform per file, then scaling, in blocks."""
