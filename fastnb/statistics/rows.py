"""Statistics of `MixedNB`'s rows that belong to no likelihood: weights and distinct integers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.target import Target
from fastnb.statistics.base import MergeInput, Statistics

# A measurement that covers half of its range has a duplicate long before this many values.
_SAMPLE_SIZE = 4096
_PREFIX_LENGTH = 64
_TOLERANCE = 1e-9


class DistinctIntegers(NamedTuple):
    """A column of integers and missing values, with no duplicate in `sample`."""

    n_rows: int
    minimum: int
    maximum: int
    sample: np.ndarray  # of at most _SAMPLE_SIZE values, sorted

    @property
    def span(self) -> int:
        """The number of integers from `minimum` to `maximum`."""
        return self.maximum - self.minimum + 1


_NO_INTEGERS = DistinctIntegers(0, 0, 0, np.empty(0, np.int64))


def _has_duplicates(sorted_values: np.ndarray) -> bool:
    return bool((sorted_values[1:] == sorted_values[:-1]).any())


def _find_distinct_integers(values: np.ndarray) -> DistinctIntegers | None:
    """Summarize a numeric column, or return None if it is not distinct integers."""
    prefix = values[:_PREFIX_LENGTH].tolist()
    if len(set(prefix)) < len(prefix):
        return None
    if values.dtype.kind == "f":
        if any(value % 1 > 0 for value in prefix):
            return None
        values = values[~np.isnan(values)]
    if not len(values):
        return _NO_INTEGERS
    sample = np.sort(values[:_SAMPLE_SIZE])
    if _has_duplicates(sample) or (sample.dtype.kind == "f" and (sample != sample.round()).any()):
        return None
    minimum, maximum = values.min(), values.max()
    if not (math.isfinite(minimum) and math.isfinite(maximum)):
        return None
    return DistinctIntegers(len(values), int(minimum), int(maximum), sample)


def _merge_integers(parts: Sequence[DistinctIntegers]) -> DistinctIntegers | None:
    if not (parts := [part for part in parts if part.n_rows]):
        return _NO_INTEGERS
    row_counts, minima, maxima, samples = zip(*parts, strict=True)
    sample = np.sort(np.concatenate(samples))
    if _has_duplicates(sample):
        return None
    return DistinctIntegers(sum(row_counts), min(minima), max(maxima), sample[:_SAMPLE_SIZE].copy())


def _subtract_integers(total: DistinctIntegers, part: DistinctIntegers) -> DistinctIntegers:
    n_rows, sample = total.n_rows - part.n_rows, np.setdiff1d(total.sample, part.sample, True)
    if 0 < n_rows == len(sample):
        return DistinctIntegers(n_rows, int(sample[0]), int(sample[-1]), sample)
    return total._replace(n_rows=n_rows, sample=sample)


def _compute_weight_norm(weights: np.ndarray | None, n_rows: int) -> float:
    """The Euclidean norm of the sample weights, without overflow or underflow."""
    if weights is None:
        return math.sqrt(n_rows)
    if not (largest := float(weights.max())):
        return 0.0
    scaled = weights / largest
    return largest * math.sqrt(np.einsum("i,i", scaled, scaled))


@dataclass(frozen=True, eq=False)
class RowStatistics(Statistics):
    """What `MixedNB` needs to count independent observations and to recognize row numbers.

    Attributes
    ----------
    weight_norm : float
        The square root of the sum of squared weights. The sum itself could overflow.
    min_weight : float
        A lower bound on the positive weights, which bounds `weight_norm` after a subtraction.
    integers : mapping
        The columns that may be row numbers, by name or index.
    is_version_1 : bool
        Whether all rows come from version 1 files, whose predictions must not change.
    """

    weight_norm: float
    min_weight: float
    integers: Mapping[Any, DistinctIntegers] = field(default_factory=dict)
    is_version_1: bool = False

    @classmethod
    def accumulate_columns(cls, target: Target, columns: Mapping[Any, np.ndarray | None]) -> Self:
        """Compute the statistics of a batch, given the columns that may be row numbers.

        A column that has no value in this batch is None.
        """
        norm, integers = _compute_weight_norm(target.weights, len(target.codes)), {}
        mask = None if target.weights is None or target.weights.all() else target.weights > 0
        for label, values in columns.items() if norm else ():
            if values is None:
                integers[label] = _NO_INTEGERS
            elif summary := _find_distinct_integers(values if mask is None else values[mask]):
                integers[label] = summary
        weights = np.ones(1) if target.weights is None or not norm else target.weights
        return cls(norm, float(weights[weights > 0].min()), integers)

    def compute_kish_weight(self, total_weight: float) -> float:
        """The total weight divided by Kish's effective sample size; exactly 1 without weights."""
        if not (total_weight and self.weight_norm):
            return 1.0
        weight = self.weight_norm / total_weight * self.weight_norm
        return 1.0 if abs(weight - 1) < _TOLERANCE or not 0 < weight < math.inf else weight

    @property
    def size(self) -> int:
        return sum(len(column.sample) + 64 for column in self.integers.values())

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        non_empty = [part.statistics for part in parts if part.statistics.weight_norm]
        integers = {}
        for label in non_empty[0].integers if non_empty else ():
            columns = [statistics.integers.get(label) for statistics in non_empty]
            if all(columns) and (merged := _merge_integers(columns)):
                integers[label] = merged
        return cls(
            math.hypot(*(statistics.weight_norm for statistics in non_empty)),
            min((statistics.min_weight for statistics in non_empty), default=1.0),
            integers,
            bool(non_empty) and all(statistics.is_version_1 for statistics in non_empty),
        )

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        removed = part.statistics
        if not (removed.weight_norm and self.weight_norm):
            return self
        ratio = removed.weight_norm / self.weight_norm
        norm = self.weight_norm * math.sqrt(max((1 - ratio) * (1 + ratio), 0))
        # Equal rows may be forgotten as one weighted row, whose squared weight is too large.
        norm = max(norm, math.sqrt(self.min_weight) * math.sqrt(class_counts.sum()))
        integers = {
            label: _subtract_integers(column, removed.integers[label])
            for label, column in self.integers.items()
            if label in removed.integers
        }
        return type(self)(norm if class_counts.any() else 0.0, self.min_weight, integers)

    def scale_weights(self, factor: float) -> Self:
        return type(self)(self.weight_norm * factor, self.min_weight * factor, self.integers)

    def select_classes(self, mask: np.ndarray) -> Self:
        return self

    def drop_integers(self) -> Self:
        """A copy that holds no value of any column."""
        return replace(self, integers={})
