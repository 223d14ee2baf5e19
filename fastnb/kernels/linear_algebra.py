"""The dense linear algebra of the optimizer of `WeightedNB`, on one thread.

BLAS would start its own threads, whose count can only be limited for the whole process.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import make_pointer
from fastnb.kernels.simd import fma
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Floats, Ints

_TILE_ROWS = 4
_TILE_COLUMNS = 2 * LANES  # `width` must be a multiple of this
_BLOCK_ROWS = 96  # of the source; a tile's columns of these stay in the L1 cache
_MIN_PIVOT = 1e-14  # relative to the diagonal; a smaller one is rounding error


@inline
def _add_tile(
    source: Any, n_rows: int, width: int, row: int, column: int, sign: float, out: Any
) -> None:
    """Add one tile of ``sign * source.T @ source`` to `out`."""
    tile = make_pointer(out + (row * width + column), np.float64, LANES)
    a0, a1 = tile[0], tile[LANES]
    b0, b1 = tile[width], tile[width + LANES]
    c0, c1 = tile[2 * width], tile[2 * width + LANES]
    d0, d1 = tile[3 * width], tile[3 * width + LANES]
    for k in range(n_rows):
        left = source + (k * width + row)
        right = make_pointer(source + (k * width + column), np.float64, LANES)
        x, y = right[0] * sign, right[LANES] * sign
        a0, a1 = fma(x, left[0], a0), fma(y, left[0], a1)
        b0, b1 = fma(x, left[1], b0), fma(y, left[1], b1)
        c0, c1 = fma(x, left[2], c0), fma(y, left[2], c1)
        d0, d1 = fma(x, left[3], d0), fma(y, left[3], d1)
    tile[0], tile[LANES] = a0, a1
    tile[width], tile[width + LANES] = b0, b1
    tile[2 * width], tile[2 * width + LANES] = c0, c1
    tile[3 * width], tile[3 * width + LANES] = d0, d1


@kernel
def add_gram_matrix() -> Callable[..., None]:
    """Add the outer products of the rows of `source` to the symmetric width x width `out`.

    Those of the rows from `n_added` on are subtracted.
    """

    def add_gram_matrix(source: Floats, n_added: int, n_rows: int, width: int, out: Floats) -> None:
        for start in range(0, n_rows, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, n_rows)
            middle = min(max(n_added, start), stop)
            for column in range(0, width, _TILE_COLUMNS):
                for row in range(0, column + _TILE_COLUMNS, _TILE_ROWS):
                    _add_tile(source + start * width, middle - start, width, row, column, 1.0, out)
                    if middle < stop:
                        _add_tile(
                            source + middle * width, stop - middle, width, row, column, -1.0, out
                        )
        for start in range(0, width, _TILE_COLUMNS):
            for row in range(start + _TILE_COLUMNS, width):
                for column in range(start, start + _TILE_COLUMNS):
                    out[row * width + column] = out[column * width + row]

    return add_gram_matrix


@kernel
def solve_cholesky() -> Callable[..., None]:
    """Solve the system of the rows and columns `indices` of a positive definite matrix, in place.

    `factor` is zeroed scratch space of width x width, where ``width > count``. Its column `count`
    holds the right-hand side, so the factorization also does the forward substitution.
    """

    def solve_cholesky(
        matrix: Floats,
        stride: int,
        indices: Ints,
        count: int,
        factor: Floats,
        width: int,
        vector: Floats,
    ) -> None:
        for i in range(count):
            for j in range(i, count):
                factor[i * width + j] = matrix[indices[i] * stride + indices[j]]
            factor[i * width + count] = vector[i]
        for start in range(0, count, _TILE_ROWS):
            for column in range(start - start % _TILE_COLUMNS, width, _TILE_COLUMNS):
                _add_tile(factor, start, width, start, column, -1.0, factor)
            for i in range(start, min(start + _TILE_ROWS, count)):
                row = factor + i * width
                for k in range(start, i):
                    multiplier = factor[k * width + i]
                    for j in range(i, count + 1):
                        row[j] -= multiplier * factor[k * width + j]
                row[i] = max(row[i], _MIN_PIVOT * matrix[indices[i] * (stride + 1)])
                scale = 1.0 / math.sqrt(row[i])
                for j in range(i, count + 1):
                    row[j] *= scale
        for i in range(count - 1, -1, -1):
            total = factor[i * width + count]
            for j in range(i + 1, count):
                total -= factor[i * width + j] * vector[j]
            vector[i] = total / factor[i * width + i]

    return solve_cholesky
