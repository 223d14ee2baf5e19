"""The three kinds of compiled function.

A `kernel` or a `callback` is written as a *factory*: a function of compile-time constants that
returns the function to compile, whose annotations give its one signature.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable

from fastnb.kernels import simd  # noqa: F401 (defines the indexing of pointers)

# Fast-math would delete the NaN checks, and let one row and a batch round differently.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "boundscheck": False}


def kernel[Factory: Callable[..., Any]](factory: Factory) -> Factory:
    """Mark a function that Python calls, and that runs without the GIL."""
    vars(factory)["is_callback"] = False
    return factory


def holds_gil[Factory: Callable[..., Any]](factory: Factory) -> Factory:
    """Mark a kernel that keeps the GIL, because it reads objects that other threads may change."""
    vars(factory)["holds_gil"] = True
    return factory


def callback[Factory: Callable[..., Any]](factory: Factory) -> Factory:
    """Mark a function that compiled code calls by its address, and that returns an integer.

    Callbacks compile separately from their callers, so input types, terms and outputs combine
    without a kernel for each combination.
    """
    vars(factory)["is_callback"] = True
    return factory


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that becomes part of its compiled caller."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **OPTIONS)(function)
