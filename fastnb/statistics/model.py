"""The statistics of a whole model: merging, subtraction and scaling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.schema import Schema, merge_schemas
from fastnb.inputs.target import MAX_CLASSES, are_same_classes, find_class_indices, union_classes
from fastnb.statistics.base import (
    ColumnError,
    MergeInput,
    Statistics,
    UnlearnedRowsError,
)
from fastnb.statistics.free_text import MAX_TEXT_LEVELS, convert_free_text, find_free_text
from fastnb.statistics.rounding import WEIGHT_ERRORS_BLOCK, WeightErrors, subtract_class_counts

_OVERHEAD = 512  # the fixed cost of a merge, as a number of values


class StatisticsBlock(NamedTuple):
    """Statistics, and the indices of their columns in the model; None for all, in order."""

    statistics: Statistics
    columns: np.ndarray | None = None


class ModelStatistics(NamedTuple):
    """The sufficient statistics of the training rows."""

    schema: Schema
    classes: np.ndarray  # sorted
    class_counts: np.ndarray
    blocks: dict[str, StatisticsBlock]

    @property
    def size(self) -> int:
        """The approximate number of stored values."""
        return _OVERHEAD + sum(block.statistics.size for block in self.blocks.values())

    def compute_limit_fraction(self, n_classes: int) -> float:
        """See `Statistics.compute_limit_fraction`."""
        return sum(
            block.statistics.compute_limit_fraction(n_classes) for block in self.blocks.values()
        )

    def scale_weights(self, factor: float) -> ModelStatistics:
        """See `Statistics.scale_weights`."""
        blocks = {
            name: StatisticsBlock(statistics.scale_weights(factor), columns)
            for name, (statistics, columns) in self.blocks.items()
        }
        return self._replace(class_counts=self.class_counts * factor, blocks=blocks)

    def select_classes(self, mask: np.ndarray) -> ModelStatistics:
        """See `Statistics.select_classes`."""
        blocks = {
            name: StatisticsBlock(statistics.select_classes(mask), columns)
            for name, (statistics, columns) in self.blocks.items()
        }
        return ModelStatistics(self.schema, self.classes[mask], self.class_counts[mask], blocks)


def join_classes(groups: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sorted union of sorted classes."""
    first = groups[0]
    if all(are_same_classes(first, group) for group in groups):
        return first
    if len({"number" if g.dtype.kind in "biuf" else g.dtype.kind for g in groups}) > 1:
        kinds = ", ".join(sorted({str(group.dtype) for group in groups}))
        raise ValueError(f"Mix of label input types ({kinds}): the classes cannot be joined.")
    classes = union_classes(groups)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    return classes


def _merge_block(parts: list[MergeInput], n_classes: int, schema: Schema) -> StatisticsBlock:
    """Merge parts whose `columns` are still indices in the whole model."""
    statistics_type, columns, width = type(parts[0].statistics), None, schema.width
    if parts[0].columns is not None:
        part_columns = [np.asarray(part.columns) for part in parts]
        columns = np.unique(np.concatenate(part_columns))
        indices = [
            None if np.array_equal(at, columns) else columns.searchsorted(at) for at in part_columns
        ]
        parts = [part._replace(columns=at) for part, at in zip(parts, indices, strict=True)]
        width = len(columns)
    try:
        return StatisticsBlock(statistics_type.merge_parts(parts, n_classes, width), columns)
    except ColumnError as error:
        raise error.add_column_name(schema, columns) from None


def merge_statistics(inputs: Sequence[ModelStatistics]) -> ModelStatistics:
    """Sum statistics, which may differ in classes, levels and column order."""
    if len(inputs) == 1:
        return inputs[0]
    schema, classes = inputs[0].schema, join_classes([source.classes for source in inputs])
    class_counts = np.zeros(len(classes))
    parts: dict[str, list[MergeInput]] = {}
    permutations = []
    for source in inputs:
        schema, permutation = merge_schemas(schema, source.schema)
        permutations.append(permutation)
    for source, permutation in zip(inputs, permutations, strict=True):
        if free_text := list(schema.free_text):
            own = free_text if permutation is None else permutation.argsort()[free_text].tolist()
            source = convert_free_text(source, own)
        indices = find_class_indices(classes, source.classes)
        class_counts[indices] += source.class_counts
        for name, (statistics, columns) in source.blocks.items():
            if permutation is not None and columns is not None:
                columns = permutation[columns]
            parts.setdefault(name, []).append(MergeInput(statistics, indices, columns))
    if not class_counts.sum() < np.inf:
        raise ValueError("The total sample weight is too large for float64.")
    blocks = {name: _merge_block(parts[name], len(classes), schema) for name in parts}
    merged = ModelStatistics(schema, classes, class_counts, blocks)
    return convert_free_text(merged, find_free_text(merged, MAX_TEXT_LEVELS))


def subtract_statistics(total: ModelStatistics, removed: ModelStatistics) -> ModelStatistics:
    """Remove rows that have the schema of `total`, and only classes that it has."""
    total = convert_free_text(total, removed.schema.free_text)
    indices = find_class_indices(total.classes, removed.classes)
    removed_counts, blocks = np.zeros(len(total.classes)), dict(total.blocks)
    removed_counts[indices] = removed.class_counts
    previous: Any = blocks.pop(WEIGHT_ERRORS_BLOCK, None)
    class_counts, errors = subtract_class_counts(
        total.class_counts, removed_counts, previous.statistics.errors if previous else 0.0
    )
    if errors is not None:
        blocks[WEIGHT_ERRORS_BLOCK] = StatisticsBlock(WeightErrors(errors))
    for name, (part, part_columns) in removed.blocks.items():
        if name not in blocks:
            raise UnlearnedRowsError
        (statistics, columns), selected = blocks[name], None
        if columns is not None and not np.array_equal(columns, np.asarray(part_columns)):
            if not np.isin(np.asarray(part_columns), columns).all():
                raise UnlearnedRowsError
            selected = columns.searchsorted(np.asarray(part_columns))
        try:
            statistics = statistics.subtract_part(MergeInput(part, indices, selected), class_counts)
        except ColumnError as error:
            all_columns = range(total.schema.width) if columns is None else columns
            raise error.add_column_name(total.schema, all_columns) from None
        blocks[name] = StatisticsBlock(statistics, columns)
    return total._replace(class_counts=class_counts, blocks=blocks)
