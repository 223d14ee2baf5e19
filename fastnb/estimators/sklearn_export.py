"""Convert a fitted drop-in to scikit-learn's estimator."""

from typing import Any

import numpy as np
from sklearn import naive_bayes

from fastnb.model.class_weight import compute_class_factors

LOG_PROBA_ATTRIBUTES = "class_log_prior_", "feature_log_prob_"
ATTRIBUTES = {
    "BernoulliNB": (*LOG_PROBA_ATTRIBUTES, "feature_count_"),
    "CategoricalNB": (*LOG_PROBA_ATTRIBUTES, "category_count_", "n_categories_"),
    "ComplementNB": (*LOG_PROBA_ATTRIBUTES, "feature_count_", "feature_all_"),
    "GaussianNB": ("class_prior_", "theta_", "var_", "epsilon_"),
    "MultinomialNB": (*LOG_PROBA_ATTRIBUTES, "feature_count_"),
}


def check_empty_classes(name: str, class_counts: np.ndarray) -> None:
    """Reject the one kind of model whose predictions differ between the two libraries."""
    if name == "ComplementNB" and 0 in class_counts:
        raise ValueError(
            f"This {name} cannot be converted: it has a class with no rows, which scikit-learn "
            "may predict and fastnb does not."
        )


def _scale_counts(converted: Any, factors: np.ndarray) -> None:
    """Put class weights into the counts, since scikit-learn's estimators have no such parameter."""
    converted.class_count_ *= factors
    for counts in getattr(converted, "category_count_", ()):
        counts *= factors[:, None]
    if hasattr(converted, "feature_count_"):
        converted.feature_count_ *= factors[:, None]
    if hasattr(converted, "feature_all_"):
        converted.feature_all_ = converted.feature_count_.sum(axis=0)


def export_estimator(estimator: Any) -> Any:
    """Copy the parameters and fitted attributes of `estimator` to scikit-learn's class."""
    model = estimator._get_model()
    check_empty_classes(model.spec.name, estimator.class_count_)
    params = model.spec.export_params()
    factors = compute_class_factors(params.pop("class_weight"), model.statistics)
    converted = getattr(naive_bayes, model.spec.name)(**params)
    for name in ("classes_", "class_count_", "n_features_in_", *ATTRIBUTES[model.spec.name]):
        value = getattr(estimator, name)
        if isinstance(value, tuple):
            value = [table.copy() for table in value]
        setattr(converted, name, value.copy() if isinstance(value, np.ndarray) else value)
    if model.spec.params["class_weight"]:
        _scale_counts(converted, factors)
    if hasattr(estimator, "feature_names_in_"):
        converted.feature_names_in_ = estimator.feature_names_in_.copy()
    if model.spec.name == "GaussianNB":  # includes the floor that replaces a variance of 0
        converted.var_ = model.scorer.blocks[0].term.variance.copy()
    return converted
