"""Counts of events, weighted by their frequency in all other classes (Rennie et al., 2003)."""

import numpy as np

from fastnb.likelihoods.base import ColumnBlock, Parameters, check_boolean
from fastnb.likelihoods.multinomial import Multinomial
from fastnb.likelihoods.smoothing import compute_smoothed_log_ratios
from fastnb.runtime import abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import TermBlock

_MAX_CANCELLATION = 1e6  # a total over alpha, up to which its rounding error is negligible


class Complement(Multinomial):
    """With `norm`, each class's weights sum to 1."""

    norm: bool
    name = "complement"
    is_probabilistic = uses_prior = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.norm = check_boolean("norm", self.norm)

    def sum_other_classes(self, counts: np.ndarray) -> np.ndarray:
        """For each class, sum `counts` over all other classes."""
        totals = counts.sum(axis=0)
        others = totals - counts
        # Subtracting a dominant class cancels catastrophically, so sum those columns directly.
        if (inexact := (totals > _MAX_CANCELLATION * self.alpha).nonzero()[0]).size:
            selected, exact = counts[:, inexact], np.zeros((len(counts), len(inexact)))
            exact[1:] += selected[:-1].cumsum(axis=0)
            exact[:-1] += selected[:0:-1].cumsum(axis=0)[::-1]
            others[:, inexact] = exact
        return others

    def _compute_weights(self, counts: np.ndarray) -> np.ndarray:
        n_columns, by_column = counts.shape[1], np.add.reduce(counts)
        if np.count_nonzero(by_column > _MAX_CANCELLATION * self.alpha):
            weights = self.compute_log_proba(self.sum_other_classes(counts))
            return np.negative(weights, out=weights)
        by_class = np.einsum("ij->i", counts)
        totals = np.add.reduce(by_class) - by_class + self.sum_alpha(n_columns)
        return compute_smoothed_log_ratios(counts, self.alpha, totals, n_columns, by_column, -1.0)

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        weights = self._compute_weights(block.statistics[0].totals)
        if self.norm:
            # Where the ratio is undefined, use its limit: infinite weights get equal parts of 1.
            totals = weights.sum(axis=1, keepdims=True)
            weights = np.where(np.isinf(totals), np.isinf(weights), np.where(totals, weights, 1.0))
            weights /= weights.sum(axis=1, keepdims=True)
        return [TermBlock(self, LinearTerm(weights, None, abi.FINITE))]

    def compute_intercept(self, log_prior: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
        """Omit the prior, but never predict a class with no rows."""
        if len(log_prior) == 1 or not np.count_nonzero(class_counts):
            return log_prior
        return np.where(class_counts > 0, 0.0, -np.inf)

    def describe_parameters(self, term: LinearTerm) -> Parameters:
        return {"weight": term.weights}

    def compute_strengths(self, term: LinearTerm, priors: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return term.weights - term.weights[priors > 0].min(axis=0)
