"""The boundary to compiled code: kernels and callbacks by name and compile-time constants."""

import functools
from collections.abc import Callable
from typing import Any

from fastnb.kernels.loader import load_variant, make_builtin
from fastnb.kernels.symbols import Variant
from fastnb.kernels.variants import CALLBACKS, KERNELS

_MODULES = {name: module for module, name in (key.split(".") for key in KERNELS | CALLBACKS)}


@functools.cache
def get_kernel(name: str, *constants: Any) -> Callable[..., Any]:
    """Return a builtin function that checks its arguments' types and runs without the GIL."""
    return make_builtin(load_variant(Variant(_MODULES[name], name, constants, is_callback=False)))


@functools.cache
def get_callback(name: str, *constants: Any) -> int:
    """Return the address of a function that compiled code calls."""
    return load_variant(Variant(_MODULES[name], name, constants, is_callback=True))


@functools.cache
def has_kernel(name: str, *constants: Any) -> bool:
    """Return whether the build compiles a variant of a kernel."""
    return constants in KERNELS[f"{_MODULES[name]}.{name}"]


def list_variants() -> list[Variant]:
    """List every variant that the build compiles."""
    return [
        Variant(module, name, constants, is_callback=key in CALLBACKS)
        for key, variants in (KERNELS | CALLBACKS).items()
        for module, name in [key.split(".")]
        for constants in variants
    ]
