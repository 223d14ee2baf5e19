"""The buffers of an Arrow string column, through the C stream interface: no copy, no pyarrow."""

import ctypes
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime.text_abi import ArrowStrings

_INDEX_SIZES = {b"u": 4, b"U": 8, b"vu": 16}  # by format: string, large string and string view
_Release = CFUNCTYPE(None, c_void_p)
_Getter = CFUNCTYPE(c_int, c_void_p, c_void_p)
_get_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _Getter), ("get_next", _Getter))


class _Exported(ctypes.Structure):
    def __del__(self) -> None:
        if self.release:
            self.release(ctypes.addressof(self))


class _Schema(_Exported):
    _fields_ = (
        ("format", c_char_p),
        ("unused", c_int64 * 6),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class _Array(_Exported):
    _fields_ = (
        *(
            (name, c_int64)
            for name in ("length", "null_count", "offset", "n_buffers", "n_children")
        ),
        ("buffers", POINTER(c_int64)),
        ("unused", c_int64 * 2),
        ("release", _Release),
        ("private_data", c_void_p),
    )


class ArrowChunk:
    """One string array. Its buffers live as long as this object."""

    def __init__(self, array: _Array, string_format: bytes) -> None:
        self._array, index_size = array, _INDEX_SIZES[string_format]
        validity, index, *buffers = array.buffers[: array.n_buffers]
        if string_format == b"vu":
            sizes = buffers.pop()
        else:
            end = index + index_size * (array.offset + array.length)
            sizes = np.frombuffer(ctypes.string_at(end, index_size), f"i{index_size}").astype(
                np.int64
            )
            # A column of empty strings may have no data buffer, and address 0 means null.
            buffers = [buffers[0] or index]
        self.strings = ArrowStrings(
            offset=array.offset,
            validity=validity if array.null_count else 0,
            index=index,
            index_size=index_size,
            buffers=np.array(buffers, np.int64),
            buffer_sizes=sizes,
            n_buffers=len(buffers),
        )

    def __len__(self) -> int:
        return self._array.length

    def locate_strings(self, start: int, stop: int) -> np.ndarray:
        """The documents of a range of rows; see `fastnb.runtime.text_abi`."""
        documents = np.empty((stop - start, 3), np.int64)
        if not get_kernel("locate_strings")(self.strings, start, stop, documents):
            raise ValueError("The Arrow string column is corrupt: an offset is out of bounds.")
        return documents


def _iter_chunks(capsule: Any, address: int, string_format: bytes) -> Iterator[ArrowChunk]:
    while True:
        array = _Array()
        if code := _Stream.from_address(address).get_next(address, ctypes.addressof(array)):
            raise OSError(code, "The Arrow stream failed to produce its next array.")
        if not array.release:
            return
        if array.length:
            yield ArrowChunk(array, string_format)


def open_string_stream(column: Any) -> Iterator[ArrowChunk] | None:
    """The chunks of an object with ``__arrow_c_stream__``, or None if its type is not a string."""
    capsule, schema = column.__arrow_c_stream__(), _Schema()
    address = _get_capsule_pointer(capsule, b"arrow_array_stream")
    if code := _Stream.from_address(address).get_schema(address, ctypes.addressof(schema)):
        raise OSError(code, "The Arrow stream failed to produce its schema.")
    if schema.format not in _INDEX_SIZES:
        return None
    return _iter_chunks(capsule, address, schema.format)  # the capsule owns the stream
