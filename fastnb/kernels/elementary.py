"""Vector forms of exp and log; Numba's own are scalar."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba.extending import overload

from fastnb.kernels.decorators import inline
from fastnb.kernels.numba_internals import unpack_tuple
from fastnb.kernels.pointers import primitive
from fastnb.kernels.simd import (
    convert_lanes,
    emit_conversion,
    emit_fma,
    fill_lanes,
    fma,
    has_any_lane,
    reinterpret_bits,
    where,
)

_LN2 = math.log(2)
_LN2_HIGH = 0.693145751953125  # few enough bits that its product with an exponent is exact
_LN2_LOW = 1.4286068203094173e-06
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LIFT = 2.0**100  # makes the smallest floats normal
_LOG_LIFT = math.log(_LIFT)
_ATANH_SERIES = tuple(2 / n for n in range(1, 22, 2))


@primitive
def _evaluate_polynomial(x: Any, coefficients: Any) -> Any:
    """Emit Horner's rule on the even and on the odd powers, as two independent chains."""

    def emit_code(context: Any, builder: Any, value: Any, constants: Any) -> Any:
        square, terms = builder.fmul(value, value), unpack_tuple(builder, constants)
        even, odd = (
            reduce(
                lambda total, term: emit_fma(builder, x, total, square, term),
                [emit_conversion(context, builder, c, coefficients.dtype, x) for c in part[::-1]],
            )
            for part in (terms[::2], terms[1::2])
        )
        return emit_fma(builder, x, odd, value, even)

    return x, emit_code


def exp(x: Any) -> Any:
    """e to the x for x <= 0, in compiled code. Results below the normal range, and NaN, give 0."""
    raise NotImplementedError


@overload(exp, jit_options={"forceinline": True, "fastmath": False}, strict=False)
def _overload_exp(x: Any) -> Callable[[Any], Any]:
    single = x.element.bitwidth == 32
    float_type, integer, degree = (
        (np.float32, np.int32, 7) if single else (np.float64, np.int64, 12)
    )
    mantissa, bias = np.finfo(float_type).nmant, np.finfo(float_type).maxexp - 1
    lowest = (2 - bias) * _LN2
    rounder = 1.5 * 2.0**mantissa + bias  # adding it leaves the biased exponent in the low bits
    series = tuple(1 / math.factorial(n) for n in range(degree + 1))

    def compute_exp(x: Any) -> Any:
        normal = x > lowest
        x = where(normal, x, lowest)
        biased = fma(x, 1 / _LN2, rounder)
        power = biased - rounder
        rest = fma(power, -_LN2_LOW, fma(power, -_LN2_HIGH, x))
        scale = reinterpret_bits(reinterpret_bits(biased, integer) << mantissa, float_type)
        return where(normal, _evaluate_polynomial(rest, series) * scale, 0.0)

    return compute_exp


@inline
def log(x: Any) -> Any:
    """The natural log of positive, normal, finite numbers, in float64."""
    bits = reinterpret_bits(convert_lanes(x, np.float64), np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret_bits(bits - (exponent << 52), np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    power = convert_lanes(convert_lanes(exponent, np.int32), np.float64)
    return fma(power, _LN2, ratio * _evaluate_polynomial(ratio * ratio, _ATANH_SERIES))


@inline
def log_non_negative(x: Any) -> Any:
    """`log` for float64 values that may be subnormal, 0 or infinite."""
    is_tiny = x < 1e-300
    if not has_any_lane(is_tiny | (x == np.inf)):
        return log(x)
    value = log(where(is_tiny, x * _LIFT, x)) - where(is_tiny, fill_lanes(x, _LOG_LIFT), 0.0)
    return where(x > 0.0, where(x == np.inf, x, value), -np.inf)
