"""Numba source to object code. It runs only in the subprocess of a `CompilerProcess`."""

import functools
import gc
import importlib
import os
import pickle
import traceback
from typing import Any

import llvmlite.binding as llvm
import numba

from fastnb.kernels.decorators import OPTIONS
from fastnb.kernels.entry_points import build_callback_entry, build_kernel_entry
from fastnb.kernels.pointers import to_numba_type
from fastnb.kernels.symbols import SOURCES, Variant
from fastnb.runtime import cpu


@functools.cache
def _get_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.set_option("", "--unroll-runtime=false")  # the remainder loops cost more than it gains
    llvm.initialize_native_asmprinter()
    relocation = "static" if cpu.NAME in cpu.X86_LEVELS else "default"
    target = llvm.Target.from_triple(llvm.get_process_triple())
    name = "" if cpu.NAME == "generic" else cpu.NAME
    return target.create_target_machine(name, opt=3, reloc=relocation, jit=True)


def build_module(variant: Variant) -> Any:
    """Return a variant's optimized LLVM module, which exports one symbol."""
    factory = getattr(importlib.import_module(f"fastnb.kernels.{variant.module}"), variant.name)
    assert factory.is_callback == variant.is_callback, "The decorator and the registry disagree."
    function = factory(*variant.constants)
    parameters = dict(function.__annotations__)
    result = parameters.pop("return")
    signature = to_numba_type(result)(*map(to_numba_type, parameters.values()))
    compiled = numba.cfunc(signature, **OPTIONS)(function)
    # The C wrapper reports exceptions through Numba's runtime, so call the function inside it.
    symbols = variant.symbol, compiled.native_name.removeprefix("cfunc.")
    if factory.is_callback:
        entry = build_callback_entry(*symbols, parameters)
    else:
        holds_gil = hasattr(factory, "holds_gil")
        entry = build_kernel_entry(*symbols, parameters, result, variant.name, holds_gil)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(llvm.parse_assembly(str(entry)))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != variant.symbol:
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.slp_vectorization = False  # as in Numba
    passes = llvm.create_pass_builder(_get_target_machine(), options)
    passes.getModulePassManager().run(module, passes)
    # An undefined symbol would abort the process that loads the object file.
    for value in module.functions:
        if value.is_declaration and value.name.startswith(("numba_", "NRT_")):
            raise TypeError(f"{variant.name} calls {value.name}, which is in Numba's runtime.")
    return module


def serve_requests() -> None:
    """Answer each pickled variant on standard input with its object code, or an error text."""
    requests, responses = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.set_threshold(1_000_000)  # Numba allocates millions of objects, few of them in cycles
    for name in SOURCES:  # now, while the files are those that the symbols were hashed from
        importlib.import_module(f"fastnb.{name}")
    while requests.peek(1):
        variant, symbol = pickle.load(requests)
        try:
            assert variant.symbol == symbol, "The source has changed since it was imported."
            response = _get_target_machine().emit_object(build_module(variant))
        except Exception:
            response = traceback.format_exc()
        pickle.dump(response, responses)
        responses.flush()
    os._exit(0)  # freeing those objects would take a second
