"""Lists and tuples of built-in numbers as arrays, several times faster than by NumPy."""

from types import NoneType
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime.abi import HAS_BOOL, HAS_FLOAT, HAS_INT, HAS_NONE, HAS_OTHER

_TYPES = np.array([id(kind) for kind in (list, tuple, float, int, bool, NoneType)], np.int64)
_FIRST_CELLS = float, int, bool, NoneType
_STEP_CELLS = 1 << 19  # other threads and Ctrl-C wait for one step


def read_number_rows(rows: Any) -> tuple[np.ndarray | None, int]:
    """Return rows as float64, or None with `HAS_OTHER`, and the `abi.HAS_` flags."""
    first = rows[0] if len(rows) and type(rows[0]) in (list, tuple) else ()
    if not first or type(first[0]) not in _FIRST_CELLS:
        return None, HAS_OTHER
    (n_rows, width), read, flags = (len(rows), len(first)), get_kernel("read_number_rows"), 0
    values, step = np.empty((n_rows, width)), 1 + _STEP_CELLS // width
    for start in range(0, n_rows, step):
        flags |= read(_TYPES, id(rows), start, min(start + step, n_rows), width, values)
        if flags & HAS_OTHER:
            return None, flags
    return values, flags


def read_uniform_rows(rows: Any) -> np.ndarray | None:
    """Return rows of only floats (and None), only ints or only bools, as that dtype."""
    values, flags = read_number_rows(rows)
    if values is None or flags & ~HAS_NONE == HAS_FLOAT:
        return values
    return (
        values.astype(np.int64 if flags == HAS_INT else bool)
        if flags in (HAS_INT, HAS_BOOL)
        else None
    )
