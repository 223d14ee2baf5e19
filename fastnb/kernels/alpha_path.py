"""Predict CSR rows for many values of alpha, with lanes across those values."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.decorators import kernel
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import fill_lanes, fma, where
from fastnb.runtime.memory import Floats, Int32s, Ints


@kernel
def predict_alpha_path(lanes: int) -> Callable[..., None]:
    """Write ``out[row, alpha]``, the index of the best class, for the rows in [start, stop).

    A class scores ``intercepts[c] + sum(x * (weights[offsets[column, c]] - normalizers[c]))``.
    """

    def predict_alpha_path(
        indptr: Ints,
        indices: Int32s,
        values: Floats,
        start: int,
        stop: int,
        offsets: Int32s,
        n_classes: int,
        weights: Floats,
        normalizers: Floats,
        intercepts: Floats,
        out: Floats,
    ) -> None:
        table = make_pointer(weights, np.float64, lanes)
        for row in range(start, stop):
            first, last, row_total = indptr[row], indptr[row + 1], 0.0
            for e in range(first, last):
                row_total += values[e]
            top, winner = fill_lanes(table, -np.inf), fill_lanes(table, 0.0)
            for c in range(n_classes):
                score = make_pointer(normalizers, np.float64, lanes)[c * lanes]
                score = score * -row_total
                for e in range(first, last):
                    score = fma(table[offsets[indices[e] * n_classes + c]], values[e], score)
                score += make_pointer(intercepts, np.float64, lanes)[c * lanes]
                winner = where(score > top, c, winner)
                top = where(score > top, score, top)
            make_pointer(out, np.float64, lanes)[row * lanes] = winner

    return predict_alpha_path
