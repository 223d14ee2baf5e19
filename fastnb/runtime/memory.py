"""Structs, pointer annotations and aligned arrays: the memory that Python passes to kernels.

Kernels take addresses, not Numba arrays. A read-only, strided or differently typed array then
needs no second compilation, and a call counts no references. Types are checked here and at each
kernel's entry point; lengths and indices are checked by `fastnb.inputs` and each kernel's callers.
"""

import array
import ctypes
import math
import struct
import zlib
from functools import partial
from typing import Annotated, Any, ClassVar, NoReturn, Self, get_args

import numpy as np

from fastnb.runtime.cpu import LINE_BYTES

OBJECT_HEADER_BYTES = object.__basicsize__  # NumPy's ABI puts an array's data pointer next
_DATA_POINTERS = ctypes.cast(OBJECT_HEADER_BYTES, ctypes.POINTER(ctypes.c_uint64))  # by id / 8

Floats = Annotated[Any, np.float64]
Ints = Annotated[Any, np.int64]
Int32s = Annotated[Any, np.int32]
Bytes = Annotated[Any, np.uint8]  # accepts an array of any dtype
# An array of one or two dimensions, as (address, row stride, column stride) in bytes.
Strided = Annotated[Any, "strided"]


def get_element(annotation: Any) -> Any:
    """Return the NumPy scalar type of a pointer annotation, or None for any other annotation."""
    return None if annotation == Strided else next(iter(get_args(annotation)[1:]), None)


def get_address(values: np.ndarray) -> int:
    """Return the address of an array's first item, ten times faster than ``values.ctypes.data``."""
    return _DATA_POINTERS[id(values) >> 3]


class Struct(int):
    """A record that compiled code reads, with the annotated fields of a subclass.

    Its integer value is its address. It keeps alive the arrays and structs that it points to.
    Omitted fields are zero. A field annotated `Any` is an attribute that only Python sees.
    """

    fields: ClassVar[dict[str, Any]]  # those that compiled code sees, in memory order
    type_tag: ClassVar[int]  # stored before the first field, where entry points check it
    _slots: ClassVar[dict[str, tuple[int, Any]]]  # each field's word index and array element type
    _defaults: ClassVar[list[int]]
    _layout: ClassVar[struct.Struct]

    def __init_subclass__(cls) -> None:
        cls.fields = {name: kind for name, kind in cls.__annotations__.items() if kind is not Any}
        cls.type_tag = zlib.crc32(" ".join([cls.__name__, *cls.fields]).encode())
        cls._slots = dict.fromkeys(cls.__annotations__, (0, None))
        for index, (name, annotation) in enumerate(cls.fields.items(), 1):
            cls._slots[name] = index, get_element(annotation)
        codes = "".join("d" if kind is float else "q" for kind in cls.fields.values())
        cls._defaults, cls._layout = [0] * (len(codes) + 1), struct.Struct("q" + codes)

    def __new__(cls, **values: Any) -> Self:
        slots, words, array_type = cls._slots, cls._defaults.copy(), np.ndarray
        try:
            for name, value in values.items():
                index, element = slots[name]
                if type(value) is int:
                    words[index] = value
                elif index and isinstance(value, array_type):
                    if element is not np.uint8 and (element is None or value.dtype != element):
                        raise TypeError(
                            f"{cls.__name__}.{name} cannot be an array of {value.dtype}."
                        )
                    words[index] = _DATA_POINTERS[id(value) >> 3]
                elif value is not None:
                    words[index] = value
        except KeyError as error:
            raise TypeError(f"{cls.__name__} has no field {error}.") from None
        words[0] = cls.type_tag
        values["_memory"] = memory = array.array("q", cls._layout.pack(*words))
        self = int.__new__(cls, memory.buffer_info()[0] + 8)
        self.__dict__ = values
        return self

    def read_field(self, name: str) -> int:
        """Return the value of an integer field that compiled code may have changed."""
        return self.__dict__["_memory"][self._slots[name][0]]

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError("An address cannot be copied or pickled.")


def _allocate_array(allocate: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    memory = allocate(math.prod(shape) * np.dtype(dtype).itemsize + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -get_address(memory) % LINE_BYTES)


# Arrays that start on a cache line, so that no vector in them straddles two.
allocate_aligned = partial(_allocate_array, np.empty)
allocate_aligned_zeros = partial(_allocate_array, np.zeros)
