"""An estimator's state is its name, its parameters and the record of its fit. Files and pickles both hold that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from gputrees.estimators.base import TreeEstimator, attributes_of_columns
from gputrees.estimators.parameters import check_parameters
from gputrees.estimators.saving.families import FAMILIES
from gputrees.model.checks import ModelFileError, require
from gputrees.storage import container
from gputrees.storage.records import named, of_type, or_none, read_record, write_record
from gputrees.storage.values import TYPES, Codec, Type, UnsavedFunction

ESTIMATORS = {kind.__name__: kind for kind in FAMILIES}
STATE = named(name=of_type(str), parameters=of_type(dict), fitted=or_none(of_type(dict)))
IN_PICKLE = "gputrees state"


def _defaults(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind)}


def _split(model: TreeEstimator, kind: type[TreeEstimator]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the state of a model of that kind or of a subclass, and the attributes that are not in it."""
    attributes, kept = dict(vars(model)), FAMILIES[kind].fields
    parameters = {name: attributes.pop(name) for name in _defaults(kind) if name in attributes}
    state = {"name": kind.__name__, "parameters": parameters, "fitted": None}
    if "schema_" in attributes:
        state["fitted"] = write_record(kept, attributes)
        for name in [*_implied(attributes), *(field.attribute for field in kept.values())]:
            attributes.pop(name, None)
    return state, attributes


def _implied(fitted: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that follow from others, and so are not kept."""
    implied, classes = attributes_of_columns(fitted["schema_"]), fitted.get("classes_")
    if classes is not None:
        implied["n_classes_"] = list(map(len, classes)) if isinstance(classes, list) else len(classes)
    return implied


def _restore(state: Any, subclass: type[TreeEstimator] | None = None) -> TreeEstimator:
    """Return the model, whose fit has been checked."""
    name, parameters, record = read_record(STATE, state).values()
    require(name in ESTIMATORS, f"This release has no estimator named {name!r}. Upgrade gputrees.")
    kind = ESTIMATORS[name]
    model, defaults = object.__new__(subclass or kind), _defaults(kind)
    unknown = [name for name in parameters if name not in defaults]
    require(not unknown, f"This release's {name} has no parameters {unknown}. Upgrade gputrees.")
    model.__dict__.update(
        defaults | parameters if type(model) is kind else parameters
    )  # a subclass has its own defaults
    if record is not None:
        fitted = read_record(FAMILIES[kind].fields, record)
        model.__dict__.update(fitted | _implied(fitted))
        FAMILIES[kind].check(model)
    return model


def pickled(model: TreeEstimator) -> dict[str, Any]:
    """Return the state, beside the attributes that a user or a subclass has added."""
    kind = next((base for base in type(model).__mro__ if base in FAMILIES), None)
    if kind is None:
        return dict(vars(model))
    state, others = _split(model, kind)
    return others | {IN_PICKLE: (container.FORMAT, state)}


def unpickled(kind: type[TreeEstimator], attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the model's attributes."""
    others = dict(attributes)
    if IN_PICKLE not in others:  # it is of no family, or a subclass made a state of its own
        return others
    with _refusing(f"unpickle this {kind.__name__}"):
        number, state = others.pop(IN_PICKLE)
        container.check_format(number)
        return vars(_restore(state, kind)) | others


def _state_for_file(model: TreeEstimator) -> list[dict[str, Any]]:
    kind = type(model)
    state, others = _split(model, kind)
    # The private ones are scikit-learn's settings, such as the requests for metadata.
    if lost := [name for name in others if name.endswith("_") or not name.startswith("_")]:
        raise TypeError(f"A model file has no place for the attributes {lost}. Delete them, or use pickle or joblib.")
    for name, value in state["parameters"].items():
        if callable(value) and not hasattr(value, "fit") and not isinstance(value, UnsavedFunction):
            state["parameters"][name] = UnsavedFunction(getattr(value, "__name__", type(value).__name__))
    # What would be refused on loading is refused now, while the user still has the model.
    check_parameters(state["parameters"], kind._own_parameters)
    if state["fitted"] is not None:
        FAMILIES[kind].check(model)
    return [state]


def _model_from_file(state: Any) -> TreeEstimator:
    model = _restore(state)
    check_parameters(model.get_params(deep=False), model._own_parameters)
    return model


FILE_TYPES = TYPES | {"estimator": Type(lambda value: type(value) in FAMILIES, _state_for_file, _model_from_file)}


@contextmanager
def _refusing(task: str) -> Iterator[None]:
    """Give one type to whatever nonsense makes a parser or a constructor raise."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = error if isinstance(error, ModelFileError) else f"It is malformed. {type(error).__name__}: {error}"
        raise ModelFileError(f"Cannot {task}. {cause}") from error


def save(model: TreeEstimator, path: str | PathLike[str]) -> None:
    codec = Codec(FILE_TYPES, {})
    try:
        container.write(Path(path), codec.encode(model), codec.arrays)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot save this {type(model).__name__}. {error}") from None


def load(path: str | PathLike[str]) -> Any:
    """Return the model that `model.save(path)` wrote. The file is checked in full, and cannot run code.

    Parameters
    ----------
    path : str or path-like

    Raises
    ------
    ModelFileError
        If the file is damaged, too large, from a later release or not a model.

    Examples
    --------
    >>> import tempfile
    >>> import gputrees
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gputrees.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).save(f"{folder}/tree.gputrees")
    ...     gputrees.load(f"{folder}/tree.gputrees").predict([[1]])
    array(['yes'], dtype=object)
    """
    with Path(path).open("rb") as file, _refusing(f"load {path}"):
        document, arrays = container.read(file)
        model = Codec(FILE_TYPES, arrays).decode(document)
        require(isinstance(model, TreeEstimator), "It holds no estimator.")
        return model
