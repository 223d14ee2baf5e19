"""The checks and conversions that every value passes on its way into a kernel."""

from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline
from fastnb.kernels.simd import convert_lanes, fill_lanes, fma, has_any_lane, where
from fastnb.runtime.abi import (
    BAD_VALUE,
    BINARY,
    BOUNDED,
    CODE,
    FRACTIONAL,
    MAX_MAGNITUDE,
    MISSING,
    MISSING_IS_ZERO,
    NEGATIVE_IS_MISSING,
    NON_NEGATIVE,
    THRESHOLD,
)

ERROR_NAN = float(np.int64(-1).view(np.float64))  # all ones, so that selecting it is a bitwise or


@inline
def check_values(x: Any, value_flags: int, threshold: float, error_lanes: Any) -> tuple[Any, Any]:
    """Return the converted values, and `error_lanes` with NaN in each lane that is invalid."""
    if value_flags & NEGATIVE_IS_MISSING:
        return where(x < 0.0, np.nan, x), error_lanes
    known = where(x == x, x, 0.0) if value_flags & MISSING else x
    error_lanes = fma(known, 0.0, error_lanes)
    if value_flags & BOUNDED:
        error_lanes = where(x * x > MAX_MAGNITUDE * MAX_MAGNITUDE, ERROR_NAN, error_lanes)
    if value_flags & NON_NEGATIVE:
        error_lanes = where(x < 0.0, ERROR_NAN, error_lanes)
    if value_flags & CODE:
        error_lanes = where(x <= -1.0, ERROR_NAN, error_lanes)
    if value_flags & BINARY:
        error_lanes = where(known * known != known, ERROR_NAN, error_lanes)
    if value_flags & THRESHOLD:
        return where(x > threshold, fill_lanes(x, 1.0), 0.0), error_lanes
    return (known if value_flags & MISSING_IS_ZERO else x), error_lanes


@inline
def get_status(error_lanes: Any) -> int:
    """Return the status flags for the `error_lanes` of `check_values`."""
    return BAD_VALUE if has_any_lane(error_lanes != error_lanes) else 0


@inline
def convert_valid_codes(x: Any, n_codes: int) -> tuple[Any, bool]:
    """Return the values as codes, and whether all are whole and in ``range(n_codes)``.

    If so, they are valid under any flags, and `convert_checked_codes` would give the same.
    """
    inside = where(x > 0.0, x, 0.0)
    code = convert_lanes(where(inside < n_codes - 1, inside, n_codes - 1), np.int32)
    return code, n_codes > 0 and not has_any_lane(x != convert_lanes(code, np.float64))


@inline
def convert_checked_codes(x: Any, value_flags: int, n_codes: int) -> tuple[Any, Any, int]:
    """Return the checked values, their codes up to `n_codes` (which NaN gets too), and a status."""
    x, error_lanes = check_values(x, value_flags, 0.0, fill_lanes(x, 0.0))
    inside = where(x < n_codes, x, n_codes)
    inside = where(inside > -1.0, inside, 0.0)
    code = convert_lanes(inside, np.int32)
    fractional = has_any_lane(inside != convert_lanes(code, np.float64))
    return x, code, get_status(error_lanes) | (FRACTIONAL if fractional else 0)
