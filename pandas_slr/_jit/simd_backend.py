"""The Numba type of the vectors of `simd.py`, and the LLVM instructions for its operations."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from . import simd, vectorization
from .simd import SIMD_LANE_COUNT

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SHUFFLE_MASK = ir.VectorType(_INT32, SIMD_LANE_COUNT)
_ALIGNMENT = _INT32(8)  # of a float64 array, in bytes
_VECTOR_BYTES = 8 * SIMD_LANE_COUNT
_SUFFIX = f"v{SIMD_LANE_COUNT}"  # of a vector type in the name of an intrinsic
# The names of the IRBuilder methods for floats and for integers.
_ARITHMETIC = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", ""),
    operator.and_: ("", "and_"),
    operator.or_: ("", "or_"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ge: ">=",
    operator.gt: ">",
}


class VectorType(types.Type):  # type: ignore[misc]
    """`SIMD_LANE_COUNT` values of `dtype`, which is float64, int64 or boolean."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"pandas_slr.Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, SIMD_LANE_COUNT))


_FLOATS, _INTEGERS, _MASK = map(VectorType, (types.float64, types.int64, types.boolean))


def _register(function: Any, infer_type: Callable[..., Any], emit: Any, *patterns: Any) -> None:
    """Implement `function` by `emit` for the argument types that match one of `patterns`."""

    @infer_global(function)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, kwargs: Any) -> Any:
            for pattern in patterns:
                if len(args) == len(pattern) and all(map(isinstance, args, pattern)):
                    return infer_type(*args)(*map(types.unliteral, args))
            return None

    for pattern in patterns:
        lower_builtin(function, *pattern)(emit)


def _promote(*operands: Any) -> VectorType:
    """Return the common vector type of `operands`, which are types of vectors or scalars."""
    if any(operand in (_FLOATS, types.float64) for operand in operands):
        return _FLOATS
    return _MASK if _MASK in operands else _INTEGERS


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, SIMD_LANE_COUNT)(ir.Undefined)
    first_lane = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first_lane, empty, _SHUFFLE_MASK(None))


def _cast(context: Any, builder: Any, target: VectorType, source: Any, value: Any) -> Any:
    """Convert `value`, a scalar or vector of type `source`, to the vector type `target`."""
    if not isinstance(source, VectorType):
        return _broadcast(builder, context.cast(builder, value, source, target.dtype))
    return value if source == target else builder.sitofp(value, context.get_value_type(target))


def _emit_operator(function: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    common = _promote(*signature.args)
    operands = map(partial(_cast, context, builder, common), signature.args, args)
    if function in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[function][common != _FLOATS])(*operands)
    compare = builder.fcmp_ordered if common == _FLOATS else builder.icmp_signed
    return compare(_COMPARISONS[function], *operands)


def _emit_where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    cast = partial(_cast, context, builder, signature.return_type)
    return builder.select(args[0], *map(cast, signature.args[1:], args[1:]))


