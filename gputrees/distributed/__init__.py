"""Fits and predicts on a Dask cluster. Its workers run the ordinary fit, and exchange sums."""
