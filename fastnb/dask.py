"""Fitting and predicting on Dask collections. Needs the extra `dask`.

Statistics are accumulated on the worker that holds each partition, and merged in a tree, so no rows
are transferred. The work runs on the active `distributed.Client`, or else on Dask's local threads.
"""

import copy
import re
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, batched, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from fastnb.estimators.base import BaseNB
from fastnb.estimators.text import TextNB
from fastnb.inputs.matrices import is_instance
from fastnb.model.model import Model
from fastnb.model.spec import ModelSpec
from fastnb.statistics.model import ModelStatistics, merge_statistics

try:
    import dask.array as da
    from dask.base import is_dask_collection
    from dask.core import flatten, get_dependencies
    from dask.delayed import Delayed, delayed
    from dask.task_spec import DataNode, List, Task, TaskRef
    from dask.utils import ensure_dict
except ImportError as error:
    raise ImportError(
        "fastnb.dask needs the extra fastnb[dask]. In a clone, run: pip install '.[dask]'"
    ) from error

__all__ = ["fit", "predict", "predict_proba"]

_FAN_IN = 8  # statistics merged by one task
# The names of the DataFrame tasks whose row order can differ between two evaluations.
_SHUFFLE_NAME = re.compile(r"((disk|p2p|simple|task)shuffle|hashjoinp2p|broadcastjoin)-")


class _MisalignedPartitionsError(ValueError):
    """Partitions that were paired before their lengths were known turned out to differ."""


class _Partitions(NamedTuple):
    """A collection's consecutive row partitions, as references into a `_Graph`."""

    blocks: list[TaskRef]
    lengths: tuple[int, ...] | None  # None if they are unknown


