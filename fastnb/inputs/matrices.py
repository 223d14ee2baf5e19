"""Converting any numeric X that scikit-learn accepts to a `Table`.

Real-valued input takes a fast path. All other input goes through scikit-learn's `check_array`,
which is imported only then.
"""

import contextlib
import datetime as dt
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.inputs.named_tuples import get_field_names, has_renamed_fields, order_fields
from fastnb.inputs.sequences import read_number_rows
from fastnb.inputs.sparse import read_sparse_matrix
from fastnb.inputs.tables import ArrayTable, ColumnTable, Table
from fastnb.runtime.abi import HAS_NONE

REAL_KINDS = "biuf"
SHORT_FRAME = 10_000  # rows; a shorter frame is faster to copy than to split into columns
_SHORT_ARROW_TABLE = 2000
# The names under which Arrow stores the unnamed levels of a pandas index.
SAVED_INDEX_NAMES = frozenset(f"__index_level_{level}__" for level in range(32))
_EXACT_POLARS_TYPES = frozenset(("Float64", "Int64", "Int32"))  # which are scored in float64
_TEMPORAL_TYPES = np.datetime64, np.timedelta64, dt.date, dt.time, dt.timedelta


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of a library that may not be imported, or installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    """Whether X is a SciPy sparse matrix or array."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def unwrap_narwhals(value: Any) -> Any:
    """The native object inside a narwhals frame or series; any other value unchanged."""
    is_wrapper = is_instance(value, "narwhals", "DataFrame") or is_instance(
        value, "narwhals", "Series"
    )
    return value.to_native() if is_wrapper else value


def decode_dictionary(column: Any) -> Any:
    """The values of an Arrow dictionary column, whose own `to_numpy` loses the nulls."""
    if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype"):
        column = getattr(column, "array", column).__arrow_array__()
    if is_instance(getattr(column, "type", None), "pyarrow", "DictionaryType"):
        return column.cast(column.type.value_type)
    return column


def is_arrow_table(X: Any) -> bool:
    """Whether X is a PyArrow table or record batch."""
    return is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch")


def wrap_frame(X: Any) -> Any:
    """X as a narwhals frame, or None if it is not a data frame."""
    if not hasattr(X, "columns"):
        return None
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def get_frame_labels(X: Any) -> tuple[Any, ...] | None:
    """All column labels of a data frame, of any type; None if X is not a data frame."""
    if type(X) is list or is_sparse(X):
        return None
    if is_instance(X, "pandas", "DataFrame"):
        return tuple(X.columns.tolist())
    if is_arrow_table(X):
        return tuple(X.schema.names)
    frame = X if is_instance(X, "polars", "DataFrame") else wrap_frame(X)
    return None if frame is None else tuple(frame.columns)


def get_column_names(X: Any, model_names: Sequence[Any] | None = None) -> tuple[Any, ...] | None:
    """The labels of the columns that `read_matrix` reads, or None if X has no labels."""
    if fields := get_field_names(X):
        return None if has_renamed_fields(fields) else fields
    labels = get_frame_labels(X)
    if labels is None or labels == model_names or SAVED_INDEX_NAMES.isdisjoint(labels):
        return labels
    excluded = SAVED_INDEX_NAMES.difference(model_names or ())
    return tuple(label for label in labels if label not in excluded)


def _select_columns(X: Any, model_names: Sequence[Any] | None) -> Any:
    """X with named tuples in the model's order, and without a saved index that the model lacks."""
    if fields := get_field_names(X):
        return order_fields(X, model_names or fields)
    if type(X) is list or is_sparse(X):
        return X
    X = unwrap_narwhals(X)
    if model_names and getattr(X, "shape", ())[1:] == (len(model_names),):
        return X  # listing the labels of a wide frame is slow
    labels = get_frame_labels(X) or ()
    excluded = list(SAVED_INDEX_NAMES.intersection(labels).difference(model_names or ()))
    if not excluded:
        return X
    return (
        X.drop_columns(excluded) if is_arrow_table(X) else wrap_frame(X).drop(excluded).to_native()
    )


def _is_real_array(values: Any, ndim: int) -> bool:
    return values.ndim == ndim and values.dtype.kind in REAL_KINDS and 0 not in values.shape


def is_single_block(X: Any) -> bool:
    """Whether ``X.to_numpy()`` is a view, for a pandas frame of NumPy dtypes."""
    return not X.iloc[:1].to_numpy().flags.writeable  # pandas makes its views read-only


def _extract_pandas_arrays(X: Any) -> np.ndarray | list[np.ndarray] | None:
    # `to_numpy` would cast the missing values of a categorical to integers.
    dtypes = set(X.dtypes.values)
    if 0 in X.shape or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return None
    kinds = {dtype.kind for dtype in dtypes}
    is_real = kinds <= set("iuf") or kinds == {"b"}  # other mixtures become objects
    if is_real and (len(X) < SHORT_FRAME or (len(dtypes) == 1 and is_single_block(X))):
        return X.to_numpy()
    return [column.to_numpy() for _, column in X.items()]


def _convert_short_polars_frame(X: Any) -> np.ndarray | None:
    """X as one real array, or None. `to_numpy` alone would convert dates to numbers."""
    types: set[Any] = set(map(type, X.dtypes))  # the dtypes themselves are slow to hash
    if not all(dtype.is_numeric() or dtype.__name__ == "Boolean" for dtype in types):
        return None
    # `to_numpy` costs as much for each column as a few Python numbers do.
    has_few_numbers = len(X) <= 6 and all(dtype.__name__ in _EXACT_POLARS_TYPES for dtype in types)
    values = _convert_rows(X.rows()) if has_few_numbers else X.to_numpy()
    return values if values.dtype.kind in REAL_KINDS else None


