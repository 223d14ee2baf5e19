"""Additive smoothing of counts."""

from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.likelihoods.base import Likelihood, check_non_negative, check_vector
from fastnb.statistics.sums import Sums


def _repeat_value(value: float) -> np.ndarray:
    """Return a vector with a stride of 0; `np.broadcast_to` takes longer than a small kernel."""
    return np.ndarray(2, np.float64, np.array(value, np.float64), strides=0)


_ZEROS = _repeat_value(0.0)


class SmoothedSums(Likelihood):
    """A likelihood of column sums. `alpha` is a scalar, or has one value for each column."""

    alpha: float | np.ndarray
    statistics_types = (Sums,)
    can_defer = True

    def __post_init__(self) -> None:
        if isinstance(self.alpha, float) or not np.ndim(self.alpha):
            self.alpha = check_non_negative("alpha", self.alpha)
            return
        self.alpha = check_vector("alpha", self.alpha)
        if (self.alpha < 0).any():
            raise ValueError("All values in alpha must be greater than 0.")

    def check_shape(self, n_classes: int, n_columns: int) -> None:
        if isinstance(self.alpha, np.ndarray) and len(self.alpha) != n_columns:
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Got {len(self.alpha)} elements instead of {n_columns}."
            )


def compute_log_ratios(counts: np.ndarray, totals: np.ndarray, n_outcomes: Any) -> np.ndarray:
    """Compute ``log(counts / totals)``. A total of 0 gives the limit, a uniform distribution."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.log(counts)
        ratios -= np.log(totals)
    return ratios if totals.all() else np.where(totals > 0, ratios, -np.log(n_outcomes))


def compute_smoothed_log_ratios(
    counts: np.ndarray,
    alpha: float | np.ndarray,
    totals: np.ndarray,
    n_outcomes: int,
    minuend: np.ndarray | None = None,
    gain: float = 1.0,
) -> np.ndarray:
    """`gain` times `compute_log_ratios` of ``counts + alpha`` by [class, column], in one pass.

    With `minuend`, a row or a column, the counts are ``max(minuend - counts, 0)``.
    """
    if counts.strides[1] != 8 or np.count_nonzero(totals) < len(totals):
        counts = counts if minuend is None else np.maximum(minuend - counts, 0)
        if counts.strides[0] != 8 or np.ndim(alpha) or not totals.all():
            return gain * compute_log_ratios(counts + alpha, totals[:, None], n_outcomes)
        logs = compute_smoothed_log_ratios(counts.T.reshape(1, -1), alpha, np.ones(1), n_outcomes)
        logs = logs.reshape(counts.T.shape)  # the result keeps the layout of `counts`
        logs -= np.log(totals)
        return logs.T if gain == 1 else np.multiply(logs, gain, out=logs).T
    by_class = by_column = _ZEROS
    if minuend is not None:
        by_class, by_column = (minuend, _ZEROS) if minuend.ndim == 2 else (_ZEROS, minuend)
    added = alpha if isinstance(alpha, np.ndarray) else _repeat_value(alpha)
    sign, ratios = 1.0 if minuend is None else -1.0, np.empty(counts.shape)
    get_kernel("compute_smoothed_logs")(
        counts, *counts.shape, sign, by_class, by_column, added, totals, gain, ratios
    )
    return ratios
