"""Symmetric matrices for the optimizer. No operation on them starts the threads of BLAS."""

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime.memory import allocate_aligned_zeros
from fastnb.scoring.pairs import pad_to_lanes


def pad_to_tiles(count: int) -> int:
    """Round up to a multiple of the kernels' tile width, which is two vectors."""
    return 2 * pad_to_lanes(-(-count // 2))


class SymmetricMatrix:
    """A size x size matrix that starts as zeros."""

    def __init__(self, size: int) -> None:
        self.size, self.width = size, pad_to_tiles(size)
        self._padded = allocate_aligned_zeros((self.width, self.width))
        self.values = self._padded[:size, :size]

    def add_outer_products(self, added: np.ndarray, subtracted: np.ndarray) -> None:
        """Add ``added.T @ added - subtracted.T @ subtracted``."""
        rows = allocate_aligned_zeros((len(added) + len(subtracted), self.width))
        np.concatenate([added, subtracted], out=rows[:, : self.size])
        get_kernel("add_gram_matrix")(rows, len(added), len(rows), self.width, self._padded)

    def multiply_vector(self, vector: np.ndarray) -> np.ndarray:
        """Return ``values @ vector``."""
        return np.vecdot(self.values, vector)

    def solve_subsystem(self, indices: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Solve ``values[indices][:, indices] @ x = vector``; `values` is positive definite."""
        width, solution = pad_to_tiles(len(indices) + 1), vector.copy()
        factor = allocate_aligned_zeros((width, width))
        get_kernel("solve_cholesky")(
            self._padded, self.width, indices, len(indices), factor, width, solution
        )
        return solution
