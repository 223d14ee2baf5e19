"""What one value adds to a class's score."""

from typing import Any

from fastnb.kernels.decorators import inline
from fastnb.kernels.pointers import cast_like
from fastnb.kernels.simd import count_lanes, fill_lanes, fma, where
from fastnb.runtime.abi import LINEAR, LINEAR_OFFSET, SQUARE


@inline
def add_term(term: int, total: Any, x: Any, parameters: Any, width: int) -> Any:
    """Add a term to a total. Lanes may be rows or classes: the rounding is equal."""
    if term == LINEAR:
        return fma(x, parameters[0], total)
    z = fma(x, parameters[0], parameters[width])
    if term == SQUARE:
        return fma(-z, z, total)
    value = z if term == LINEAR_OFFSET else fma(-z, z, parameters[2 * width])
    return where(x == x, total + value, total)


@inline
def add_group_terms(term: int, totals: Any, x: float, parameters: Any, width: int) -> None:
    """Add one value's terms to the totals of a group of `width` classes.

    `totals` points to register-sized vectors; LLVM keeps those of a stack array in registers. One
    vector of `width` lanes would be padded to a power of two, and the padding computed too.
    """
    for c in range(0, width, count_lanes(totals)):
        total = totals[c]
        totals[c] = add_term(
            term, total, fill_lanes(total, x), cast_like(parameters + c, totals), width
        )
