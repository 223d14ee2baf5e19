"""Predict a row and then learn it, in a time that depends on the row and not on the model.

Input that this path does not recognize, valid or not, takes the general path and gets its errors.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.model.model import MIN_PENDING_SIZE, Model
from fastnb.model.pending import PendingBatches, PendingRow
from fastnb.model.row_tables import CountTables, GaussianTables, RowTables
from fastnb.model.spec import MIN_ALPHA, ModelSpec
from fastnb.runtime.abi import LABEL

_TABLE_TYPES = {
    "ComplementNB": CountTables,
    "GaussianNB": GaussianTables,
    "MultinomialNB": CountTables,
}
_MAX_MAGNITUDE = 1e40  # of a value or a weight, so that no statistic can overflow
_NO_INDICES = np.empty(0, np.int64)
_SCALARS = frozenset({type(None), bool, int, float})


def _get_only_item(values: Any) -> Any:
    """Return the element of a list or a 1-D array of length 1, and otherwise None."""
    if type(values) is np.ndarray:
        return values.item() if values.shape == (1,) and values.dtype.kind in "biufUO" else None
    return values[0] if type(values) in (list, tuple) and len(values) == 1 else None


class SingleRowReader:
    """Validates single rows for the models that share a spec, a schema and classes."""

    def __init__(self, model: Model) -> None:
        self.spec, self.schema, self.classes = model.spec, model.schema, model.classes
        self.width = model.schema.width
        self.params = model.spec.export_params()
        self.class_indices = {label: index for index, label in enumerate(model.classes.tolist())}
        self.is_dense = model.spec.name == "GaussianNB"
        self.minimum = -_MAX_MAGNITUDE if self.is_dense else 0.0
        self.max_pending_size = max(model.stored_statistics.size, MIN_PENDING_SIZE)

    def read_values(self, X: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Copy the values of a single row and, unless `is_dense`, their column indices."""
        if type(X) is list and type(_get_only_item(X)) in (list, np.ndarray):
            X = np.asarray(X) if np.ndim(X[0]) == 1 else None
        if getattr(X, "shape", None) != (1, self.width):
            return None
        if type(X) is np.ndarray:
            if X.dtype.kind not in "biuf":
                return None
            indices = _NO_INDICES if self.is_dense else X[0].nonzero()[0]
            values = X[0] if self.is_dense else X[0].take(indices)
        elif not self.is_dense and type(X).__name__ in ("csr_array", "csr_matrix"):
            values, indices = X.data, X.indices
            is_compact = values.ndim == 1 and X.indptr.tolist() == [0, len(values)]
            if not (is_compact and indices.shape == values.shape and indices.dtype.kind == "i"):
                return None
        else:
            return None
        if values.dtype.kind not in "biuf" or values.itemsize > 8:
            return None
        values, indices = values.astype(np.float64), indices.astype(np.int64)
        limits = values, len(values), self.minimum, _MAX_MAGNITUDE, indices, len(indices)
        return None if get_kernel("check_row")(*limits, self.width) else (values, indices)

    def read_row(self, X: Any, y: Any, weights: Any, classes: Any) -> PendingRow | None:
        """Validate a labelled row of a known class."""
        label, weight = _get_only_item(y), 1.0 if weights is None else _get_only_item(weights)
        if not isinstance(label, int | float | str | np.integer | np.bool_):
            return None
        if not (isinstance(weight, int | float) and 0 < weight < _MAX_MAGNITUDE):
            return None
        if classes is not None:
            classes = classes.tolist() if type(classes) is np.ndarray else classes
            if type(classes) not in (list, tuple) or not _have_same_labels(classes, self):
                return None
        index, row = self.class_indices.get(label), self.read_values(X)
        return (
            None if index is None or row is None else PendingRow(self, *row, index, float(weight))
        )

    def matches_params(self, params: Mapping[str, Any]) -> bool:
        """Whether the estimator's `params` are still those of the spec."""
        for name, value in params.items():
            given = value if type(value) in _SCALARS else np.asarray(value).tolist()
            if given != self.params[name]:
                return False
        return True


def _have_same_labels(labels: Any, reader: SingleRowReader) -> bool:
    try:
        return set(labels) == reader.class_indices.keys()
    except TypeError:
        return False


def _supports_rows(model: Model) -> bool:
    spec = model.spec
    if type(spec) is not ModelSpec or spec.name not in _TABLE_TYPES or spec.options:
        return False
    if spec.params.get("norm") or spec.params.get("class_weight") is not None:
        return False  # every weight then depends on every count
    return (
        not model.overrides
        and model.schema.names is None
        and len(model.classes) > 1
        and model.classes.dtype.kind in "biufU"
        and bool(np.all(spec.params.get("alpha", 1) >= MIN_ALPHA))
        and model.stored_statistics.compute_limit_fraction(len(model.classes)) < 1
    )


class OnlineModel(Model):
    """A model whose last batch was a single row. Its `RowTables` pass on to the next model."""

    reader: SingleRowReader
    version: object
    tables: RowTables | None = None

    def _get_type(self) -> type[Model]:
        return Model

    def score_rows(self, X: Any, output: int, n_jobs: int | None) -> np.ndarray:
        if row := self.reader.read_values(X):
            tables = self.tables
            if tables is None or self.version not in tables.owners:
                tables = self.tables = _TABLE_TYPES[self.spec.name](self.spec, self.statistics)
                tables.owners[self.version] = True
            out = tables.score_row(*row, output)
            if out is not None and self.version in tables.owners:
                if output == LABEL:
                    return self.classes.take(out)
                dtype = np.asarray(X).dtype if self.reader.is_dense else out.dtype
                return out.astype(np.float32) if dtype.char in "ef" else out
        return super().score_rows(X, output, n_jobs)


def add_single_row(
    model: Model, params: Mapping[str, Any], X: Any, y: Any, weights: Any, classes: Any
) -> Model | None:
    """Return `model` with one more row, or None if the call needs `Model.add_batch`."""
    if isinstance(model, OnlineModel):
        reader, tables = model.reader, model.tables
    elif _get_only_item(y) is not None and _supports_rows(model):
        reader, tables = SingleRowReader(model), None
    else:
        return None
    row = reader.read_row(X, y, weights, classes)
    if row is None or not reader.matches_params(params):
        return None
    statistics, previous = model._state
    size = 64 + len(row.values) + len(row.indices) + (previous.size if previous else 0)
    result = OnlineModel(model.spec, statistics, model.has_declared_classes or classes is not None)
    result.reader, result.version, result.classes = reader, object(), model.classes
    fraction = previous.limit_fraction if previous else 0.0
    pending = PendingBatches(row, previous, size, fraction)
    result._state = statistics, pending
    if size >= reader.max_pending_size:
        result._state = result.statistics, None
    if tables is not None and tables.owners.pop(model.version, False):  # type: ignore[attr-defined]
        tables.add_row(row.values, row.indices, row.class_index, row.weight)
        result.tables, tables.owners[result.version] = tables, True
    return result
