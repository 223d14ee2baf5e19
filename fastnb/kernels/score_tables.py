"""The bins of a numeric column of `WeightedNB`, and the score tables of one column.

A table's *corrections* are the change in each sampled row's entry for its own class once the row's
`excluded` weight is subtracted from the counts. `cache` is scratch space of two numbers for each
entry, the last excluded weight and its correction, because most rows exclude the same weight.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer
from fastnb.runtime.memory import Bytes, Floats, Ints
from fastnb.runtime.pairs_abi import MAX_BINS, MAX_COARSE_CODES

EPSILON = 1e-6  # keeps a class whose only row is left out from dividing by zero
_ALPHA = 1.0
_POSTERIOR_FLOOR = 1e-3  # bounds the evidence of a Gaussian's tail
_TOLERANCE = 1e-9  # keeps the bins independent of the order of summation
_MIN_WEIGHT = float(np.finfo(np.float64).tiny)


@inline
def _assign_bins(weights: Any, count: int, max_bins: int, bins: Any) -> int:
    """Write the quantile bin of each sorted value, and return the number of bins.

    `weights` sum to 1. No value counts for more than one bin.
    """
    total = cumulative = 0.0
    for i in range(count):
        total += min(weights[i], 1 / max_bins)
    n_bins, previous = 0, -1
    for i in range(count):
        mass = min(weights[i], 1 / max_bins) / total
        quantile = min(int((cumulative + mass / 2 + _TOLERANCE) * max_bins), max_bins - 1)
        n_bins += count <= max_bins or quantile != previous
        bins[i], previous = n_bins - 1, quantile
        cumulative += mass
    return n_bins


@inline
def _standardize_values(values: Any, weights: Any, count: int) -> None:
    mean = variance = 0.0
    for i in range(count):
        mean += weights[i] * values[i]
    for i in range(count):
        variance += weights[i] * (values[i] - mean) ** 2
    for i in range(count):
        values[i] = (values[i] - mean) / (math.sqrt(variance) if variance > 0 else 1.0)


@kernel
def bin_intervals() -> Callable[..., int]:
    """Join sorted intervals, which have `counts` by class, into bins, and return their number.

    `weights` and `bins` are scratch space for each interval. The last four arrays start as zeros.
    """

    def bin_intervals(
        minima: Floats,
        maxima: Floats,
        counts: Floats,
        count: int,
        n_classes: int,
        weights: Floats,
        bins: Ints,
        bin_counts: Floats,
        cuts: Floats,
        means: Floats,
        coarse_codes: Ints,
    ) -> int:
        total = 0.0
        for i in range(count):
            weights[i] = 0.0
            for c in range(n_classes):
                weights[i] += counts[i * n_classes + c]
            total += weights[i]
        for i in range(count):
            weights[i] = max(weights[i] / total, _MIN_WEIGHT)
        n_bins = _assign_bins(weights, count, MAX_BINS, bins)

        # Centred and scaled, so that values near 1e308 or 1e-308 have a finite variance.
        center = minima[count // 2] / 4 + maxima[count // 2] / 4
        scale = max(maxima[count - 1] / 2 - center, center - minima[0] / 2)
        bin_weights = allocate_stack(MAX_BINS, np.float64)
        for b in range(n_bins):
            bin_weights[b] = 0.0
        for i in range(count):
            b = bins[i]
            bin_weights[b] += weights[i]
            if scale > 0:
                means[b] += (minima[i] / 4 + maxima[i] / 4 - center) / scale * weights[i]
            for c in range(n_classes):
                bin_counts[b * n_classes + c] += counts[i * n_classes + c]
            if i and b != bins[i - 1]:
                below, above = maxima[i - 1], minima[i]
                middle = below / 2 + above / 2
                cuts[b - 1] = middle if below <= middle < above else below
        for b in range(n_bins):
            means[b] /= bin_weights[b]
        _standardize_values(means, bin_weights, n_bins)
        coarse_codes[n_bins] = _assign_bins(bin_weights, n_bins, MAX_COARSE_CODES, coarse_codes)
        return n_bins

    return bin_intervals


@inline
def _compute_count_entry(count: float, class_total: float, total: float, excluded: float) -> float:
    remaining = max(class_total - excluded, 0.0) + EPSILON
    return math.log(max(count - excluded, 0.0) / remaining * total + _ALPHA)


@kernel
def build_count_table() -> Callable[..., None]:
    """Write log(count / prior + alpha) by [code, class], and its float32 corrections."""

    def build_count_table(
        counts: Floats,
        totals: Floats,
        size: int,
        n_classes: int,
        codes: Ints,
        labels: Ints,
        excluded: Floats,
        n_rows: int,
        cache: Floats,
        scores: Floats,
        corrections: Bytes,
    ) -> None:
        total = 0.0
        for c in range(n_classes):
            total += totals[c]
        for code in range(size):
            for c in range(n_classes):
                i = code * n_classes + c
                scores[i] = _compute_count_entry(counts[i], totals[c], total, 0.0)
                cache[2 * i] = cache[2 * i + 1] = 0.0
        for row in range(n_rows):
            c, weight = labels[row], excluded[row]
            i = codes[row] * n_classes + c
            if cache[2 * i] != weight:
                entry = _compute_count_entry(counts[i], totals[c], total, weight)
                cache[2 * i], cache[2 * i + 1] = weight, entry - scores[i]
            make_pointer(corrections, np.float32)[row] = np.float32(cache[2 * i + 1])

    return build_count_table


@inline
def _compute_log_density(moments: Any, x: float, excluded: float) -> float:
    count, total = max(moments[0] - excluded, 0.0), moments[1] - excluded * x
    mean = total / (count + EPSILON)
    variance = (max(moments[2] - excluded * x * x - total * mean, 0.0) + 1) / (count + 1)
    return -0.5 * (math.log(variance) + (x - mean) ** 2 / variance)


@inline
def _floor_log_posterior(log_posterior: float) -> float:
    return math.log(math.exp(min(log_posterior, 0.0)) + _POSTERIOR_FLOOR)


@kernel
def build_gaussian_table() -> Callable[..., None]:
    """Write the floored log-posterior of one Gaussian for each class, and its corrections.

    `moments` is by [class, power 0 to 2] of the bins' `means`. The last code, for missing cells,
    scores 0.
    """

    def build_gaussian_table(
        moments: Floats,
        means: Floats,
        size: int,
        n_classes: int,
        codes: Ints,
        labels: Ints,
        excluded: Floats,
        n_rows: int,
        cache: Floats,
        scores: Floats,
        corrections: Bytes,
    ) -> None:
        log_normalizers = allocate_stack(MAX_BINS, np.float64)
        for i in range(size * n_classes):
            scores[i] = cache[2 * i] = cache[2 * i + 1] = 0.0
        for code in range(size - 1):
            entries, maximum, total = scores + code * n_classes, -np.inf, 0.0
            for c in range(n_classes):
                entries[c] = _compute_log_density(moments + 3 * c, means[code], 0.0)
                maximum = max(maximum, entries[c])
            for c in range(n_classes):
                total += math.exp(entries[c] - maximum)
            log_normalizers[code] = maximum + math.log(total)
            for c in range(n_classes):
                entries[c] = _floor_log_posterior(entries[c] - log_normalizers[code])
        for row in range(n_rows):
            code, c, weight = codes[row], labels[row], excluded[row]
            i = code * n_classes + c
            if cache[2 * i] != weight and code < size - 1:
                log_density = _compute_log_density(moments + 3 * c, means[code], weight)
                entry = _floor_log_posterior(log_density - log_normalizers[code])
                cache[2 * i], cache[2 * i + 1] = weight, entry - scores[i]
            make_pointer(corrections, np.float32)[row] = np.float32(cache[2 * i + 1])

    return build_gaussian_table
