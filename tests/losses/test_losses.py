"""One battery of identities for every loss."""

from functools import partial

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn import metrics

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor
from gputrees.losses import residuals
from gputrees.losses.deviances import tweedie
from gputrees.losses.log_loss import exponential, log_loss
from tests.support import messy_table


def of_classes(make, count):
    return lambda targets, weights: make(targets[0], weights, count)


def deviance(power):
    return lambda scores, target, _: metrics.mean_tweedie_deviance([target], np.exp(scores), power=power) / 2


def huber(scores, target, reach):
    distance = abs(scores[0] - target)
    return distance**2 / 2 if distance < reach else reach * (distance - reach / 2)


# What makes the loss, its textbook value, and how many whole values its targets take (None: any positive value).
LOSSES = {
    "squared_error": (residuals.squared_error, lambda scores, target, _: (scores[0] - target) ** 2 / 2, None),
    "absolute_error": (residuals.absolute_error, lambda scores, target, _: abs(scores[0] - target), None),
    "huber": (partial(residuals.huber, level=0.7), huber, None),
    "quantile": (
        partial(residuals.quantile, levels=(0.2,)),
        lambda scores, target, _: metrics.mean_pinball_loss([target], scores, alpha=0.2),
        None,
    ),
    "poisson": (partial(tweedie, power=1.0), deviance(1), 5),
    "tweedie": (partial(tweedie, power=1.5), deviance(1.5), 5),
    "gamma": (partial(tweedie, power=2.0), deviance(2), None),
    "binary": (of_classes(log_loss, 2), lambda scores, target, _: np.logaddexp(0, scores[0]) - target * scores[0], 2),
    "softmax": (of_classes(log_loss, 3), lambda scores, target, _: logsumexp(scores) - scores[int(target)], 3),
    "exponential": (of_classes(exponential, 2), lambda scores, target, _: np.exp((1 - 2 * target) * scores[0]), 2),
}
every_loss = pytest.mark.parametrize("name", LOSSES)


def made(name, weights=None):
    make, value, count = LOSSES[name]
    rng = np.random.default_rng(0)
    targets = rng.gamma(2, size=51) if count is None else rng.integers(count, size=51).astype(float)
    loss = make(targets[None], weights)
    return loss, partial(lambda scores, target: value(scores, target, loss.constants[0])), targets


def apply(objective, loss, scores, target):
    shared = objective.couple(max(scores), sum(objective.term(score, max(scores)) for score in scores))
    return np.array(
        [objective.derive(score, target, at, shared, loss.constants[at]) for at, score in enumerate(scores)]
    )


@every_loss
def test_the_value_and_derivatives_match_the_textbook(name):
    (loss, value, targets), step = made(name), 1e-4
    slope, bend = 2 if name == "absolute_error" else 1, 1.5 if name == "softmax" else 1
    for scores, target in zip(np.random.default_rng(1).normal(size=(51, len(loss.start))), targets, strict=True):
        assert apply(loss.measure, loss, scores, target)[:, 0].sum() == pytest.approx(value(scores, target))
        near = loss.soft_level and abs(scores[0] - target) < 1  # where the pull is softened
        moves = step * np.eye(len(scores))
        for (gradient, hessian), move in zip(apply(loss.derivatives, loss, scores, target), moves, strict=True):
            below, here, above = (value(scores + sign * move, target) for sign in (-1, 0, 1))
            assert near or slope * gradient == pytest.approx((above - below) / (2 * step), abs=1e-6)
            assert hessian == (
                1 if loss.levels else pytest.approx(bend * (above - 2 * here + below) / step**2, abs=1e-4)
            )


@every_loss
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, 51)], ids=["plain", "weighted"])
def test_the_start_is_the_best_constant(name, weights):
    loss, value, targets = made(name, weights)
    value = LOSSES["absolute_error"][1] if name == "huber" else lambda *given, own=value: own(*given[:2])

    def mean(scores):
        return np.average([value(scores, target, None) for target in targets], weights=weights)

    for move in [*np.eye(len(loss.start)), *-np.eye(len(loss.start))]:
        assert mean(np.array(loss.start)) <= mean(loss.start + 1e-5 * move)


@every_loss
def test_extreme_scores_give_finite_derivatives(name):
    loss, _, _ = made(name)
    for score in (-1e6, 1e6):
        found = apply(loss.derivatives, loss, [score, 0.0, -score][: len(loss.start)], 1.0)
        assert np.isfinite(found).all()
        assert (found[:, 1] >= 0).all()


@every_loss
def test_a_whole_weight_is_so_many_copies(device, name):
    X, signal = messy_table(200)
    count, weights = LOSSES[name][2], np.random.default_rng(0).integers(0, 4, 200)
    y = np.exp(signal / 2) if count is None else np.digitize(signal, np.arange(count - 1))
    classifies = name in ("binary", "softmax", "exponential")
    model = (GradientBoostingClassifier if classifies else GradientBoostingRegressor)(
        loss="log_loss" if name in ("binary", "softmax") else name,
        n_estimators=3,
        max_depth=2,
        min_samples_leaf=1,
        device=device,
    )
    answer = model.predict_proba if classifies else model.predict
    model.fit(X, y, weights)
    weighted = answer(X[weights > 0])
    model.fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    np.testing.assert_allclose(weighted, answer(X[weights > 0]), rtol=1e-4)
