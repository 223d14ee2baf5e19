"""A bounded sample of distinct rows that merges exactly: each class's rows of lowest hash."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.factorize import format_level
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.memory import get_address
from fastnb.statistics.base import Batch, MergeInput, Statistics

MAX_CLASSES = 1000
MAX_ROWS = 50_000
_MAX_CELLS = 25_000_000  # a table of more than 500 columns gets fewer rows
_HASH_BITS = 53  # exact in a float64, and leaves bits for the class index in an int64
_HASH_MASK = (1 << _HASH_BITS) - 1
_MAX_CHUNK_ROWS = 1 << 20


def hash_levels(levels: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Return a float64 for each level that is the same in every batch and process."""
    texts = (str(format_level(level)).encode(errors="surrogatepass") for level in levels)
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    return (np.frombuffer(digests, "<i8") & _HASH_MASK).astype(np.float64)


def check_class_count(n_classes: int) -> None:
    """Refuse more classes than a sample can represent."""
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes; the limit of WeightedNB is {MAX_CLASSES:,}. Use MixedNB."
        )


class _Selection(NamedTuple):
    keys: np.ndarray
    weights: np.ndarray
    indices: np.ndarray  # of one row with each key
    quota: int


def _select_lowest_keys(candidates: _Selection, capacity: int) -> _Selection:
    """Sum the weights of equal keys, and keep at most a quota of each class's lowest.

    The quota is the largest that fits `capacity`, so a rare class keeps all its rows. More rows
    can only lower it, so no row that a part has dropped belongs in the sample of the whole.
    """
    if not len(candidates.keys):
        return candidates
    order = candidates.keys.argsort()
    keys = candidates.keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    keys, weights = keys[firsts], np.add.reduceat(candidates.weights[order], firsts)
    sizes = np.bincount(keys >> _HASH_BITS)
    ascending = np.sort(sizes)
    quotas = (capacity - ascending.cumsum() + ascending) // np.arange(len(sizes), 0, -1)
    quota = min(candidates.quota, int(quotas.max()))
    is_kept = np.arange(len(keys)) < (sizes.cumsum() - sizes + quota).repeat(sizes)
    indices = candidates.indices[order[firsts[is_kept]]]
    return _Selection(keys[is_kept], weights[is_kept], indices, quota)


def _find_key_limits(selection: _Selection, n_classes: int) -> np.ndarray:
    """Return the highest key that can still enter the selection, for each class."""
    sizes = np.bincount(selection.keys >> _HASH_BITS, minlength=n_classes)
    limits, is_full = np.full(n_classes, np.iinfo(np.int64).max), sizes == selection.quota
    limits[is_full] = selection.keys[sizes.cumsum()[is_full] - 1]
    return limits


