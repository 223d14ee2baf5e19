"""The statistics of each split's training rows, accumulated as few times as possible."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from fastnb.inputs.frames import open_frame
from fastnb.inputs.matrices import is_instance, is_sparse, read_matrix
from fastnb.inputs.schema import merge_schemas
from fastnb.model.spec import ModelSpec
from fastnb.runtime import threads
from fastnb.statistics.model import ModelStatistics, merge_statistics

Split = tuple[np.ndarray, np.ndarray]
_MAX_MERGE_SIZE = 8


class LabelledRows(NamedTuple):
    """X in its original container, with labels and sample weights."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None

    def take_rows(self, indices: np.ndarray) -> LabelledRows:
        weights = None if self.weights is None else self.weights[indices]
        return LabelledRows(take_rows(self.X, indices), self.y[indices], weights)


def take_rows(X: Any, indices: np.ndarray) -> Any:
    """Select the rows at `indices` from a table or a column."""
    if isinstance(X, Mapping):
        return {name: take_rows(column, indices) for name, column in X.items()}
    if isinstance(X, np.ndarray) or is_sparse(X):
        return X[indices]
    return _safe_indexing(X, indices)


def make_indexable(X: Any) -> tuple[Any, int]:
    """Return X in a validated container that supports row indexing, and its row count."""
    if is_sparse(X):
        table: Any = read_matrix(X, "NaiveBayesCV")
        table.check_indices()
        return table.matrix, table.shape[0]
    if isinstance(X, Iterator):  # of documents
        X = list(X)
    X = X if hasattr(X, "__getitem__") else np.asarray(X)
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int):
        return X, shape[0]
    is_column = len(shape) == 1 or is_instance(X, "pyarrow", "ChunkedArray")
    if is_column or is_instance(X, "pyarrow", "Array"):
        return X, len(X)
    return X, len(X) if isinstance(X, list | tuple) else open_frame(X).shape[0]


def _iter_partitions(
    splits: Sequence[Split], n_rows: int
) -> Iterator[tuple[list[Split], np.ndarray | None]]:
    """Group successive splits whose test sets are disjoint, and which each train on all the rest.

    Each group is paired with its untested rows; any other split is yielded alone, with None.
    """
    group: list[Split] = []
    tested = np.zeros(n_rows, bool)
    for train, test in splits:
        is_partition = len(train) + len(test) == n_rows
        if is_partition:
            used = np.zeros(n_rows, bool)
            used[train] = used[test] = True
            is_partition = bool(used.all())
        if group and (not is_partition or tested[test].any()):
            yield group, (~tested).nonzero()[0]
            group, tested = [], np.zeros(n_rows, bool)
        if is_partition:
            group.append((train, test))
            tested[test] = True
        else:
            yield [(train, test)], None
    if group:
        yield group, (~tested).nonzero()[0]


def _iter_complements(
    parts: list[ModelStatistics], shared: list[ModelStatistics]
) -> Iterator[list[ModelStatistics]]:
    """For each of `parts`, yield a short list that merges into all the others and `shared`."""
    if len(parts) <= _MAX_MERGE_SIZE:
        for i in range(len(parts)):
            yield [*shared, *parts[:i], *parts[i + 1 :]]
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _iter_complements(left, [merge_statistics(shared + right)])
    yield from _iter_complements(right, [merge_statistics(shared + left)])


class FoldStatistics:
    """Yields, per split: a function that returns training statistics, test X, and test indices.

    Attributes
    ----------
    total : list of ModelStatistics or None
        Statistics that merge into those of all rows, once a partition has been accumulated.
    """

    def __init__(
        self, spec: ModelSpec, rows: LabelledRows, splits: Sequence[Split], n_jobs: int | None
    ) -> None:
        self.spec, self.rows, self.splits, self.n_jobs = spec, rows, splits, n_jobs
        self.total: list[ModelStatistics] | None = None

    def _accumulate_rows(self, indices: np.ndarray) -> tuple[LabelledRows, ModelStatistics]:
        rows = self.rows.take_rows(indices)
        return rows, self.spec.accumulate_statistics(*rows, None, self.n_jobs)

    def _accumulate_train(self, train: np.ndarray) -> list[ModelStatistics]:
        return [self._accumulate_rows(train)[1]]

    def __iter__(self) -> Iterator[tuple[Callable[[], list[ModelStatistics]], Any, np.ndarray]]:
        for group, untested in _iter_partitions(self.splits, len(self.rows.y)):
            accumulated = None if untested is None else self._accumulate_parts(group, untested)
            if accumulated is None:
                for train, test in group:
                    yield partial(self._accumulate_train, train), take_rows(self.rows.X, test), test
                continue
            self.total = parts = [statistics for _, statistics in accumulated]
            complements = _iter_complements(parts[: len(group)], parts[len(group) :])
            for train_parts, (rows, _), (_, test) in zip(
                complements, accumulated, group, strict=False
            ):
                yield train_parts.copy, rows.X, test

    def _accumulate_parts(
        self, group: list[Split], untested: np.ndarray
    ) -> list[tuple[LabelledRows, ModelStatistics]] | None:
        """Accumulate the test sets and `untested`; None if they are invalid or cannot merge."""
        parts = [test for _, test in group] + ([untested] if len(untested) else [])
        if len(parts) < 2:
            return None
        try:
            n_threads = threads.choose_thread_count(self.n_jobs, 100 * len(self.rows.y))
            accumulated = threads.run_parallel(self._accumulate_rows, parts, n_threads)
            reduce(lambda a, b: merge_schemas(a, b)[0], (part.schema for _, part in accumulated))
        except ValueError:
            return None
        return accumulated
