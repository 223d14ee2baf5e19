"""Counts of category codes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from fastnb.inputs.tables import CsrTable, InvalidValueError, check_values
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import abi, threads
from fastnb.runtime.abi import OVERFLOW, PANEL, TILE
from fastnb.statistics.accumulate import build_arguments, map_row_ranges
from fastnb.statistics.base import Batch, MergeInput, Statistics, subtract_counts
from fastnb.statistics.sums import compute_absent_weight

MAX_CELLS = 1 << 27  # categories of all columns x classes: 1 GiB of counts


def warn_fractional_codes() -> None:
    """Warn that codes were truncated."""
    warnings.warn(
        "CategoricalNB truncates fractional values to whole category codes. "
        "For columns of measurements, use MixedNB.",
        UserWarning,
        stacklevel=2,
    )


def check_size(sizes: np.ndarray, n_classes: int) -> None:
    """Reject columns with so many categories that their tables would not fit in memory."""
    if sizes.sum(dtype=float) * n_classes > MAX_CELLS:
        raise ValueError(
            f"Category code {sizes.max() - 1:.0f} in column {sizes.argmax()} is too large: the "
            f"tables would not fit in memory (the limit is {MAX_CELLS:,} categories x classes). "
            "Number the categories from 0, or use MixedNB."
        )


def compute_offsets(sizes: np.ndarray) -> np.ndarray:
    """Return the start offset of consecutive ranges of these `sizes`, then the end offset."""
    starts = np.zeros(len(sizes) + 1, np.int32)
    starts[1:] = np.add.accumulate(sizes)
    return starts


def expand_ranges(sizes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Concatenate the indices of the ranges with these `sizes` and `starts`."""
    offsets = compute_offsets(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts[: len(sizes)] - offsets[:-1], sizes)


def resize_slots(values: np.ndarray, starts: np.ndarray, new_starts: np.ndarray) -> np.ndarray:
    """Truncate each column of `values`, which is by [slot, class], or pad it with zeros."""
    assert len(values) == starts[-1] and len(starts) == len(new_starts)
    out = np.zeros((new_starts[-1], values.shape[1]))
    get_kernel("copy_slots")(
        np.ascontiguousarray(values), starts, out, new_starts, len(starts) - 1, values.shape[1]
    )
    return out


@dataclass(frozen=True, eq=False)
class CodeCounts(Statistics):
    """The weight of each code in each class. Column j has codes 0 to ``sizes[j] - 1``."""

    sizes: np.ndarray
    counts: np.ndarray  # [the codes of one column after another, class]

    @classmethod
    def accumulate_batch(
        cls, batch: Batch, value_flags: int, sizes: np.ndarray | None = None
    ) -> tuple[np.ndarray, CodeCounts]:
        """The class weights and the counts. With `abi.MISSING`, NaN is not counted.

        `sizes` are the numbers of codes to allocate initially.
        """
        if isinstance(batch.table, CsrTable):
            return _count_sparse(batch, batch.table, value_flags)
        n_classes, work_per_row = (
            len(batch.target.classes),
            batch.table.work_per_row + batch.width / 2,
        )
        if sizes is None:
            sizes = np.full(batch.width, 16 if batch.width * n_classes < 1 << 16 else 2)
        results = map_row_ranges(
            batch,
            work_per_row,
            4 * n_classes * batch.width,
            partial(_count_span, batch, value_flags, sizes),
        )
        if any(status & abi.FRACTIONAL for status, _, _ in results):
            warn_fractional_codes()
        _, class_counts, tables = zip(*results, strict=True)
        if len(tables) == 1:
            return class_counts[0], tables[0]
        parts = [MergeInput(counts, np.arange(n_classes)) for counts in tables]
        return np.sum(class_counts, axis=0), cls.merge_parts(parts, n_classes, batch.width)

    def resize_columns(self, sizes: np.ndarray) -> Self:
        """The same counts with more or fewer codes in each column."""
        if not np.count_nonzero(sizes != self.sizes):
            return self
        starts = map(compute_offsets, (self.sizes, sizes))
        return type(self)(sizes, resize_slots(self.counts, *starts))

    @property
    def size(self) -> int:
        return self.counts.size

    def compute_limit_fraction(self, n_classes: int) -> float:
        return len(self.counts) * n_classes / MAX_CELLS

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        sizes = np.zeros(n_columns, np.int64)
        inputs = [(part, classes, slice(None) if at is None else at) for part, classes, at in parts]
        for part, _, columns in inputs:
            sizes[columns] = np.maximum(sizes[columns], part.sizes)
        check_size(sizes, n_classes)
        counts, starts = np.zeros((sizes.sum(), n_classes)), compute_offsets(sizes)[:-1]
        for part, classes, columns in inputs:
            if part.counts.shape == counts.shape and isinstance(columns, slice):
                counts += part.counts
            else:
                counts[np.ix_(expand_ranges(part.sizes, starts[columns]), classes)] += part.counts
        return cls(sizes, counts)

    def trim_columns(self, n_spare: int = 0) -> Self:
        """Drop each column's last `n_spare` codes, and those after the last that has a count."""
        counts, starts = np.ascontiguousarray(self.counts), compute_offsets(self.sizes)
        sizes = np.subtract(self.sizes, n_spare, dtype=np.int64)
        get_kernel("measure_used_codes")(counts, starts, len(sizes), counts.shape[1], sizes)
        return type(self)(sizes, resize_slots(counts, starts, compute_offsets(sizes)))

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        removed = self.merge_parts([part], len(class_counts), len(self.sizes))
        sizes = np.maximum(self.sizes, removed.sizes)
        tables = (counts.resize_columns(sizes).counts for counts in (self, removed))
        return type(self)(sizes, subtract_counts(*tables)).trim_columns()

    def scale_weights(self, factor: Any) -> Self:
        return type(self)(self.sizes, self.counts * factor).trim_columns()

    def select_classes(self, mask: np.ndarray) -> Self:
        return type(self)(self.sizes, self.counts.compress(mask, 1))


