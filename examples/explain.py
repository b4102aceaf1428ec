"""Describes a model of scikit-learn's diabetes table, and draws four views of it in explain.png."""

from matplotlib import pyplot
from sklearn.datasets import load_diabetes

import gputrees

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = gputrees.GradientBoostingRegressor(random_state=0).fit(X, y)
print(model.describe(), gputrees.export_text(model, max_depth=1), sep="\n\n")

figure, axes = pyplot.subplots(2, 2, figsize=(14, 9), layout="constrained")
gputrees.plot_learning_curve(model, ax=axes[0, 0])
gputrees.plot_importances(model, ax=axes[0, 1])
gputrees.plot_shap_summary(model, X, ax=axes[1, 1])
gputrees.plot_tree(model, max_depth=1, ax=axes[1, 0])
figure.savefig("explain.png")
