"""From a file or frame to typed columns with their roles. The only place that imports Polars."""