def _compute_required_sizes(batch: Batch, start: int, stop: int) -> np.ndarray:
    """One more than the highest code of each column, in some rows that have weight."""
    weights = batch.target.weights
    rows = slice(start, stop) if weights is None else start + weights[start:stop].nonzero()[0]
    highest = batch.table.select_rows(rows).compute_column_maxima()
    return np.floor(highest if batch.columns is None else highest[batch.columns]) + 1


def _count_span(
    batch: Batch, value_flags: int, sizes: np.ndarray, span: tuple[int, int]
) -> tuple[int, np.ndarray, CodeCounts]:
    """Count in one pass, growing the table whenever a code exceeds it."""
    table, target, _, columns = batch
    n_classes, n_columns, status = len(target.classes), batch.width, 0
    table_counts = CodeCounts(
        sizes + 1, np.zeros((sizes.sum() + n_columns, n_classes))
    )  # one more for missing cells
    first_slots, position = compute_offsets(table_counts.sizes), np.array([span[0], 0])
    for start, stop in threads.iter_row_ranges(*span, table.work_per_row + n_columns / 2, TILE):
        source = table.make_view(start, stop)
        while position[0] < stop:
            job = build_arguments(
                target,
                columns=columns,
                n_columns=n_columns,
                cells=table_counts.counts,
                slot_reader=table.get_slot_reader(),
            )
            kernel_status = get_kernel("count_codes", value_flags & ~abi.CANONICAL)(
                job, source, first_slots, position, stop
            )
            status |= kernel_status
            if kernel_status & abi.BAD_VALUE:
                raise InvalidValueError
            if kernel_status & OVERFLOW:
                # Scanning ahead in proportion to the table's size amortizes the resizing.
                ahead = max(TILE, max(table_counts.size, PANEL * 1024) // n_columns)
                needed = _compute_required_sizes(
                    batch, position[0], min(position[0] + ahead, span[1])
                )
                if np.isinf(needed).any():
                    raise InvalidValueError
                check_size(needed, n_classes)
                sizes = np.where(needed > sizes, needed + needed // 4, sizes).astype(np.int64)
                check_size(sizes // 2, n_classes)
                unknown = table_counts.counts[first_slots[1:] - 1]
                table_counts.counts[first_slots[1:] - 1] = 0
                table_counts, first_slots = (
                    table_counts.resize_columns(sizes + 1),
                    compute_offsets(sizes + 1),
                )
                table_counts.counts[first_slots[1:] - 1] = unknown
    class_counts = table_counts.counts[: first_slots[1]].sum(axis=0)
    return status, class_counts, table_counts.trim_columns(n_spare=1)


def _count_sparse(batch: Batch, table: CsrTable, value_flags: int) -> tuple[np.ndarray, CodeCounts]:
    """Count the stored codes; code 0 has the rest of each class's weight."""
    _, codes, weights = batch.target
    class_counts, sizes, fractional = batch.target.class_counts(), np.ones(batch.width), False

    def select_entries(start: int, block: Any) -> tuple[np.ndarray, ...]:
        cells = block.tocoo()
        rows, columns, values = cells.row + start, cells.col, cells.data
        weight = np.ones(len(rows)) if weights is None else weights[rows]
        kept = (values >= 1) & (weight > 0)
        return codes[rows[kept]], columns[kept], np.trunc(values[kept]), weight[kept]

    for start, block in table.iter_canonical_blocks():
        check_values(block.data, value_flags, "CategoricalNB")
        fractional |= bool((block.data != np.trunc(block.data)).any())
        _, columns, values, _ = select_entries(start, block)
        np.maximum.at(sizes, columns, values + 1)
    check_size(sizes, len(class_counts))
    if fractional:
        warn_fractional_codes()
    sizes = sizes.astype(np.int64)
    counts, starts = np.zeros((int(sizes.sum()), len(class_counts))), compute_offsets(sizes)[:-1]
    for start, block in table.iter_canonical_blocks():
        classes, columns, values, weight = select_entries(start, block)
        slots = starts[columns] + values.astype(np.int64)
        np.add.at(counts.reshape(-1), slots * len(class_counts) + classes, weight)
    counts[starts] = compute_absent_weight(batch, np.nextafter(1, 0)).T
    return class_counts, CodeCounts(sizes, counts)
