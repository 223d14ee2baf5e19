"""From counts and moments to the parameters of a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.elementary import log_non_negative
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import fill_lanes, fma, has_any_lane, load_lanes, where
from fastnb.kernels.tiles import store_lanes
from fastnb.runtime.abi import SQUARES, WEIGHT
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Floats, Int32s, Strided

_WIDE = 2 * LANES


@inline
def _load_first(source: Any, count: int) -> Any:
    vectors = make_pointer(source, np.float64, _WIDE)
    return vectors[0] if count >= _WIDE else load_lanes(vectors, count)


@kernel
def compute_smoothed_logs() -> Callable[..., None]:
    """``out[c, j] = gain * (log(count + smoothing[j]) - log(totals[c]))``.

    The count is ``max(sign * counts[c, j] + by_class[c] + by_column[j], 0)``. The three vectors
    may have a stride of 0.
    """

    def compute_smoothed_logs(
        counts: Strided,
        n_classes: int,
        n_columns: int,
        sign: float,
        by_class: Strided,
        by_column: Strided,
        smoothing: Strided,
        totals: Floats,
        gain: float,
        out: Floats,
    ) -> None:
        like = make_pointer(out, np.float64, _WIDE)
        for c in range(n_classes):
            row = make_pointer(counts[0] + c * counts[1], np.float64)
            offset = make_pointer(by_class[0] + c * by_class[1], np.float64)[0]
            log_total = log_non_negative(fill_lanes(like, totals[c]))
            previous = value = fill_lanes(like, -1.0)
            for j in range(0, n_columns, _WIDE):
                left = n_columns - j
                x = fma(_load_first(row + j, left), sign, _load_vector(by_column, j, left) + offset)
                x = where(x > 0.0, x, 0.0) + _load_vector(smoothing, j, left)
                if has_any_lane(x != previous):  # most counts of a large vocabulary are 0
                    previous, value = x, (log_non_negative(x) - log_total) * gain
                store_lanes(like + (c * n_columns + j), value, left)

    return compute_smoothed_logs


@inline
def _load_vector(vector: Any, start: int, count: int) -> Any:
    values = make_pointer(vector[0], np.float64, _WIDE)
    if vector[1]:
        return _load_first(values + start, count)
    return fill_lanes(values, make_pointer(values, np.float64)[0])


@kernel
def compute_slot_logs() -> Callable[..., None]:
    """Write each slot's smoothed log-probability in its column, from counts by [slot, class].

    A total of 0 gives the limit, a uniform distribution. `totals` is scratch, by [column, class].
    """

    def compute_slot_logs(
        counts: Floats,
        starts: Int32s,
        n_columns: int,
        n_classes: int,
        alpha: float,
        totals: Floats,
        out: Floats,
    ) -> None:
        for j in range(n_columns):
            for c in range(n_classes):
                total = 0.0
                for cell in range(starts[j] * n_classes + c, starts[j + 1] * n_classes, n_classes):
                    out[cell] = counts[cell] + alpha
                    total += out[cell]
                for slot in range(starts[j], starts[j + 1] if total == 0.0 else 0):
                    out[slot * n_classes + c] = 1.0
                totals[j * n_classes + c] = total if total else starts[j + 1] - starts[j]
        for part in range(2):
            values = totals if part else out
            size = n_classes * (n_columns if part else starts[n_columns])
            for i in range(0, size, _WIDE):
                logs = log_non_negative(_load_first(values + i, size - i))
                store_lanes(make_pointer(values + i, np.float64, _WIDE), logs, size - i)
        for j in range(n_columns):
            for slot in range(starts[j], starts[j + 1]):
                for c in range(n_classes):
                    out[slot * n_classes + c] -= totals[j * n_classes + c]

    return compute_slot_logs


@kernel
def compute_variances() -> Callable[..., int]:
    """Write each variance plus `epsilon`, and return whether all are positive and finite.

    A variance is 0 where the weight is at most `ddof`.
    """

    def compute_variances(
        cells: Floats,
        n_classes: int,
        n_columns: int,
        pitch: int,
        ddof: float,
        epsilon: float,
        out: Floats,
    ) -> int:
        is_regular = True
        for c in range(n_classes):
            moments = cells + c * 4 * pitch
            for j in range(n_columns):
                weight = moments[WEIGHT * pitch + j] - ddof
                variance = moments[SQUARES * pitch + j] / weight
                variance = (0.0 if weight <= 0.0 or variance < 0.0 else variance) + epsilon
                out[c * n_columns + j] = variance
                is_regular &= (variance > 0.0) & (variance < np.inf)
        return int(is_regular)

    return compute_variances
