"""Fitted attributes: properties that read from the model, and that record assignments."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fastnb.estimators.assignment import Assignments


class _FrozenDict(dict[Any, Any]):
    """A dict that rejects changes, and that copies and pickles as a plain one."""

    def _reject_change(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("This fitted attribute is read-only. Change a parameter and fit again.")

    __setitem__ = __delitem__ = __ior__ = _reject_change  # type: ignore[assignment]
    clear = pop = popitem = setdefault = update = _reject_change  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _make_read_only(value: Any) -> Any:
    if isinstance(value, dict):
        return _FrozenDict(value)
    if isinstance(value, list | tuple):
        return tuple(map(_make_read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _copy_numbers(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if array.dtype.kind not in "biuf" or (not array.ndim) != (name == "epsilon_"):
        raise ValueError(f"{name} cannot be of dtype {array.dtype} and shape {array.shape}.")
    return np.array(array, np.int64 if name == "n_categories_" else np.float64, order="C")[()]


def copy_attribute(estimator_name: str, name: str, value: Any) -> Any:
    """Return a private copy of an assigned value, in the type that the attribute has."""
    if name == "classes_":
        return np.array(value)
    if name == "n_features_in_":
        return operator.index(value)
    if name == "feature_names_in_":
        if value is None:
            return None
        if np.ndim(value) != 1 or not all(isinstance(item, str) for item in value):
            raise ValueError("feature_names_in_ must be a sequence of strings, or None.")
        return np.array(list(map(str, value)), object)
    if estimator_name == "CategoricalNB" and name in ("category_count_", "feature_log_prob_"):
        return tuple(_copy_numbers(name, table) for table in value)
    return _copy_numbers(name, value)


def fitted(derive: Callable[[Any], Any]) -> Any:
    """Define a fitted attribute by a function of the model.

    Its arrays are read-only, because an edit in place could not reach the model.
    """
    name = derive.__name__

    def get_attribute(estimator: Any) -> Any:
        state = getattr(estimator, "_model", None)
        if isinstance(state, Assignments) and name in state.values:
            if isinstance(value := state.values[name], np.ndarray) and not value.size:
                raise AttributeError(f"{name} is empty, or was deleted.")
            return _make_read_only(value)
        try:
            model = estimator._get_model()
        except ValueError as error:
            if not isinstance(state, Assignments):
                raise
            if state.base is None:
                raise AttributeError(f"{name} is not available: {error}") from None
            model = state.base  # the caller may be about to make the attributes consistent
        if name not in model.derived:
            model.derived[name] = _make_read_only(derive(model))
        return model.derived[name]

    def set_attribute(estimator: Any, value: Any) -> None:
        if name not in estimator._assignable_attributes:
            raise AttributeError(
                f"{name} is read-only in {type(estimator).__name__}. Change a parameter and fit."
            )
        estimator._assign_attribute(name, copy_attribute(estimator._spec_name, name, value))

    def delete_attribute(estimator: Any) -> None:
        if name != "feature_names_in_":
            raise AttributeError(f"{name} cannot be deleted.")
        set_attribute(estimator, ())

    return property(get_attribute, set_attribute, delete_attribute, derive.__doc__)
