"""Terms that are linear in the value: multinomial, complement, Bernoulli and Poisson."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime import abi
from fastnb.runtime.abi import LINEAR, LINEAR_OFFSET
from fastnb.runtime.cpu import LANES
from fastnb.scoring.term import (
    PackedTerm,
    PackingOptions,
    Term,
    count_infinities,
    find_uninformative_columns,
    pack_planes,
    split_base,
)

_MAX_FLOAT32_WEIGHT = 1e6  # its product with a value that underflows is negligible


@dataclass(frozen=True, eq=False)
class LinearTerm(Term):
    """``x * weights + offsets``, or for binary x, `weights` at 1 and `offsets` at 0.

    Both are indexed by [class, column], and may be infinite.
    """

    weights: np.ndarray
    offsets: np.ndarray | None
    value_flags: int
    threshold: float = 0.0

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        planes = [self.weights] if self.offsets is None else [self.weights, self.offsets]
        shared = () if options.joint else find_uninformative_columns(live, *planes)
        is_finite = all(math.isfinite(np.einsum("ij->", plane)) for plane in planes)
        if not is_finite:
            planes = [count_infinities(plane) for plane in planes]
        if self.binary:
            planes[0] = planes[0] - planes[1]
        if len(planes) == 2 and not self.value_flags & abi.MISSING:
            offsets = planes.pop()
            start = np.einsum("ij->i", np.delete(offsets, shared, 1) if len(shared) else offsets)
        else:
            start = np.zeros(len(planes[0]))
        if options.real is np.float32:  # for estimates, whose terms must not be positive
            planes[0] = planes[0] - planes[0].max(axis=0)
            is_finite = is_finite and planes[0].min() > -_MAX_FLOAT32_WEIGHT
        fields = pack_planes(planes, options)
        if len(shared):
            fields["table"][:, shared] = 0
        base, extra = split_base(start, len(live), np.inf)
        term = LINEAR if len(planes) == 1 else LINEAR_OFFSET
        return PackedTerm(term, base, fields | extra, is_finite or options.real is np.float64)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        x, weights = values[:, None], self.weights.T[columns]
        offsets = 0.0 if self.offsets is None else self.offsets.T[columns]
        if self.binary:
            terms = np.where(x > self.threshold, weights, offsets)
        else:
            terms = x * np.where(x == 0, 0.0, weights) + offsets
        return np.where(np.isnan(x), 0.0, terms)

    @cached_property
    def _planes_by_column(self) -> np.ndarray:
        planes = np.zeros((2, self.weights.size + LANES))
        planes[0, :-LANES] = self.weights.T.ravel()
        planes[1, :-LANES] = 0 if self.offsets is None else self.offsets.T.ravel()
        return planes

    def evaluate_rows(self, values: np.ndarray, out: np.ndarray) -> None:
        if self.has_shared_terms:
            return super().evaluate_rows(values, out)
        n_classes, n_columns = self.weights.shape
        assert out.shape == (len(values), n_columns, n_classes) and out.flags.c_contiguous
        assert values.dtype == np.float64 and values.shape == out.shape[:2]
        get_kernel("evaluate_linear_rows")(
            values, *out.shape, *self._planes_by_column, self.binary, self.threshold, out
        )
