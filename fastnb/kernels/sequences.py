"""Reading lists of Python numbers, through CPython's stable ABI."""

from collections.abc import Callable

import numpy as np

from fastnb.kernels.decorators import holds_gil, inline, kernel
from fastnb.kernels.pointers import allocate_stack, call_c_function, make_pointer
from fastnb.runtime.abi import HAS_BOOL, HAS_FLOAT, HAS_INT, HAS_NONE, HAS_OTHER
from fastnb.runtime.memory import OBJECT_HEADER_BYTES, Floats, Ints

_TYPE_OFFSET = OBJECT_HEADER_BYTES // 8 - 1  # of `ob_type`, in words
_LIST, _TUPLE, _FLOAT, _INT, _BOOL, _NONE = range(6)
_MAX_EXACT_INTEGER = 2**53


@inline
def get_type(item: int) -> int:
    """Return the address of the type of the Python object at an address."""
    return make_pointer(item, np.int64)[_TYPE_OFFSET]


@inline
def _get_length(sequence: int, types: Ints) -> int:
    """Return the length of a list or a tuple, and -1 for any other type."""
    if get_type(sequence) == types[_LIST]:
        return call_c_function("PyList_Size", np.int64, sequence)
    if get_type(sequence) == types[_TUPLE]:
        return call_c_function("PyTuple_Size", np.int64, sequence)
    return -1


@inline
def _get_item(sequence: int, is_list: bool, index: int) -> int:
    if is_list:
        return call_c_function("PyList_GetItem", np.int64, sequence, index)
    return call_c_function("PyTuple_GetItem", np.int64, sequence, index)


@holds_gil
@kernel
def read_number_rows() -> Callable[..., int]:
    """Convert rows `start` to `stop` of the sequence at an address, with NaN for None.

    `types` has the addresses of list, tuple, float, int, bool and NoneType. Subclasses are not
    read, so no Python code runs. Returns the `HAS_` flags, and stops at `HAS_OTHER`.
    """

    def read_number_rows(
        types: Ints, rows: int, start: int, stop: int, width: int, out: Floats
    ) -> int:
        flags, overflow = 0, allocate_stack(1, np.int32)
        if _get_length(rows, types) < stop:
            return HAS_OTHER
        for i in range(start, stop):
            row = _get_item(rows, get_type(rows) == types[_LIST], i)
            if _get_length(row, types) != width:
                return HAS_OTHER
            is_list = get_type(row) == types[_LIST]
            for j in range(width):
                item = _get_item(row, is_list, j)
                kind, value = get_type(item), np.nan
                if kind == types[_FLOAT]:
                    value = call_c_function("PyFloat_AsDouble", np.float64, item)
                    flags |= HAS_FLOAT
                elif kind == types[_INT] or kind == types[_BOOL]:
                    whole = call_c_function(
                        "PyLong_AsLongLongAndOverflow", np.int64, item, overflow
                    )
                    if overflow[0] or not -_MAX_EXACT_INTEGER <= whole <= _MAX_EXACT_INTEGER:
                        return HAS_OTHER
                    value = float(whole)
                    flags |= HAS_INT if kind == types[_INT] else HAS_BOOL
                elif kind == types[_NONE]:
                    flags |= HAS_NONE
                else:
                    return HAS_OTHER
                out[i * width + j] = value
        return flags

    return read_number_rows
