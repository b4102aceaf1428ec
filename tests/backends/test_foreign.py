"""Other libraries' arrays. The tests of PyTorch and JAX themselves run where those are installed."""

import numpy as np
import pyarrow as pa
import pytest

from gputrees import BaggingClassifier, DecisionTreeClassifier, GradientBoostingClassifier
from gputrees_backends.arrays import is_device_array
from tests.emulator.tensors import CUDA, HOST, MANAGED, BareTensor, Tensor
from tests.faults.support import FAMILIES, LABELS, SIGNAL, X, each_family, make
from tests.support import assert_same_model

WEIGHTS = np.arange(len(X)) % 3
METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "apply"),
    *("staged_predict", "staged_predict_proba"),
)


@pytest.fixture(params=[pytest.param(HOST, id="host"), pytest.param(CUDA, id="cuda", marks=pytest.mark.emulated)])
def place(request):
    if request.param == CUDA:
        request.getfixturevalue("emulator")
    return request.param


def answers(model, X):
    for name in METHODS:
        if hasattr(model, name):
            yield from getattr(model, name)(X) if name.startswith("staged") else [getattr(model, name)(X)]


@each_family
def test_results_come_back_in_the_inputs_library(family, place):
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    tensors = [Tensor(part, place) for part in (spaced, LABELS, WEIGHTS)]
    model, expected = make(family, "auto").fit(*tensors), make(family).fit(X, LABELS, WEIGHTS)
    assert model.device_ == ("cpu" if place == HOST else "cuda:0")
    assert_same_model(model, expected)
    for ours, theirs in zip(answers(model, tensors[0]), answers(expected, X), strict=True):
        assert (type(ours), ours.place) == (Tensor, place)
        np.testing.assert_array_equal(ours.memory, theirs, strict=True)
    assert model.score(*tensors) == expected.score(X, LABELS, WEIGHTS)


@pytest.mark.emulated
@each_family
def test_the_table_never_visits_the_host(family, emulator, monkeypatch):
    table, labels = np.tile(X, (10, 1)), np.tile(LABELS, 10)
    model = make(family, "auto")
    with emulator.counting(monkeypatch):
        model.fit(Tensor(table, MANAGED), Tensor(labels))
        # y is checked on the host, and out-of-bag predictions are kept there.
        assert sum(size for size in emulator.transfers if size >= len(table)) <= 6 * len(table) < table.size
    with emulator.counting(monkeypatch):
        model.predict(Tensor(table))
        assert 0 < max(emulator.transfers) < len(table)


def test_offsets_and_validation_rows_may_be_tensors(place):
    def fit(wrap):
        more = {"offset": SIGNAL / 9, "X_val": X[:99], "y_val": LABELS[:99], "offset_val": SIGNAL[:99]}
        return make("boosting", "auto").fit(wrap(X), wrap(LABELS), **{name: wrap(part) for name, part in more.items()})

    model, expected = fit(lambda part: Tensor(part, place)), fit(np.asarray)
    assert_same_model(model, expected)
    scores = model.decision_function(Tensor(X, place), offset=Tensor(SIGNAL, place))
    np.testing.assert_array_equal(scores.memory, expected.decision_function(X, offset=SIGNAL))


def test_members_of_another_kind_and_several_outputs(place):
    model = BaggingClassifier(FAMILIES["boosting"](), 2, max_features=4).fit(Tensor(X, place), LABELS)
    np.testing.assert_array_equal(model.predict_proba(Tensor(X, place)).memory, model.predict_proba(X))
    model = DecisionTreeClassifier(max_depth=2).fit(X, Tensor(np.column_stack([LABELS, WEIGHTS]), place))
    for ours, theirs in zip(model.predict_proba(Tensor(X, place)), model.predict_proba(X), strict=True):
        np.testing.assert_array_equal(ours.memory, theirs)


@pytest.mark.parametrize(("stored", "dtype"), [(np.float32, "bfloat16"), (bool, None), (np.int8, None)])
def test_short_types(place, stored, dtype):
    table = np.nan_to_num(X).round().astype(stored)
    model = make("tree", "auto").fit(Tensor(table, place, dtype=dtype), LABELS)
    assert_same_model(model, make("tree").fit(table, LABELS))


@pytest.mark.parametrize(("first", "kind"), [(5, Tensor), (2**40, np.ndarray), (20240115.0, np.ndarray)])
def test_a_library_of_32_bits_never_changes_a_label(place, first, kind):
    table = Tensor(X, place, narrows=True)
    model = DecisionTreeClassifier().fit(table, first + LABELS)
    predicted = model.predict(table)
    assert (type(predicted), model.predict_proba(table).dtype) == (kind, "float32")
    np.testing.assert_array_equal(getattr(predicted, "memory", predicted), first + LABELS)


def test_text_labels_stay_on_the_host(place):
    labels = np.array(["no", "yes"])[LABELS]
    model = DecisionTreeClassifier().fit(Tensor(X, place), pa.array(labels))
    np.testing.assert_array_equal(model.predict(Tensor(X, place)), labels)


@pytest.mark.emulated
def test_an_array_of_no_namespace_gets_the_backends_own(emulator):
    assert is_device_array(make("tree", "auto").fit(BareTensor(X), LABELS).predict(BareTensor(X)))


def assert_works_in(kind, table, plain):
    model, expected = (GradientBoostingClassifier(n_estimators=2).fit(part, LABELS) for part in (table, plain))
    assert_same_model(model, expected)
    for ours, theirs in zip(answers(model, table), answers(expected, plain), strict=True):
        assert isinstance(ours, kind)
        assert ours.device == table.device
        np.testing.assert_allclose(ours.tolist(), theirs, rtol=1e-7)
    assert model.predict(table[:0]).shape == (0,)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16", "bool"])
def test_pytorch(dtype):
    torch = pytest.importorskip("torch")
    table = torch.tensor(X, requires_grad=True, device="cuda" if torch.cuda.is_available() else "cpu")
    table = table.to(getattr(torch, dtype))[:, ::2]
    assert_works_in(torch.Tensor, table, np.array(table.tolist(), float))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_jax(dtype):
    jax = pytest.importorskip("jax")
    table = jax.numpy.asarray(X).astype(dtype)
    assert_works_in(jax.Array, table, np.array(table.tolist(), float))
