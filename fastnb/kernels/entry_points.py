"""LLVM IR for the exported symbol of an object file.

A callback exports a C function. A kernel exports a `PyMethodDef` whose function checks and unboxes
each argument, releases the GIL and calls the Numba code. It uses only CPython's stable ABI and
NumPy 2's array layout, so one object file serves every Python version.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from fastnb.kernels.pointers import BYTE, INT32, WORD, emit_call
from fastnb.runtime.memory import OBJECT_HEADER_BYTES, Strided, Struct, get_element

POINTER, DOUBLE = ir.PointerType(), ir.DoubleType()
_METH_FASTCALL = 0x80
# Offsets from the end of the object header, in any object, in an array, and in a dtype.
_TYPE = -8
_DATA, _NDIM, _STRIDES, _DTYPE = 0, 8, 24, 40
_KIND, _BYTE_ORDER, _ITEM_SIZE = 8, 10, 24


def _to_llvm_type(annotation: Any) -> Any:
    return {int: WORD, float: DOUBLE}.get(annotation, POINTER)


def _emit_numba_call(builder: Any, symbol: str, result: Any, values: list[Any]) -> tuple[Any, Any]:
    """Call in Numba's convention. Return whether the function raised, and its result."""
    with builder.goto_entry_block():
        returned, exception = builder.alloca(WORD), builder.alloca(WORD)
    status = emit_call(builder, symbol, INT32, returned, exception, *values)
    # Numba's status is positive for an exception, 0 for a value and -2 for None.
    return builder.icmp_signed(">", status, INT32(0)), builder.load(returned, typ=result)


