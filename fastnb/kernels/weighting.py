"""Passes over the row sample that fit the weights of `WeightedNB` and rank its pairs.

Tables are indexed by [slot, class], with the classes padded to `width`, a multiple of `LANES`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.elementary import exp, log
from fastnb.kernels.pointers import allocate_stack, make_pointer
from fastnb.kernels.score_tables import EPSILON
from fastnb.kernels.simd import convert_lanes, fill_lanes, fma
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Floats, Int32s, Ints
from fastnb.runtime.pairs_abi import MAX_PAIR_CELLS

_TILE_ROWS = 32  # each step runs over a tile, so that the rows' dependency chains overlap
_MAX_COORDINATES = 2 * MAX_PAIR_CELLS
_PAIR_ALPHA = 4.0
_GAIN_RIDGE = 5.0


@inline
def _sum_lanes(vector: Any) -> float:
    lanes, total = allocate_stack(LANES, np.float64, LANES), 0.0
    lanes[0] = vector
    for lane in range(LANES):
        total += make_pointer(lanes, np.float64)[lane]
    return total


@inline
def _as_vectors(values: Any) -> Any:
    return make_pointer(values, np.float64, LANES)


@kernel
def compute_log_loss() -> Callable[..., float]:
    """Return the weighted log-loss of some rows, write `proba` and add to both gradients.

    A row's scores are the sum of `table` at its `offsets`. Its own class also gets the dot product
    of `weights` and its float32 `corrections`, whose count `n_weights` is a multiple of `LANES`.
    """

    def compute_log_loss(
        offsets: Int32s,
        n_offsets: int,
        corrections: Bytes,
        labels: Ints,
        row_weights: Floats,
        n_rows: int,
        table: Floats,
        n_classes: int,
        width: int,
        weights: Floats,
        n_weights: int,
        proba: Floats,
        table_gradient: Floats,
        weight_gradient: Floats,
    ) -> float:
        all_corrections = make_pointer(corrections, np.float32, LANES)
        entries, gradients = _as_vectors(table), _as_vectors(table_gradient)
        loss = 0.0
        for start in range(0, n_rows, _TILE_ROWS):
            stop = min(start + _TILE_ROWS, n_rows)
            for row in range(start, stop):
                row_offsets = offsets + row * n_offsets
                for c in range(0, width, LANES):
                    total = fill_lanes(entries, 0.0)
                    for i in range(n_offsets):
                        total += (entries + c)[row_offsets[i]]
                    _as_vectors(proba)[row * width + c] = total
            for row in range(start, stop):
                total = fill_lanes(entries, 0.0)
                for i in range(0, n_weights, LANES):
                    correction = convert_lanes(all_corrections[row * n_weights + i], np.float64)
                    total = fma(correction, _as_vectors(weights)[i], total)
                proba[row * width + labels[row]] += _sum_lanes(total)
            for row in range(start, stop):
                scores, maximum = proba + row * width, -np.inf
                for c in range(n_classes):
                    maximum = max(maximum, scores[c])
                loss -= row_weights[row] * (scores[labels[row]] - maximum)
                for c in range(0, width, LANES):
                    _as_vectors(scores)[c] = exp(_as_vectors(scores)[c] - maximum)
            for row in range(start, stop):
                total, vectors = fill_lanes(entries, 0.0), _as_vectors(proba + row * width)
                for c in range(0, width, LANES):
                    total += vectors[c]
                normalizer = _sum_lanes(total)
                loss += row_weights[row] * math.log(normalizer)
                for c in range(0, width, LANES):
                    vectors[c] = vectors[c] * (1.0 / normalizer)
            for row in range(start, stop):
                row_offsets, weight = offsets + row * n_offsets, row_weights[row]
                for c in range(0, width, LANES):
                    expected = _as_vectors(proba)[row * width + c] * weight
                    for i in range(n_offsets):
                        (gradients + c)[row_offsets[i]] += expected
                residual = weight * (proba[row * width + labels[row]] - 1.0)
                for i in range(0, n_weights, LANES):
                    correction = convert_lanes(all_corrections[row * n_weights + i], np.float64)
                    _as_vectors(weight_gradient)[i] += correction * residual
        return loss

    return compute_log_loss


@inline
def _compute_pair_ratio(joint: Any, first: Any, second: Any, total: Any, smoothing: float) -> Any:
    """Return observed / expected from a class's smoothed counts, for scalars or vectors."""
    total = total + EPSILON
    alpha = total * smoothing
    return (joint + alpha) * total / (first * second + alpha * total)


