import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from bench.weka import branches_of
from gputrees import ID3Classifier
from tests.many_way.tables import WEATHER, noisy_frame, split


@pytest.mark.parametrize(
    ("column", "gain"), [("outlook", 0.246750), ("temperature", 0.029223), ("humidity", 0.151836), ("windy", 0.048127)]
)
def test_quinlans_gains(column, gain):
    assert ID3Classifier().fit(WEATHER[[column]], WEATHER["target"]).tree_.gain[0] == pytest.approx(gain, abs=1e-6)


def test_quinlans_tree(device):
    model = ID3Classifier(device=device).fit(*split(WEATHER))
    tests = " ".join(f"{branch.depth}{branch.value}" for branch in branches_of(model))
    assert tests == "0overcast 0rain 1F 1T 0sunny 1high 1normal"
    assert (model.get_depth(), model.get_n_leaves(), model.score(*split(WEATHER))) == (2, 5, 1)
    np.testing.assert_array_equal(model.importances("weight"), [1, 0, 1, 1])


def test_a_missing_or_unseen_value_stops_at_the_split(device):
    model = ID3Classifier(device=device).fit(*split(WEATHER))
    rows = pd.DataFrame({"outlook": [None, "fog", "sunny"], "temperature": "hot", "humidity": "wet", "windy": "F"})
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], [5 / 14, 5 / 14, 3 / 5])


def test_a_least_gain():
    leaves = [ID3Classifier(min_gain=gain).fit(*split(WEATHER)).get_n_leaves() for gain in (0.24, 0.25)]
    assert leaves == [5, 1]


def least_loss(tree, alpha, node=0):
    """Return the loss of the best subtree, and its leaves."""
    first = tree.vote_counts[:node].sum()
    own = (
        tree.weight[node] * entropy(tree.votes[first : first + tree.vote_counts[node]], base=2)
        if tree.weight[node]
        else 0
    )
    below = [least_loss(tree, alpha, tree.first_child[node] + way) for way in range(tree.n_children[node])]
    return min([(own + alpha, 1), *([tuple(np.sum(below, axis=0))] if below else [])])


@pytest.mark.parametrize("alpha", [0.3, 1.1, 4.0, 1000.0])
def test_pruning_finds_the_least_entropy_loss(alpha):
    X, y = split(noisy_frame(500, 0).dropna())
    assert ID3Classifier(alpha=alpha).fit(X, y).get_n_leaves() == least_loss(ID3Classifier().fit(X, y).tree_, alpha)[1]


def test_numbers_are_cut_into_the_stated_ranges(device):
    X = np.column_stack([np.arange(80.0), np.arange(80) % 3 * 10])
    model = ID3Classifier(max_bins=4, device=device).fit(X, np.arange(80) // 20)
    np.testing.assert_array_equal(model.bin_edges_[0], [19.5, 39.5, 59.5, np.inf])
    np.testing.assert_array_equal(model.bin_edges_[1], [5, 15, np.inf])
    new = np.column_stack([[-np.inf, 19.5, 19.6, 59.5, np.inf], np.zeros(5)])
    np.testing.assert_array_equal(model.predict(new), [0, 0, 1, 2, 3])
