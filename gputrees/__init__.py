"""Decision trees and tree ensembles that give one model, bit for bit, on CPU and GPU."""

from gputrees.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor

__version__ = "0.1.0"
__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
