"""Weighted sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np

from fastnb.runtime import abi
from fastnb.statistics.accumulate import accumulate
from fastnb.statistics.base import (
    Batch,
    ColumnError,
    MergeInput,
    Statistics,
    UnlearnedRowsError,
    add_to_classes,
    subtract_counts,
)
from fastnb.statistics.rounding import (
    MAX_RELATIVE_ERROR,
    coarsen_errors,
    is_exact_difference,
    merge_errors,
)

_MIN_WIDE_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class Sums(Statistics):
    """The weighted sum of each column in each class."""

    totals: np.ndarray
    errors: np.ndarray | None = None  # of each class's sums; see `fastnb.statistics.rounding`

    @classmethod
    def accumulate_batch(
        cls, batch: Batch, value_flags: int, threshold: float = 0.0
    ) -> tuple[np.ndarray, Self]:
        """Return the class counts, and the sums of the values as `value_flags` convert them."""
        class_counts, cells = accumulate(batch, False, value_flags, threshold)
        return class_counts, cls(cells[:, 0, : batch.width])

    @property
    def size(self) -> int:
        return self.totals.size

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        totals, errors = np.zeros((n_classes, n_columns)), merge_errors(parts, n_classes)
        if n_columns > _MIN_WIDE_COLUMNS and all(part.columns is None for part in parts):
            rows = [
                (c, row)
                for p in parts
                for c, row in zip(p.classes, p.statistics.totals, strict=True)
            ]
            for c, row in sorted(rows, key=itemgetter(0)):  # each class is finished while in cache
                totals[c] += row
            return cls(totals, errors)
        for part, classes, columns in parts:
            if columns is None:
                add_to_classes(totals, part.totals, classes)
            else:
                totals[np.ix_(classes, columns)] += part.totals
        return cls(totals, errors)

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        columns = np.arange(self.totals.shape[1]) if part.columns is None else part.columns
        totals, selected = self.totals.copy(), np.ix_(part.classes, columns)
        before, removed = totals[selected], part.statistics.totals
        totals[selected] = after = subtract_counts(before, removed)
        if totals[class_counts == 0].any():
            raise UnlearnedRowsError
        # A sum that was far larger than what remains of its class has no significant digits left.
        is_exact = (removed == 0) | is_exact_difference(before, removed)
        cell_errors = np.maximum(np.abs(before - removed - after), np.spacing(before)) * ~is_exact
        errors = np.zeros(len(totals)) if self.errors is None else self.errors.copy()
        errors[part.classes] = np.maximum(errors[part.classes], cell_errors.max(axis=1))
        errors[class_counts == 0] = 0
        if (errors > MAX_RELATIVE_ERROR * np.maximum(totals.sum(axis=1), class_counts)).any():
            raise ColumnError(
                columns[removed.max(axis=0).argmax()],
                "has a value so large that subtracting it loses the other rows' sum. Call fit.",
            )
        return type(self)(totals, coarsen_errors(errors))

    def scale_weights(self, factor: Any) -> Self:
        errors = None if self.errors is None else self.errors * factor
        return type(self)(self.totals * np.reshape(factor, (-1, 1)), errors)

    def select_classes(self, mask: np.ndarray) -> Self:
        return type(self)(self.totals[mask], None if self.errors is None else self.errors[mask])


def count_present(batch: Batch) -> Sums:
    """Sum the weights of the values that are not missing."""
    return Sums.accumulate_batch(batch, abi.MISSING | abi.THRESHOLD, -np.inf)[1]


def compute_absent_weight(batch: Batch, threshold: float) -> np.ndarray:
    """Sum the weights of the sparse rows with no entry above `threshold`, by [class, column].

    It is a difference, so the weights are split into multiples of a unit, which sum exactly, and
    small remainders. Otherwise small weights would be lost to cancellation.
    """
    weights = batch.target.weights
    parts: list[np.ndarray | None] = [None]
    if weights is not None:
        unit = 2 * np.spacing(weights.sum())
        parts = [coarse := np.floor(weights / unit) * unit, weights - coarse]
    absent = np.zeros((len(batch.target.classes), batch.width))
    for part in parts:
        weighted = batch._replace(target=batch.target._replace(weights=part))
        class_counts, present = Sums.accumulate_batch(
            weighted, abi.CANONICAL | abi.THRESHOLD, threshold
        )
        absent += np.maximum(class_counts[:, None] - present.totals, 0)
    return absent
