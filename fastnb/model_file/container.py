"""An uncompressed ZIP archive whose comment ends in the SHA-256 of every byte before it."""

import contextlib
import hashlib
import io
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

from fastnb.model_file.atomic import replace_file
from fastnb.model_file.checks import InvalidModelFileError, require

MANIFEST = "fastnb.json"  # the first member, so that its name marks the start of a model file
_ZIP_START = b"PK\x03\x04"
_NAME_OFFSET = 30
_CHECKSUM_PREFIX = b"fastnb sha256 "
_DIGEST_LENGTH = 64
_CHUNK_SIZE = 1 << 20

type File = str | os.PathLike[str] | IO[bytes]


def describe_file(file: Any) -> str:
    """Return the name of a path or a file object, for error messages."""
    if isinstance(file, str | bytes | os.PathLike):
        return os.fsdecode(file)
    return name if isinstance(name := getattr(file, "name", None), str) else "The file object"


def _open_file(file: Any, is_output: bool) -> Any:
    """Return a context manager for a path, or for a file object, which it leaves open."""
    if isinstance(file, str | bytes | os.PathLike):
        return replace_file(os.fsdecode(file)) if is_output else open(file, "rb")
    if isinstance(file, io.TextIOBase) or not hasattr(file, "write" if is_output else "read"):
        raise TypeError(f"path must be a path or a binary file object, not {type(file).__name__}.")
    return contextlib.nullcontext(file)


def _compute_digest(file: bytes | memoryview) -> bytes:
    return hashlib.sha256(memoryview(file)[:-_DIGEST_LENGTH]).hexdigest().encode()


def write(path: File, members: Mapping[str, bytes]) -> None:
    """Write the members in order. The same members always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _CHECKSUM_PREFIX + bytes(_DIGEST_LENGTH)
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    with buffer.getbuffer() as data, _open_file(path, is_output=True) as file:
        data[-_DIGEST_LENGTH:] = _compute_digest(data)
        position = 0
        while position < len(data):  # an unbuffered file may take only a part
            chunk = bytes(data[position : position + _CHUNK_SIZE])
            written = file.write(chunk)
            position += written if isinstance(file, io.RawIOBase) else len(chunk)


def _read_verified_bytes(source: File) -> bytes:
    path = describe_file(source)
    with _open_file(source, is_output=False) as file:
        head = file.read(_NAME_OFFSET + len(MANIFEST))
        if not (
            _ZIP_START.startswith(head[: len(_ZIP_START)])
            and MANIFEST.encode().startswith(head[_NAME_OFFSET:])
        ):
            raise ValueError(f"{path} is not a fastnb model file, or its start is damaged.")
        data = head + file.read()
    if not data.endswith(_CHECKSUM_PREFIX, 0, -_DIGEST_LENGTH):
        raise ValueError(f"{path} is truncated, or its end is damaged: it ends in no checksum.")
    if not data.endswith(_compute_digest(data)):
        raise ValueError(f"{path} is damaged: its checksum does not match its contents.")
    return data


def read(path: File) -> dict[str, bytes]:
    """Verify the checksum and read the members, whose total size is at most the file's."""
    data = _read_verified_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            stored = all(entry.compress_type == zipfile.ZIP_STORED for entry in entries)
            require(stored, "a member is compressed")
            claimed = sum(max(entry.compress_size, entry.file_size) for entry in entries)
            require(claimed <= len(data), "the members claim more bytes than the file has")
            members = {entry.filename: archive.read(entry) for entry in entries}
    except (zipfile.BadZipFile, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise InvalidModelFileError(f"its archive is broken ({str(error).rstrip('.')})") from None
    require(len(members) == len(entries), "two members have one name")
    return members
