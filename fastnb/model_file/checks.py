"""Validated reads from an untrusted file. Kernels check no bounds, so the loader must."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


class InvalidModelFileError(ValueError):
    """The file does not describe a valid model."""


class UnsupportedVersionError(ValueError):
    """The format version is newer than this release supports."""


def require(condition: Any, message: str) -> None:
    """Raise `InvalidModelFileError` with `message` unless `condition` holds."""
    if not condition:
        raise InvalidModelFileError(message)


def pop_field(record: Any, name: str, *types: type) -> Any:
    """Remove and return a field of a JSON object. Its type must be exactly one of `types`."""
    require(type(record) is dict and name in record, f"{name!r} is missing")
    require(type(record[name]) in types, f"{name!r} is of the wrong type")
    return record.pop(name)


def reject_unknown_keys(record: dict[str, Any]) -> None:
    """Reject a JSON object that has a field left after all known ones were popped."""
    for key in record:
        raise InvalidModelFileError(f"its manifest has the unknown key {key[:50]!r}")


def encode_array(values: Any, dtype: Any) -> bytes:
    """An array's bytes, little-endian and in C order."""
    return np.asarray(values, np.dtype(dtype).newbyteorder("<")).tobytes()


class MemberReader:
    """A file's members. Each is read once, so no two arrays alias the same bytes."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        self.unread = dict(members)

    def pop_bytes(self, name: str) -> bytes:
        """Remove and return the member `name`."""
        require(name in self.unread, f"{name} is missing")
        return self.unread.pop(name)

    def pop_array(self, name: str, dtype: Any, *shape: int) -> np.ndarray:
        """Read an array, whose byte length must match `dtype` and `shape`."""
        data, dtype = self.pop_bytes(name), np.dtype(dtype)
        expected = math.prod(shape) * dtype.itemsize
        require(len(data) == expected, f"{name} has {len(data):,} bytes, not {expected:,}")
        return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape).astype(dtype, copy=False)

    def pop_integers(self, name: str, length: int, minimum: int, maximum: int) -> np.ndarray:
        """Read int64 values from `minimum` to `maximum`."""
        values = self.pop_array(name, np.int64, length)
        require(((minimum <= values) & (values <= maximum)).all(), f"{name} is out of range")
        return values

    def pop_counts(self, name: str, *shape: int) -> np.ndarray:
        """Read non-negative float64 values with a finite sum."""
        return check_counts(name, self.pop_array(name, np.float64, *shape))


def check_counts(name: str, values: np.ndarray) -> np.ndarray:
    """The values, if none is negative and their total is finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_valid = values.min(initial=0) >= 0 and np.isfinite(values.sum())
    require(is_valid, f"{name} has negative, infinite or missing counts")
    return values