class _Graph:
    """One flat task graph. Each `delayed` call copies its inputs' graphs, which is quadratic."""

    def __init__(self) -> None:
        self.tasks: dict[Any, Any] = {}
        self._token = uuid.uuid4().hex

    def _make_key(self, name: str) -> tuple[str, int]:
        return f"{name.strip('_')}-{self._token}", len(self.tasks)

    def add_task(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self._make_key(function.__name__)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def add_value(self, value: Any) -> TaskRef:
        key = self._make_key("value")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def add_collection(self, collection: Any) -> _Partitions:
        # Optimized separately, X and y would each read and shuffle the source that they share.
        self.tasks.update(ensure_dict(collection.__dask_graph__()))
        keys = collection.__dask_keys__()
        if not isinstance(collection, da.Array):
            return _Partitions(list(map(TaskRef, flatten(keys))), None)
        if collection.ndim > 1:
            blocks = [
                self.add_task(_concatenate_blocks, List(*map(TaskRef, flatten(row))))
                for row in keys
            ]
        else:
            blocks = list(map(TaskRef, keys))
        lengths = collection.chunks[0]
        return _Partitions(blocks, None if np.isnan(lengths).any() else lengths)

    def find_shuffles(self, partitions: _Partitions) -> set[str]:
        """The names of the shuffles that must run to compute `partitions`."""
        stack = [block.key for block in partitions.blocks]
        visited, shuffles = set(stack), set()
        while stack:
            key = stack.pop()
            dependencies = {k for k in get_dependencies(self.tasks, key) if k in self.tasks} - {key}
            name = key[0] if isinstance(key, tuple) else key
            # A persisted partition keeps its name, but has no dependencies.
            if dependencies and _SHUFFLE_NAME.match(str(name)):
                shuffles.add(str(name))
            stack += dependencies - visited
            visited |= dependencies
        return shuffles

    def compute_result(self, result: TaskRef) -> Any:
        return Delayed(result.key, self.tasks).compute()


def _is_frame(X: Any) -> bool:
    return any(is_instance(X, "dask.dataframe", name) for name in ("DataFrame", "Series"))


def _check_arguments(estimator: Any, X: Any) -> None:
    if not isinstance(estimator, BaseNB):
        raise TypeError(f"Expected a fastnb estimator, not {type(estimator).__name__}.")
    if not (_is_frame(X) or isinstance(X, da.Array)):
        raise TypeError(f"X must be a Dask array or DataFrame, not {type(X).__name__}.")
    if isinstance(estimator, TextNB):
        if X.ndim != 1:
            raise ValueError("X must be a Dask Series or a 1D Dask array of documents.")
    elif X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, not {X.ndim}.")


def _concatenate_blocks(blocks: Sequence[Any]) -> Any:
    """Whole rows from an array's blocks of columns. Those of `sparse` become SciPy's."""
    blocks = [b.to_scipy_sparse() if hasattr(b, "to_scipy_sparse") else b for b in blocks]
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        return sp.hstack(blocks, format="csr")
    return (np.ma if any(map(np.ma.is_masked, blocks)) else np).concatenate(blocks, axis=1)


def _count_rows(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def _add_lengths(graph: _Graph, column: Any) -> Any:
    if not isinstance(column, _Partitions):
        return [len(column)]
    return column.lengths or List(*(graph.add_task(_count_rows, block) for block in column.blocks))


def _slice_partitions(blocks: Sequence[Any], start: int, stop: int) -> Any:
    """The rows `start` to `stop` of the concatenation of `blocks`."""
    if len(blocks) == 1:
        return getattr(blocks[0], "iloc", blocks[0])[start:stop]
    arrays = [block if np.ma.is_masked(block) else np.asarray(block) for block in blocks]
    if {"i", "u"} <= {array.dtype.kind for array in arrays}:  # NumPy may promote these to float64
        arrays = [array.astype(object) for array in arrays]
    return (np.ma if any(map(np.ma.is_masked, arrays)) else np).concatenate(arrays)[start:stop]


def _repartition_column(
    graph: _Graph, column: Any, old_lengths: Sequence[int], lengths: Sequence[int]
) -> list[TaskRef]:
    """Repartition labels or weights from `old_lengths` to `lengths`."""
    if sum(old_lengths) != sum(lengths):
        counts = [sum(lengths), sum(old_lengths)]
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}")
    spans = pairwise(accumulate(lengths, initial=0))
    if not isinstance(column, _Partitions):
        return [graph.add_value(_slice_partitions([column], *span)) for span in spans]
    starts, results = list(accumulate(old_lengths, initial=0)), []
    for start, stop in spans:
        first = min(bisect_right(starts, start), len(old_lengths)) - 1
        needed = range(first, max(bisect_left(starts, stop), first + 1))
        blocks = [column.blocks[i] for i in needed if old_lengths[i] or i == first]
        offset = starts[first]
        results.append(
            graph.add_task(_slice_partitions, List(*blocks), start - offset, stop - offset)
        )
    return results


def _accumulate_partition(spec: ModelSpec, X: Any, y: Any, weights: Any) -> ModelStatistics | None:
    for column in (y, weights):
        if hasattr(column, "__len__") and _count_rows(column) != _count_rows(X):
            raise _MisalignedPartitionsError(
                f"A partition has {_count_rows(X)} rows in X, but {_count_rows(column)} in y."
            )
    return spec.accumulate_statistics(X, y, weights, None, 1) if _count_rows(X) else None


def _merge_partitions(*parts: ModelStatistics | None) -> ModelStatistics | None:
    results = [statistics for statistics in parts if statistics is not None]
    return merge_statistics(results) if results else None


def _reduce_partitions(
    graph: _Graph, spec: ModelSpec, *inputs: Sequence[Any]
) -> ModelStatistics | None:
    """Accumulate each partition of X, y and the weights, and merge in a fixed order."""
    shared = graph.add_value(spec)
    level = [
        graph.add_task(_accumulate_partition, shared, *blocks)
        for blocks in zip(*inputs, strict=True)
    ]
    while len(level) > 1:
        level = [
            graph.add_task(_merge_partitions, *group)
            for group in batched(level, _FAN_IN, strict=False)
        ]
    return graph.compute_result(level[0])


def _can_pair_partitions(X: _Partitions, column: Any) -> bool:
    """Whether a column's partitions may be those of X, where some lengths are unknown."""
    return (
        isinstance(column, _Partitions)
        and len(column.blocks) == len(X.blocks)
        and (X.lengths is None or column.lengths in (None, X.lengths))
    )


def _is_co_aligned(X: Any, column: Any) -> bool:
    """Whether a DataFrame and a Series derive from one frame by operations within partitions."""
    if not (_is_frame(X) and is_instance(column, "dask.dataframe", "Series")):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(X.expr, column.expr))


def _compute_statistics(spec: ModelSpec, X: Any, y: Any, weights: Any) -> ModelStatistics | None:
    graph = _Graph()
    rows = graph.add_collection(X)
    shuffles = graph.find_shuffles(rows)
    inputs, scalars, columns = {"y": y, "sample_weight": weights}, [], []
    if weights is None or isinstance(weights, Real):
        inputs, scalars = {"y": y}, [[weights] * len(rows.blocks)]
    for name, column in inputs.items():
        is_lazy = is_dask_collection(column)
        columns.append(graph.add_collection(column) if is_lazy else column)
        column_shuffles = graph.find_shuffles(columns[-1]) if is_lazy else set()
        if column_shuffles != shuffles and not _is_co_aligned(X, column):
            raise ValueError(
                f"X and {name} do not come from the same shuffle (shuffle, merge, sort_values or "
                "set_index), so their rows may be in different orders. Pass both as columns of "
                "one Dask DataFrame, or call persist() on the frame before converting it."
            )
    if all(_can_pair_partitions(rows, column) for column in columns):
        try:
            return _reduce_partitions(
                graph, spec, rows.blocks, *(c.blocks for c in columns), *scalars
            )
        except _MisalignedPartitionsError:
            pass
    all_lengths = List(*(_add_lengths(graph, column) for column in (rows, *columns)))
    lengths, *old_lengths = graph.compute_result(graph.add_task(tuple, all_lengths))
    blocks = [
        _repartition_column(graph, *pair, lengths)
        for pair in zip(columns, old_lengths, strict=True)
    ]
    return _reduce_partitions(graph, spec, rows.blocks, *blocks, *scalars)


