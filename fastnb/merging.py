"""Merge fitted estimators."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone

from fastnb.estimators.base import BaseNB
from fastnb.model.mixed import MixedSpec
from fastnb.model.model import Model


def _are_values_equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) or isinstance(other, dict):
        return type(one) is type(other) and one == other
    return np.array_equal(one, other)


def _resolve_columns(model: Model) -> dict[Any, str]:
    """Return `columns` by name, because an index may be a different column in another model."""
    named = model.spec.resolve_columns(model.schema) if isinstance(model.spec, MixedSpec) else {}
    return {model.schema.get_label(j): likelihood for j, likelihood in named.items()}


def _check_mergeable(first: Model, other: Model) -> None:
    if other.spec.name != first.spec.name:
        raise ValueError(f"The estimators differ: {first.spec.name} and {other.spec.name}.")
    for name, value in first.spec.params.items():
        if not _are_values_equal(value, actual := other.spec.params[name]):
            raise ValueError(f"The parameter {name!r} differs: {value!r} and {actual!r}.")
    if (expected := _resolve_columns(first)) != (actual := _resolve_columns(other)):
        raise ValueError(f"The columns differ: `columns` means {expected!r} and {actual!r}.")


def merge[Estimator: BaseNB](models: Iterable[Estimator]) -> Estimator:
    """The estimator that one `fit` on all the models' rows would give.

    Parameters
    ----------
    models : iterable of fitted estimators
        Of one kind, with the same parameters (except `n_jobs`) and columns. They may have seen
        different classes, levels and ranges, and are not modified.

    Returns
    -------
    estimator
        A new one, with the first model's `n_jobs`.

    Raises
    ------
    ValueError
        If the estimators, their parameters or their columns differ.

    Examples
    --------
    >>> from fastnb import MultinomialNB, merge
    >>> parts = MultinomialNB().fit([[3, 0]], ["a"]), MultinomialNB().fit([[1, 4]], ["b"])
    >>> merge(parts).feature_count_.tolist()
    [[3.0, 0.0], [1.0, 4.0]]
    """
    estimators = list(models)
    if not estimators:
        raise ValueError("There are no models to merge.")
    for estimator in estimators:
        if not isinstance(estimator, BaseNB):
            kind = f"{type(estimator).__module__}.{type(estimator).__name__}"
            raise ValueError(f"Only fastnb estimators can be merged, not {kind}.")
    first, *others = parts = [estimator._get_model() for estimator in estimators]
    for other in others:
        _check_mergeable(first, other)
    merged = clone(estimators[0]).set_params(**deepcopy(first.spec.params))
    merged._model = Model.merge_models(merged._build_spec(), parts)
    return merged
