"""The exponential and the logarithm on SIMD vectors, good to a few units in the last place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from manyclass._numerics.simd import call_llvm

# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469057e-4


@dataclass(frozen=True)
class _Format:
    bits: int
    mantissa_bits: int
    exponent_bias: int
    root_half: int  # The bit pattern of 1/sqrt(2).
    exp_terms: int
    log_terms: int
    exp_floor: float  # Far enough above underflow that products stay clear of slow denormals.


_FORMATS = {
    32: _Format(32, 23, 127, 0x3F3504F3, exp_terms=8, log_terms=5, exp_floor=-50.0),
    64: _Format(64, 52, 1023, 0x3FE6A09E667F3BCD, exp_terms=14, log_terms=11, exp_floor=-650.0),
}


class _Emitter:
    """Shorthand for writing vector instructions of one type."""

    def __init__(self, builder: Any, vector_type: Any, bits: int) -> None:
        self.builder = builder
        self.float_type = vector_type
        self.integer_type = ir.VectorType(ir.IntType(bits), vector_type.count)

    def real(self, value: float) -> Any:
        return ir.Constant(self.float_type, [value] * self.float_type.count)

    def integer(self, value: int) -> Any:
        return ir.Constant(self.integer_type, [value] * self.float_type.count)

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        return call_llvm(self.builder, "fmuladd", self.float_type, left, right, addend)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        total = self.real(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.multiply_add(total, x, self.real(coefficient))
        return total


@intrinsic  # type: ignore[untyped-decorator]
def exp_nonpositive(_: Any, vector: Any) -> Any:
    """e^x for x <= 0; exactly 0 below -50 (float32) or -650 (float64), minus infinity included."""
    form = _FORMATS[vector.dtype.bitwidth]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        emit = _Emitter(builder, x.type, form.bits)
        # Adding this rounds x / ln 2 to an integer, and leaves the biased exponent in the low bits.
        rounder = emit.real(1.5 * 2.0**form.mantissa_bits + form.exponent_bias)
        rounded = emit.multiply_add(x, emit.real(1 / math.log(2)), rounder)
        exponent = builder.fsub(rounded, rounder)
        rest = emit.multiply_add(exponent, emit.real(-_LN2_HIGH), x)
        rest = emit.multiply_add(exponent, emit.real(-_LN2_LOW), rest)
        series = emit.polynomial(rest, [1 / math.factorial(k) for k in range(form.exp_terms)])
        bits = builder.bitcast(rounded, emit.integer_type)
        power = builder.bitcast(builder.shl(bits, emit.integer(form.mantissa_bits)), x.type)
        vanishes = builder.fcmp_ordered("<", x, emit.real(form.exp_floor))
        return builder.select(vanishes, emit.real(0.0), builder.fmul(series, power))

    return vector(vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def x_log_x(_: Any, vector: Any) -> Any:
    """x ln x for x >= 0, with 0 ln 0 = 0."""
    form = _FORMATS[vector.dtype.bitwidth]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (x,) = arguments
        emit = _Emitter(builder, x.type, form.bits)
        # x = 2^exponent * m with m in [1/sqrt 2, sqrt 2), and ln m = 2 atanh((m - 1) / (m + 1)).
        shift = emit.integer(form.mantissa_bits)
        bits = builder.bitcast(x, emit.integer_type)
        exponent = builder.ashr(builder.sub(bits, emit.integer(form.root_half)), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), x.type)
        ratio = builder.fdiv(builder.fsub(m, emit.real(1.0)), builder.fadd(m, emit.real(1.0)))
        odd_terms = [2 / (2 * k + 1) for k in range(form.log_terms)]
        log_m = builder.fmul(ratio, emit.polynomial(builder.fmul(ratio, ratio), odd_terms))
        log_x = emit.multiply_add(builder.sitofp(exponent, x.type), emit.real(math.log(2)), log_m)
        return builder.fmul(x, log_x)

    return vector(vector), generate
