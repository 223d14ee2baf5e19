"""Mapping object code into this process, with llvmlite and without Numba."""

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from fastnb.kernels.object_files import cache_object, find_object
from fastnb.kernels.symbols import Variant
from fastnb.runtime.memory import Struct

# Entry points cannot use CPython's PyExc_* symbols, because importing Numba redefines them.
_SYMBOLS = {
    "fastnb_array_type": np.ndarray,
    "fastnb_struct_type": Struct,
    "fastnb_type_error": TypeError,
    "fastnb_system_error": SystemError,
}
_lock = threading.RLock()
addresses: dict[Variant, int] = {}  # of the symbol of each variant that is loaded


@functools.cache
def _get_engine() -> Any:
    llvm.initialize_native_target()
    for symbol, value in _SYMBOLS.items():
        llvm.add_symbol(symbol, id(value))
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(module := llvm.parse_assembly(""), machine)
    engine.remove_module(module)  # compiling it would page in LLVM's code generator
    return engine


@functools.cache
def _get_compiler(process_id: int) -> Any:
    """Return this process's compiler; a forked child must not share its parent's."""
    from fastnb.kernels.worker import CompilerProcess

    compiler = CompilerProcess()
    atexit.register(lambda: compiler.close() if os.getpid() == process_id else None)
    return compiler


def load_variant(variant: Variant) -> int:
    """Return the address of a variant's symbol. Compile and cache its code if no file has it."""
    with _lock:
        if variant not in addresses:
            if found := find_object(variant):
                _, code = found
            else:
                code = _get_compiler(os.getpid()).compile_variant(variant)
                cache_object(variant, code)
            engine = _get_engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            addresses[variant] = engine.get_global_value_address(variant.symbol)
        return addresses[variant]


def make_builtin(definition_address: int) -> Callable[..., Any]:
    """Return the builtin function of a `PyMethodDef`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return prototype(("PyCFunction_NewEx", ctypes.pythonapi))(definition_address, None, None)


def _acquire_locks() -> None:
    _lock.acquire()
    llvm.ffi.lib._lock.__enter__()  # the host's own Numba code may be compiling


def _release_locks() -> None:
    llvm.ffi.lib._lock.__exit__(None, None, None)
    _lock.release()


if hasattr(os, "register_at_fork"):
    # A child forked while another thread holds either lock would never get it.
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
