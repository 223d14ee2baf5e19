"""The term of each value and class, for explanations."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.decorators import kernel
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import fill_lanes, where
from fastnb.kernels.tiles import store_lanes
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Floats, Strided


@kernel
def evaluate_linear_rows() -> Callable[..., None]:
    """Write the terms of a `LinearTerm` by [row, column, class].

    `weights` and `offsets` are by [column, class], and have a vector of padding.
    """

    def evaluate_linear_rows(
        values: Strided,
        n_rows: int,
        n_columns: int,
        n_classes: int,
        weights: Floats,
        offsets: Floats,
        is_binary: int,
        threshold: float,
        out: Floats,
    ) -> None:
        start, size = 0, n_rows * n_columns * n_classes
        for row in range(n_rows):
            for j in range(n_columns):
                x = make_pointer(values[0] + row * values[1] + j * values[2], np.float64)[0]
                for c in range(0, n_classes, LANES):
                    weight = make_pointer(weights, np.float64, LANES)[j * n_classes + c]
                    offset = make_pointer(offsets, np.float64, LANES)[j * n_classes + c]
                    value = fill_lanes(weight, x)
                    if is_binary:
                        terms = where(value > threshold, weight, offset)
                    else:
                        terms = value * where(value == 0.0, 0.0, weight) + offset
                    # A whole vector runs onto terms that are written afterwards.
                    target = make_pointer(out + (start + c), np.float64, LANES)
                    store_lanes(target, where(value == value, terms, 0.0), size - start - c)
                start += n_classes

    return evaluate_linear_rows
