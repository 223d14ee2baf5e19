"""Labels and sample weights."""

import array
import contextlib
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.factorize import factorize, is_missing, translate_codes
from fastnb.inputs.matrices import decode_dictionary, is_instance, unwrap_narwhals
from fastnb.inputs.tables import KERNEL_DTYPES
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.abi import SMALL_LABEL_LIMIT

MAX_CLASSES = 1_000_000
MAX_WEIGHT = 1e280  # any number of rows still has a finite total
_LARGEST_BITS = np.float64(MAX_WEIGHT).view(np.uint64)
_MAX_EXACT_FLOAT = 2**53
_MAX_SHORT_ROWS = 200  # up to here, a dict is faster than `factorize`
_SERIES = (
    ("pandas", "Series"),
    ("polars", "Series"),
    ("pyarrow", "ChunkedArray"),
    ("pyarrow", "Array"),
)


class Target(NamedTuple):
    """The sorted classes that occur, each row's class index, and each row's weight."""

    classes: np.ndarray
    codes: np.ndarray  # int32, with any stride
    weights: np.ndarray | None  # contiguous float64

    def select_rows(self, indices: Any) -> Target:
        """The rows selected by a slice or an array of indices, with only their classes."""
        present, codes = encode_labels(self.codes[indices], "", 1)
        weights = None if self.weights is None else np.ascontiguousarray(self.weights[indices])
        return Target(self.classes[present], codes, weights)

    def class_counts(self) -> np.ndarray:
        """The total weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)


def _exceeds_float_precision(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" and bool(
        (abs(values.astype(float)) >= _MAX_EXACT_FLOAT).any()
    )


def _is_arrow_integer_column(y: Any) -> bool:
    is_arrow = is_instance(y, "pyarrow", "ChunkedArray") or is_instance(y, "pyarrow", "Array")
    return is_arrow and sys.modules["pyarrow"].types.is_integer(y.type) and not y.null_count


def _validate_labels(y: Any, estimator_name: str) -> Any:
    if y is None:
        raise ValueError(
            f"This {estimator_name} estimator requires y to be passed, but the target y is None."
        )
    if type(y) is not np.ndarray:
        y = unwrap_narwhals(y)
        if is_instance(y, "pandas", "Series") and isinstance(y.dtype, np.dtype):
            return y.to_numpy()
        if _is_arrow_integer_column(y):  # the path for small integers needs no hash table
            return y.to_numpy()
        if any(is_instance(y, *kind) for kind in _SERIES) or np.ma.is_masked(y):
            return y
        if isinstance(y, list | tuple) and y and np.isscalar(y[0]):
            if type(y[0]) is int:
                with contextlib.suppress(TypeError, ValueError):  # bytes convert five times faster
                    return np.frombuffer(bytearray(y), np.uint8).astype(np.int64)
                with contextlib.suppress(TypeError, OverflowError):  # unless every label is int64
                    return np.frombuffer(array.array("q", y), np.int64)
            return np.fromiter(y, object, len(y))  # as text, NaN would become the label "nan"
    values = np.asarray(y)
    if (
        isinstance(y, list | tuple)
        and values.dtype.kind == "f"
        and _exceeds_float_precision(values)
    ):
        y = values = np.array(y, object)
    if values.ndim != 1 or values.dtype.kind == "c":
        from sklearn.utils import column_or_1d

        return column_or_1d(y, warn=True)
    return values


def _encode_small_integers(
    y: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Encode small whole numbers; consecutive integers from 0 need no copy."""
    if y.dtype not in KERNEL_DTYPES or not y.flags.c_contiguous:
        return None
    mark = get_kernel("mark_small_labels", KERNEL_DTYPES[y.dtype])
    is_view = y.dtype.kind != "f" and y.itemsize >= 4 and sys.byteorder == "little"
    codes = y.view(np.int32)[:: y.itemsize // 4] if is_view else np.empty(len(y), np.int32)

    def mark_span(span: tuple[int, int]) -> np.ndarray | None:
        seen = np.zeros(2 * SMALL_LABEL_LIMIT, bool)
        return seen if mark(y, *span, seen, codes, not is_view) else None

    if (n_threads := threads.choose_thread_count(n_jobs, 0.5 * len(y))) == 1:
        seen = mark_span((0, len(y)))
    else:
        masks: Any = threads.run_parallel(
            mark_span, threads.split_range(len(y), n_threads), n_threads
        )
        seen = None if any(mask is None for mask in masks) else np.any(masks, axis=0)
    if seen is None:
        return None
    (slots,) = seen.nonzero()
    if slots[-1] < min(len(slots), SMALL_LABEL_LIMIT):
        return slots.astype(y.dtype), codes
    labels = np.sort((slots ^ SMALL_LABEL_LIMIT) - SMALL_LABEL_LIMIT)
    mapping = np.empty(len(seen), np.int32)
    mapping[labels] = np.arange(len(labels))
    slots_by_row = codes & len(seen) - 1 if is_view else codes
    return labels.astype(y.dtype), translate_codes(slots_by_row, mapping)


def _make_integer_array(labels: list[Any]) -> np.ndarray:
    integers = list(map(int, labels))
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
            return np.array(integers, dtype)
    raise ValueError(
        f"The labels in y range from {min(integers)} to {max(integers)}, which fits neither "
        "int64 nor uint64. Convert them to strings."
    )


def _validate_classes(levels: np.ndarray) -> np.ndarray:
    """Distinct labels as a sortable array. Reject continuous and mixed-type labels."""
    items = None
    if levels.dtype.kind == "O":
        items = levels.tolist()
        if set(map(type, items)) == {str} and len(items) <= MAX_CLASSES:
            return np.array(items)
        if not any(all(isinstance(v, kind) for v in items) for kind in (str, Real | np.bool_)):
            found = ", ".join(sorted({type(item).__name__ for item in items}))
            raise ValueError(
                f"Unknown label type: y must be all strings or all numbers, not {found}."
            )
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        levels = np.array(items)
    if levels.dtype.kind == "f":
        if np.isinf(levels).any():
            raise ValueError("Input y contains infinity.")
        if (levels != np.trunc(levels)).any():
            raise ValueError("Unknown label type: continuous. A classifier needs discrete classes.")
        if items is not None and (levels.tolist() != items or float not in map(type, items)):
            levels = _make_integer_array(items)  # NumPy promoted integers to float64
    if len(levels) > MAX_CLASSES:
        raise ValueError(f"y has {len(levels):,} classes; the limit is {MAX_CLASSES:,}.")
    return levels


def _encode_short_labels(y: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Encode a few strings, or a few items of a numeric array. Return None for other labels."""
    if is_instance(y, "pandas", "Series"):
        if getattr(y.dtype, "storage", None) != "pyarrow":
            return None
        y = y.array.__arrow_array__()  # its own `to_list` is four times slower
    if isinstance(y, np.ndarray):
        labels = y.tolist()
    else:
        labels = y.to_pylist() if hasattr(y, "to_pylist") else y.to_list()
    dtype = y.dtype if type(y) is np.ndarray and y.dtype.kind in "iufU" else None
    if dtype is None and set(map(type, labels)) != {str}:
        return None
    distinct = sorted(set(labels))
    classes = np.array(distinct, dtype)
    if classes.tolist() != distinct:  # NaN, or a string whose trailing NUL NumPy drops
        return None
    index_by_label = dict(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(index_by_label.__getitem__, labels), np.int32, len(labels))
    return _validate_classes(classes), codes


def encode_labels(y: Any, estimator_name: str, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes in y, and each row's class index."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = _validate_labels(y, estimator_name)
    if not len(y):
        raise ValueError("Found array with 0 sample(s) in y while a minimum of 1 is required.")
    small = _encode_small_integers(y, n_jobs) if type(y) is np.ndarray else None
    if small is None and len(y) <= _MAX_SHORT_ROWS:
        small = _encode_short_labels(y)
    if small is not None:
        return small
    codes, levels = factorize(y, n_jobs)
    # A categorical may list levels that do not occur.
    present, indices = _encode_small_integers(codes, n_jobs) or np.unique(
        codes, return_inverse=True
    )
    if present[0] < 0:
        missing = np.count_nonzero(codes < 0)
        raise ValueError(f"Input y contains NaN: {missing} of {len(codes)} labels are missing.")
    labels, codes = _validate_classes(levels[present]), indices.astype(np.int32, copy=False)
    classes = np.sort(labels)
    if np.count_nonzero(classes[1:] == classes[:-1]):
        classes = np.unique(classes)
    elif are_same_classes(classes, labels):
        return classes, codes
    return classes, translate_codes(codes, classes.searchsorted(labels))


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Sample weights as finite, non-negative float64."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.asarray(decode_dictionary(unwrap_narwhals(sample_weight)))
    if weights.dtype.kind == "O":
        weights = np.where(np.frompyfunc(is_missing, 1, 1)(weights), np.nan, weights)
    elif weights.dtype.kind not in "biuf":
        raise ValueError(f"Sample weights must be real numbers, not {weights.dtype}.")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    weights = np.ascontiguousarray(weights, np.float64)
    # As unsigned integers, the floats from 0 to the limit sort before all others.
    if np.ma.is_masked(sample_weight) or weights.view(np.uint64).max() > _LARGEST_BITS:
        if np.ma.is_masked(sample_weight) or not np.isfinite(weights).all():
            raise ValueError("Input sample_weight contains NaN or infinity.")
        if weights.min() < 0:
            raise ValueError("Negative values in data passed to `sample_weight`.")
        if weights.max() > MAX_WEIGHT:
            raise ValueError(f"A sample weight is too large: the limit is {MAX_WEIGHT:g}.")
    return weights


def read_target(
    y: Any, sample_weight: Any, n_rows: int, estimator_name: str, n_jobs: int | None
) -> Target:
    """Check and encode the labels and weights of `n_rows` rows."""
    classes, codes = encode_labels(y, estimator_name, n_jobs)
    if len(codes) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(codes)}]"
        )
    weights = None if sample_weight is None else read_weights(sample_weight, n_rows)
    return Target(classes, codes, weights)


def union_classes(groups: Sequence[np.ndarray]) -> np.ndarray:
    """The sorted union of arrays of labels, without rounding large integers to float64."""
    labels = np.concatenate(groups)
    if labels.dtype.kind == "f" and any(group.dtype.kind in "iu" for group in groups):
        exact_labels = [label for group in groups for label in group.tolist()]
        if labels.tolist() != exact_labels or all(group.dtype.kind != "f" for group in groups):
            labels = _make_integer_array(exact_labels)
    return np.unique(labels)


def are_same_classes(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two arrays of labels have the same dtype and bytes, which is quick to test."""
    return one is other or (one.dtype == other.dtype and one.tobytes() == other.tobytes())


def find_class_indices(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The index of each of `labels` in the sorted `classes`, or -1."""
    if are_same_classes(classes, labels):
        return np.arange(len(classes))
    if (classes.dtype.kind in "biuf") != (labels.dtype.kind in "biuf"):
        return np.full(len(labels), -1)
    if classes.dtype != labels.dtype and _exceeds_float_precision(labels):
        # Python compares integers and floats exactly; NumPy would promote both to float64.
        classes, labels = classes.astype(object), labels.astype(object)
    indices = np.minimum(classes.searchsorted(labels), len(classes) - 1)
    return np.where(classes[indices] == labels, indices, -1)


def compute_accuracy(target: Target, classes: np.ndarray, predicted: np.ndarray) -> float:
    """The weighted fraction of rows whose `predicted` index in `classes` is correct."""
    if (classes.dtype.kind in "biuf") != (target.classes.dtype.kind in "biuf"):
        raise ValueError("Mix of label input types (string and number) in y and the classes.")
    codes, indices = target.codes, find_class_indices(classes, target.classes)
    if target.weights is None:
        indices, predicted = (np.ascontiguousarray(a, np.int64) for a in (indices, predicted))
        return get_kernel("count_matches")(codes, len(codes), indices, predicted) / len(codes)
    is_correct = indices[codes] == predicted
    if not (total := target.weights.sum()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return float((target.weights * is_correct).sum() / total)
