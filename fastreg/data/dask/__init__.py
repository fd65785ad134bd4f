"""Fits and predictions on Dask collections. Nothing outside this folder imports Dask."""
