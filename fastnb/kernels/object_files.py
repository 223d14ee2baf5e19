"""Object code on disk: in the installed package, or in a cache. A read may miss, but never fails.

A file is the SHA-256 digest of its name and its code, then the code. LLVM crashes on damaged code.
"""

import contextlib
import hashlib
import os
import stat
from pathlib import Path

from fastnb.kernels.symbols import Variant
from fastnb.runtime import cpu

PRECOMPILED_DIRECTORY = cpu.OBJECT_DIRECTORY / cpu.NAME
_DIGEST_BYTES = 32


def list_cache_directories() -> list[Path]:
    """List the directories for code that was compiled on first use, in order of preference."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directories = [Path(__file__).parent / "__pycache__", Path(user_cache, "numba", "fastnb")]
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        directories.insert(0, Path(configured, "fastnb").absolute())
    return [directory for directory in directories if directory.is_absolute()]


def get_path(directory: Path, variant: Variant) -> Path:
    """Return the path of a variant's file."""
    return directory / f"{variant.symbol}.bin"


def _check_permissions(status: os.stat_result) -> None:
    """Refuse a file or directory that gives another user control of our machine code."""
    if os.name == "posix":
        trusted_users = 0, os.geteuid(), os.stat(__file__).st_uid
        if status.st_mode & stat.S_IWOTH or status.st_uid not in trusted_users:
            raise PermissionError("it is writable by other users")


def _compute_digest(variant: Variant, code: bytes) -> bytes:
    return hashlib.sha256(variant.symbol.encode() + code).digest()


def read_object(directory: Path, variant: Variant) -> bytes | None:
    """Return a variant's code, or None if its file is absent, damaged or not trusted."""
    is_cache = directory != PRECOMPILED_DIRECTORY  # which is trusted as much as the package is
    try:
        if not (path := get_path(directory, variant)).is_file():
            return None
        if is_cache:
            _check_permissions(directory.stat())
        with open(path, "rb") as file:
            if is_cache:
                _check_permissions(os.fstat(file.fileno()))
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return code if digest == _compute_digest(variant, code) else None


def find_object(variant: Variant) -> tuple[Path, bytes] | None:
    """Return the first directory that has a variant's code, and the code."""
    if code := read_object(PRECOMPILED_DIRECTORY, variant):
        return PRECOMPILED_DIRECTORY, code
    for directory in list_cache_directories():
        if code := read_object(directory, variant):
            return directory, code
    return None


def write_object(directory: Path, variant: Variant, code: bytes) -> None:
    """Write a variant's file atomically, so that several processes may write it at once."""
    temporary = directory / f"{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            file.write(_compute_digest(variant, code) + code)
        temporary.replace(get_path(directory, variant))
    finally:
        temporary.unlink(missing_ok=True)


def cache_object(variant: Variant, code: bytes) -> Path | None:
    """Write a variant's code to the first usable cache directory, and return that, or None."""
    for directory in list_cache_directories():
        with contextlib.suppress(OSError):
            directory.mkdir(0o755, parents=True, exist_ok=True)
            _check_permissions(directory.stat())
            write_object(directory, variant, code)
            return directory
    return None
