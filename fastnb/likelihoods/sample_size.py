"""How much sample weight one independent observation has.

Kish's effective sample size cannot see repeated rows, and would reduce a frequency table to its
number of lines. Weights above 1 are therefore inferred from the histograms: repeated or heavy rows
make the class proportions of neighbouring keys differ by more than chance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.statistics.histogram_tables import Histogram, toggle_patterns

_MIN_KEYS = 33  # with fewer, neighbouring keys differ because of the signal
_MIN_DEGREES_OF_FREEDOM = 8
_MIN_DISPERSION = 1.5  # real tables with no repeated row reach 1.3
_STANDARD_ERRORS = 4
_MAX_OBSERVATIONS_PER_KEY = 64  # with more, a smooth signal also causes dispersion
_MIN_AGREEING_COLUMNS = 3
_MIN_SINGLE_CLASS_FRACTION = 0.9
_MIN_SURVEY_WEIGHT = 10  # smaller weights overfit little, and stay equal to copies
_MIN_COMBINATIONS_PER_ROW = 100
_KISH_TOLERANCE = 4  # the factor by which dispersion may fall short of Kish's weight


class Dispersion(NamedTuple):
    """One column's estimate of the weight of an observation."""

    weight: float
    error_factor: float  # the most by which chance can inflate `weight`
    weight_per_key: float
    histogram: Histogram


def _measure_dispersion(histogram: Histogram, min_freedom: int) -> Dispersion | None:
    counts, sums = np.ascontiguousarray(histogram.counts), np.empty(4)
    get_kernel("sum_dispersion")(counts, *counts.shape, sums)
    pearson, association, freedom, total = sums.tolist()
    if freedom < min_freedom:
        return None
    # With n observations of weight w in a pair, E[Pearson] = freedom * w * n / (n - 1).
    weight = pearson / (freedom + association)
    error_factor = 1 + _STANDARD_ERRORS * math.sqrt(2 / freedom)
    return Dispersion(weight, error_factor, total / len(counts), histogram)


def _is_continuous(histogram: Histogram) -> bool:
    """Whether the column is a measurement, as opposed to codes with unrelated neighbours."""
    if histogram.shift:
        return True
    has_fractions = (toggle_patterns(histogram.keys).view(np.float64) % 1).any()
    is_single_class = np.count_nonzero(histogram.counts, axis=1) == 1
    return bool(has_fractions and is_single_class.mean() >= _MIN_SINGLE_CLASS_FRACTION)


def _confirm_kish_weight(kish_weight: float, dispersion: float) -> float:
    """Use a `dispersion` that may be signal only to confirm or refute `kish_weight`."""
    if dispersion >= kish_weight / _KISH_TOLERANCE:
        return max(min(dispersion, kish_weight), min(kish_weight, 1.0))
    return min(kish_weight, 1.0)


def _estimate_from_few_keys(kish_weight: float, histograms: Sequence[Histogram]) -> float:
    """Tell survey weights from a frequency table, which has a row for most value combinations."""
    if kish_weight < _MIN_SURVEY_WEIGHT:
        return min(kish_weight, 1.0)
    columns = [column for h in histograms if (column := _measure_dispersion(h, 1))]
    n_rows = max((h.counts.sum() for h in histograms), default=0) / kish_weight
    n_combinations = math.prod(float(len(column.histogram.keys)) for column in columns)
    if not columns or n_combinations < _MIN_COMBINATIONS_PER_ROW * n_rows:
        return 1.0
    return _confirm_kish_weight(kish_weight, float(np.median([c.weight for c in columns])))


def estimate_observation_weight(
    kish_weight: float, total_weight: float, histograms: Sequence[Histogram]
) -> float:
    """Estimate the total weight divided by the effective sample size.

    Parameters
    ----------
    kish_weight : float
        The same ratio by Kish's formula. It is the lower bound if it is less than 1.
    total_weight : float
    histograms : sequence of Histogram
    """
    lower_bound = min(kish_weight, 1.0)
    if kish_weight == 1 and any(len(h.keys) >= total_weight for h in histograms):
        return 1.0  # a column has a different value in each row, so no row is repeated
    large, columns = (h for h in histograms if len(h.keys) >= _MIN_KEYS), []
    for column in filter(None, (_measure_dispersion(h, _MIN_DEGREES_OF_FREEDOM) for h in large)):
        if column.weight * column.error_factor < lower_bound * _MIN_DISPERSION:
            return lower_bound  # no other column can change the result
        columns.append(column)
    if not columns:
        return _estimate_from_few_keys(kish_weight, histograms)
    # A signal raises the dispersion of its own column; repeated rows raise that of all columns.
    weight, error_factor, weight_per_key, _ = min(columns, key=lambda c: c.weight * c.error_factor)
    if not weight >= lower_bound * max(_MIN_DISPERSION, error_factor):
        return lower_bound
    if weight_per_key <= _MAX_OBSERVATIONS_PER_KEY * weight and (
        len(columns) >= _MIN_AGREEING_COLUMNS or any(_is_continuous(c.histogram) for c in columns)
    ):
        return weight
    return _confirm_kish_weight(kish_weight, weight)
