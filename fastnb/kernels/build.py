"""Compilation on all cores. ``python -m fastnb.kernels.build`` precompiles a checkout."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from fastnb.kernels.object_files import PRECOMPILED_DIRECTORY, get_path, read_object, write_object
from fastnb.kernels.registry import list_variants
from fastnb.kernels.symbols import Variant
from fastnb.kernels.worker import CompilerProcess
from fastnb.runtime import cpu

_MAX_PROCESSES = 8  # each takes about 400 MB, and two seconds to start


def compile_variants(variants: Sequence[Variant], store: Callable[[Variant, bytes], None]) -> None:
    """Compile variants in several processes, and pass each one's code to `store`."""
    pending = list(reversed(variants))

    def compile_pending() -> None:
        with closing(CompilerProcess()) as compiler:
            try:
                while pending:
                    try:
                        variant = pending.pop()
                    except IndexError:
                        return
                    store(variant, compiler.compile_variant(variant))
            finally:
                pending.clear()  # an error stops the other threads too

    n_processes = min(os.process_cpu_count() or 1, _MAX_PROCESSES)
    with ThreadPoolExecutor(n_processes) as pool:
        try:
            for future in [pool.submit(compile_pending) for _ in range(n_processes)]:
                future.result()
        finally:
            pending.clear()


def precompile_package() -> None:
    """Make the package's directory for `cpu.NAME` hold the current variants, and nothing else."""
    start, variants, directory = time.perf_counter(), list_variants(), PRECOMPILED_DIRECTORY
    directory.mkdir(parents=True, exist_ok=True)
    for stale in set(directory.iterdir()) - {get_path(directory, v) for v in variants}:
        stale.unlink()
    missing = [variant for variant in variants if not read_object(directory, variant)]
    compile_variants(missing, partial(write_object, directory))
    seconds = time.perf_counter() - start
    print(f"Compiled {len(missing)} of {len(variants)} variants for {cpu.NAME} in {seconds:.0f} s")


if __name__ == "__main__":
    precompile_package()