@dataclass(frozen=True, eq=False)
class RowSample(Statistics):
    """Distinct labelled rows with their total weights, in the order of their keys."""

    keys: np.ndarray  # the class index, then the hash of the row
    weights: np.ndarray
    values: np.ndarray  # [column, row]: a number, the hash of a level, or NaN
    levels: Sequence[np.ndarray | None]  # each row's level or None, for the columns that have them
    quota: int  # the most rows of one class
    capacity: int

    @property
    def labels(self) -> np.ndarray:
        """The class index of each row."""
        return self.keys >> _HASH_BITS

    @classmethod
    def draw_rows(
        cls, batch: Batch, levels: Sequence[np.ndarray | None], names: Sequence[Any]
    ) -> Self:
        """Sample the rows of a batch, whose columns have `names` and, if not numeric, `levels`."""
        table, target, columns = batch.table, batch.target, batch.columns
        assert columns is not None
        n_rows, n_classes = table.shape[0], len(target.classes)
        check_class_count(n_classes)
        capacity = int(np.clip(_MAX_CELLS // table.shape[1], 2 * MAX_CLASSES, None))
        capacity = min(capacity, MAX_ROWS)
        salts = hash_levels(names).astype(np.int64)
        # The NaN at the end is for the code -1.
        hashes = [None if own is None else np.append(hash_levels(own), np.nan) for own in levels]
        addresses = np.array([0 if own is None else get_address(own) for own in hashes], np.int64)

        def compute_keys(span: tuple[int, int]) -> np.ndarray:
            keys = np.empty(span[1] - span[0], np.int64)
            for rows in threads.iter_row_ranges(*span, table.work_per_row + len(columns)):
                out = keys[rows[0] - span[0] :]
                view = table.make_view(*rows)
                get_kernel("hash_rows")(view, columns, len(columns), salts, addresses, *rows, out)
            keys &= _HASH_MASK
            keys |= target.codes[slice(*span)].astype(np.int64) << _HASH_BITS
            return keys

        selection = _Selection(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), capacity)
        start = 0
        while start < n_rows:  # the limits tighten, so each longer chunk adds about as many rows
            stop = min(n_rows, start + min(max(2 * start, 2 * MAX_ROWS), _MAX_CHUNK_ROWS))
            n_threads = threads.choose_thread_count(batch.n_jobs, (stop - start) * len(columns))
            spans = [
                (start + a, start + b) for a, b in threads.split_range(stop - start, n_threads)
            ]
            keys = np.concatenate(threads.run_parallel(compute_keys, spans, n_threads))
            limits = _find_key_limits(selection, n_classes)
            rows = start + np.flatnonzero(keys <= limits[target.codes[start:stop]])
            weights = np.ones(len(rows)) if target.weights is None else target.weights[rows]
            rows, weights = rows[weights > 0], weights[weights > 0]
            added = keys[rows - start], weights, rows
            arrays = map(np.concatenate, zip(selection[:3], added, strict=True))
            selection = _select_lowest_keys(_Selection._make([*arrays, selection.quota]), capacity)
            start = stop

        sampled = table.select_rows(selection.indices)
        values = np.empty((len(columns), len(selection.keys)))
        row_levels: list[np.ndarray | None] = []
        for out, j, own_levels, own_hashes in zip(values, columns, levels, hashes, strict=True):
            column = sampled.get_column(j)
            out[:] = column if own_hashes is None else own_hashes[column]
            row_levels.append(
                None if own_levels is None else np.append(own_levels, np.array(None))[column]
            )
        return cls(selection.keys, selection.weights, values, row_levels, selection.quota, capacity)

    @property
    def size(self) -> int:
        return self.values.size + 2 * len(self.keys)

    def group_rows(self, columns: Sequence[int]) -> tuple[Self, np.ndarray]:
        """Join the rows that have the same label and the same values in `columns`.

        Also returns the weight of one of the joined rows, as a weighted mean, for each result.
        """
        if len(columns) == len(self.values):
            return self, self.weights
        # Adding 0 removes the sign of zeros, so that equal rows have equal bytes.
        cells = np.vstack([np.nan_to_num(self.values[list(columns)], nan=np.inf), self.labels]).T
        cells = np.add(cells, 0.0, order="C").view(f"V{cells.shape[1] * cells.itemsize}").ravel()
        _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
        rows = np.sort(firsts)
        totals = np.bincount(groups, self.weights)
        part_weights = np.bincount(groups, self.weights / totals[groups] * self.weights)
        joined = replace(
            self,
            keys=self.keys[rows],
            weights=totals[groups[rows]],
            values=self.values.take(rows, axis=1),
            levels=[None if own is None else own[rows] for own in self.levels],
        )
        return joined, np.maximum(part_weights[groups[rows]], self.weights.min())

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        check_class_count(n_classes)
        samples: list[RowSample] = [part.statistics for part in parts]
        keys = np.concatenate(
            [
                part.classes[sample.labels] << _HASH_BITS | sample.keys & _HASH_MASK
                for part, sample in zip(parts, samples, strict=True)
            ]
        )
        weights = np.concatenate([sample.weights for sample in samples])
        quota, capacity = min(sample.quota for sample in samples), samples[0].capacity
        candidates = _Selection(keys, weights, np.arange(len(keys)), quota)
        keys, weights, indices, quota = _select_lowest_keys(candidates, capacity)
        values, start = np.full((n_columns, len(keys)), np.nan), 0
        levels: list[Any] = [None] * n_columns
        for part, sample in zip(parts, samples, strict=True):
            rows = np.flatnonzero((start <= indices) & (indices < start + len(sample.keys)))
            columns = np.arange(n_columns) if part.columns is None else part.columns
            values[columns[:, None], rows] = sample.values[:, indices[rows] - start]
            for j, own_levels in zip(columns, sample.levels, strict=True):
                if own_levels is not None:
                    levels[j] = np.full(len(keys), None) if levels[j] is None else levels[j]
                    levels[j][rows] = own_levels[indices[rows] - start]
            start += len(sample.keys)
        return cls(keys, weights, values, levels, quota, capacity)
