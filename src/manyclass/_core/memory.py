"""How much memory this process may still take."""

from pathlib import Path

import psutil

# A container's limit and its statistics, under version 2 and version 1 of Linux control groups.
_CONTAINER_FILES = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat", "rss"),
)
_TRIFLE = 2**26


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes <= _TRIFLE or n_bytes <= available_bytes()


def available_bytes() -> int:
    """The least of free memory, the container's allowance and the address-space limit."""
    room = [int(psutil.virtual_memory().available)]
    for limit_file, statistics_file, used in _CONTAINER_FILES:
        try:
            statistics = dict(map(str.split, Path(statistics_file).read_text().splitlines()))
            room.append(int(Path(limit_file).read_text()) - int(statistics[used]))
        except (OSError, ValueError, KeyError):  # No such container, or a limit of "max".
            continue
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
    return max(0, min(room))


def format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.1f} MB"
