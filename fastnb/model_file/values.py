"""Labels, levels, names and parameters in a file, each with its type."""

import datetime as dt
import math
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastnb.inputs.target import MAX_CLASSES
from fastnb.model_file.checks import (
    InvalidModelFileError,
    MemberReader,
    encode_array,
    pop_field,
    reject_unknown_keys,
    require,
)

LEVEL_TYPES = {str, bytes, bool, int, float}
_JSON_TYPES = {str, bool, int, float, type(None)}
_READERS: dict[str, Callable[[Any], Any]] = {
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "float": float,
    "tuple": lambda items: tuple(decode_values(items)),
}
_UNITS = "Y|M|W|D|h|m|s|ms|us|ns|ps|fs|as"
_LABEL_DTYPE = re.compile(
    rf"[<>|](b1|[iu][1248]|f[248]|[SU][1-9][0-9]{{0,7}}|[Mm]8\[([1-9][0-9]{{0,7}})?({_UNITS})\]|O)"
)


def _make_type_error(description: str, value: Any) -> InvalidModelFileError:
    return InvalidModelFileError(
        f"{description} {value!r} is a {type(value).__name__}, which files do not hold"
    )


def encode_value(value: Any, description: str) -> Any:
    """A hashable value as itself if JSON keeps its type, and otherwise as ``{type: contents}``."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = value.item()
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return {"float": repr(value)}
    if kind in _JSON_TYPES:
        return value
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is tuple:
        return {"tuple": [encode_value(item, description) for item in value]}
    if isinstance(value, dt.date) and value == value:
        tag = "datetime" if isinstance(value, dt.datetime) else "date"
        if _READERS[tag](value.isoformat()) == value:
            return {tag: value.isoformat()}
    raise _make_type_error(description, value)


def decode_value(value: Any) -> Any:
    """Invert `encode_value`."""
    if type(value) in _JSON_TYPES:
        return value
    try:
        ((tag, contents),) = value.items()
        return _READERS[tag](contents)
    except AttributeError, KeyError, OverflowError, TypeError, ValueError:
        raise InvalidModelFileError("a label, level or name is of no known type") from None


def decode_values(values: Any) -> list[Any]:
    """Decode a JSON list of encoded values."""
    require(type(values) is list, "a list of values is not a list")
    return values if set(map(type, values)) <= _JSON_TYPES else list(map(decode_value, values))


def encode_levels(levels: Iterable[Any], description: str) -> list[Any]:
    """Encode strings, bytes, booleans and numbers as JSON values."""
    items = list(levels)
    types = set(map(type, items))
    if not types <= LEVEL_TYPES:
        raise _make_type_error(
            description, next(item for item in items if type(item) not in LEVEL_TYPES)
        )
    return (
        items if types <= {str, bool, int} else [encode_value(item, description) for item in items]
    )


def decode_levels(levels: Any) -> np.ndarray:
    """Distinct values that are not missing, as an array of objects."""
    items = decode_values(levels)
    require(set(map(type, items)) <= LEVEL_TYPES, "a level is of the wrong type")
    values = np.fromiter(items, object, len(items))
    require((values == values).all() and len(set(items)) == len(items), "levels repeat or are NaN")
    return values


def encode_classes(classes: np.ndarray) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The classes' entry in the manifest, and their member."""
    dtype = classes.dtype
    require(_LABEL_DTYPE.fullmatch(dtype.str), f"files do not hold labels of type {dtype}")
    entry = {"count": len(classes), "dtype": dtype.str}
    if dtype.kind == "O":  # integers that fit no NumPy type
        return entry | {"values": encode_levels(classes, "the label")}, {}
    return entry, {"classes": encode_array(classes, dtype)}


def decode_classes(entry: Any, members: MemberReader) -> np.ndarray:
    """Decode distinct labels in ascending order."""
    count, code = pop_field(entry, "count", int), pop_field(entry, "dtype", str)
    require(1 <= count <= MAX_CLASSES, "the number of classes is out of range")
    require(_LABEL_DTYPE.fullmatch(code), "the classes are of no known type")
    kind = np.dtype(code).kind
    if kind == "O":
        classes = decode_levels(pop_field(entry, "values", list))
        numbers = set(map(type, classes)) <= {bool, int, float}
        require(numbers and len(classes) == count, "the classes are not as described")
    else:
        classes = members.pop_array("classes", code, count)
    reject_unknown_keys(entry)
    if kind in "bU":
        unit, maximum = ("u1", 1) if kind == "b" else (f"{classes.dtype.str[0]}u4", sys.maxunicode)
        require(classes.view(unit).max() <= maximum, "a class is no value of its type")
    require(kind not in "fMm" or np.isfinite(classes).all(), "a class is infinite or missing")
    require((classes[:-1] < classes[1:]).all(), "the classes repeat or are out of order")
    return classes


def encode_parameter(value: Any) -> Any:
    """A scalar, a list of numbers, or a dict from columns or labels to strings or floats."""
    if isinstance(value, dict):
        return {"dict": [[encode_value(key, "the key"), item] for key, item in value.items()]}
    return value


def decode_parameter(name: str, value: Any) -> Any:
    """Invert `encode_parameter`. Lists must be numeric: NumPy would pad strings to the widest."""
    message = f"the parameter {name!r} is malformed"
    if type(value) is list:
        item_types = {str} if name == "stop_words" else {int, float}
        require(set(map(type, value)) <= item_types, message)
    if type(value) is not dict:
        return value
    pairs = pop_field(value, "dict", list)
    reject_unknown_keys(value)
    require(
        all(type(p) is list and len(p) == 2 and type(p[1]) in (str, float) for p in pairs), message
    )
    return {decode_value(key): item for key, item in pairs}
