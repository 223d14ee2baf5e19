"""Convert scikit-learn's fitted naive Bayes to fastnb's."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import naive_bayes
from sklearn.utils.validation import check_is_fitted

from fastnb.estimators import ESTIMATORS
from fastnb.estimators.sklearn_export import ATTRIBUTES, LOG_PROBA_ATTRIBUTES, check_empty_classes
from fastnb.inputs.schema import Schema
from fastnb.inputs.target import encode_labels
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.statistics.codes import CodeCounts, check_size
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.moments import Moments
from fastnb.statistics.sums import Sums


def _make_error(model: Any, problem: str) -> ValueError:
    return ValueError(f"This {type(model).__name__} cannot be converted: {problem}.")


def _get_attribute(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise _make_error(model, f"it has no {name}")
    return getattr(model, name)


def _read_array(model: Any, name: str, shape: tuple[int, ...], values: Any = None) -> np.ndarray:
    """A float64 copy of an attribute, or of a part of it. Only means may be negative."""
    array = np.array(
        _get_attribute(model, name) if values is None else values, np.float64, order="C"
    )
    if array.shape != shape or not array.size:
        raise _make_error(model, f"{name} has shape {array.shape}, not {shape}")
    if not np.isfinite(array).all() or (name != "theta_" and array.min() < 0):
        raise _make_error(model, f"{name} has negative, infinite or missing numbers")
    return array


def _read_moments(model: Any, weight: np.ndarray, width: int) -> tuple[Moments, float]:
    shape = len(weight), width
    mean, variance = _read_array(model, "theta_", shape), _read_array(model, "var_", shape)
    # scikit-learn's partial_fit can leave a variance below its last epsilon.
    epsilon = float(variance[weight > 0].min(initial=_read_array(model, "epsilon_", ()).item()))
    return Moments.from_parameters(weight, mean, variance - epsilon), epsilon


def _read_code_counts(model: Any, n_classes: int, width: int) -> CodeCounts:
    tables = _get_attribute(model, "category_count_")
    if len(tables) != width:
        raise _make_error(model, f"category_count_ has {len(tables)} tables, not {width}")
    tables = [
        _read_array(model, "category_count_", (n_classes, *np.shape(t)[-1:]), t) for t in tables
    ]
    sizes = np.array([table.shape[-1] for table in tables], np.int64)
    check_size(sizes, n_classes)
    return CodeCounts(sizes, np.ascontiguousarray(np.hstack(tables).T))


def _convert_estimator(model: Any, **changes: Any) -> Any:
    """Our estimator with a model's statistics, and its parameters with some changes."""
    name, width = type(model).__name__, int(_get_attribute(model, "n_features_in_"))
    estimator = ESTIMATORS[name](**deepcopy(model.get_params()) | changes)
    classes, order = encode_labels(np.array(_get_attribute(model, "classes_")), name, 1)
    if not np.array_equal(order, np.arange(len(order))):
        raise _make_error(model, "its classes_ repeat or are not sorted")
    weight, spec = _read_array(model, "class_count_", classes.shape), estimator._build_spec()
    names = getattr(model, "feature_names_in_", None)
    if names is not None and len(names) != width:
        raise _make_error(model, f"feature_names_in_ has {len(names)} names, not {width}")
    schema = Schema(width, None if names is None else tuple(map(str, names)))
    statistics: Any
    if name == "GaussianNB":
        statistics, epsilon = _read_moments(model, weight, width)
        spec = ModelSpec(name, spec.params, {"epsilon": epsilon})
    elif name == "CategoricalNB":
        statistics = _read_code_counts(model, len(classes), width)
    else:
        statistics = Sums(_read_array(model, "feature_count_", (len(classes), width)))
    model_statistics = ModelStatistics(
        schema, classes, weight, {BLOCK: StatisticsBlock(statistics)}
    )
    estimator._model = Model.from_statistics(spec, model_statistics)
    return estimator


def _are_tables_close(actual: Any, expected: Any, logs: bool) -> bool:
    """Whether tables are equal to rounding, wherever scikit-learn's is defined."""
    if isinstance(actual, tuple):
        pairs = zip(actual, expected, strict=False)
        return len(actual) == len(expected) and all(
            _are_tables_close(*pair, logs) for pair in pairs
        )
    expected = np.asarray(expected)
    if actual.shape != expected.shape:
        return False
    tolerance = 1e-6 if expected.dtype == np.float32 else 1e-10
    close = np.isclose(actual, expected, rtol=tolerance, atol=tolerance * logs)
    return bool((close | np.isnan(expected)).all())


def from_sklearn(model: Any) -> Any:
    """fastnb's estimator with the statistics and the predictions of scikit-learn's.

    Parameters
    ----------
    model : fitted estimator
        One of the five in `sklearn.naive_bayes`. It is left as it is.

    Returns
    -------
    estimator
        Of the same name. It can go on learning; a `GaussianNB` keeps scikit-learn's `epsilon_`
        until it does. A prior that was set by hand becomes the `priors` or `class_prior` parameter.

    Raises
    ------
    ValueError
        If the model is of another kind, or its tables do not follow from its counts and parameters.

    Examples
    --------
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> from fastnb import from_sklearn
    >>> from_sklearn(MultinomialNB().fit([[3, 0], [1, 4]], ["a", "b"])).predict([[0, 1]]).tolist()
    ['b']
    """
    kind = type(model)
    if kind.__name__ not in ATTRIBUTES or kind is not getattr(naive_bayes, kind.__name__):
        raise ValueError(
            f"Only scikit-learn's own {', '.join(ATTRIBUTES)} can be converted, "
            f"not {kind.__module__}.{kind.__name__}."
        )
    check_is_fitted(model)
    estimator, gaussian = _convert_estimator(model), kind is naive_bayes.GaussianNB
    check_empty_classes(kind.__name__, model.class_count_)
    prior_name = "class_prior_" if gaussian else "class_log_prior_"
    prior = _get_attribute(model, prior_name)
    if not _are_tables_close(getattr(estimator, prior_name), prior, not gaussian):
        given = np.asarray(prior, np.float64)
        change = {"priors": given.tolist()} if gaussian else {"class_prior": np.exp(given).tolist()}
        estimator = _convert_estimator(model, **change)
    live = estimator.class_prior_ > 0 if gaussian else None
    for name in ("theta_", "var_") if gaussian else LOG_PROBA_ATTRIBUTES:
        actual, expected = getattr(estimator, name), _get_attribute(model, name)
        if gaussian:  # a class that cannot be predicted has no say
            actual, expected = actual[live], np.asarray(expected)[live]
        if not _are_tables_close(actual, expected, not gaussian):
            raise _make_error(
                model,
                f"its {name} does not follow from its counts and parameters, as happens when one "
                "of them is changed after fitting",
            )
    return estimator
