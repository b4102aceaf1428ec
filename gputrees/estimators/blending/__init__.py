"""Blends of different estimators: by a vote or a mean, by learned weights, or by a final estimator."""
