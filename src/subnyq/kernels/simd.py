"""Explicit SIMD vectors for Numba.

The solvers' loops are a few registers long, too short for the automatic vectoriser. Here a vector
is a Numba value that holds one register of floats, and LLVM maps it to whatever the processor has.
Nothing is bounds-checked: `load` and `store` are for the padded matrices of `kernels.padded`.

Numba's cache doesn't see edits to this file from other files: delete `__pycache__` after one.
"""

# mypy: allow-untyped-calls

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32


class Vector(types.Type):
    """The Numba type of one register of `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function for compiled code. Callers leave out the first argument, Numba's own."""
    return cast(Callable[..., Any], intrinsic(definition))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point at the vector that starts at matrix[row, column], the first three arguments."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(pointer, context.get_value_type(Vector(kind.dtype)).as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: Any, *freedoms: str) -> Any:
    """Call the LLVM intrinsic `name` for the vector type of the last argument."""
    vector = arguments[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, fastmath=freedoms)


@_instruction
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements fill a vector, as a compile-time constant."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@_instruction
def opaque(_: Any, number: Any) -> Any:
    """An index that is not negative, unchanged but hidden from the optimiser."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.asm(kind, "", "=r,0", arguments, side_effect=True)

    return types.uintp(types.intp), generate


@_instruction
def overlapping(_: Any, vector: Any, rows: Any, columns: Any, step: Any) -> Any:
    """A view whose rows start `step` apart. Unlike `as_strided`, it counts no reference."""
    view = vector.copy(ndim=2, layout="A")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(vector)(context, builder, arguments[0])
        size = context.get_constant(types.intp, vector.dtype.bitwidth // 8)
        strides = builder.mul(arguments[3], size), size
        matrix = context.make_array(view)(context, builder)
        context.populate_array(
            matrix,
            data=source.data,
            shape=arguments[1:3],
            strides=strides,
            itemsize=size,
            meminfo=None,
        )
        return matrix._getvalue()

    return view(vector, types.intp, types.intp, types.intp), generate


@_instruction
def lane_numbers(_: Any, like: Any) -> Any:
    """The vector 0, 1, 2, ... in the precision of the array `like`."""
    vector = Vector(like.dtype)
    numbers = [float(lane) for lane in range(vector.lanes)]
    return vector(like), lambda context, *_: context.get_value_type(vector)(numbers)


@_instruction
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector that starts at matrix[row, column]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Vector(matrix.dtype)(matrix, types.intp, types.intp), generate


@_instruction
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from matrix[row, column] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, Vector(matrix.dtype)), generate


@_instruction
def splat(_: Any, value: Any, like: Any) -> Any:
    """A vector with `value` in every lane, in the precision of the array `like`."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        blank = context.get_value_type(vector)(ir.Undefined)
        first = builder.insert_element(blank, arguments[0], cgutils.int32_t(0))
        lane_zero = ir.VectorType(cgutils.int32_t, vector.lanes)(None)
        return builder.shuffle_vector(first, blank, lane_zero)

    return vector(like.dtype, like), generate


@_instruction
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, fused where the processor can."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "fmuladd", arguments[0].type, arguments)

    return left(left, left, left), generate


@_instruction
def magnitude(_: Any, vector: Any) -> Any:
    """The absolute value of each lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "fabs", arguments[0].type, arguments)

    return vector(vector), generate


@_instruction
def select(_: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    """In each lane, `if_greater` where left > right, else `otherwise`."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(left, left, left, left), generate


@_instruction
def largest(_: Any, vector: Any) -> Any:
    """The largest lane."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", arguments[0].type.element, arguments, "nnan")

    return vector.dtype(vector), generate


@_instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in float64."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values = builder.fpext(arguments[0], ir.VectorType(ir.DoubleType(), vector.lanes))
        zero = ir.DoubleType()(0)
        return _call(builder, "vector.reduce.fadd", zero.type, [zero, values], "reassoc")

    return types.float64(vector), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        return left if isinstance(left, Vector) and left == right else None

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, Vector, Vector)(
        lambda _, builder, __, arguments: getattr(builder, instruction)(*arguments)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
