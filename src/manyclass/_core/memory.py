"""How much memory this process may still take."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from manyclass._core.cgroups import room_in_groups
from manyclass._core.errors import InputError

_TRIFLE = 2**26
_EFFICIENT_BLOCK = 2**21
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)(e\+?\d{1,2})?\s*(?:([kmgt])(i?))?b?\s*", re.I | re.A)

_allowance: ContextVar[float] = ContextVar("allowance", default=math.inf)


def parse_bytes(size: float | str) -> float:
    """A number as it is, or text such as "2GB", "512 MiB" or "2e9"."""
    if not isinstance(size, str):
        return size
    if not (found := _SIZE.fullmatch(size)) or not float(found[1]):
        raise InputError(f"memory must be a size such as 2GB, 512MiB or 2e9, not {size!r}.")
    power = " kmgt".index((found[3] or " ").lower())
    return float(found[1] + (found[2] or "")) * (1024 if found[4] else 1000) ** power


@contextmanager
def allowing(memory: float | str | None) -> Iterator[None]:
    """Inside, no more than this much counts as available."""
    n_bytes = math.inf if memory is None else parse_bytes(memory)
    token = _allowance.set(min(n_bytes, _allowance.get()))
    try:
        yield
    finally:
        _allowance.reset(token)


def is_allowed(n_bytes: float) -> bool:
    return n_bytes <= _allowance.get()


def fits_in_memory(n_bytes: float) -> bool:
    return is_allowed(n_bytes) and (n_bytes <= _TRIFLE or n_bytes <= available_bytes())


def block_bytes(usual: int) -> int:
    """The size of a block that is copied several times on its way: less, if memory is short."""
    room = available_bytes()
    return min(usual, room // 16, max(room // 128, _EFFICIENT_BLOCK))


def short_of_memory(need: str, remedy: str) -> MemoryError:
    if (room := available_bytes()) + 1 > _allowance.get():
        remedy = f"Raise it, or {remedy[0].lower()}{remedy[1:]}"
        return MemoryError(f"{need}, and memory is set to {format_bytes(room)}. {remedy}.")
    return MemoryError(f"{need}, and {format_bytes(room)} is available. {remedy}.")


def available_bytes() -> int:
    """The least of free memory, what the user allows, and the limits on this process."""
    import psutil  # Loading a small model never asks.

    room = [int(min(psutil.virtual_memory().available, _allowance.get())), *room_in_groups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        for kind, used in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - getattr(process.memory_info(), used))
    return max(0, min(room))


def format_bytes(n_bytes: float) -> str:
    if n_bytes < 1e5:
        return f"{n_bytes:,.0f} bytes"
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"