def _emit_any(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_llvm(builder, f"vector.reduce.or.{_SUFFIX}i1", ir.IntType(1), *args)


def _emit_abs(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _call_llvm(builder, f"fabs.{_SUFFIX}f64", args[0].type, *args)


def _call_llvm(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name` with `args`."""
    prototype = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", fnty=prototype), args)


def _get_array(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """Return the structure of the C-contiguous array `args[position]`."""
    return context.make_array(signature.args[position])(context, builder, args[position])


def _emit_load_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = _get_array(context, builder, signature, args, 0)
    result = context.get_value_type(signature.return_type)(ir.Undefined)
    last = builder.sub(array.nitems, _INT64(1))
    for lane in range(SIMD_LANE_COUNT):
        index = _call_llvm(builder, "smin.i64", _INT64, builder.add(args[1], _INT64(lane)), last)
        element = builder.load(builder.gep(array.data, [index]))
        result = builder.insert_element(result, element, _INT32(lane))
    return result


def _emit_view_buffer(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    address = builder.ptrtoint(_get_array(context, builder, signature, args, position).data, _INT64)
    aligned = builder.and_(builder.add(address, _INT64(_VECTOR_BYTES - 1)), _INT64(-_VECTOR_BYTES))
    return builder.inttoptr(aligned, context.get_value_type(signature.return_type))


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose the square matrix `vectors`, by swapping off-diagonal blocks of each size."""
    lanes, size = range(SIMD_LANE_COUNT), 1
    while size < SIMD_LANE_COUNT:
        lower = [lane + SIMD_LANE_COUNT - size if lane & size else lane for lane in lanes]
        masks = _SHUFFLE_MASK(lower), _SHUFFLE_MASK([index + size for index in lower])
        vectors = [
            builder.shuffle_vector(vectors[i & ~size], vectors[i | size], masks[bool(i & size)])
            for i in lanes
        ]
        size *= 2
    return vectors


@contextmanager
def _iterate_squares(
    builder: Any, start: Any, low: Any, high: Any, count: Any
) -> Iterator[tuple[list[Any], list[Any], list[Any]]]:
    """Emit a loop over `range(count)` in steps of `SIMD_LANE_COUNT`.

    Yield the steps' indices j, and each lane's first array index (from `start`) and mask of
    `low <= j < high`.
    """
    lanes = range(SIMD_LANE_COUNT)
    starts, lows, highs = (
        [builder.extract_element(vector, _INT32(lane)) for lane in lanes]
        for vector in (start, low, high)
    )
    with cgutils.for_range_slice(builder, _INT64(0), count, _INT64(SIMD_LANE_COUNT)) as (first, _):
        j = builder.add(_broadcast(builder, first), start.type(list(lanes)))
        masks = [
            builder.and_(
                builder.icmp_signed("<=", _broadcast(builder, lane_low), j),
                builder.icmp_signed("<", j, _broadcast(builder, lane_high)),
            )
            for lane_low, lane_high in zip(lows, highs, strict=True)
        ]
        steps = [builder.add(first, _INT64(step)) for step in lanes]
        yield steps, [builder.add(lane_start, first) for lane_start in starts], masks


def _emit_load_transposed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = _get_array(context, builder, signature, args, 0).data
    target = _emit_view_buffer(context, builder, signature, args, 5)
    missing = context.get_value_type(_FLOATS)(math.nan)
    with _iterate_squares(builder, *args[1:5]) as (steps, indices, masks):
        load = partial(_call_llvm, builder, f"masked.load.{_SUFFIX}f64.p0", missing.type)
        vectors = [
            load(builder.gep(data, [index]), _ALIGNMENT, mask, missing)
            for index, mask in zip(indices, masks, strict=True)
        ]
        for step, vector in zip(steps, _transpose(builder, vectors), strict=True):
            builder.store(vector, builder.gep(target, [step]))
    return target


def _emit_store_transposed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    out, (_, start, high, count, items) = _get_array(context, builder, signature, args, 0), args
    store = partial(_call_llvm, builder, f"masked.store.{_SUFFIX}f64.p0", ir.VoidType())
    field_count, row_length = (
        _INT64(len(signature.args[4].dtype)),
        builder.extract_value(out.shape, 1),
    )
    with (
        cgutils.for_range(builder, field_count) as field,
        _iterate_squares(builder, start, start.type(None), high, count) as (steps, indices, masks),
    ):
        row = builder.gep(out.data, [builder.mul(field.index, row_length)])
        vectors = [builder.load(builder.gep(items, [step, field.index])) for step in steps]
        for index, mask, vector in zip(indices, masks, _transpose(builder, vectors), strict=True):
            store(vector, builder.gep(row, [index]), _ALIGNMENT, mask)
    return context.get_dummy_value()


_OPERANDS = VectorType, types.Number, types.Boolean
for _function in (*_ARITHMETIC, *_COMPARISONS):
    _register(
        _function,
        _promote if _function in _ARITHMETIC else lambda *operands: _MASK,
        partial(_emit_operator, _function),
        *(pair for pair in itertools.product(_OPERANDS, repeat=2) if VectorType in pair),
    )
_register(
    vectorization.where,
    lambda mask, *branches: _promote(*branches),
    _emit_where,
    *itertools.product([VectorType], _OPERANDS, _OPERANDS),
)
_register(operator.invert, _promote, lambda _, builder, __, args: builder.not_(*args), [VectorType])
_register(abs, _promote, _emit_abs, [VectorType])
_register(vectorization.is_any_true, lambda mask: types.boolean, _emit_any, [VectorType])
_register(simd.get_lane_count, lambda: types.int64, lambda *_: _INT64(SIMD_LANE_COUNT), [])
_register(simd.load_lanes, lambda *_: _INTEGERS, _emit_load_lanes, [types.Array, types.Integer])
_register(
    simd.view_buffer,
    lambda buffer, prototype: types.CPointer(prototype),
    partial(_emit_view_buffer, position=0),
    [types.Array, types.BaseTuple],
)
_register(
    simd.load_transposed,
    lambda *_: types.CPointer(_FLOATS),
    _emit_load_transposed,
    [types.Array, VectorType, VectorType, VectorType, types.Integer, types.Array],
)
_register(
    simd.store_transposed,
    lambda *_: types.none,
    _emit_store_transposed,
    [types.Array, VectorType, VectorType, types.Integer, types.CPointer],
)
