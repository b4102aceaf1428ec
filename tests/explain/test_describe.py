from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import gputrees as gt
from gputrees.estimators.boosting import defaults
from tests.behaviour.tables import FRAME, FRAME_Y, smooth_table
from tests.explain.conftest import awkward_model

X, Y = smooth_table(300)


def score_in(model):
    """Return the measure's name and its value."""
    name, value = model.describe().facts["Score"].split(" on ")[0].rsplit(" ", 1)
    return name, float(value)


def shown_in(description):
    return "".join(ElementTree.fromstring(description._repr_html_().replace("&nbsp;", "")).itertext())


def test_every_family_is_described_once_loaded(loaded):
    description = loaded.describe()
    assert str(description) == repr(description)
    assert str(description).startswith(type(loaded).__name__)
    assert description.facts["Channels" if hasattr(loaded, "detect") else "Columns"].startswith(
        str(loaded.n_features_in_)
    )
    assert all(fact in shown_in(description) for fact in description.facts.values())


def test_the_facts_are_the_models():
    model = gt.RandomForestClassifier(n_estimators=5, oob_score=True, random_state=0).fit(FRAME, FRAME_Y)
    description, trees = model.describe(), model.estimators_
    leaves, depth = sum(tree.get_n_leaves() for tree in trees), max(tree.get_depth() for tree in trees)
    assert description.facts == {
        "Task": "classification into 2 classes: 0, 1",
        "Columns": "9",
        "  numbers": "4: mass [kg], count, paid, price",
        "  dates": "2: when, day",
        "  durations": "1: wait",
        "  categories": "1: city",
        "  empty": "1: empty",
        "Size": f"5 trees, {leaves} leaves, depth up to {depth}",
        "Fitted on": "cpu",
        "Score": f"accuracy {model.oob_score_:.4g} on out-of-bag rows",
    }
    (top,) = description.tables.values()
    assert [row.name for row in top] == list(FRAME.columns[np.argsort(-model.feature_importances_)][:8])


def test_no_kinds_are_claimed_for_another_librarys_members():
    description = gt.BaggingRegressor(LinearRegression(), n_estimators=2).fit(X, Y).describe()
    assert description.facts["Columns"] == "3: x0, x1, x2"
    assert description.facts["Size"] == "2 members: LinearRegression"
    assert not description.tables


def test_a_blend_lists_its_members_by_weight():
    members = [("line", LinearRegression()), ("gone", "drop"), ("<tree>", gt.DecisionTreeRegressor(max_depth=1))]
    description = gt.BlendingRegressor(members, method="uniform", weights=[1, 5, 3]).fit(X, Y).describe()
    assert description.tables == {
        "Members": [("<tree>", "DecisionTreeRegressor", 0.75), ("line", "LinearRegression", 0.25)]
    }
    assert "<tree>" in shown_in(description)


def test_users_text_stays_text():
    description = awkward_model()[0].describe()
    assert str(description).replace("\n", "").isprintable()
    for text in ("<img src=x>&", r"a\x1b[31m\n\u202eb", r"</td>\r"):
        assert text in str(description)
        assert text in shown_in(description)


def test_it_stays_short():
    wide = sparse.random(10_000, 50_000, 1e-5, "csr", rng=np.random.default_rng(0))
    model = gt.DecisionTreeClassifier(max_depth=3).fit(wide, [f"class {at}" for at in range(10_000)])
    assert len(str(model.describe())) < 1500
    assert "10,000 classes" in str(model.describe())
    assert len(gt.export_text(model, show_weights=True)) < 1500


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        gt.C45Classifier().describe()


@pytest.mark.parametrize(
    ("loss", "y", "name", "metric"),
    [
        ("squared_error", Y, "RMSE", metrics.root_mean_squared_error),
        ("absolute_error", Y, "mean absolute error", metrics.mean_absolute_error),
        ("poisson", np.exp(Y / 2), "Poisson deviance", metrics.mean_poisson_deviance),
        ("log_loss", Y > 0, "log loss", metrics.log_loss),
    ],
)
def test_validation_scores_are_in_the_usual_units(loss, y, name, metric):
    kind = gt.GradientBoostingClassifier if loss == "log_loss" else gt.GradientBoostingRegressor
    model = kind(loss=loss, learning_rate=0.9, n_iter_no_change=3).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    predicted = getattr(model, "predict_proba", model.predict)(X[200:])
    assert score_in(model) == (name, pytest.approx(metric(y[200:], predicted), rel=1e-3))


def test_a_default_fit_keeps_the_scores_that_chose_its_rounds(tmp_path):
    model = gt.GradientBoostingRegressor(learning_rate=0.3, random_state=0).fit(X, Y)
    scores = model.fold_scores_.mean(axis=0)
    assert len(model.fold_scores_) == defaults.MOST_FOLDS
    assert -2 * scores[0] == pytest.approx(Y.var())
    assert model.n_estimators_ == pytest.approx(1.1 * scores.argmax(), rel=0.2)
    new_X, new_y = smooth_table(3000, seed=1)
    assert score_in(model) == ("RMSE", pytest.approx(np.std(model.predict(new_X) - new_y), rel=0.4))
    model.save(tmp_path / "model")
    assert np.array_equal(gt.load(tmp_path / "model").fold_scores_, model.fold_scores_)
    assert not hasattr(model.set_params(n_estimators=2).fit(X, Y), "fold_scores_")
    assert model.describe().facts["Score"] == "not measured in the fit"


def test_the_folds_scores_do_not_hide_a_wild_target():
    model = gt.GradientBoostingRegressor(learning_rate=0.5, random_state=0).fit(X, np.r_[1e4, Y[1:]])
    assert score_in(model)[1] == pytest.approx(1e4 / np.sqrt(len(Y)), rel=0.02)
