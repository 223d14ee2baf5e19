"""Hashing whole rows, so that a sample of them does not depend on their order."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer
from fastnb.kernels.readers import read_columns
from fastnb.runtime.abi import InputView
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Ints

_ROWS, _COLUMNS = 64, 32
_TILE_SIZE = (_COLUMNS + LANES) * _ROWS
# The multipliers of SplitMix64, as signed integers.
_MULTIPLIERS = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64


@inline
def _mix_bits(bits: int) -> int:
    bits = (bits ^ ((bits >> 32) & 0xFFFFFFFF)) * _MULTIPLIERS[0]
    bits = (bits ^ ((bits >> 32) & 0xFFFFFFFF)) * _MULTIPLIERS[1]
    return bits ^ ((bits >> 32) & 0xFFFFFFFF)


@kernel
def hash_rows() -> Callable[..., None]:
    """Write the sum of each row's cell hashes. A missing cell adds nothing.

    ``level_values[j]`` is 0 for a numeric column, or the address of a float for each level code.
    """

    def hash_rows(
        view: InputView,
        columns: Ints,
        n_columns: int,
        salts: Ints,
        level_values: Ints,
        start: int,
        stop: int,
        out: Ints,
    ) -> None:
        tile = allocate_stack(_TILE_SIZE, np.float64, _ROWS)
        for row in range(start, stop, _ROWS):
            n_rows, hashes = min(_ROWS, stop - row), out + (row - start)
            for r in range(n_rows):
                hashes[r] = 0
            for first in range(0, n_columns, _COLUMNS):
                count = min(_COLUMNS, n_columns - first)
                read_columns(view, columns, first, count, row, n_rows, tile, _ROWS)
                for j in range(count):
                    values = make_pointer(tile + j * _ROWS, np.float64)
                    bits, salt = make_pointer(values, np.int64), salts[first + j]
                    if level_values[first + j]:
                        lookup = make_pointer(level_values[first + j], np.float64)
                        for r in range(n_rows):
                            values[r] = lookup[np.int64(values[r])] if values[r] >= 0 else np.nan
                    tile[j * _ROWS] += 0.0  # turns -0.0 into 0.0
                    for r in range(n_rows):
                        hashes[r] += _mix_bits(bits[r] ^ salt) * (values[r] == values[r])

    return hash_rows
