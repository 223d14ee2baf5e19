"""Any table that `MixedNB` takes, as a sequence of native columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.factorize import is_missing
from fastnb.inputs.matrices import (
    REAL_KINDS,
    SAVED_INDEX_NAMES,
    SHORT_FRAME,
    convert_arrow_table,
    get_frame_labels,
    is_arrow_table,
    is_instance,
    is_single_block,
    is_sparse,
    unwrap_narwhals,
    wrap_frame,
)
from fastnb.inputs.named_tuples import (
    get_field_names,
    has_renamed_fields,
    is_positional,
    order_fields,
)
from fastnb.inputs.schema import Schema
from fastnb.inputs.sequences import read_uniform_rows

_MIN_BULK_COLUMNS = 6


class Frame(NamedTuple):
    """A table of at least one row and one column."""

    shape: tuple[int, int]
    names: tuple[Any, ...] | None
    get_column: Callable[[int], Any]  # a NumPy, pandas, polars or Arrow column, by index
    array: np.ndarray | None = None  # the whole table, where it is one array of real numbers
    # Returns, by index, those of the given columns that are faster to extract in bulk.
    extract_columns: Callable[[list[int]], dict[int, np.ndarray]] | None = None
    fields: tuple[str, ...] | None = None  # set if the rows are named tuples
    # The columns of a saved pandas index follow the others. `shape` and `names` exclude them.
    index_names: tuple[str, ...] = ()

    def get_columns(self, indices: list[int]) -> list[Any]:
        """`get_column` for several indices."""
        extracted = self.extract_columns(indices) if self.extract_columns else {}
        return [extracted[j] if j in extracted else self.get_column(j) for j in indices]

    def find_columns(
        self, schema: Schema, column_indices: list[int], estimator_name: str
    ) -> list[int]:
        """The indices in this frame of a schema's columns, by name if both have names."""
        names = self.fields or self.names
        if names is None or schema.names is None:
            schema.check_width(self.shape[1], estimator_name)
            return column_indices
        if names == schema.names or (self.fields and is_positional(self.fields, schema.names)):
            return column_indices
        index_by_name = {name: column for column, name in enumerate(names + self.index_names)}
        if missing_names := [
            schema.names[j] for j in column_indices if schema.names[j] not in index_by_name
        ]:
            listed = ", ".join(map(repr, missing_names[:10]))
            raise ValueError(
                f"X lacks {len(missing_names)} column(s) that the model uses: {listed}."
            )
        return [index_by_name[schema.names[j]] for j in column_indices]

    def check_new_columns(self, schema: Schema) -> None:
        """Reject a training batch with a named column that `schema` lacks."""
        if self.names is None or schema.names is None or self.names == schema.names:
            return
        if self.fields and is_positional(self.fields, schema.names):
            return
        known_names = set(schema.names)
        if new_names := [name for name in self.names if name not in known_names]:
            raise ValueError(
                f"X has the column(s) {', '.join(map(repr, new_names[:10]))}, which the earlier "
                "batches lack. Add them to the first batch, with None for missing values, or "
                "drop them from X."
            )


def _validate_column(name: Any, cells: Any) -> Any:
    cells = unwrap_narwhals(cells)
    if is_instance(cells, "pyarrow", "ChunkedArray") or is_instance(cells, "pyarrow", "Array"):
        return cells
    if hasattr(cells, "dtype") and len(cells.shape) == 1:
        return cells
    if isinstance(cells, Sequence) and not isinstance(cells, str | bytes):
        numbers = read_uniform_rows([cells])
        return np.fromiter(cells, object, len(cells)) if numbers is None else numbers[0]
    raise ValueError(f"Column {name!r} must be a sequence with one value for each row.")


def _open_mapping(columns: Mapping[Any, Any]) -> Frame:
    arrays = [_validate_column(name, cells) for name, cells in columns.items()]
    n_rows = len(arrays[0]) if arrays else 0
    for name, cells in zip(columns, arrays, strict=True):
        if len(cells) != n_rows:
            raise ValueError(f"Column {name!r} has {len(cells)} rows, not {n_rows}.")
    return Frame((n_rows, len(arrays)), tuple(columns), arrays.__getitem__)


def _open_array(X: Any) -> Frame:
    if isinstance(X, list | tuple):
        if X and is_instance(X[0], "pandas", "Series"):
            X = [row.to_dict() for row in X]
        if X and isinstance(X[0], Mapping):
            names = dict.fromkeys(name for row in X for name in row)
            return _open_mapping({name: [row.get(name) for row in X] for name in names})
        numbers = read_uniform_rows(X)
        X = np.array(X, object) if numbers is None else numbers
        if X.ndim == 1 and len(X) and isinstance(X[0], list | tuple):
            raise ValueError("The rows of X differ in length.")
    values = X if np.ma.is_masked(X) else np.asarray(X)
    if values.dtype.names:
        return _open_mapping({name: values[name] for name in values.dtype.names})
    if values.ndim != 2:
        raise ValueError(
            f"Expected a 2D table, got {values.ndim}D {type(X).__name__} instead. Reshape your "
            "data with array.reshape(-1, 1) for one column, or array.reshape(1, -1) for one row."
        )
    real = values.dtype.kind in REAL_KINDS and type(values) is np.ndarray
    return Frame(values.shape, None, lambda j: values[:, j], values if real else None)


