"""A SIMD vector type for Numba, on portable LLVM vectors.

Vectors take Python's operators, and a scalar operand is repeated across the lanes. A vector may
span several registers: LLVM splits it, which unrolls the loop that uses it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastnb.kernels.pointers import (
    INT32,
    WORD,
    Pointer,
    emit_call,
    emit_element_address,
    get_element_type,
    primitive,
)
from fastnb.runtime import cpu

BIT = ir.IntType(1)
_PAGE_BYTES = 4096  # the smallest


class Vector(types.Type):
    """`lanes` numbers, or the outcomes of as many comparisons."""

    def __init__(self, element: Any, lanes: int) -> None:
        # LLVM takes other lengths apart lane by lane, so loads and stores pad and trim them.
        self.element, self.lanes = element, 1 << (lanes - 1).bit_length()
        super().__init__(f"Vector({element}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        element = manager.lookup(numba_type.element).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element, numba_type.lanes))


def _is_float(numba_type: Any) -> bool:
    return isinstance(numba_type.element, types.Float)


def _format_suffix(numba_type: Vector) -> str:
    return (
        f"v{numba_type.lanes}{'f' if _is_float(numba_type) else 'i'}{numba_type.element.bitwidth}"
    )


def _make_constant(values: Any, element: Any = INT32) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = ir.Constant(ir.VectorType(scalar.type, 1), None)
    single = builder.insert_element(single, scalar, INT32(0))
    return builder.shuffle_vector(single, single, _make_constant([0] * lanes))


def _emit_int64_conversion(builder: Any, value: Any, lanes: int) -> Any:
    """AVX2 has no such conversion, and LLVM's expansion goes lane by lane."""
    doubles = ir.VectorType(ir.DoubleType(), lanes)
    high = builder.trunc(
        builder.lshr(value, _make_constant([32] * lanes, WORD)), ir.VectorType(INT32, lanes)
    )
    high = builder.fmul(builder.sitofp(high, doubles), doubles([2.0**32] * lanes))
    low = builder.and_(value, _make_constant([2**32 - 1] * lanes, WORD))
    low = builder.bitcast(builder.or_(low, _make_constant([0x433 << 52] * lanes, WORD)), doubles)
    return builder.fadd(high, builder.fsub(low, doubles([2.0**52] * lanes)))


def emit_conversion(
    context: Any, builder: Any, value: Any, source_type: Any, target_type: Vector
) -> Any:
    """Emit a scalar, or a vector with as many lanes, as a vector of `target_type`."""
    if not isinstance(source_type, Vector):
        return _emit_splat(
            builder,
            context.cast(builder, value, source_type, target_type.element),
            target_type.lanes,
        )
    old, new, result = source_type.element, target_type.element, context.get_value_type(target_type)
    if value.type == result:
        return value
    if _is_float(source_type) and _is_float(target_type):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, result)
    if _is_float(source_type):
        return builder.fptosi(value, result)
    if not _is_float(target_type):
        widen = builder.sext if old.signed else builder.zext
        return (widen if new.bitwidth > old.bitwidth else builder.trunc)(value, result)
    if (
        (old, new) == (types.int64, types.float64)
        and cpu.has_feature("avx")
        and not cpu.has_feature("avx512dq")
    ):
        return _emit_int64_conversion(builder, value, target_type.lanes)
    return (builder.sitofp if old.signed else builder.uitofp)(value, result)


def _find_vector_type(*numba_types: Any) -> Any:
    return next((numba_type for numba_type in numba_types if isinstance(numba_type, Vector)), None)


def _emit_conversions(context: Any, builder: Any, values: Any, numba_types: Any) -> list[Any]:
    target_type = _find_vector_type(*numba_types)
    return [
        emit_conversion(context, builder, v, n_classes, target_type)
        for v, n_classes in zip(values, numba_types, strict=True)
    ]


def _define_operator(function: Any, for_floats: str, for_integers: str) -> None:
    compares = not for_floats.isalpha()

    def result(a: Any, b: Any) -> Any:
        numba_type = _find_vector_type(a, b)
        return Vector(types.boolean, numba_type.lanes) if numba_type and compares else numba_type

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numba_type = _find_vector_type(*signature.args)
        a, b = _emit_conversions(context, builder, values, signature.args)
        if for_integers == "ashr" and not numba_type.element.signed:
            return builder.lshr(a, b)
        if not compares:
            return getattr(builder, for_floats if _is_float(numba_type) else for_integers)(a, b)
        if _is_float(numba_type):
            compare = builder.fcmp_unordered if for_floats == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if numba_type.element.signed else builder.icmp_unsigned
        return compare(for_floats, a, b)

    type_callable(function)(lambda context: result)
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(lower)


for _name, _for_floats, _for_integers in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", "sdiv"),
    ("and", "none", "and_"),
    ("or", "none", "or_"),
    ("xor", "none", "xor"),
    ("lshift", "none", "shl"),
    ("rshift", "none", "ashr"),
):
    _define_operator(getattr(operator, f"__{_name}__"), _for_floats, _for_integers)
    _define_operator(getattr(operator, f"__i{_name}__"), _for_floats, _for_integers)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _sign, _sign)


