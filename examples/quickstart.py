"""Trains on the breast cancer table that comes with scikit-learn, and scores on held-out rows."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import gputrees

X, X_new, y, y_new = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
model = gputrees.GradientBoostingClassifier().fit(X, y)
print(f"accuracy {model.score(X_new, y_new):.3f}, trained on {model.device_}")
