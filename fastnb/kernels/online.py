"""Learn and score one row, directly from the statistics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import invoke_callback, make_pointer
from fastnb.runtime.abi import MEAN, RESIDUAL, SQUARES, WEIGHT
from fastnb.runtime.memory import Bytes, Floats, Ints


@kernel
def check_row() -> Callable[..., int]:
    """Return 1 if a value is outside [minimum, maximum], or an index outside [0, width)."""

    def check_row(
        values: Floats,
        n_values: int,
        minimum: float,
        maximum: float,
        indices: Ints,
        n_indices: int,
        width: int,
    ) -> int:
        is_valid = True
        for i in range(n_values):
            is_valid &= (minimum <= values[i]) & (values[i] <= maximum)
        for i in range(n_indices):
            is_valid &= (indices[i] >= 0) & (indices[i] < width)
        return 0 if is_valid else 1

    return check_row


@inline
def _compute_log_prior(prior: Any, n_classes: int, normalize: int, log_prior: Any) -> None:
    total = 0.0
    for c in range(n_classes):
        total += prior[c]
    for c in range(n_classes):
        log_prior[c] = math.log(prior[c] / total if normalize else prior[c])


@inline
def _get_variance(moments: Any, pitch: int) -> float:
    weight = moments[WEIGHT * pitch]
    return max(moments[SQUARES * pitch] / weight, 0.0) if weight > 0 else 0.0


@kernel
def score_gaussian_row() -> Callable[..., int]:
    """Score a dense row. The moments in `cells` end with those of all classes together.

    `workspace` holds four values a class. Returns 1 if a variance needs the rules of the scorer.
    """

    def score_gaussian_row(
        cells: Floats,
        pitch: int,
        var_smoothing: float,
        values: Floats,
        n_columns: int,
        prior: Floats,
        n_classes: int,
        normalize: int,
        is_joint: int,
        workspace: Floats,
        write_output: int,
        out: Bytes,
    ) -> int:
        scores, log_prior = workspace, workspace + n_classes
        products, distances = workspace + 2 * n_classes, workspace + 3 * n_classes
        _compute_log_prior(prior, n_classes, normalize, log_prior)
        epsilon, shared = 0.0, 0.0
        for j in range(n_columns):
            pooled = cells + (n_classes * 4 * pitch + j)
            epsilon = max(epsilon, var_smoothing * _get_variance(pooled, pitch))
        for c in range(n_classes):
            scores[c], products[c] = 0.0, 1.0
        for j in range(n_columns):
            nearest = np.inf
            for c in range(n_classes):
                moments = cells + (c * 4 * pitch + j)
                variance = _get_variance(moments, pitch) + epsilon
                deviation = values[j] - (moments[MEAN * pitch] + moments[RESIDUAL * pitch])
                distances[c] = deviation * deviation / (2 * variance)
                if not (1e-150 < variance < 1e150 and distances[c] < 1e290):
                    return 1
                if prior[c] > 0:
                    nearest = min(nearest, distances[c])
                products[c] *= 2 * np.pi * variance  # one log then serves many columns
                if not 1e-150 < products[c] < 1e150:
                    scores[c], products[c] = scores[c] - 0.5 * math.log(products[c]), 1.0
            # A column that is the same in every class must cancel, however far the value is.
            shared -= nearest
            for c in range(n_classes):
                scores[c] -= distances[c] - nearest
        for c in range(n_classes):
            scores[c] += log_prior[c] - 0.5 * math.log(products[c]) + is_joint * shared
        buffer = make_pointer(scores, np.uint8)
        return invoke_callback(write_output, buffer, n_classes, log_prior, out, 1, 1)

    return score_gaussian_row


@kernel
def add_count_row() -> Callable[..., None]:
    """Add a sparse row to the class `target`, or with `is_complement` to every other class.

    `counts` and `logs` are indexed by [column, class], and `totals` by class. All are smoothed.
    """

    def add_count_row(
        counts: Floats,
        logs: Floats,
        totals: Floats,
        n_classes: int,
        target: int,
        is_complement: int,
        values: Floats,
        indices: Ints,
        n_values: int,
        weight: float,
    ) -> None:
        for c in range(n_classes):
            if (c == target) != bool(is_complement):
                for i in range(n_values):
                    cell = indices[i] * n_classes + c
                    counts[cell] += weight * values[i]
                    totals[c] += weight * values[i]
                    logs[cell] = math.log(counts[cell])

    return add_count_row


@kernel
def score_count_row() -> Callable[..., int]:
    """Score a sparse row with the tables of `add_count_row`."""

    def score_count_row(
        logs: Floats,
        totals: Floats,
        is_complement: int,
        values: Floats,
        indices: Ints,
        n_values: int,
        prior: Floats,
        n_classes: int,
        normalize: int,
        is_joint: int,
        workspace: Floats,
        write_output: int,
        out: Bytes,
    ) -> int:
        scores, log_prior, log_totals = workspace, workspace + n_classes, workspace + 2 * n_classes
        _compute_log_prior(prior, n_classes, normalize, log_prior)
        for c in range(n_classes):
            scores[c], log_totals[c] = 0.0, math.log(totals[c])
        for i in range(n_values):
            column = logs + indices[i] * n_classes
            shared = 0.0 if is_joint else column[0] - log_totals[0]
            for c in range(n_classes):
                scores[c] += values[i] * (column[c] - log_totals[c] - shared)
        for c in range(n_classes):
            if is_complement:
                scores[c] = -scores[c] if prior[c] > 0 else -np.inf
            else:
                scores[c] += log_prior[c]
        buffer = make_pointer(scores, np.uint8)
        return invoke_callback(write_output, buffer, n_classes, log_prior, out, 1, 1)

    return score_count_row
