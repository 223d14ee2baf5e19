"""Bit operations on int64 values that Numba does not provide."""

from typing import Any

from llvmlite import ir
from numba.core import types

from fastnb.kernels.pointers import WORD, emit_call, primitive


@primitive
def pack_mask(mask: Any) -> Any:
    """The lanes of a comparison as the low bits of an integer."""

    def emit_code(context: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), WORD)

    return types.int64, emit_code


@primitive
def count_trailing_zeros(word: Any) -> Any:
    """The index of the lowest set bit, or 64 for 0."""

    def emit_code(context: Any, builder: Any, value: Any) -> Any:
        return emit_call(builder, "llvm.cttz.i64", WORD, value, ir.IntType(1)(0))

    return types.int64, emit_code


@primitive
def count_leading_zeros(word: Any) -> Any:
    """The number of zeros above the highest set bit, or 64 for 0."""

    def emit_code(context: Any, builder: Any, value: Any) -> Any:
        return emit_call(builder, "llvm.ctlz.i64", WORD, value, ir.IntType(1)(0))

    return types.int64, emit_code


@primitive
def count_set_bits(word: Any) -> Any:
    """The population count."""
    return types.int64, lambda _, builder, value: emit_call(builder, "llvm.ctpop.i64", WORD, value)


@primitive
def multiply_folded(first: Any, second: Any) -> Any:
    """The exclusive or of the two halves of the unsigned 128-bit product."""

    def emit_code(context: Any, builder: Any, *values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        high = builder.lshr(product, wide(64))
        return builder.xor(builder.trunc(product, WORD), builder.trunc(high, WORD))

    return types.int64, emit_code
