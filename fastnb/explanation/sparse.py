"""The contributions of a sparse matrix: those of its stored values, and those of its zeros."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # imports `sparse` on first use, which saves the command line 85 ms

from fastnb.scoring.term import Term

_SMALL_SUM = 1e4  # rounding errors of such a sum are far below the scores' tolerance
_MAX_TERM = 1e290  # larger magnitudes could overflow in a sum, and count as infinite


def sum_rows(indptr: np.ndarray, indices: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each row of a CSR structure, sum the rows of `table` that it indexes."""
    shape = len(indptr) - 1, len(table)
    return scipy.sparse.csr_array((np.ones(len(indices)), indices, indptr), shape) @ table


@dataclass(frozen=True, eq=False, repr=False)
class SparseContributions:
    """An array of shape (n_samples, n_features, n_classes) that is 0 where X stores nothing.

    Attributes
    ----------
    data : ndarray of shape (n_stored, n_classes)
        The contributions of each stored value.
    indices, indptr : ndarray
        As in X in CSR format, with sorted indices and no duplicates.
    shape : tuple of int
    """

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int, int]

    def __repr__(self) -> str:
        return f"<SparseContributions of shape {self.shape}, for {len(self.data):,} stored values>"

    def sum(self, axis: int, out: None = None) -> Any:
        """The sum over rows (axis 0), features (1) or classes (2). The last is a sparse array."""
        n_stored = len(self.data)
        if out is not None or axis not in range(-3, 3):
            raise ValueError("axis must be 0, 1 or 2, and out must be None.")
        if axis % 3 == 0:
            structure = np.ones(n_stored), self.indices, np.arange(n_stored + 1)
            return scipy.sparse.csc_array(structure, (self.shape[1], n_stored)) @ self.data
        if axis % 3 == 1:
            return sum_rows(self.indptr, np.arange(n_stored), self.data)
        return self.build_matrix(self.data.sum(axis=1))

    def build_matrix(self, numbers: np.ndarray) -> Any:
        """A CSR array of the shape of X, with one number for each stored value."""
        return scipy.sparse.csr_array(
            (numbers, self.indices, self.indptr), self.shape[:2], copy=True
        )

    def toarray(self) -> np.ndarray:
        """The dense array, whose size grows with the width of X."""
        dense = np.zeros(self.shape)
        dense[np.repeat(np.arange(self.shape[0]), np.diff(self.indptr)), self.indices] = self.data
        return dense

    def take(self, rows: np.ndarray) -> tuple[SparseContributions, np.ndarray]:
        """Return the contributions of `rows`, and the indices of their entries in `data`."""
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        shape = len(rows), *self.shape[1:]
        subset = SparseContributions(self.data[entries], self.indices[entries], indptr, shape)
        return subset, entries


class ImplicitZeros:
    """Sums the terms of a sparse row's zeros: the total for all columns minus the stored ones.

    A zero's term may be infinite or large, so subtraction could give NaN or cancellation error.
    Infinite terms are counted, and large ones are split into layers whose sums are exact.
    """

    def __init__(self, term: Term, n_columns: int) -> None:
        terms = np.ascontiguousarray(
            term.evaluate_values(np.arange(n_columns), np.zeros(n_columns))
        )
        self.has_terms = bool(terms.any())
        is_infinite = terms < -_MAX_TERM
        residual = np.where(is_infinite, 0.0, terms)
        layers = []
        while (size := np.abs(residual).sum(axis=0)).max() > _SMALL_SUM:
            unit = 4 * np.spacing(np.maximum(size, 1.0))
            layers.append(np.rint(residual / unit) * unit)
            residual = residual - layers[-1]
        layers += [residual] if self.has_terms else []
        self._layers = [(layer, layer.sum(axis=0)) for layer in reversed(layers)]
        self._infinite = None
        if is_infinite.any():
            self._infinite = is_infinite.astype(np.float64), is_infinite.sum(axis=0)

    def sum_terms(self, indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Sum the terms of each row's absent columns, by [row, class]. Requires `has_terms`."""
        sums: Any = sum(total - sum_rows(indptr, indices, layer) for layer, total in self._layers)
        if self._infinite is not None:
            flags, count = self._infinite
            sums[sum_rows(indptr, indices, flags) < count] = -np.inf
        return sums
