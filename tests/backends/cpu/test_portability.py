"""Other processors get other machine code, and must give the same bits."""

import hashlib

import numpy as np

from gputrees import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from gputrees.model.trees import ARRAYS
from tests.support import classes_of, messy_table, run_python


def fingerprint():
    X, signal = messy_table(5000, levels=200)
    X, signal = X.round(6), signal.round(6)  # NumPy's sine may differ in its last bit
    common = {"n_estimators": 3, "categorical_features": [3, 4], "random_state": 0, "device": "cpu"}
    digest = hashlib.sha256()
    for model, y in (
        (GradientBoostingRegressor(max_depth=9, **common), signal),
        (GradientBoostingClassifier(**common), classes_of(signal, 3)),
        (RandomForestClassifier(**common), classes_of(signal, 12)),
    ):
        predict = getattr(model.fit(X, y), "predict_proba", model.predict)
        for part in (predict(X), *(getattr(model.trees_, name) for name in ARRAYS)):
            digest.update(np.ascontiguousarray(part))
    return digest.hexdigest()


def test_a_processor_with_no_extensions_gives_the_same_models():
    code = f"from {__name__} import fingerprint; print(fingerprint())"
    assert run_python(code, NUMBA_CPU_NAME="generic").strip() == fingerprint()
