"""From the scores of a tile of rows to labels and probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.elementary import exp, log
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import (
    convert_lanes,
    copy_transposed,
    count_lanes,
    fill_lanes,
    fma,
    has_any_lane,
    where,
)
from fastnb.kernels.tiles import store_lanes
from fastnb.runtime.abi import JOINT, LABEL, OVERFLOW, PROBA, get_tile_rows
from fastnb.runtime.cpu import REGISTER_BYTES
from fastnb.runtime.memory import Bytes, Floats

_MAX_ROWS = get_tile_rows(np.float32)


@inline
def _find_maximum(scores: Any, n_classes: int) -> tuple[Any, Any]:
    """Return the maximum score of each row, and the first class that has it."""
    top, best_class = fill_lanes(scores, -np.inf), fill_lanes(scores, 0.0)
    for c in range(n_classes):
        score = scores[c * count_lanes(scores)]
        best_class = where(score > top, c, best_class)
        top = where(score > top, score, top)
    return top, best_class


@inline
def _make_finite(scores: Any, n_classes: int, top: Any, log_prior: Any) -> None:
    """Give the prior to rows that every class rules out; infinite scores share their row."""
    for c in range(n_classes):
        score = scores[c * count_lanes(scores)]
        score = where(top == np.inf, where(score == np.inf, fill_lanes(top, 0.0), -np.inf), score)
        scores[c * count_lanes(scores)] = where(top == -np.inf, log_prior[c], score)


@inline
def write_certain_labels(
    scores: Any, n_classes: int, gain: float, margin: float, out: Any, n_rows: int
) -> bool:
    """Write the class of each float32 row, and return whether all are certain.

    A row gets -1 unless its second score is less than ``maximum * gain - margin``.
    """
    top, best_class = _find_maximum(scores, n_classes)
    limit, n_below = fma(top, gain, -margin), fill_lanes(scores, 0.0)
    for c in range(n_classes):
        n_below += where(scores[c * _MAX_ROWS] < limit, fill_lanes(top, 1.0), 0.0)
    labels = where(n_below == n_classes - 1, best_class, -1.0)
    store_lanes(make_pointer(out, np.int64, _MAX_ROWS), convert_lanes(labels, np.int32), n_rows)
    return not has_any_lane(labels < 0.0)


@callback
def write_output(compute_dtype: Any, result: Any, output: int, single: bool) -> Callable[..., int]:
    """Write one kind of output for a tile of rows, or for a single row.

    `writable_rows` is how many rows of `out`, from the first, may be written over.
    """
    rows = 1 if single else get_tile_rows(compute_dtype)
    lanes = 1 if single else REGISTER_BYTES // np.dtype(compute_dtype).itemsize
    is_float32 = compute_dtype is np.float32
    line_bytes = rows * np.dtype(compute_dtype).itemsize

    def write_output(
        workspace: Bytes,
        n_classes: int,
        log_prior: Floats,
        out: Bytes,
        n_rows: int,
        writable_rows: int,
    ) -> int:
        scores = make_pointer(workspace, compute_dtype, rows)
        if output != JOINT:
            top, best_class = _find_maximum(scores, n_classes)
            if has_any_lane(top * 0.0 != 0.0):
                if is_float32:  # float64 scores may still tell the classes apart
                    return OVERFLOW
                _make_finite(scores, n_classes, top, log_prior)
                top, best_class = _find_maximum(scores, n_classes)
            if output == LABEL:
                store_lanes(
                    make_pointer(out, np.int64, rows), convert_lanes(best_class, np.int32), n_rows
                )
                return 0
            total, first_class = fill_lanes(scores, 0.0), 0
            if n_classes == 2 and output == PROBA:  # the greater score's exponential is 1
                one, other = scores[0], scores[rows]
                lesser = exp(where(one == top, other, one) - top)
                scores[0], scores[rows] = (
                    where(one == top, 1.0, lesser),
                    where(one == top, lesser, 1.0),
                )
                total, first_class = lesser + 1.0, 2
            for at in range(first_class * rows, n_classes * rows, rows):
                difference = scores[at] - top
                exponential = exp(difference)
                total += exponential
                scores[at] = (
                    exponential
                    if output == PROBA
                    else where(difference == difference, difference, -np.inf)
                )
            norm = 1.0 / total if output == PROBA else convert_lanes(log(total), compute_dtype)
            for at in range(0, n_classes * rows, rows):
                scores[at] = scores[at] * norm if output == PROBA else scores[at] - norm
        # Whole vectors run past the end of a row, onto elements that are written afterwards.
        r = 0
        while not single and r < n_rows and (writable_rows - r - lanes) * n_classes >= lanes:
            for c in range((n_classes - 1) // lanes * lanes, -1, -lanes):
                square = make_pointer(workspace, compute_dtype, lanes) + (c * rows + r)
                target = make_pointer(out, result, lanes) + (r * n_classes + c)
                copy_transposed(square, line_bytes, n_classes - c, None, target, n_classes)
            r += lanes
        for row in range(r, n_rows):
            for c in range(n_classes):
                score = make_pointer(workspace, compute_dtype)[c * rows + row]
                make_pointer(out, result)[row * n_classes + c] = score
        return 0

    return write_output
