"""From files, frames and arrays to encoded rows. The only place that imports Polars."""
