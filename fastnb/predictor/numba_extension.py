"""A predictor's methods inside users' own ``@njit`` functions."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numba import from_dtype, types
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
    unbox,
)

from fastnb.inputs.tables import KERNEL_DTYPES
from fastnb.kernels.numba_internals import (
    WITHOUT_REFERENCE_COUNTS,
    TypingError,
    create_struct_proxy,
    lower_constant,
)
from fastnb.kernels.pointers import StructType, cast_like, make_pointer
from fastnb.kernels.score import predict_strided, score_strided
from fastnb.runtime.abi import FRACTIONAL, LABEL, PROBA, ScoringPlan
from fastnb.runtime.memory import Bytes, Ints, Struct
from fastnb.scoring.plans import ONE_ROW
from fastnb.scoring.scorer import Scorer

_DTYPES = list(KERNEL_DTYPES)
_ENTRY_WORDS = 4  # the plans for labels and probabilities, the reader, and a probability's bytes
_INVALID_ROW = "The row contains NaN, infinity, or an invalid or too large value."
# The atomic operations of reference counting would be a quarter of a row's time.
_OPTIONS = {"forceinline": True, "fastmath": False, **WITHOUT_REFERENCE_COUNTS}
_constants: list[Any] = []  # predictors whose address is a constant in compiled code


class Handle(Struct):
    """What compiled code needs of a predictor."""

    width: int
    n_classes: int
    classes: Bytes
    fast_paths: Ints  # an entry for each dtype of row; zeros if rows of numbers cannot be scored
    any_plan: ScoringPlan  # null; gives its type to the addresses in `fast_paths`


def build_handle(scorer: Scorer) -> Handle:
    """Build the handle of a scorer, which must outlive it."""
    entries = np.zeros((len(_DTYPES), _ENTRY_WORDS), np.int64)
    for entry, dtype in zip(entries, _DTYPES, strict=True):
        label, proba = (scorer.get_fast_path(dtype, output, ONE_ROW) for output in (LABEL, PROBA))
        if scorer.reader.takes_arrays and proba.max_rows:
            entry[:] = label.plan, proba.plan, label.reader, np.dtype(proba.result).itemsize
    classes = scorer.classes
    if classes.dtype in KERNEL_DTYPES:
        classes = np.ascontiguousarray(classes)
    return Handle(width=scorer.width, n_classes=len(classes), classes=classes, fast_paths=entries)


class PredictorType(types.Type):
    """Numba's type for predictors with one dtype of label; None if that is not numeric."""

    def __init__(self, label: np.dtype | None) -> None:
        self.label = label
        super().__init__(f"Predictor[{label}]")


@register_model(PredictorType)
class _PredictorModel(models.StructModel):
    """`meminfo` owns a reference to `parent`, so that a list or a generator keeps it alive."""

    def __init__(self, manager: Any, predictor_type: PredictorType) -> None:
        members = [
            ("meminfo", types.MemInfoPointer(types.voidptr)),
            ("parent", types.pyobject),
            ("handle", StructType(Handle)),
        ]
        super().__init__(manager, predictor_type, members)


make_attribute_wrapper(PredictorType, "handle", "_handle")
_method = partial(cast(Any, overload_method), PredictorType, jit_options=_OPTIONS, strict=False)


@unbox(PredictorType)
def _unbox_predictor(predictor_type: Any, predictor: Any, c: Any) -> NativeValue:
    native = create_struct_proxy(predictor_type)(c.context, c.builder)
    handle = c.pyapi.object_getattr_string(predictor, "_handle")
    with c.builder.if_then(c.builder.icmp_unsigned("!=", handle, handle.type(None))):
        native.handle, native.parent = c.pyapi.long_as_voidptr(handle), predictor
        native.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(native.handle, predictor)
        c.pyapi.decref(handle)
    return NativeValue(native._getvalue(), is_error=c.pyapi.c_api_error())


@box(PredictorType)
def _box_predictor(predictor_type: Any, value: Any, c: Any) -> Any:
    predictor = create_struct_proxy(predictor_type)(c.context, c.builder, value=value).parent
    c.pyapi.incref(predictor)
    c.context.nrt.decref(c.builder, predictor_type, value)
    return predictor


@lower_constant(PredictorType)
def _lower_predictor(context: Any, builder: Any, predictor_type: Any, predictor: Any) -> Any:
    _constants.append(predictor)
    native = create_struct_proxy(predictor_type)(context, builder)
    native.parent = context.add_dynamic_addr(builder, id(predictor), info="fastnb predictor")
    native.handle = context.add_dynamic_addr(builder, int(predictor._handle), info="fastnb handle")
    return native._getvalue()


@_method("_locate_row")
def _locate_row(predictor: Any, x: Any) -> Callable[..., Any]:
    dtypes = [from_dtype(dtype) for dtype in _DTYPES]
    if not (isinstance(x, types.Array) and x.ndim == 1 and x.dtype in dtypes):
        raise TypingError(f"A row must be a one-dimensional array of numbers, not {x}.")
    start = _ENTRY_WORDS * dtypes.index(x.dtype)

    def locate_row(predictor: Any, x: Any) -> Any:
        entry = predictor._handle.fast_paths + start
        if not entry[0]:
            raise ValueError("Compiled code needs a model of numbers and up to 4,096 classes.")
        if len(x) != predictor._handle.width:
            raise ValueError("The row's length is not the model's number of features.")
        return entry, (np.int64(x.ctypes.data), 0, x.strides[0])

    return locate_row


@_method("predict_index")
def _predict_index(predictor: Any, x: Any) -> Callable[..., int]:
    def predict_index(predictor: Any, x: Any) -> int:
        entry, row = predictor._locate_row(x)
        plan = cast_like(entry[0], predictor._handle.any_plan)
        status, index = predict_strided(plan, entry[2], row)
        if status & ~FRACTIONAL:
            raise ValueError(_INVALID_ROW)
        return index

    return predict_index


@_method("predict_one")
def _predict_label(predictor: Any, x: Any) -> Callable[..., Any]:
    if predictor.label is None:
        raise TypingError("These classes are not numbers: call predict_index instead.")
    stored, label = KERNEL_DTYPES[predictor.label], predictor.label.type
    return lambda predictor, x: label(
        make_pointer(predictor._handle.classes, stored)[predictor.predict_index(x)]
    )


@_method("predict_proba_one")
def _predict_proba(predictor: Any, x: Any, out: Any) -> Callable[..., Any]:
    is_floats = isinstance(out, types.Array) and isinstance(out.dtype, types.Float)
    if not (is_floats and out.ndim == 1 and out.mutable):
        raise TypingError(f"out must be a writable row of floats, not {out}.")

    def predict_proba(predictor: Any, x: Any, out: Any) -> None:
        entry, row = predictor._locate_row(x)
        if len(out) != predictor._handle.n_classes or out.strides[0] != out.itemsize:
            raise ValueError("out must be contiguous, with one element for each class.")
        if out.itemsize != entry[3]:
            raise ValueError(
                "out must be float32 for GaussianNB on float32, and otherwise float64."
            )
        plan = cast_like(entry[1], predictor._handle.any_plan)
        target = make_pointer(np.int64(out.ctypes.data), np.uint8)
        if score_strided(plan, entry[2], row, 1, target) & ~FRACTIONAL:
            raise ValueError(_INVALID_ROW)

    return predict_proba
