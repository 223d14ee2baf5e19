"""How strongly each feature favours each class; see `fastnb.likelihoods.divergence`."""

import numpy as np

from fastnb.explanation.features import FeatureMetadata
from fastnb.explanation.formatting import format_value
from fastnb.explanation.report import format_label
from fastnb.explanation.tokens import describe_top_tokens
from fastnb.explanation.weighted import find_top_value
from fastnb.likelihoods.divergence import compare_outcomes

_MIN_STRENGTH = 1e-14


def compute_strengths(features: FeatureMetadata, priors: np.ndarray) -> np.ndarray:
    """Compute strengths by [class, column]; 0 where a column is uninformative."""
    strengths = np.zeros((len(priors), len(features.names)))
    for likelihood, term, columns, _ in features.blocks:
        strengths[:, columns] = likelihood.compute_strengths(term, priors)
    return np.where((strengths > _MIN_STRENGTH) & (priors > 0)[:, None], strengths, 0.0)


def describe_top_value(
    features: FeatureMetadata, column: int, class_index: int, priors: np.ndarray
) -> str:
    """Format the value of `column` that most favours the class; empty for word features."""
    term, index, likelihood = features.locate_column(column)
    if likelihood.input_type == "text":
        return describe_top_tokens(term.tables[index], class_index, priors)
    if parameters := features.get_parameters(column):
        if (distribution := likelihood.build_distribution(parameters)) is None:
            return ""
        mean = float(distribution.mean()[class_index])
        return "about " + format_value(mean, features.get_kind(column), 4)
    if lookup := features.get_weighted_lookup(column):
        return find_top_value(features, column, lookup, class_index, priors)
    proba = np.exp(term.log_proba[term.starts[index] : term.starts[index + 1]].T)
    scores = compare_outcomes(proba, priors)[class_index]
    return format_label(features.describe_slot(column, int(scores.argmax())))