def fit[Estimator: BaseNB](
    estimator: Estimator, X: Any, y: Any, sample_weight: Any = None
) -> Estimator:
    """Fit a copy of an estimator on a Dask collection, with one thread for each task.

    Each partition is read once. If y or the weights are not partitioned like X, and the lengths
    of the partitions are unknown, a first pass measures them.

    Parameters
    ----------
    estimator : fastnb estimator
        Provides the parameters, and is not modified.
    X : Dask array or Dask DataFrame of shape (n_samples, n_features)
        An array's blocks may be dense or sparse.
    y : Dask array, Dask Series or array-like of shape (n_samples,)
        The labels, matched with the rows of X by position. After a shuffle, merge or sort, X
        and y must be columns of one DataFrame, or come from a persisted one.
    sample_weight : Dask array, Dask Series or array-like of shape (n_samples,), optional
        Non-negative weights.

    Returns
    -------
    estimator
        A fitted clone, equal to the result of one `fit` on all the rows.

    Examples
    --------
    >>> import dask.array as da
    >>> import fastnb
    >>> X = da.from_array([[0.0], [1.0], [8.0], [9.0]], chunks=2)
    >>> model = fastnb.dask.fit(fastnb.GaussianNB(), X, ["low", "low", "high", "high"])
    >>> fastnb.dask.predict(model, X).compute().tolist()
    ['low', 'low', 'high', 'high']
    """
    _check_arguments(estimator, X)
    if y is None or isinstance(y, str):
        raise ValueError(f"y must hold a label for each row, but is {y!r}.")
    fitted = clone(estimator)
    spec = fitted._build_spec()
    statistics = _compute_statistics(spec, X, y, sample_weight)
    if statistics is None:
        raise ValueError("There are no rows to fit: the partitions are empty.")
    fitted._model = Model.from_statistics(spec, statistics, fitted.n_jobs)
    return fitted


def _score_rows(X: Any, model: BaseNB, method: str, empty: np.ndarray) -> np.ndarray:
    return getattr(model, method)(X).astype(empty.dtype, copy=False) if _count_rows(X) else empty


def _score_blocks(blocks: Sequence[Any], model: BaseNB, **options: Any) -> np.ndarray:
    return _score_rows(_concatenate_blocks(blocks), model, **options)


def _score_frame(X: Any, model: BaseNB, **options: Any) -> Any:
    import pandas as pd

    scores = _score_rows(X, model, **options)
    if scores.ndim == 1:
        return pd.Series(scores, X.index)
    return pd.DataFrame(scores, X.index, model.classes_, copy=False)


def _score_collection(model: BaseNB, X: Any, method: str) -> Any:
    _check_arguments(model, X)
    fitted = model._get_model()
    if method == "predict":
        empty = np.array(fitted.classes[:0])
    else:
        dtypes = X.dtypes if _is_frame(X) and X.ndim == 2 else [X.dtype]
        is_float32 = fitted.spec.keeps_float32
        is_float32 &= all(dtype in (np.float16, np.float32) for dtype in dtypes)
        empty = np.empty((0, len(fitted.classes)), np.float32 if is_float32 else np.float64)
    # A copy, so that the result does not follow later fits; one task, so that it is sent once.
    model = copy.copy(model)
    model.n_jobs = 1
    shared = delayed(model, traverse=False)
    options: dict[str, Any] = {"method": method, "empty": empty}
    if _is_frame(X):
        score, meta = partial(_score_frame, **options), _score_frame(X._meta, model, **options)
        return X.map_partitions(score, shared, meta=meta, enforce_metadata=False)
    if X.ndim == 2 and not np.isnan(X.shape[1]):
        fitted.schema.check_width(X.shape[1], fitted.spec.name)
    return da.blockwise(
        partial(_score_blocks if X.ndim == 2 else _score_rows, **options),
        "ik"[: empty.ndim],
        *(X, "ij"[: X.ndim], shared, None),
        new_axes={"k": empty.shape[1]} if empty.ndim > 1 else None,
        align_arrays=False,
        meta=empty,
        token=method,
    )


def predict(model: BaseNB, X: Any) -> Any:
    """The most probable class of each row, lazily.

    Parameters
    ----------
    model : fitted fastnb estimator
    X : Dask array or Dask DataFrame of shape (n_samples, n_features)

    Returns
    -------
    Dask array or Dask Series of shape (n_samples,)
        Partitioned like X; a Series has its index.
    """
    return _score_collection(model, X, "predict")


def predict_proba(model: BaseNB, X: Any) -> Any:
    """The probability of each class, lazily.

    Parameters
    ----------
    model : fitted fastnb estimator
    X : Dask array or Dask DataFrame of shape (n_samples, n_features)

    Returns
    -------
    Dask array or Dask DataFrame of shape (n_samples, n_classes)
        Partitioned like X; a DataFrame has its index, and a column named for each class.
    """
    return _score_collection(model, X, "predict_proba")