def _extract_numeric_columns(X: Any, indices: list[int]) -> dict[int, np.ndarray]:
    """A short frame's numeric columns, copied by dtype, which is faster than one by one.

    Of polars and Arrow, only float64 is taken: integers may have nulls, and a float32 in a text
    column would be formatted differently by NumPy.
    """
    if len(X) >= SHORT_FRAME or len(indices) < _MIN_BULK_COLUMNS:
        return {}
    is_pandas, is_arrow = is_instance(X, "pandas", "DataFrame"), is_arrow_table(X)
    dtypes = X.dtypes.to_numpy() if is_pandas else X.schema.types if is_arrow else X.dtypes
    by_type: dict[Any, list[int]] = defaultdict(list)
    for j in indices:
        by_type[dtypes[j] if is_pandas else dtypes[j].id if is_arrow else type(dtypes[j])].append(j)
    extracted: dict[int, np.ndarray] = {}
    for group in by_type.values():
        dtype = dtypes[group[0]]
        if len(group) < _MIN_BULK_COLUMNS:
            continue
        if is_pandas and isinstance(dtype, np.dtype) and dtype.kind in REAL_KINDS:
            values = X.take(group, axis=1).to_numpy()
        elif is_arrow and str(dtype) == "double":
            values = convert_arrow_table(X.select(group), null_to_nan=True)
        elif not (is_pandas or is_arrow) and str(dtype) == "Float64":
            values = X[:, group].to_numpy()
        else:
            continue
        extracted.update(zip(group, values.T, strict=True))
    return extracted


def _open_pandas_frame(X: Any) -> Frame:
    labels = get_frame_labels(X)
    assert labels is not None
    extract_columns = partial(_extract_numeric_columns, X)
    if X.columns.nlevels > 1 or not X.columns.hasnans:
        return Frame(X.shape, labels, lambda j: X[labels[j]], None, extract_columns)
    # NaN, which `get_dummies` and `pivot` use as a label, would never match itself.
    names = tuple(None if is_missing(label) else label for label in labels)
    return Frame(X.shape, names, lambda j: X.iloc[:, j], None, extract_columns)


def _exclude_saved_index(frame: Frame, names: tuple[Any, ...]) -> Frame:
    order = sorted(range(len(names)), key=lambda j: names[j] in SAVED_INDEX_NAMES)
    ordered_names = tuple(names[j] for j in order)
    n_columns = len(names) - len(SAVED_INDEX_NAMES.intersection(names))
    return Frame(
        (frame.shape[0], n_columns),
        ordered_names[:n_columns],
        lambda j: frame.get_column(order[j]),
        index_names=ordered_names[n_columns:],
    )


def _open_container(X: Any) -> Frame:
    if fields := get_field_names(X):
        names = None if has_renamed_fields(fields) else fields
        return _open_array(order_fields(X, fields))._replace(names=names, fields=fields)
    if is_sparse(X):
        raise TypeError(
            "MixedNB and WeightedNB take no sparse input, where an absent value is 0, not missing. "
            "Use X.toarray(), or MultinomialNB or BernoulliNB."
        )
    if isinstance(X, Mapping):
        return _open_mapping(X)
    if is_instance(X, "pandas", "DataFrame"):
        return _open_pandas_frame(X)
    if is_instance(X, "polars", "DataFrame"):
        return Frame(
            X.shape, tuple(X.columns), X.to_series, None, partial(_extract_numeric_columns, X)
        )
    if is_arrow_table(X):
        return Frame(
            X.shape, tuple(X.schema.names), X.column, None, partial(_extract_numeric_columns, X)
        )
    if hasattr(X, "collect"):
        raise TypeError("X is a lazy frame: collect it, or pass its batches to fit_batches.")
    if hasattr(X, "__dask_graph__"):
        raise TypeError("X is a Dask collection: use fastnb.dask.fit and fastnb.dask.predict.")
    frame = wrap_frame(X)
    if frame is None:
        return _open_array(X)
    return Frame(frame.shape, tuple(frame.columns), lambda j: frame[:, j].to_arrow())


def has_plain_array(frame: Frame, schema: Schema) -> bool:
    """Whether `frame.array` has the columns of `schema`, each numeric and with a first value."""
    if (array := frame.array) is None or array.dtype.kind not in "iuf":
        return False
    return array.shape[1] == schema.width and not np.isnan(array[0]).any()


def open_aligned_frame(X: Any, schema: Schema | None) -> Frame:
    """`open_frame`, with `array` set for a pandas frame of one numeric dtype.

    The array is matched by position, so the frame must have the columns of `schema` in order.
    """
    frame = open_frame(X)
    if (
        is_instance(X, "pandas", "DataFrame")
        and (frame.shape[0] < SHORT_FRAME or frame.shape[1] >= _MIN_BULK_COLUMNS)
        and not frame.index_names
        and (schema is None or frame.names == schema.names)
    ):
        dtype, *others = set(X.dtypes.to_numpy())
        is_numeric = not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf"
        if is_numeric and (frame.shape[0] < SHORT_FRAME or is_single_block(X)):
            return _open_array(X.to_numpy())._replace(names=frame.names)
    return frame


def open_frame(X: Any) -> Frame:
    """View a frame, a dict of columns, an array or a list of rows as a `Frame`."""
    frame = _open_container(unwrap_narwhals(X))
    if frame.names and not SAVED_INDEX_NAMES.isdisjoint(frame.names):
        frame = _exclude_saved_index(frame, frame.names)
    for count, axis_name in zip(frame.shape, ("sample", "feature"), strict=True):
        if not count:
            raise ValueError(
                f"Found array with 0 {axis_name}(s) (shape={frame.shape}) while a minimum of 1 is "
                "required."
            )
    if frame.names is not None and len(set(frame.names)) < len(frame.names):
        name, _ = Counter(frame.names).most_common(1)[0]
        raise ValueError(f"X has more than one column named {name!r}.")
    return frame
