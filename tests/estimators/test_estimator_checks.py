import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputrees

ESTIMATORS = [
    getattr(gputrees, family + task)(**parameters)
    for family, parameters in {
        "GradientBoosting": {"n_estimators": 10, "learning_rate": 0.3},
        "AdaBoost": {"n_estimators": 8},
        "DecisionTree": {},
        "RandomForest": {"n_estimators": 4},
        "ExtraTrees": {"n_estimators": 2},
        "Bagging": {"n_estimators": 4},
    }.items()
    for task in ("Classifier", "Regressor")
] + [gputrees.C45Classifier(), gputrees.ID3Classifier()]
FOREIGN_BAGS = [gputrees.BaggingClassifier(LogisticRegression(), 3), gputrees.BaggingRegressor(Ridge(), 3)]
WEIGHTS_AS_REPEATS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
ROUNDED_TIES = (
    "The check's 15 rows give many splits of equal gain, and a weighted row rounds differently from a repeated one. "
    "Larger tables differ anyway, since min_samples_leaf counts rows."
)


def expected_failures(estimator):
    if getattr(estimator, "bootstrap", False) or isinstance(estimator, gputrees.AdaBoostRegressor):
        return dict.fromkeys(WEIGHTS_AS_REPEATS, "Repeating rows changes how many are drawn, and which.")
    is_rounded = isinstance(estimator, gputrees.GradientBoostingClassifier)
    return dict.fromkeys(WEIGHTS_AS_REPEATS, ROUNDED_TIES) if is_rounded else {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(estimator, check, device):
    check(estimator.set_params(device=device))


@parametrize_with_checks(FOREIGN_BAGS, expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.SkipTestWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
def test_scikit_learns_checks_on_bags_of_its_estimators(estimator, check):
    check(estimator)