@kernel
def build_pair_table() -> Callable[..., float]:
    """Write a pair's table and corrections, and return its score statistic against `proba`.

    A cell is first code x `second_size` + second code. Unless `is_complete`, only the cells that
    have a row are written. `scratch` has the size of three tables.
    """

    def build_pair_table(
        first: Bytes,
        first_size: int,
        first_smoother: Floats,
        first_counts: Floats,
        second: Bytes,
        second_size: int,
        second_smoother: Floats,
        second_counts: Floats,
        labels: Ints,
        row_weights: Floats,
        excluded: Floats,
        n_rows: int,
        totals: Floats,
        width: int,
        proba: Floats,
        is_complete: int,
        scratch: Floats,
        table: Floats,
        corrections: Bytes,
    ) -> float:
        n_cells, stride = first_size * second_size, second_size * width
        joint, cached_weights = scratch, scratch + n_cells * width
        cached_corrections = scratch + 2 * n_cells * width
        zeros, is_needed = (
            fill_lanes(_as_vectors(table), 0.0),
            allocate_stack(MAX_PAIR_CELLS, np.int64),
        )
        for cell in range(n_cells):
            is_needed[cell] = is_complete
        for i in range(0, n_cells * width, LANES):
            _as_vectors(table)[i] = _as_vectors(cached_corrections)[i] = zeros
        for row in range(n_rows):  # `table` holds the counts until they are smoothed
            cell = first[row] * second_size + second[row]
            table[cell * width + labels[row]] += row_weights[row]
            is_needed[cell] = 1

        # A list of the cells keeps unpredictable branches out of the long loops.
        needed_cells, n_needed = allocate_stack(_MAX_COORDINATES, np.int64), 0
        for i in range(first_size):
            for j in range(second_size):
                needed_cells[2 * n_needed], needed_cells[2 * n_needed + 1] = i, j
                n_needed += is_needed[i * second_size + j]
        total = 0.0
        for c in range(width):
            total += totals[c]
        smoothing = _PAIR_ALPHA / total

        partial_sums = _as_vectors(cached_corrections)  # smoothed along the first axis only
        for n in range(n_needed):
            i, j = needed_cells[2 * n], needed_cells[2 * n + 1]
            for c in range(j * width, (j + 1) * width, LANES):
                counts = _as_vectors(table)[i * stride + c]
                for k in range(first_size):
                    partial_sums[k * stride + c] += counts * first_smoother[i * first_size + k]
        for n in range(n_needed):
            i, j = needed_cells[2 * n], needed_cells[2 * n + 1]
            for c in range(0, width, LANES):
                counts, kernel_row = zeros, second_smoother + j * second_size
                for k in range(second_size):
                    counts = fma(partial_sums[i * stride + k * width + c], kernel_row[k], counts)
                _as_vectors(joint)[i * stride + j * width + c] = counts
        for n in range(n_needed):
            i, j = needed_cells[2 * n], needed_cells[2 * n + 1]
            start = i * stride + j * width
            for c in range(0, width, LANES):
                ratio = _compute_pair_ratio(
                    _as_vectors(joint)[start + c],
                    _as_vectors(first_counts)[i * width + c],
                    _as_vectors(second_counts)[j * width + c],
                    _as_vectors(totals)[c],
                    smoothing,
                )
                _as_vectors(table)[start + c] = log(ratio)
                _as_vectors(cached_weights)[start + c] = zeros - 1.0

        slope, curvature, squares = 0.0, 0.0, zeros
        for row in range(n_rows):
            code, other_code, label = first[row], second[row], labels[row]
            start, weight = code * stride + other_code * width, row_weights[row]
            index, removed = start + label, excluded[row]
            if cached_weights[index] != removed:
                own_ratio = _compute_pair_ratio(
                    max(joint[index] - removed, 0.0),
                    max(first_counts[code * width + label] - removed, 0.0),
                    max(second_counts[other_code * width + label] - removed, 0.0),
                    max(totals[label] - removed, 0.0),
                    smoothing,
                )
                cached_weights[index] = removed
                cached_corrections[index] = math.log(own_ratio) - table[index]
            entry, correction = table[index], cached_corrections[index]
            make_pointer(corrections, np.float32)[row] = np.float32(correction)
            means, row_squares = zeros, zeros
            for c in range(0, width, LANES):
                entries = _as_vectors(table)[start + c]
                product = entries * _as_vectors(proba)[row * width + c]
                means += product
                row_squares = fma(product, entries, row_squares)
            squares = fma(row_squares, weight, squares)
            change = proba[row * width + label] * correction
            mean = _sum_lanes(means) + change
            slope += weight * (entry + correction - mean)
            curvature += weight * (change * (2 * entry + correction) - mean * mean)
        return slope / math.sqrt(max(curvature + _sum_lanes(squares), 0.0) + _GAIN_RIDGE)

    return build_pair_table
