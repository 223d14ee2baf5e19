"""The `Statistics` interface."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.schema import Schema
from fastnb.inputs.tables import Table
from fastnb.inputs.target import Target

ROUNDING_TOLERANCE = 1e-9  # the relative error of a long sum of weights


class Batch(NamedTuple):
    """Labelled rows to accumulate."""

    table: Table
    target: Target
    n_jobs: int | None
    columns: np.ndarray | None = None  # indices into the table's, as int64; None for all

    @property
    def width(self) -> int:
        """The number of columns to accumulate."""
        return self.table.shape[1] if self.columns is None else len(self.columns)


class MergeInput(NamedTuple):
    """Statistics, and the indices of their classes and columns in the merged result."""

    statistics: Any
    classes: np.ndarray
    columns: np.ndarray | None = None  # None where the columns are the same


class Statistics:
    """Immutable sufficient statistics, by class and column."""

    @property
    def size(self) -> int:
        """The number of stored values."""
        raise NotImplementedError

    def compute_limit_fraction(self, n_classes: int) -> float:
        """Return the fraction of the size limit in use. Parts merge if theirs sum to at most 1."""
        return 0.0

    def select_columns(self, indices: np.ndarray) -> Self:
        """Keep only these columns. Needed by the likelihoods that `MixedNB` infers."""
        raise NotImplementedError

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        """Return the statistics of the rows of all `parts`."""
        raise NotImplementedError

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        """Return the statistics without the rows of `part`. `class_counts` excludes them already.

        Raises `UnlearnedRowsError` if these statistics cannot contain those rows.
        """
        raise NotImplementedError

    def scale_weights(self, factor: float) -> Self:
        """Return the statistics of the same rows with each weight multiplied by `factor`."""
        raise NotImplementedError

    def select_classes(self, mask: np.ndarray) -> Self:
        """Return the statistics of the classes that `mask` selects. The others have no rows."""
        raise NotImplementedError


class UnlearnedRowsError(ValueError):
    """The rows to subtract are not a subset of the training rows."""

    def __str__(self) -> str:
        return (
            "Cannot forget these rows: they were not learned with these values, labels and "
            "weights. After decay(factor), multiply their sample_weight by factor."
        )


def subtract_counts(total: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Compute ``total - part``, with exactly 0 where only rounding error remains."""
    remainder = total - part
    is_exact = (total == np.rint(total)) & (part == np.rint(part)) & (total < 2**53)
    tolerance = np.where(is_exact, 0, ROUNDING_TOLERANCE * total)
    if (remainder < -tolerance).any():
        raise UnlearnedRowsError
    return np.where(remainder > tolerance, remainder, 0.0)


def check_remaining_weights(weights: np.ndarray, class_counts: np.ndarray) -> None:
    """Raise if `weights`, by [column, class], exceed the weight of their classes' rows."""
    if (weights * (1 - 100 * ROUNDING_TOLERANCE) > class_counts).any():
        raise UnlearnedRowsError


def add_to_classes(total: np.ndarray, part: np.ndarray, classes: np.ndarray) -> None:
    """``total[classes] += part`` for ascending indices, without copying a large `total`."""
    if len(classes) == len(total):
        total += part
    elif part[0].size > 256:
        for c, row in zip(classes, part, strict=True):
            total[c] += row
    else:
        total[classes] += part


def group_by_column(
    parts: Sequence[MergeInput], n_columns: int, items: Callable[[Any], Sequence[Any]]
) -> list[list[tuple[Any, np.ndarray]]]:
    """Group the per-column `items` of all parts by column, each with its class indices."""
    groups: list[list[tuple[Any, np.ndarray]]] = [[] for _ in range(n_columns)]
    for statistics, classes, columns in parts:
        indices = range(n_columns) if columns is None else columns
        for column, item in zip(indices, items(statistics), strict=True):
            groups[column].append((item, classes))
    return groups


class ColumnError(Exception):
    """An error in a column that is known only by its index in a block."""

    def add_column_name(self, schema: Schema, columns: Any) -> ValueError:
        """Return the error with the column's name. `columns` are the block's schema indices."""
        index, problem = self.args
        return ValueError(f"Column {schema.get_label(columns[index])!r} {problem}")


def subtract_columns(
    total: Statistics,
    part: MergeInput,
    class_counts: np.ndarray,
    get_columns: Callable[[Any], Sequence[Any]],
) -> list[Any]:
    """Return the columns of `total` less those of `part`, for statistics with an item a column."""
    columns = list(get_columns(total))
    for j, items in enumerate(group_by_column([part], len(columns), get_columns)):
        for removed, classes in items:
            columns[j] = columns[j].subtract_part(removed, classes)
        check_remaining_weights(columns[j].counts.sum(axis=0), class_counts)
    return columns
