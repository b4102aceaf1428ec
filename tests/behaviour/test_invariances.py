"""What must not change a model or its predictions, on tables that hypothesis draws."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.behaviour.families import assert_same_output, families, output
from tests.behaviour.tables import pa, pd, pl
from tests.support import assert_same_model

few = settings(max_examples=max(1, settings().max_examples // 4))
seeds = st.integers(0, 2**32 - 1)
POOLS = {
    "floats": st.floats() | st.floats(-3, 3),
    "integers": st.integers(-(2**53), 2**53) | st.none(),
    "flags": st.booleans() | st.none(),
    "text": st.text(max_size=3) | st.none(),
    "dates": st.dates() | st.none(),
}


@st.composite
def tables(draw, pools=POOLS):
    """Return columns, each of a few values, and a y that the first column partly gives away."""
    rng, rows = np.random.default_rng(draw(seeds)), draw(st.integers(20, 80))
    y = rng.permutation(rows) % 2
    columns = {"hint": (y + (np.arange(rows) % 4 == 0) * rng.integers(-1, 2, rows)).tolist()}
    for place, name in enumerate(draw(st.lists(st.sampled_from(list(pools)), min_size=1, max_size=4))):
        pool = draw(st.lists(pools[name], min_size=2, max_size=8))
        columns[f"{name} {place}"] = [pool[at] for at in rng.integers(0, len(pool), rows)]
    return columns, y


@families()
@few
@given(tables(), seeds)
def test_the_order_of_a_batchs_rows(family, table, seed):
    X, y = pl.DataFrame(table[0]), table[1]
    model, rng = family.quick_fit(X, y), np.random.default_rng(seed)
    rows = rng.integers(0, len(y), rng.integers(1, 3 * len(y)))
    np.testing.assert_array_equal(output(model, X[rows]), output(model, X)[rows])


@families()
@few
@given(tables(), st.data())
def test_the_order_of_the_columns(family, table, data):
    X, y = pd.DataFrame(table[0]), table[1]
    model = family.quick_fit(X, y)
    assert_same_output(model, X[data.draw(st.permutations(list(X)))], model, X)


@families(without=["blend"])
@few
@given(tables())
def test_the_container(family, table):
    columns, y = table
    first, *others = (
        np.array(list(columns.values()), object).T,
        *(make(columns) for make in (pd.DataFrame, pl.DataFrame, pa.table)),
    )
    model = family.quick_fit(first, y)
    for X in others:
        assert_same_model(family.quick_fit(X, y), model)
        assert_same_output(model, X, model, first)


@families(without=["random", "blend"])
@few
@given(
    tables({"ranks": st.integers(0, 7) | st.none()}),
    st.lists(st.floats(allow_nan=False), min_size=9, max_size=9, unique=True),
)
def test_a_rising_change_of_exactly_binned_columns(family, table, values):
    """A threshold lies midway between a node's values, so it may pass a row that the tree did not draw."""
    ranks, y = np.array(list(table[0].values()), float).T, table[1]
    changed = np.append(np.sort(values), np.nan)[np.nan_to_num(ranks + 1, nan=-1).astype(int)]
    every_row = {name: False for name in ("bootstrap", "resample") if family.takes(name)}
    assert_same_output(
        family.quick_fit(changed, y, **every_row), changed, family.quick_fit(ranks, y, **every_row), ranks
    )
