"""Numba types and intrinsics for the pointers and structs of `fastnb.runtime.memory`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from fastnb.kernels.numba_internals import AttributeTemplate, get_or_insert_function, unpack_tuple
from fastnb.runtime.cpu import LINE_BYTES
from fastnb.runtime.memory import Strided, get_element

WORD, INT32, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an intrinsic whose ``typer(*argument_types)`` gives ``(result_type, emit_code)``.

    ``emit_code(context, builder, *arguments)`` writes the LLVM instructions.
    """

    def type_call(_: Any, *arguments: Any) -> Any:
        numba_types = arguments[0] if isinstance(arguments[0], types.StarArgTuple) else arguments
        result, emit_code = typer(*numba_types)

        def lower_call(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            value = emit_code(context, builder, *unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if result is types.none else value

        return result(types.StarArgTuple.from_types(numba_types)), lower_call

    type_call.__name__, type_call.__doc__ = typer.__name__, typer.__doc__
    return intrinsic(prefer_literal=True)(type_call)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic or a C function."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, function_type, name), arguments)


class Pointer(types.Type):
    """An address at which ``p[i]`` is the scalar at element i, or the `lanes` that start there."""

    def __init__(self, element: Any, lanes: int = 0) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Pointer({element}, {lanes})")


class StructType(types.Type):
    """The address of a `Struct`."""

    def __init__(self, struct: Any) -> None:
        self.fields = {name: to_numba_type(kind) for name, kind in struct.fields.items()}
        super().__init__(f"Struct({struct.__name__})")


@register_model(Pointer)
@register_model(StructType)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, BYTE.as_pointer())


def to_numba_type(annotation: Any) -> Any:
    """Convert the annotation of a kernel's argument or a struct's field to a Numba type."""
    if element := get_element(annotation):
        return Pointer(from_dtype(np.dtype(element)))
    if annotation == Strided:
        return types.UniTuple(types.int64, 3)
    scalars = {int: types.int64, float: types.float64, None: types.none}
    return scalars[annotation] if annotation in scalars else StructType(annotation)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields.get(name)


def _emit_field_address(context: Any, builder: Any, struct: Any, address: Any, name: str) -> Any:
    address = builder.gep(address, [WORD(8 * list(struct.fields).index(name))])
    return builder.bitcast(address, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: Any, address: Any, name: str) -> Any:
    return builder.load(_emit_field_address(context, builder, struct, address, name))


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct, value_type = signature.args
    value = context.cast(builder, values[1], value_type, struct.fields[name])
    builder.store(value, _emit_field_address(context, builder, struct, values[0], name))


def emit_element_address(builder: Any, pointer: Pointer, address: Any, index: Any) -> Any:
    """Emit the address of an element."""
    index = builder.sext(index, WORD) if index.type != WORD else index
    return builder.gep(address, [builder.mul(index, WORD(pointer.element.bitwidth // 8))])


@type_callable(operator.add)
def _type_addition(context: Any) -> Any:
    return lambda a, b: a if isinstance(a, Pointer) and isinstance(b, types.Integer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
def _lower_addition(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return emit_element_address(builder, signature.args[0], *values)


def get_element_type(like: Any) -> Any:
    """Return the element type of a pointer or a vector, or the one that a NumPy class names."""
    return like.element if hasattr(like, "element") else from_dtype(np.dtype(str(like.dtype)))


def _emit_pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, BYTE.as_pointer()) if address.type == WORD else address


@primitive
def make_pointer(address: Any, element: Any, lanes: Any = None) -> Any:
    """View an address or a pointer as elements of a type, `lanes` at a time or as scalars."""
    pointer = Pointer(get_element_type(element), 0 if lanes is None else lanes.literal_value)
    return pointer, lambda context, builder, value, *_: _emit_pointer(builder, value)


@primitive
def offset_pointer(address: Any, offset: Any) -> Any:
    """Advance a pointer by a number of bytes."""
    return address, lambda context, builder, value, step: builder.gep(value, [step])


@primitive
def to_address(value: Any) -> Any:
    """Convert a pointer or a struct to an integer, which is 0 for an omitted field."""
    return types.int64, lambda context, builder, value: builder.ptrtoint(value, WORD)


@primitive
def cast_like(address: Any, like: Any) -> Any:
    """View an address as a struct or a pointer of the same type as `like`."""
    return like, lambda context, builder, value, _: _emit_pointer(builder, value)


@primitive
def allocate_stack(count: Any, element: Any, lanes: Any = None) -> Any:
    """Reserve a constant count of uninitialized elements, until the function returns."""
    pointer = Pointer(get_element_type(element), 0 if lanes is None else lanes.literal_value)

    def emit_code(context: Any, builder: Any, *_: Any) -> Any:
        size = count.literal_value * pointer.element.bitwidth // 8
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(BYTE, size))
        memory.align = LINE_BYTES
        return builder.bitcast(memory, BYTE.as_pointer())

    return pointer, emit_code


@primitive
def prefetch_line(address: Any, non_temporal: Any = None) -> Any:
    """Start loading a cache line. Any address is safe."""

    def emit_code(context: Any, builder: Any, value: Any, *_: Any) -> None:
        hints = INT32(0), INT32(3 if non_temporal is None else 0), INT32(1)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), _emit_pointer(builder, value), *hints)

    return types.none, emit_code


@primitive
def invoke_callback(function: Any, *arguments: Any) -> Any:
    """Call the callback at an address."""

    def emit_code(context: Any, builder: Any, target: Any, *values: Any) -> Any:
        function_type = ir.FunctionType(WORD, [value.type for value in values])
        return builder.call(builder.inttoptr(target, function_type.as_pointer()), values)

    return types.int64, emit_code


@primitive
def call_c_function(name: Any, result: Any, *arguments: Any) -> Any:
    """Call a function of the process by its literal name. `result` is a NumPy class."""
    result_type = get_element_type(result)

    def emit_code(context: Any, builder: Any, _: Any, __: Any, *values: Any) -> Any:
        return emit_call(builder, name.literal_value, context.get_value_type(result_type), *values)

    return result_type, emit_code