@type_callable(operator.neg)
def _type_negative(context: Any) -> Any:
    return lambda a: _find_vector_type(a)


@lower_builtin(operator.neg, Vector)
def _lower_negative(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fneg(values[0])


def _get_item_type(numba_type: Pointer) -> Any:
    return Vector(numba_type.element, numba_type.lanes) if numba_type.lanes else numba_type.element


def _emit_lane_mask(builder: Any, count: Any, lanes: int) -> Any:
    most = builder.select(builder.icmp_signed("<", count, WORD(lanes)), count, WORD(lanes))
    limit = _emit_splat(builder, builder.trunc(most, INT32), lanes)
    return builder.icmp_signed("<", _make_constant(range(lanes)), limit)


def _emit_load(
    context: Any, builder: Any, numba_type: Pointer, address: Any, count: Any = None
) -> Any:
    item = context.get_value_type(_get_item_type(numba_type))
    if numba_type.lanes and numba_type.lanes < item.count:
        stored = ir.VectorType(item.element, numba_type.lanes)
        value = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        padded = _make_constant(min(lane, numba_type.lanes) for lane in range(item.count))
        return builder.shuffle_vector(value, stored(None), padded)
    address = builder.bitcast(address, item.as_pointer())
    if count is None:
        return builder.load(address, align=1)
    name = f"llvm.masked.load.{_format_suffix(_get_item_type(numba_type))}.p0"
    mask = _emit_lane_mask(builder, count, numba_type.lanes)
    if numba_type.element.bitwidth >= 32 or cpu.has_feature("avx512bw"):
        return emit_call(builder, name, item, address, INT32(1), mask, item(None))
    # LLVM would branch on each lane. A whole vector is readable if it ends in its first page.
    offset = builder.and_(builder.ptrtoint(address, WORD), WORD(_PAGE_BYTES - 1))
    size = item.count * numba_type.element.bitwidth // 8
    is_readable = builder.and_(
        builder.icmp_signed("<=", offset, WORD(_PAGE_BYTES - size)),
        builder.icmp_signed(">", count, WORD(0)),
    )
    with builder.goto_entry_block():
        result = builder.alloca(item)
    with builder.if_else(is_readable, likely=True) as (whole, by_lane):
        with whole:
            builder.store(builder.select(mask, builder.load(address, align=1), item(None)), result)
        with by_lane:
            builder.store(
                emit_call(builder, name, item, address, INT32(1), mask, item(None)), result
            )
    return builder.load(result)


def _emit_store(
    context: Any, builder: Any, numba_type: Pointer, address: Any, value: Any, source_type: Any
) -> None:
    if numba_type.lanes:
        value = emit_conversion(context, builder, value, source_type, _get_item_type(numba_type))
        value = builder.shuffle_vector(value, value, _make_constant(range(numba_type.lanes)))
    else:
        value = context.cast(builder, value, source_type, numba_type.element)
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda numba_type, index: (
        _get_item_type(numba_type) if isinstance(numba_type, Pointer) else None
    )


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _lower_getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    numba_type = signature.args[0]
    return _emit_load(
        context, builder, numba_type, emit_element_address(builder, numba_type, *values)
    )


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda numba_type, index, value: types.none if isinstance(numba_type, Pointer) else None


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _lower_setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    numba_type, _, source_type = signature.args
    _emit_store(
        context,
        builder,
        numba_type,
        emit_element_address(builder, numba_type, *values[:2]),
        values[2],
        source_type,
    )
    return context.get_dummy_value()


@primitive
def load_lanes(source: Any, count: Any) -> Any:
    """``source[0]``, reading only `count` lanes and leaving the rest 0; all of them for None."""

    def emit_code(context: Any, builder: Any, address: Any, n: Any) -> Any:
        return _emit_load(context, builder, source, address, None if count is types.none else n)

    return _get_item_type(source), emit_code


@primitive
def mask_first_lanes(like: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""
    mask = Vector(types.boolean, like.lanes)
    return mask, lambda context, builder, _, n: _emit_lane_mask(builder, n, like.lanes)


@primitive
def count_lanes(like: Any) -> Any:
    """The lane count of a vector or a pointer."""
    return types.int64, lambda context, builder, _: WORD(like.lanes)


@primitive
def fill_lanes(like: Any, value: Any) -> Any:
    """A vector like a given vector, or like a pointer's items, with a value in every lane."""
    numba_type = Vector(like.element, like.lanes)
    return numba_type, lambda context, builder, _, scalar: emit_conversion(
        context, builder, scalar, value, numba_type
    )


@primitive
def convert_lanes(value: Any, element: Any) -> Any:
    """The same numbers in another element type; floats are truncated to integers."""
    numba_type = Vector(get_element_type(element), value.lanes)
    return numba_type, lambda context, builder, v, _: emit_conversion(
        context, builder, v, value, numba_type
    )


@primitive
def reinterpret_bits(value: Any, element: Any) -> Any:
    """The same bits as another element type of the same size."""
    numba_type = Vector(get_element_type(element), value.lanes)
    return numba_type, lambda context, builder, v, _: builder.bitcast(
        v, context.get_value_type(numba_type)
    )


def emit_fma(builder: Any, numba_type: Vector, a: Any, b: Any, c: Any) -> Any:
    """Emit ``a * b + c`` on vectors of one type."""
    return emit_call(builder, f"llvm.fmuladd.{_format_suffix(numba_type)}", a.type, a, b, c)


@primitive
def fma(*numba_types: Any) -> Any:
    """``a * b + c``, in one instruction where the CPU has it."""
    numba_type = _find_vector_type(*numba_types)

    def emit_code(context: Any, builder: Any, *values: Any) -> Any:
        operands = _emit_conversions(context, builder, values, numba_types)
        return emit_fma(builder, numba_type, *operands)

    return numba_type, emit_code


@primitive
def sqrt(x: Any) -> Any:
    """The square root of each lane."""
    name = f"llvm.sqrt.{_format_suffix(x)}"
    return x, lambda context, builder, value: emit_call(builder, name, value.type, value)


@primitive
def sum_lanes(x: Any) -> Any:
    """The sum of all lanes, as a scalar."""

    def emit_code(context: Any, builder: Any, value: Any) -> Any:
        for bit in range(x.lanes.bit_length() - 1):
            mask = _make_constant(lane ^ (x.lanes >> bit + 1) for lane in range(x.lanes))
            other = builder.shuffle_vector(value, value, mask)
            value = (builder.fadd if _is_float(x) else builder.add)(value, other)
        return builder.extract_element(value, INT32(0))

    return x.element, emit_code


@primitive
def where(mask: Any, *numba_types: Any) -> Any:
    """Lanes of the first value where the mask is set, and of the second elsewhere."""

    def emit_code(context: Any, builder: Any, chosen: Any, *values: Any) -> Any:
        return builder.select(chosen, *_emit_conversions(context, builder, values, numba_types))

    return _find_vector_type(*numba_types), emit_code


@primitive
def has_any_lane(mask: Any) -> Any:
    """Whether any lane of a mask is set."""
    name = f"llvm.vector.reduce.or.v{mask.lanes}i1"
    return types.boolean, lambda context, builder, value: emit_call(builder, name, BIT, value)


@primitive
def copy_transposed(
    source: Any, stride: Any, n_lines: Any, count: Any, target: Any, pitch: Any
) -> Any:
    """Transpose a square of lanes x lanes in registers.

    Reads `count` items (all for None) of `n_lines` lines that are `stride` bytes apart, repeating
    the last line to fill the square; or, if `stride` points to offsets, the lines at those from
    `source`. Writes every line in order, `pitch` elements apart.
    """
    lanes, numba_type = target.lanes, _get_item_type(target)

    def emit_code(context: Any, builder: Any, *values: Any) -> None:
        address, step, n, items, out, out_step = values
        if isinstance(stride, Pointer):
            slots = [builder.gep(step, [WORD(8 * line)]) for line in range(lanes)]
            offsets = [_emit_load(context, builder, stride, slot) for slot in slots]
            addresses = [builder.gep(address, [offset]) for offset in offsets]
        else:
            addresses = [address]
            for line in range(1, lanes):
                more = builder.icmp_signed(">", n, WORD(line))
                addresses.append(builder.gep(addresses[-1], [builder.select(more, step, WORD(0))]))
        span = lanes // 2
        if count is types.none and span > 1:  # loading halves replaces the slowest shuffles
            half, lines = Pointer(source.element, span), []
            for offset in (0, span):
                starts = [emit_element_address(builder, half, a, WORD(offset)) for a in addresses]
                halves = [_emit_load(context, builder, half, start) for start in starts]
                for low, high in zip(halves[:span], halves[span:], strict=True):
                    lines.append(builder.shuffle_vector(low, high, _make_constant(range(lanes))))
            span //= 2
        else:
            items = None if count is types.none else items
            lines = [_emit_load(context, builder, source, a, items) for a in addresses]
        lines = [
            emit_conversion(context, builder, line, _get_item_type(source), numba_type)
            for line in lines
        ]
        while span:
            low = _make_constant(i + (lanes - span if i & span else 0) for i in range(lanes))
            high = _make_constant(i + (lanes if i & span else span) for i in range(lanes))
            for i in range(lanes):
                if not i & span:
                    a, b = lines[i], lines[i + span]
                    lines[i] = builder.shuffle_vector(a, b, low)
                    lines[i + span] = builder.shuffle_vector(a, b, high)
            span //= 2
        for value in lines:
            _emit_store(context, builder, target, out, value, numba_type)
            out = emit_element_address(builder, target, out, out_step)

    return types.none, emit_code
