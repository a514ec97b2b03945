"""Vectors of one cache line (16 float32 or 8 float64) for use inside kernels.

LLVM's own vectoriser does poorly on loops as short as one row of class scores, and cannot keep
accumulators in registers across a sparse row. These vectors are plain LLVM types: a host without
AVX-512 runs each as two or four narrower ones. They support ``+ - * /``, also with a scalar.
Offsets count elements from the start of a C-contiguous array, whatever its shape.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper

VECTOR_BYTES = 64
_INT32 = ir.IntType(32)


def padded_width(count: int, dtype: DTypeLike) -> int:
    """The least whole number of vectors that holds ``count`` elements, in elements."""
    per_vector = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-count // per_vector) * per_vector


def _address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Floats:
    """Zeros whose rows are padded to whole vectors, and start on a cache line."""
    width = padded_width(n_columns, dtype)
    size = n_rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -_address_of(raw) % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(n_rows, width)


def padded_copy(matrix: Floats, dtype: DTypeLike) -> Floats:
    """``matrix`` in the layout of :func:`padded_zeros`."""
    padded = padded_zeros(matrix.shape[0], matrix.shape[1], dtype)
    padded[:, : matrix.shape[1]] = matrix
    return padded


def padded(matrix: Floats) -> Floats:
    """The padded array whose leading columns are ``matrix``; a copy only if there is none."""
    raw, (n_rows, n_columns) = matrix.base, matrix.shape
    width = padded_width(n_columns, matrix.dtype)
    row_bytes = width * matrix.itemsize
    if (
        isinstance(raw, np.ndarray)
        and raw.shape == (n_rows * row_bytes + VECTOR_BYTES,)
        and matrix.strides == (row_bytes, matrix.itemsize)
        and (start := _address_of(matrix) - _address_of(raw)) == -_address_of(raw) % VECTOR_BYTES
    ):
        return raw[start : start + n_rows * row_bytes].view(matrix.dtype).reshape(n_rows, width)
    return padded_copy(matrix, matrix.dtype)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of ``dtype``."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    """Call the LLVM intrinsic ``name`` for the vector type of the last argument."""
    vector = arguments[-1].type
    bits = 32 if isinstance(vector.element, ir.FloatType) else 64
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{vector.count}f{bits}"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, arguments, **flags)


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, count), None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def lanes(_: Any, array: Any) -> Any:
    """How many elements of ``array`` one vector holds."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at ``offset``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, pointee), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def load_as(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """:func:`load`, converted to the element type of the array ``like``."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.count)
        inner = types.void(array, types.intp)
        found = builder.load(_address(context, builder, inner, arguments[1:], stored), align=1)
        if array.dtype == like.dtype:
            return found
        convert = builder.fpext if like.dtype > array.dtype else builder.fptrunc
        return convert(found, context.get_value_type(vector))

    return vector(like, array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write ``vector`` at ``offset``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic  # type: ignore[untyped-decorator]
def store_as(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """:func:`store` a float64 vector, rounded to the element type of ``array``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.count)
        value = builder.fptrunc(arguments[2], stored)
        builder.store(value, _address(context, builder, signature, arguments, stored), align=1)

    return types.void(array, types.intp, Vector(types.float64)), generate


@intrinsic  # type: ignore[untyped-decorator]
def item(_: Any, array: Any, offset: Any) -> Any:
    """The element at ``offset``, without the test for a negative index that ``[]`` makes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(array.dtype)
        return builder.load(_address(context, builder, signature, arguments, pointee), align=1)

    return array.dtype(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Set the element that :func:`item` reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, array.dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def narrowed(_: Any, matrix: Any, width: Any) -> Any:
    """The start of a matrix's memory, as the same number of shorter rows. A reshape costs 30 ns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(matrix)(context, builder, arguments[0])
        view.shape = builder.insert_value(view.shape, arguments[1], 1)
        view.strides = builder.insert_value(
            view.strides, builder.mul(arguments[1], view.itemsize), 0
        )
        view.nitems = builder.mul(builder.extract_value(view.shape, 0), arguments[1])
        return view._getvalue()

    return matrix(matrix, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at ``offset``. An offset past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])  # read, L2, data

    return types.void(array, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """``scalar`` in every lane of a vector with the element type of the array ``like``."""
    vector = Vector(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[1], signature.args[1], vector)

    return vector(like, scalar), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        element = arguments[0].type.element
        name = "vector.reduce.fadd"
        return call_llvm(builder, name, element, element(-0.0), *arguments, fastmath=("reassoc",))

    return vector.dtype(vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane_max(_: Any, vector: Any) -> Any:
    """The largest lane of a vector that holds no NaN."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        element = arguments[0].type.element
        return call_llvm(builder, "vector.reduce.fmax", element, *arguments, fastmath=("nnan",))

    return vector.dtype(vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane_bits(_: Any, vector: Any) -> Any:
    """An integer with one bit for each lane, which is set if the lane is not zero."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        mask = builder.fcmp_unordered("!=", arguments[0], ir.Constant(arguments[0].type, None))
        return builder.zext(builder.bitcast(mask, ir.IntType(vector.count)), ir.IntType(64))

    return types.int64(vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@helper
def any_lane(vector: Any) -> bool:
    return lane_bits(vector) != 0


def _lane_filler(comparison: str) -> Any:
    def fill(_: Any, vector: Any, lane: Any, scalar: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            numbers = ir.Constant(ir.VectorType(_INT32, vector.count), list(range(vector.count)))
            chosen = broadcast(builder, builder.trunc(arguments[1], _INT32), vector.count)
            filler = _as_vector(context, builder, arguments[2], signature.args[2], vector)
            mask = builder.icmp_signed(comparison, numbers, chosen)
            return builder.select(mask, filler, arguments[0])

        return vector(vector, types.int64, scalar), generate

    return intrinsic(fill)


# fill_lane(vector, lane, scalar) sets one lane, fill_from that lane and all later ones. The lane
# may lie outside the vector, so a loop over a row can pass "class minus offset" each time.
fill_lane = _lane_filler("==")
fill_from = _lane_filler(">=")


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair of lanes."""
    return np.maximum(left, right)


def minimum(left: Any, right: Any) -> Any:
    """The smaller of each pair of lanes."""
    return np.minimum(left, right)


def exceeds(left: Any, right: Any) -> Any:
    """1 in the lanes where ``left`` is the larger, and 0 in the others."""
    return 1.0 * (left > right)


def _define(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def typer(left: Any, right: Any) -> Vector | None:
        for vector, other in ((left, right), (right, left)):
            if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)):
                return vector
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (
            _as_vector(context, builder, value, kind, signature.return_type)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        return emit(builder, left, right)

    type_callable(function)(lambda _context: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(generate)


def _arithmetic(instruction: str) -> Callable[[Any, Any, Any], Any]:
    # "contract" lets a product and a sum fuse into one instruction.
    return lambda builder, left, right: getattr(builder, instruction)(
        left, right, flags=("contract",)
    )


_define(operator.add, _arithmetic("fadd"))
_define(operator.iadd, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(exceeds, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))
