"""Bagging cuts a deep tree's variance, and boosting cuts a stump's bias."""

from sklearn.datasets import make_friedman1

import gputrees

X, y = make_friedman1(400, noise=1, random_state=0)
X_test, y_test = make_friedman1(1000, noise=0, random_state=1)  # any noise here would count as bias
models = {
    "deep tree": gputrees.DecisionTreeRegressor(),
    "bagged deep trees": gputrees.BaggingRegressor(n_estimators=30),
    "stump": gputrees.DecisionTreeRegressor(max_depth=1),
    "boosted stumps": gputrees.GradientBoostingRegressor(max_depth=1, n_estimators=100, learning_rate=0.3),
}
found = {
    name: gputrees.bias_variance(model, X, y, X_test, y_test, n_rounds=30, random_state=0)
    for name, model in models.items()
}
print(f"{'':18} squared error    bias  variance")
for name, (loss, bias, variance) in found.items():
    print(f"{name:18} {loss:13.2f} {bias:7.2f} {variance:9.2f}")