def convert_arrow_table(X: Any, null_to_nan: bool = False) -> np.ndarray:
    """Copy an Arrow table or record batch of numbers to one array."""
    batch = X.combine_chunks().to_batches()[0] if hasattr(X, "to_batches") else X
    return batch.to_tensor(null_to_nan, row_major=False).to_numpy()


def _extract_arrow_arrays(X: Any) -> np.ndarray | list[np.ndarray] | None:
    if 0 in X.shape:
        return None
    if len(X) < _SHORT_ARROW_TABLE:
        with contextlib.suppress(TypeError, NotImplementedError):  # nulls, or non-numeric columns
            values = convert_arrow_table(X)
            # Arrow's type promotion can lose digits, unless the result is float64.
            if values.dtype == np.float64 or len(set(X.schema.types)) == 1:
                return values
    return [decode_dictionary(column).to_numpy(zero_copy_only=False) for column in X.columns]


def _extract_frame_arrays(X: Any) -> np.ndarray | list[np.ndarray] | None:
    """A frame's values as one array or as columns, whichever needs no large copy."""
    if is_instance(X, "pandas", "DataFrame"):
        return _extract_pandas_arrays(X)
    if is_arrow_table(X):
        return _extract_arrow_arrays(X)
    frame = X if is_instance(X, "polars", "DataFrame") else wrap_frame(X)
    if frame is None or 0 in frame.shape:
        return None
    values = _convert_short_polars_frame(X) if frame is X and len(X) < SHORT_FRAME else None
    return [column.to_numpy() for column in frame.iter_columns()] if values is None else values


def _convert_rows(rows: Sequence[Any]) -> np.ndarray:
    values, flags = read_number_rows(rows)
    return np.asarray(rows) if values is None or flags & HAS_NONE else values


def _read_real_matrix(X: Any) -> Table | None:
    if isinstance(X, np.ndarray):
        if np.ma.is_masked(X):
            raise ValueError("Input X has masked cells, which are missing values like NaN.")
        values = None if isinstance(X, np.matrix) else np.asarray(X)
    elif is_sparse(X):
        if X.ndim > 2:
            raise ValueError(f"X must have 2 dimensions, but is a sparse array with {X.ndim}.")
        return read_sparse_matrix(X) if _is_real_array(X, 2) else None
    elif isinstance(X, list | tuple):
        values = _convert_rows(X)
    else:
        values = _extract_frame_arrays(X)  # type: ignore[assignment]
    if isinstance(values, list):
        return ColumnTable(values) if all(_is_real_array(column, 1) for column in values) else None
    return ArrayTable(values) if values is not None and _is_real_array(values, 2) else None


def _reject_temporal(values: Any, location: str, estimator_name: str) -> None:
    """Reject dates and durations, which NumPy casts to ticks of their unit, and NaT to -2**63."""
    values = np.asarray(values)
    types = set(map(type, values.flat)) if values.dtype.kind == "O" else {values.dtype.type}
    if any(issubclass(scalar_type, _TEMPORAL_TYPES) for scalar_type in types):
        raise ValueError(
            f"Input {location} contains dates or durations (datetime, timedelta or NaT), which "
            f"{estimator_name} does not accept. Convert them to numbers, or use MixedNB."
        )


def _prepare_for_validation(X: Any, estimator_name: str) -> Any:
    """X without the types that scikit-learn's `check_array` would convert to wrong numbers."""
    if is_instance(X, "pandas", "DataFrame"):
        X = X.copy(deep=False)
        for j, (label, dtype) in enumerate(X.dtypes.items()):
            if dtype.kind not in REAL_KINDS:
                values = np.asarray(decode_dictionary(X.iloc[:, j]))
                _reject_temporal(values, f"column {label!r}", estimator_name)
                X.isetitem(j, values)
    elif isinstance(columns := _extract_frame_arrays(X), list):
        for label, values in zip(get_frame_labels(X) or (), columns, strict=True):
            _reject_temporal(values, f"column {label!r}", estimator_name)
        return np.column_stack(columns)
    elif isinstance(X, np.ndarray | list | tuple):
        _reject_temporal(X, "X", estimator_name)
    return X


def read_matrix(X: Any, estimator_name: str, model_names: Sequence[Any] | None = None) -> Table:
    """X as a table of real numbers with at least one row and column. Values are not checked.

    `model_names` are the column names of the fitted model, if any, that will read the table.
    """
    if type(X) is not np.ndarray:
        X = _select_columns(X, model_names)
    elif X.ndim == 2 and X.size and X.dtype.kind in REAL_KINDS:
        return ArrayTable(X)
    table = _read_real_matrix(X)
    if table is None:
        from sklearn.utils import check_array

        options = {"accept_sparse": True, "ensure_all_finite": False, "input_name": "X"}
        X = check_array(
            _prepare_for_validation(X, estimator_name), estimator=estimator_name, **options
        )
        if isinstance(X, np.ndarray):
            _reject_temporal(X, "X", estimator_name)
        table = _read_real_matrix(X) or _read_real_matrix(
            check_array(X, dtype=np.float64, **options)
        )
    assert table is not None
    return table
