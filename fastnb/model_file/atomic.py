"""Atomic replacement of a file."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO


def _open_unnamed_file(directory: str) -> IO[bytes]:
    """A file with no directory entry, which the kernel deletes however the process ends."""
    try:
        return open(os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except AttributeError, OSError:  # O_TMPFILE needs Linux, and the file system's support
        return tempfile.TemporaryFile(dir=directory)


def _link_file(file: IO[bytes], path: str) -> None:
    """Give an unnamed file a name, or copy it where that is not supported."""
    file.flush()
    os.fsync(file.fileno())  # or a power failure could leave the new name without its data
    try:
        os.link(f"/proc/self/fd/{file.fileno()}", path, follow_symlinks=True)
    except OSError:
        file.seek(0)
        with open(path, "xb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


@contextlib.contextmanager
def replace_file(path: str) -> Iterator[IO[bytes]]:
    """A file that replaces `path` if the block raises nothing, and has no name until then."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    directory = os.path.dirname(target)
    temporary = os.path.join(directory, f".fastnb-{secrets.token_hex(8)}.tmp")
    is_writing = False
    try:
        with _open_unnamed_file(directory) as unnamed:
            if os.path.exists(target):
                os.chmod(unnamed.fileno(), os.stat(target).st_mode)
            is_writing = True
            yield unnamed
            is_writing = False
            _link_file(unnamed, temporary)  # a link cannot replace a file, but a rename can
        if os.path.exists(target):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if is_writing:  # the caller's error may concern another file
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
