"""A subprocess that compiles kernels.

Numba's settings are global to a process. In a subprocess, the host's settings cannot change our
code, ours cannot change the host's, and the target need not be the host's CPU.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

from fastnb.kernels.symbols import Variant
from fastnb.runtime import cpu

_MAIN = """
import sys
sys.path[:] = sys.argv[1:]
from fastnb.kernels.compiler import serve_requests
serve_requests()
"""


class CompilerProcess:
    """Compiles variants for `cpu.NAME`, one at a time. The subprocess starts on first use."""

    def __init__(self) -> None:
        self._process: Any = None

    def _start_process(self) -> None:
        package = Path(__file__).parents[1]
        excluded = "NUMBA_", "PYTHON_LAZY_IMPORTS", "PYTHONWARNINGS"
        environment = {key: v for key, v in os.environ.items() if not key.startswith(excluded)}
        environment |= {
            "NUMBA_CPU_NAME": cpu.NAME,
            "NUMBA_CPU_FEATURES": "",
            "NUMBA_OPT": "0",  # `compiler` optimizes once, after linking
        }
        import_path = [str(package.parent), *map(os.path.abspath, sys.path)]
        self._process = subprocess.Popen(
            [sys.executable, "-X", f"fastnb_target={cpu.NAME}", "-c", _MAIN, *import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            cwd=package,  # Numba reads a configuration file in the working directory
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def compile_variant(self, variant: Variant) -> bytes:
        """Return the object code of a variant."""
        if self._process is None:
            self._start_process()
        try:
            pickle.dump((variant, variant.symbol), self._process.stdin)
            self._process.stdin.flush()
            response = pickle.load(self._process.stdout)
        except EOFError, BrokenPipeError:
            response = f"The compiler process ({sys.executable}) exited."
            self.close()
        except BaseException:  # after Ctrl-C, the next request would get this one's response
            self.close()
            raise
        if isinstance(response, str):
            raise RuntimeError(f"The kernel {variant.name} could not be compiled. {response}")
        return response

    def close(self) -> None:
        """Stop the subprocess."""
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
