"""The strength of a feature for a class.

It is the divergence of the feature's distribution in the class from that in all classes together:
the evidence, in nats, that the feature gives on an average row of the class. Unlike a ratio of
probabilities, it is finite without smoothing and does not reward rare values.
"""

from typing import Any

import numpy as np

from fastnb.scoring.lookup import LookupTerm

# Numeric distributions are compared in bins, which puts them on the scale of the others.
_DEVIATIONS = np.linspace(-2.25, 2.25, 10)


def compute_divergence(proba: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Compute each outcome's term of the divergence, from `proba` by [class, outcome]."""
    from scipy.special import kl_div

    return kl_div(proba, np.maximum(priors @ proba, np.finfo(np.float64).tiny))


def compare_outcomes(proba: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """`compute_divergence`, with 0 where an outcome is no more probable than on average."""
    return compute_divergence(proba, priors) * (proba > priors @ proba)


def compare_slots(term: LookupTerm, priors: np.ndarray) -> np.ndarray:
    """Compute the divergence of each column of a lookup table."""
    parts = compute_divergence(np.exp(term.log_proba.T), priors)
    return np.add.reduceat(parts, term.starts[:-1].astype(np.intp), axis=1)


def compare_distributions(distribution: Any, priors: np.ndarray) -> np.ndarray:
    """Compute the divergence of frozen distributions, in bins around their pooled mean."""
    with np.errstate(all="ignore"):
        (mean, variance), minimum = distribution.stats("mv"), distribution.support()[0]
        center = priors @ mean
        sd = np.sqrt(priors @ (variance + (mean - center) ** 2))
        total, lower = np.zeros(mean.shape), np.zeros(mean.shape)
        for deviations in _DEVIATIONS:
            upper = distribution.cdf(np.maximum(center + deviations * sd, minimum))
            total += compute_divergence(np.maximum(upper - lower, 0), priors)
            lower = upper
    return total + compute_divergence(1 - lower, priors)
