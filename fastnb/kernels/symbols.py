"""The name of a variant's code, which changes whenever anything that the code depends on does."""

import functools
import hashlib
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from fastnb.runtime import cpu
from fastnb.runtime.memory import OBJECT_HEADER_BYTES

# Read on import, so that an upgrade under a running process cannot pair new code with old callers.
SOURCES = {
    f"{package}.{path.stem}": path.read_bytes()
    for package in ("kernels", "runtime")
    for path in (Path(__file__).parents[1] / package).glob("[a-z]*.py")
}
_IMPORT_PATTERN = re.compile(
    rb"from fastnb\.(kernels|runtime)(?:\.(\w+)| import (\([^)]*|[\w, ]+))"
)


@functools.cache
def _hash_module(name: str) -> bytes:
    """Return a digest of a module's source and that of the modules that it imports."""
    digest = hashlib.sha256(SOURCES[name])
    for package, module, modules in _IMPORT_PATTERN.findall(SOURCES[name]):
        for imported in re.findall(rb"\w+", module or modules):
            digest.update(_hash_module(f"{package.decode()}.{imported.decode()}"))
    return digest.digest()


class Variant(NamedTuple):
    """A factory in a module of `fastnb.kernels`, and its compile-time constants."""

    module: str
    name: str
    constants: tuple[Any, ...]
    is_callback: bool

    @property
    def symbol(self) -> str:
        """The name of the object file and of its one exported symbol."""
        architecture = llvm.get_process_triple().partition("-")[0]
        target = f"{sys.platform} {architecture} {cpu.NAME} {OBJECT_HEADER_BYTES}"
        sources = _hash_module(f"kernels.{self.module}") + _hash_module("kernels.compiler")
        digest = hashlib.sha256(sources + f"{target} {self.is_callback}".encode()).hexdigest()
        constants = (
            "none" if value is None else value.__name__ if isinstance(value, type) else int(value)
            for value in self.constants
        )
        return "_".join([self.name, *map(str, constants), digest[:16]])
