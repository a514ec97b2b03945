"""Matrix products inside kernels, in tiles that stay in registers.

BLAS repacks its operands at every call. With a few rows or a few classes that costs as much as the
product, and it cannot be called between two row steps. These products read operands where they lie.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper, subroutine
from manyclass._numerics.simd import (
    Vector,
    broadcast,
    call_llvm,
    item,
    lanes,
    load,
    load_as,
    put,
    splat,
    store,
)


def _tile_shape(context: Any) -> tuple[int, int]:
    """The most rows and vectors. A host without AVX-512 has registers for a sixth of the sums."""
    return (8, 3) if "+avx512f" in context.codegen().magic_tuple()[2] else (4, 1)


@intrinsic  # type: ignore[untyped-decorator]
def _tile_limits(_: Any) -> Any:
    kind = types.UniTuple(types.intp, 2)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        sizes = [context.get_constant(types.intp, size) for size in _tile_shape(context)]
        return context.make_tuple(builder, kind, sizes)

    return kind(), generate


def _emit_tile(builder: Any, vector: Any, shape: tuple[int, int], operands: Any) -> None:
    """Rows past the last one repeat it, and so store the same sums in the same place."""
    left, row_stride, step, n_rows, right, right_stride, depth, out, out_stride, keep = operands
    whole = n_rows.type

    def vectors(start: Any) -> list[Any]:
        places = (builder.gep(start, [whole(v * vector.count)]) for v in range(shape[1]))
        return [builder.bitcast(place, vector.as_pointer()) for place in places]

    last = builder.sub(n_rows, whole(1))
    rows = [
        builder.select(builder.icmp_signed("<", whole(i), last), whole(i), last)
        for i in range(shape[0])
    ]
    offsets = [builder.mul(row, row_stride) for row in rows]
    targets = [
        at for row in rows for at in vectors(builder.gep(out, [builder.mul(row, out_stride)]))
    ]
    sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in targets]
    with builder.if_then(keep):
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(target, align=1), total)
    with cgutils.for_range(builder, depth) as loop:
        line = vectors(builder.gep(right, [builder.mul(loop.index, right_stride)]))
        line = [builder.load(at, align=1) for at in line]
        column = builder.gep(left, [builder.mul(loop.index, step)])
        for i, offset in enumerate(offsets):
            x = builder.load(builder.gep(column, [offset]), align=1)
            x = broadcast(builder, x, vector.count)
            for w, total in zip(line, sums[i * shape[1] :], strict=False):
                builder.store(
                    call_llvm(builder, "fmuladd", vector, x, w, builder.load(total)), total
                )
    for target, total in zip(targets, sums, strict=True):
        builder.store(builder.load(total), target, align=1)


def _tile_function(module: Any, vector: Any, shape: tuple[int, int], operands: Any) -> Any:
    """A small function: if it were inlined and unrolled, its set-up would outweigh its work."""
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    function = ir.Function(module, kind, module.get_unique_name("tile"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optsize")
    builder = ir.IRBuilder(function.append_basic_block())
    _emit_tile(builder, vector, shape, function.args)
    builder.ret_void()
    return function


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_: Any, left: Any, right: Any, out: Any, n_vectors: Any) -> Any:
    """Each operand is a tuple: an array, an offset, and what :func:`_emit_tile` names."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flat = []
        for kind, packed in zip(signature.args[:3], arguments, strict=False):
            array, offset, *rest = cgutils.unpack_tuple(builder, packed)
            data = context.make_array(kind[0])(context, builder, array).data
            flat += [builder.gep(data, [offset]), *rest]
        vector, (n_rows, most) = context.get_value_type(Vector(out[0].dtype)), _tile_shape(context)
        for count in range(1, most + 1):
            with builder.if_then(builder.icmp_signed("==", arguments[3], arguments[3].type(count))):
                builder.call(_tile_function(builder.module, vector, (n_rows, count), flat), flat)

    return types.void(left, right, out, types.intp), generate


@subroutine
def multiply(
    left: tuple[Floats, int, int, int],
    sizes: tuple[int, int, int],
    right: Floats,
    out: Floats,
    first: int,
    keep: bool,
) -> None:
    """``out[first : first + m, :width]`` = ``A @ right[:depth, :width]``, plus itself if kept.

    ``sizes`` is (m, depth, width), the last in whole vectors. With ``left`` as (array, offset, a,
    b), A[i, k] lies at offset + i a + k b, so A may be a transpose.
    The larger of ``right`` and ``out`` is passed over only once.
    """
    array, offset, row_stride, step = left
    m, depth, width = sizes
    most_rows, most_vectors = _tile_limits()
    strip = most_vectors * lanes(out)
    reach = strip if depth > m else width
    for start in range(0, width, reach):
        for i in range(0, m, most_rows):
            for j in range(start, min(start + reach, width), strip):
                _tile(
                    (array, offset + i * row_stride, row_stride, step, m - i),
                    (right, j, right.shape[1], depth),
                    (out, (first + i) * out.shape[1] + j, out.shape[1], keep),
                    min(strip, width - j) // lanes(out),
                )


@intrinsic  # type: ignore[untyped-decorator]
def _store_sums(_: Any, out: Any, place: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Store four vectors' sums side by side. Folding them together takes a third of the steps."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        def fold(left: Any, right: Any, size: int) -> Any:
            """Add the halves of each run of ``size`` lanes, in both vectors laid end to end."""
            count = left.type.count * (1 if right is None else 2)
            right = ir.Constant(left.type, None) if right is None else right
            low = [lane for lane in range(count) if lane % size < size // 2]
            picks = (low, [lane + size // 2 for lane in low])
            masks = (ir.Constant(ir.VectorType(ir.IntType(32), len(low)), pick) for pick in picks)
            return builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        size = a.count
        pairs = [fold(arguments[at], arguments[at + 1], size) for at in (2, 4)]
        sums = fold(pairs[0], pairs[1], size // 2)
        while sums.type.count > 4:
            sums = fold(sums, None, sums.type.count // 4)
        data = context.make_array(out)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), sums.type.as_pointer())
        builder.store(sums, address, align=1)

    return types.void(out, types.intp, a, b, c, d), generate


@helper
def four_dots(
    one: Floats, at: int, many: Floats, rows: tuple[int, int, int, int], out: Floats, place: int
) -> None:
    """Put at ``out[place:]`` the products of ``one[at:]`` with four padded rows of ``many``."""
    width = many.shape[1]
    a = b = c = d = splat(many, 0.0)
    for k in range(0, width, lanes(many)):
        x = load(one, at + k)
        a += x * load(many, rows[0] * width + k)
        b += x * load(many, rows[1] * width + k)
        c += x * load(many, rows[2] * width + k)
        d += x * load(many, rows[3] * width + k)
    _store_sums(out, place, a, b, c, d)


@helper
def copy_run(source: Floats, start: int, count: int, out: Floats, at: int) -> None:
    """Copy ``count`` elements, in any precision. The last vector overlaps the one before it."""
    step = lanes(out)
    if count < step:
        for k in range(count):
            put(out, at + k, item(source, start + k))
        return
    for k in range(0, count, step):
        k = min(k, count - step)
        store(out, at + k, load_as(out, source, start + k))
