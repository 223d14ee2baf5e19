"""Small batches that are not merged into a model yet."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.encoders import ArrayEncoder
from fastnb.inputs.matrices import is_sparse
from fastnb.inputs.schema import Schema
from fastnb.inputs.tables import CsrTable
from fastnb.inputs.target import find_class_indices
from fastnb.model.spec import EncodedRows, ModelSpec
from fastnb.runtime import abi
from fastnb.statistics.model import ModelStatistics, join_classes


class DeferredBatch(NamedTuple):
    """A validated copy of a few sparse rows, whose statistics would be far larger than they are."""

    spec: ModelSpec
    schema: Schema
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @property
    def size(self) -> int:
        """The approximate number of stored values."""
        return 128 + 2 * (len(self.data) + len(self.codes))

    def compute_limit_fraction(self, n_classes: int) -> float:
        """Return 0: accumulating these rows cannot exceed a size limit."""
        return 0.0

    def get_group_key(self) -> tuple[Any, ...]:
        """Return a key that is equal for batches that can be accumulated in one call."""
        return self.data.dtype, *map(self.spec.params.get, self.spec.accumulation_params)


def should_defer(spec: ModelSpec, X: Any, model_size: int) -> bool:
    """Whether X is a sparse matrix that is small relative to the model."""
    return spec.can_defer and is_sparse(X) and 4 * np.size(getattr(X, "data", ())) < model_size


def defer_batch(spec: ModelSpec, rows: EncodedRows) -> DeferredBatch | None:
    """Validate and copy sparse rows. Return None if only accumulation can validate them."""
    schema, (classes, codes, weights), ((_, batch, _),) = rows
    table, value_flags = batch.table, spec.likelihood.value_flags
    assert isinstance(table, CsrTable)
    table.check_indices()
    indices, data = table.indices[: table.size].copy(), table.data[: table.size].copy()
    weights = np.ones(len(codes)) if weights is None else weights.copy()
    if not np.abs(np.concatenate([data, weights])).max() <= abi.MAX_MAGNITUDE:
        return None
    # These depend on the sums of duplicates.
    if value_flags & abi.BINARY or np.count_nonzero(data < 0):
        ArrayEncoder(schema, spec.name).check_table(table, value_flags)
    lengths = table.indptr[1:] - table.indptr[:-1]
    return DeferredBatch(spec, schema, classes, codes.copy(), weights, lengths, indices, data)


def _build_csr(data: np.ndarray, indices: np.ndarray, lengths: Any, schema: Schema) -> Any:
    from scipy.sparse import csr_array

    return csr_array(
        (data, indices, np.append(0, np.cumsum(lengths))), (len(lengths), schema.width)
    )


def _accumulate_group(group: Sequence[DeferredBatch]) -> ModelStatistics:
    spec, schema = group[0][:2]
    classes = join_classes([batch.classes for batch in group])
    codes = np.concatenate([find_class_indices(classes, b.classes)[b.codes] for b in group])
    weights, lengths, indices, data = map(np.concatenate, zip(*(b[4:] for b in group), strict=True))
    X = _build_csr(data, indices, lengths, schema)
    statistics = spec.accumulate_statistics(X, codes, weights, schema, 1)
    return statistics._replace(classes=classes[statistics.classes])


class PendingRow(NamedTuple):
    """A validated copy of a single row."""

    reader: Any  # the `SingleRowReader` that has its spec, schema and classes
    values: np.ndarray
    indices: np.ndarray  # empty if the reader is dense
    class_index: int
    weight: float


def _accumulate_rows(rows: Sequence[PendingRow]) -> ModelStatistics:
    (reader, *_), values, indices, codes, weights = zip(*rows, strict=True)
    X = np.concatenate(values)
    if reader.is_dense:
        X = X.reshape(len(rows), -1)
    else:
        X = _build_csr(X, np.concatenate(indices), list(map(len, values)), reader.schema)
    statistics = reader.spec.accumulate_statistics(
        X, np.array(codes), np.array(weights), reader.schema, 1
    )
    return statistics._replace(classes=reader.classes[statistics.classes])


class PendingBatches(NamedTuple):
    """A linked list of batches, newest first, with the totals of the whole list."""

    batch: ModelStatistics | DeferredBatch | PendingRow
    previous: PendingBatches | None
    size: int
    limit_fraction: float

    def list_statistics(self) -> list[ModelStatistics]:
        """Return statistics whose sum is that of all the batches."""
        batches = []
        node: PendingBatches | None = self
        while node is not None:
            batches.append(node.batch)
            node = node.previous
        statistics = [batch for batch in batches[::-1] if isinstance(batch, ModelStatistics)]
        deferred = [batch for batch in batches[::-1] if isinstance(batch, DeferredBatch)]
        groups = groupby(deferred, DeferredBatch.get_group_key)
        rows = [batch for batch in batches[::-1] if isinstance(batch, PendingRow)]
        statistics += [_accumulate_rows(list(run)) for _, run in groupby(rows, itemgetter(0))]
        return statistics + [_accumulate_group(list(group)) for _, group in groups]
