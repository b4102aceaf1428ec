"""Fitted trees as flat host arrays, and prediction from them."""
