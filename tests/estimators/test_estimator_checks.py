import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor

ESTIMATORS = [
    kind(n_estimators=10, learning_rate=0.3) for kind in (GradientBoostingClassifier, GradientBoostingRegressor)
]
ROUNDED_TIES = (
    "The check's 15 rows give many splits of equal gain, and a weighted row rounds differently from a repeated one. "
    "Larger tables differ anyway, since min_samples_leaf counts rows."
)


def expected_failures(estimator):
    return {"check_sample_weight_equivalence_on_dense_data": ROUNDED_TIES} if is_classifier(estimator) else {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(estimator, check, device):
    check(estimator.set_params(device=device))
