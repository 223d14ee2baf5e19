"""Terms that are quadratic in the value: Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime import abi
from fastnb.runtime.abi import SQUARE, SQUARE_OFFSET
from fastnb.runtime.memory import allocate_aligned_zeros
from fastnb.scoring.term import (
    PackedTerm,
    PackingOptions,
    Term,
    allocate_table,
    pack_planes,
    split_base,
)

_CENTRE_PADDING = 16  # a vector of centres may be read past the last column


@dataclass(frozen=True, eq=False)
class QuadraticTerm(Term):
    """The log-density of a normal distribution with a positive variance, by [class, column]."""

    mean: np.ndarray
    variance: np.ndarray
    value_flags: int

    @cached_property
    def _peak(self) -> np.ndarray:
        peak = np.log(self.variance)
        peak += np.log(2 * np.pi)
        peak *= -0.5
        return peak

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        mean, variance = np.ascontiguousarray(self.mean), np.ascontiguousarray(self.variance)
        n_planes = 3 if self.value_flags & abi.MISSING else 2
        fields = allocate_table(allocate_aligned_zeros, mean.shape, n_planes, options)
        centres = np.zeros(mean.shape[1] + _CENTRE_PADDING, options.real)
        table, width, peak = fields["table"], fields["group_width"], np.zeros(len(live))
        flags = get_kernel("pack_gaussians", options.real)(
            mean, variance, live, *mean.shape, options.joint, width, n_planes, table, centres, peak
        )
        fields["centres"] = centres if flags & 1 else None
        if n_planes == 3:
            return PackedTerm(SQUARE_OFFSET, np.zeros(len(live)), fields)
        if not options.sparse:
            return PackedTerm(SQUARE, peak, fields, flags != 2)
        scale, shift = table.transpose(2, 0, 3, 1).reshape(2, -1, table.shape[1])[
            :, : len(live), :-1
        ]
        # A stored value subtracts the term of a zero, which may be huge. Rounded to a common
        # unit, those terms cancel exactly in the extra scores; the remainder is small.
        at_zero = np.minimum(np.abs(self.mean * scale), 1e140) ** 2
        unit = 2 * np.spacing(at_zero.sum(axis=1, keepdims=True))
        coarse = np.rint(at_zero / unit) * unit
        returned = np.concatenate([at_zero - coarse, coarse])
        planes = [np.concatenate([plane, np.zeros_like(plane)]) for plane in (scale, shift)]
        base, extra = split_base(-returned.sum(axis=1), len(live), 1.0)
        fields |= pack_planes([*planes, returned], options) | extra
        return PackedTerm(SQUARE_OFFSET, base + peak, fields)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        terms, distance = self._peak.take(columns, axis=1), values - self.mean.take(columns, axis=1)
        with np.errstate(over="ignore"):
            distance *= distance
            distance /= 2 * self.variance.take(columns, axis=1)
        terms -= distance
        np.copyto(terms, 0.0, where=np.isnan(values))
        return terms.T

    def evaluate_rows(self, values: np.ndarray, out: np.ndarray) -> None:
        distance = values.repeat(len(self.mean), axis=1)  # flat rows give NumPy long inner loops
        distance -= self.mean.T.ravel()
        distance *= distance
        distance /= 2 * self.variance.T.ravel()
        np.subtract(self._peak.T.ravel(), distance, out=out.reshape(distance.shape))
        out[np.isnan(values)] = 0