def build_callback_entry(symbol: str, numba_symbol: str, parameters: dict[str, Any]) -> ir.Module:
    """Build a C function that calls a Numba function, and returns -1 if that raises."""
    module = ir.Module()
    function_type = ir.FunctionType(WORD, map(_to_llvm_type, parameters.values()))
    function = ir.Function(module, function_type, symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    has_raised, result = _emit_numba_call(builder, numba_symbol, WORD, list(function.args))
    builder.ret(builder.select(has_raised, WORD(-1), result))
    return module


class _EntryBuilder(ir.IRBuilder):
    """Emits the body of a METH_FASTCALL function."""

    def get_symbol(self, name: str) -> Any:
        """Return the address of an object that the loader defines as a symbol."""
        return self.module.globals.get(name) or ir.GlobalVariable(self.module, BYTE, name)

    def define_string(self, text: str) -> Any:
        """Return a pointer to a C string constant."""
        data = bytearray(text.encode() + b"\0")
        array_type = ir.ArrayType(BYTE, len(data))
        string = ir.GlobalVariable(self.module, array_type, self.module.get_unique_name("text"))
        string.initializer, string.global_constant = array_type(data), True
        return string.bitcast(BYTE.as_pointer())

    def load_offset(self, address: Any, offset: int, value_type: Any = POINTER) -> Any:
        """Load the value at a byte offset from an address."""
        return self.load(self.gep(address, [WORD(offset)], source_etype=BYTE), typ=value_type)

    def load_member(self, instance: Any, offset: int, value_type: Any = POINTER) -> Any:
        """Load a member of a Python object's C struct."""
        return self.load_offset(instance, OBJECT_HEADER_BYTES + offset, value_type)

    def require_comparison(self, value: Any, operator: str, expected: int, message: str) -> None:
        """Raise TypeError unless a comparison of integers holds."""
        with self.if_then(self.not_(self.icmp_unsigned(operator, value, value.type(expected)))):
            self.raise_error("fastnb_type_error", message)

    def raise_error(self, exception: str, message: str) -> None:
        """Set a Python exception, and return null."""
        exception_type = self.get_symbol(exception)
        text = self.define_string(message)
        emit_call(self, "PyErr_SetString", ir.VoidType(), exception_type, text)
        self.ret(POINTER(None))

    def require_instance(self, instance: Any, type_symbol: str, message: str) -> None:
        """Raise TypeError unless an object has a type that the loader defines as a symbol."""
        expected = self.get_symbol(type_symbol)
        actual = self.load_member(instance, _TYPE)
        with self.if_then(self.icmp_unsigned("!=", actual, expected)):
            is_subtype = emit_call(self, "PyType_IsSubtype", INT32, actual, expected)
            self.require_comparison(is_subtype, "!=", 0, message)

    def unbox_argument(self, instance: Any, annotation: Any, description: str) -> list[Any]:
        """Check an argument, and return the values that Numba's convention passes for it."""
        if annotation in (int, float):
            name = "PyLong_AsLongLong" if annotation is int else "PyFloat_AsDouble"
            value = emit_call(self, name, _to_llvm_type(annotation), instance)
            compare = self.icmp_signed if annotation is int else self.fcmp_ordered
            with self.if_then(compare("==", value, value.type(-1)), likely=False):
                error = emit_call(self, "PyErr_Occurred", POINTER)
                with self.if_then(self.icmp_unsigned("!=", error, POINTER(None))):
                    self.ret(POINTER(None))
            return [value]
        if isinstance(annotation, type) and issubclass(annotation, Struct):
            message = f"{description} must be a {annotation.__name__} struct."
            self.require_instance(instance, "fastnb_struct_type", message)
            address = emit_call(self, "PyLong_AsVoidPtr", POINTER, instance)
            type_tag = self.load_offset(address, -8, WORD)
            self.require_comparison(type_tag, "==", annotation.type_tag, message)
            return [address]
        self.require_instance(instance, "fastnb_array_type", f"{description} must be an array.")
        if annotation == Strided:
            last_axis = self.sub(self.load_member(instance, _NDIM, INT32), INT32(1))
            self.require_comparison(last_axis, "<", 2, f"{description} must have 1 or 2 axes.")
            strides = self.load_member(instance, _STRIDES)
            last_stride = self.load(self.gep(strides, [last_axis], source_etype=WORD), typ=WORD)
            address = self.load_member(instance, _DATA, WORD)
            return [address, self.load(strides, typ=WORD), last_stride]
        if (expected := np.dtype(get_element(annotation))) != np.uint8:
            dtype = self.load_member(instance, _DTYPE)
            for offset, value_type, operator, value in (
                (_KIND, BYTE, "==", ord(expected.kind)),
                (_BYTE_ORDER, BYTE, "!=", ord(expected.newbyteorder().byteorder)),
                (_ITEM_SIZE, WORD, "==", expected.itemsize),
            ):
                actual = self.load_member(dtype, offset, value_type)
                self.require_comparison(
                    actual, operator, value, f"{description} must be {expected}."
                )
        return [self.load_member(instance, _DATA)]


def build_kernel_entry(
    symbol: str,
    numba_symbol: str,
    parameters: dict[str, Any],
    result: Any,
    name: str,
    holds_gil: bool,
) -> ir.Module:
    """Build the `PyMethodDef` of a builtin function `name` that calls a Numba function."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER, WORD]), "entry")
    builder = _EntryBuilder(function.append_basic_block())
    _, arguments, count = function.args
    message = f"{name} takes {len(parameters)} arguments."
    builder.require_comparison(count, "==", len(parameters), message)
    values = []
    for index, (parameter, annotation) in enumerate(parameters.items()):
        argument = builder.load_offset(arguments, 8 * index)
        values += builder.unbox_argument(argument, annotation, f"Argument {parameter} of {name}")
    thread_state = None if holds_gil else emit_call(builder, "PyEval_SaveThread", POINTER)
    has_raised, value = _emit_numba_call(builder, numba_symbol, _to_llvm_type(result), values)
    if thread_state is not None:
        emit_call(builder, "PyEval_RestoreThread", ir.VoidType(), thread_state)
    with builder.if_then(has_raised, likely=False):
        builder.raise_error("fastnb_system_error", f"The kernel {name} raised an exception.")
    if result is None:
        builder.ret(emit_call(builder, "Py_GetConstant", POINTER, INT32(0)))
    else:
        box = "PyLong_FromLongLong" if result is int else "PyFloat_FromDouble"
        builder.ret(emit_call(builder, box, POINTER, value))
    members = [builder.define_string(name), function, INT32(_METH_FASTCALL), POINTER(None)]
    definition = ir.Constant.literal_struct(members)
    ir.GlobalVariable(module, definition.type, symbol).initializer = definition
    return module
