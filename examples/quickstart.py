"""Trains on the handwritten digits that come with scikit-learn, and scores on held-out ones."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gputrees

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = gputrees.GradientBoostingClassifier().fit(X, y)
print(f"accuracy {model.score(X_new, y_new):.3f}, trained on {model.device_}")
