import numpy as np

from tests.behaviour.families import assert_same_output, assert_separates, families, output, quality
from tests.behaviour.tables import pd, pl, smooth_table

CITIES = pd.DataFrame({"city": pd.Categorical(["Zürich", "Oslo", "São Paulo", "Lima", None] * 30)})
CITIES_Y = np.array([1, 0, 1, 0, 1] * 30)


@families(gpu=True)
def test_categories_are_matched_by_value_and_missing_is_learned(family):
    model = family.quick_fit(CITIES, CITIES_Y)
    assert_separates(model, CITIES, CITIES_Y)
    reordered = CITIES.astype(pd.CategoricalDtype(["Zürich", "x", "São Paulo", "Oslo", "Lima"]))
    assert_same_output(model, reordered, model, CITIES)
    for alone in (pd.DataFrame({"city": pd.Categorical(["São Paulo"])}), pl.DataFrame({"city": ["Sa\u0303o Paulo"]})):
        assert_same_output(model, alone, model, CITIES[2:3])


@families(gpu=True)
def test_unseen_categories_are_all_missing(family):
    for X in (CITIES, CITIES.astype(object).fillna("Rome")):
        model = family.quick_fit(X, CITIES_Y)
        *unseen, missing = output(model, pd.DataFrame({"city": pd.Categorical(["Aden", "Nice", "Zug", None])}))
        np.testing.assert_array_equal(unseen, [missing] * 3)


@families()
def test_numeric_categories_are_matched_by_value(family):
    values = np.tile([10, 20, 30], 40)
    model = family.quick_fit(pd.DataFrame({"size": pd.Categorical(values, [30, 10, 20])}), values == 20)
    for X in (pd.DataFrame({"size": [10, 20, 30]}), np.array([[10.0], [20.0], [30.0]]), [[10], [20], [30]]):
        assert_separates(model, X, [0, 1, 0])


@families()
def test_the_parity_of_300_levels_is_learned(family):
    levels = np.random.default_rng(0).permutation(np.repeat(np.arange(300), 30))
    X = pd.DataFrame({"level": levels.astype(str)})
    assert quality(family.fit(X, levels % 2), X, levels % 2) > 0.95


@families(without=["many-way"])
def test_7000_meaningless_levels_do_not_overfit(family):
    """They may cost what any column of noise costs: here, the same levels as numbers."""
    rng = np.random.default_rng(0)
    X, signal = smooth_table(16_000)
    y = signal + rng.normal(size=len(X))
    y = y if "regressor" in family.traits else 1 * (y > 0)
    plain = pd.DataFrame(X).assign(level=rng.integers(0, 7000, len(X)))
    fit = family.fit if "boosted" in family.traits else family.quick_fit
    as_levels, as_numbers = (
        quality(fit(X[:10_000], y[:10_000]), X[10_000:], y[10_000:]) for X in (plain.astype({"level": str}), plain)
    )
    assert as_levels > as_numbers - 0.03


@families("deep", taking="n_estimators", without=["random"])
def test_a_node_that_draws_only_an_id_draws_on(family):
    values = np.random.default_rng(0).normal(size=2000)
    X = pd.DataFrame({"id": np.arange(2000).astype(str), "value": values})
    model = family.quick_fit(
        X[:1000], 1 * (values[:1000] > 0.3), **{"max_features": 1} if "Forest" in str(family) else {}
    )
    assert quality(model, X[1000:], 1 * (values[1000:] > 0.3)) > 0.98
