"""One battery of identities for every loss."""

import numpy as np
import pytest
from scipy.special import logsumexp

from gputrees.losses.log_loss import BINARY, SOFTMAX
from gputrees.losses.squared_error import SQUARED_ERROR

# The loss, its textbook value, its outputs, and the factor on its hessian.
LOSSES = {
    "squared_error": (SQUARED_ERROR, lambda scores, target: (scores[0] - target) ** 2 / 2, 1, 1),
    "binary": (BINARY, lambda scores, target: np.logaddexp(0, scores[0]) - target * scores[0], 1, 1),
    "softmax": (SOFTMAX, lambda scores, target: logsumexp(scores) - scores[int(target)], 3, 1.5),
}
every_loss = pytest.mark.parametrize(("loss", "value", "outputs", "factor"), LOSSES.values(), ids=LOSSES)


def derivatives(loss, scores, target):
    shared = loss.objective.couple(scores, 1, len(scores))
    return np.array([loss.objective.derive(score, target, at, len(scores), shared) for at, score in enumerate(scores)])


@every_loss
def test_derivatives_match_finite_differences(loss, value, outputs, factor):
    rng, step = np.random.default_rng(0), 1e-4
    for scores in rng.normal(size=(30, outputs)) * 3:
        target = float(rng.integers(max(2, outputs)))
        for (gradient, hessian), move in zip(derivatives(loss, scores, target), step * np.eye(outputs), strict=True):
            below, here, above = (value(scores + sign * move, target) for sign in (-1, 0, 1))
            assert gradient == pytest.approx((above - below) / (2 * step), abs=1e-7)
            assert hessian == pytest.approx(factor * (above - 2 * here + below) / step**2, abs=1e-5)


@every_loss
@pytest.mark.parametrize("weighted", [False, True])
def test_the_start_is_the_best_constant(loss, value, outputs, factor, weighted):
    rng = np.random.default_rng(0)
    targets, weights = (rng.integers(max(2, outputs), size=50).astype(float), rng.random(50) if weighted else None)
    start = loss.start(targets, weights)
    gradients = [derivatives(loss, start, target)[:, 0] for target in targets]
    np.testing.assert_allclose(np.average(gradients, axis=0, weights=weights), 0, atol=1e-14)


@every_loss
def test_extreme_scores_give_finite_derivatives(loss, value, outputs, factor):
    for score in (-1e6, 1e6):
        found = derivatives(loss, [score, 0.0, -score][:outputs], 1.0)
        assert np.isfinite(found).all()
        assert (found[:, 1] >= 0).all()
