"""Rows that live on a Dask cluster."""
