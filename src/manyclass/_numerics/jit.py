"""How every kernel is compiled: on first use, without the GIL, and cached on disk.

The cache is keyed on the kernel's file, on every file of the package that this imports, and on the
processor. So a global that a kernel reads must follow from those: not from the environment, say.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import numba
from llvmlite import ir

from manyclass._core.arrays import Array
from manyclass._numerics.compiler_log import doing_without_cache
from manyclass._numerics.source_keys import source_key

_P = ParamSpec("_P")
_R = TypeVar("_R")

# No fastmath: it would let LLVM drop the NaN checks and reorder the sums that gaps rest on.
# Kernels allocate nothing, so Numba's runtime is off, and with it an atomic count per array use.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that Python calls."""
    compiled = numba.njit(**_OPTIONS)(function)
    if key := source_key(function):
        with doing_without_cache():
            from manyclass._numerics.kernel_cache import KernelCache

            compiled._cache = KernelCache(function, key)
    return cast("Callable[_P, _R]", compiled)


def helper(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compile a function that only kernels call; it is inlined and cached as part of them."""
    compiled = numba.njit(
        forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast("Callable[_P, _R]", compiled(function))


def subroutine(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A :func:`helper` that is too large to be worth compiling again at each call."""
    compiled = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast("Callable[_P, _R]", compiled(function))


@cache
def address_of(callback: Any, signature: Any) -> int:
    """Compile a kernel for one signature, and give its address for :func:`call_at`.

    A kernel passed as an argument would make its caller miss the disk cache in each new process,
    and Numba's first-class functions cost 100 microseconds a call. An address has neither fault.
    """
    callback.compile(signature)
    compiled = callback.overloads[signature.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


def call_at(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Inside an intrinsic, call what :func:`address_of` gave for the same signature."""
    result, *parameters = map(context.get_value_type, (signature.return_type, *signature.args))
    pointer = builder.inttoptr(address, ir.FunctionType(result, parameters).as_pointer())
    return builder.call(pointer, arguments)


def read_only(array: Array) -> Array:
    """A read-only view. Numba compiles writable and read-only inputs apart, so we pass one kind."""
    view = array.view()
    view.flags.writeable = False
    return view
