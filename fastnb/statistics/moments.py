"""Weights, means and squared deviations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastnb.inputs.tables import CsrTable, InvalidValueError
from fastnb.kernels.registry import get_kernel
from fastnb.runtime.abi import MEAN, RESIDUAL, SQUARES, WEIGHT
from fastnb.statistics.accumulate import accumulate, add_cells, allocate_accumulators
from fastnb.statistics.base import (
    Batch,
    ColumnError,
    MergeInput,
    Statistics,
    UnlearnedRowsError,
    check_remaining_weights,
    subtract_counts,
)
from fastnb.statistics.rounding import MAX_RELATIVE_ERROR, coarsen_errors, merge_errors
from fastnb.statistics.sums import compute_absent_weight

_MAX_SAFE_MAGNITUDE = 1e90  # a weight times a squared mean is then far below the float64 limit
_PRECISION = 1e-15  # of the squared deviations, relative to the terms of a subtraction
_MAX_VARIANCE_ERROR = 1e-7  # of a variance that is rounded to 0, relative to its column's


@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """For each class and column, the first two moments of the cells that are not missing."""

    cells: np.ndarray
    n_columns: int
    errors: np.ndarray | None = None  # of the squares; see `fastnb.statistics.rounding`

    @classmethod
    def accumulate_batch(cls, batch: Batch, value_flags: int) -> tuple[np.ndarray, Self]:
        """The class weights and the moments."""
        class_counts, cells = accumulate(batch, True, value_flags)
        if isinstance(batch.table, CsrTable):
            absent = class_counts[:, None] - cells[:, WEIGHT, : batch.width]
            if batch.target.weights is not None:
                absent = compute_absent_weight(batch, -np.inf)
            zeros = allocate_accumulators(1, batch.width, True)
            for c, weight in enumerate(absent):
                zeros[0, WEIGHT, : batch.width] = weight
                add_cells(cells, zeros, np.array([c]))
            if not np.isfinite(cells[:, SQUARES]).all():
                raise InvalidValueError
        return class_counts, cls(cells, batch.width)

    @classmethod
    def from_planes(cls, planes: np.ndarray, errors: np.ndarray | None = None) -> Self:
        """Moments from an array like `planes`."""
        n_classes, _, n_columns = planes.shape
        cells = allocate_accumulators(n_classes, n_columns, True)
        cells[:, :, :n_columns] = planes
        return cls(cells, n_columns, errors)

    @classmethod
    def from_parameters(cls, counts: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Self:
        """Moments from the weight of each class, and parameters by [class, column]."""
        planes = np.zeros((len(counts), 4, mean.shape[1]))
        planes[:, WEIGHT], planes[:, MEAN] = counts[:, None], mean
        planes[:, SQUARES] = variance * counts[:, None]
        return cls.from_planes(planes)

    @property
    def planes(self) -> np.ndarray:
        """Indexed by [class, plane, column]: weight, mean, the mean's rounding, and squares."""
        return self.cells[:, :, : self.n_columns]

    @property
    def weight(self) -> np.ndarray:
        """The weight of the cells that are not missing."""
        return self.planes[:, WEIGHT]

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean; 0 where there is no weight."""
        return self.planes[:, MEAN] + self.planes[:, RESIDUAL]

    def compute_variance(self, ddof: float = 0) -> np.ndarray:
        """The weighted variance; 0 where the weight is at most `ddof`."""
        return self.smooth_variance(ddof, 0.0)[0]

    def smooth_variance(self, ddof: float, epsilon: float) -> tuple[np.ndarray, bool]:
        """Return `compute_variance` plus `epsilon`, and whether all are positive and finite."""
        cells, variance = np.ascontiguousarray(self.cells), np.empty(self.weight.shape)
        is_regular = get_kernel("compute_variances")(
            cells, *variance.shape, cells.shape[2], ddof, epsilon, variance
        )
        return variance, bool(is_regular)

    def pool_classes(self) -> Moments:
        """The moments of all classes as one."""
        cells = allocate_accumulators(1, self.n_columns, True)
        add_cells(cells, self.cells, np.zeros(len(self.cells), np.int64))
        return Moments(cells, self.n_columns)

    def select_columns(self, indices: np.ndarray) -> Self:
        errors = None if self.errors is None else self.errors[:, indices]
        return self.from_planes(self.planes[:, :, indices], errors)

    @cached_property
    def _may_overflow(self) -> bool:
        return (
            not -_MAX_SAFE_MAGNITUDE < self.planes.min() <= self.planes.max() < _MAX_SAFE_MAGNITUDE
        )

    def compute_limit_fraction(self, n_classes: int) -> float:
        # Never 0, so that a merge with extreme moments is attempted at once and can be refused.
        return 1.0 if self._may_overflow else 1e-12

    @property
    def size(self) -> int:
        return self.cells.size

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        total = allocate_accumulators(n_classes, n_columns, True)
        for part, classes, columns in parts:
            cells = part.cells
            if columns is not None:
                cells = allocate_accumulators(len(classes), n_columns, True)
                cells[:, :, columns] = part.planes
            add_cells(total, cells, classes)
        if not np.isfinite(total[:, SQUARES, :n_columns]).all():
            raise ValueError("X contains values so large that their variance overflows float64.")
        return cls(total, n_columns, merge_errors(parts, n_classes, n_columns))

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        aligned = self.merge_parts([part], len(class_counts), self.n_columns)
        total, removed = (np.where(m.weight[:, None] > 0, m.planes, 0) for m in (self, aligned))
        with np.errstate(over="ignore", invalid="ignore"):
            previous = 0.0 if self.errors is None else self.errors
            planes, errors, mean_error = _subtract_planes(total, removed, previous)
            is_inexact = (errors != 0) & ~(errors <= MAX_RELATIVE_ERROR * planes[:, SQUARES])
            variance_error = np.where(is_inexact, errors / planes[:, WEIGHT], 0)
            check_remaining_weights(planes[:, WEIGHT].T, class_counts)
            variance = self.from_planes(planes).pool_classes().compute_variance()[0]
            # Rounding must not give the classes different means in a column that is now constant.
            is_constant = variance <= mean_error.max(axis=0) ** 2
            most_exact = np.where(planes[:, WEIGHT] > 0, mean_error, np.inf).argmin(axis=0)
            value = planes[most_exact, MEAN, np.arange(self.n_columns)]
            # Equal means in several classes confirm that the column is constant.
            constant_scale = np.where(np.count_nonzero(planes[:, WEIGHT], axis=0) > 1, 1e9, 1.0)
            is_constant &= ~planes[:, SQUARES].any(axis=0)
            planes[:, MEAN, is_constant], planes[:, RESIDUAL, is_constant] = value[is_constant], 0
            scale = np.where(is_constant, constant_scale, variance)
        if (is_lost := ~(variance_error.max(axis=0) <= _MAX_VARIANCE_ERROR * scale)).any():
            raise ColumnError(
                is_lost.argmax(),
                "has a value so extreme that subtracting it loses the other rows' variance. "
                "Call fit on the remaining rows.",
            )
        return self.from_planes(planes, coarsen_errors(errors))

    def scale_weights(self, factor: Any) -> Self:
        planes = self.planes.copy()
        planes[:, [WEIGHT, SQUARES]] *= np.reshape(factor, (-1, 1, 1))
        errors = None if self.errors is None else self.errors * np.reshape(factor, (-1, 1))
        return self.from_planes(planes, errors)

    def select_classes(self, mask: np.ndarray) -> Self:
        return self.from_planes(
            self.planes[mask], None if self.errors is None else self.errors[mask]
        )


def _subtract_planes(
    total: np.ndarray, part: np.ndarray, previous_errors: np.ndarray | float
) -> tuple[np.ndarray, ...]:
    """Invert the merge of moments. A variance or mean that is within its error of 0 becomes 0.

    Returns the planes, the error of their squares, and the error of each mean.
    """
    before, removed = total[:, WEIGHT], part[:, WEIGHT]
    weight = subtract_counts(before, removed)
    is_kept = weight > 0
    divisor = np.where(is_kept, weight, before + (before == 0))
    delta = (total[:, MEAN] - part[:, MEAN]) + (total[:, RESIDUAL] - part[:, RESIDUAL])
    shift, growth = delta * (removed / divisor), before / divisor
    between = delta * shift * before
    squares = total[:, SQUARES] - part[:, SQUARES] - between
    magnitude = np.where(removed > 0, total[:, SQUARES] + between * growth, 0)
    tolerance = 1e-7 * magnitude + 1e3 * previous_errors + before * (1e-12 * total[:, MEAN]) ** 2
    if (np.where(is_kept, -squares, np.abs(squares)) > tolerance).any():
        raise UnlearnedRowsError

    errors = _PRECISION * magnitude
    threshold = np.maximum(errors / MAX_RELATIVE_ERROR, previous_errors)
    is_cancelled = (removed > 0) & ~(squares > threshold)
    errors = np.maximum(np.maximum(errors, previous_errors), np.where(is_cancelled, squares, 0))
    spread = np.sqrt(np.maximum(total[:, SQUARES], 0) / (before + (before == 0)))
    mean_error = 1e-13 * (np.abs(shift) + spread) * growth * ((removed > 0) & is_kept)
    result, low = np.empty(total.shape), total[:, RESIDUAL] + shift
    mean = total[:, MEAN] + low
    is_nonzero = np.abs(mean) > mean_error
    result[:, WEIGHT], result[:, SQUARES] = weight, np.where(is_cancelled, 0, squares)
    result[:, MEAN] = mean * is_nonzero
    result[:, RESIDUAL] = (low - (mean - total[:, MEAN])) * is_nonzero
    mean_error += 1e-15 * np.abs(mean)
    return np.where(is_kept[:, None], result, 0), np.where(is_kept, errors, 0), mean_error * is_kept
