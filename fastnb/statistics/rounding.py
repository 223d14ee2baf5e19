"""Bounds on the rounding error that subtractions leave in statistics.

The error stays when the values that caused it are gone, so every later subtraction must know it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastnb.statistics.base import MergeInput, Statistics, subtract_counts

WEIGHT_ERRORS_BLOCK = "weight_errors"
MAX_RELATIVE_ERROR = 1e-6
_WEIGHT_PRECISION = 1e-13  # relative, of a sum of many weights
_MAX_EXACT = 2.0**40  # a larger sum may be an integer only because it was rounded


def is_exact_difference(total: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Whether each ``total - part`` is a difference of integers, which has no rounding error."""
    return (total == np.rint(total)) & (part == np.rint(part)) & (total < _MAX_EXACT)


def coarsen_errors(errors: np.ndarray) -> np.ndarray | None:
    """Round up to powers of 2, so that no removed value can be recovered. None if all are 0."""
    if not errors.any():
        return None
    with np.errstate(divide="ignore"):
        return np.exp2(np.ceil(np.log2(errors)))


def merge_errors(parts: Sequence[MergeInput], *shape: int) -> np.ndarray | None:
    """Sum the `errors` of the parts, which are by class, or by [class, column]."""
    parts = [part for part in parts if part.statistics.errors is not None]
    total = np.zeros(shape) if parts else None
    for statistics, classes, columns in parts:
        index = classes if columns is None or len(shape) == 1 else np.ix_(classes, columns)
        total[index] += statistics.errors  # type: ignore[index]
    return total


@dataclass(frozen=True, eq=False)
class WeightErrors(Statistics):
    """The absolute error of each class's weight, and so of the counts of its rows."""

    errors: np.ndarray

    @property
    def size(self) -> int:
        return self.errors.size

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        return cls(merge_errors(parts, n_classes))  # type: ignore[arg-type]

    def scale_weights(self, factor: Any) -> Self:
        return type(self)(self.errors * factor)

    def select_classes(self, mask: np.ndarray) -> Self:
        return type(self)(self.errors[mask])


def subtract_class_counts(
    total: np.ndarray, part: np.ndarray, previous_errors: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return ``total - part`` and its errors. Raise a ValueError if it has lost its precision."""
    remainder = subtract_counts(total, part)
    is_exact = (part == 0) | is_exact_difference(total, part)
    errors = np.maximum(np.abs(total - part - remainder), _WEIGHT_PRECISION * total) * ~is_exact
    errors = np.maximum(errors, previous_errors)
    scale = np.where(remainder > 0, remainder, remainder.sum())
    if remainder.any() and (errors > MAX_RELATIVE_ERROR * scale).any():
        raise ValueError(
            "sample_weight has a value so large that subtracting it loses the other rows' weight. "
            "Call fit on the remaining rows."
        )
    return remainder, coarsen_errors(errors * (remainder > 0))
