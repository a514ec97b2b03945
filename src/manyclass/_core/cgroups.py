"""The memory limits of Linux control groups, as containers, Slurm and systemd set them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROCESS = Path("/proc/self")

_UNLIMITED = 2**62  # Version 1 writes "no limit" as a number near 2**63.


class _Version(NamedTuple):
    limits: tuple[str, ...]  # Files.
    used: tuple[str, ...]  # The lines of memory.stat that, unlike cached files, cannot be dropped.


_VERSIONS = {
    "cgroup": _Version(("memory.limit_in_bytes",), ("rss", "shmem")),
    # Above memory.high, a process is not killed but slowed to a crawl.
    "cgroup2": _Version(("memory.max", "memory.high"), ("anon", "shmem")),
}


def room_in_groups() -> Iterator[int]:
    """The bytes left under each limit of this process's group and of its ancestors."""
    for folder, version in _groups(PROCESS, _text(PROCESS / "cgroup")):
        with suppress(ValueError):
            texts = [_text(folder / name).strip() for name in version.limits]
            limit = min((int(text) for text in texts if text.isdigit()), default=_UNLIMITED)
            if limit < _UNLIMITED:
                counts = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                # In version 1, only the totals include the groups below.
                used = (counts.get(f"total_{name}", counts.get(name, 0)) for name in version.used)
                yield limit - sum(map(int, used))


@lru_cache(1)
def _groups(process: Path, memberships: str) -> list[tuple[Path, _Version]]:
    own = {}
    for controllers, group in re.findall(r"(?m)^\d+:([^:]*):(.*)$", memberships):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    found = []
    mounts = r"(?m)^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, place, kind, options in re.findall(mounts, _text(process / "mountinfo")):
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container's mount may begin at its own group, whatever name the group has inside.
            root, below = _unescaped(root), PurePosixPath()
            if own[kind].is_relative_to(root) and ".." not in own[kind].relative_to(root).parts:
                below = own[kind].relative_to(root)
            found += [
                (Path(_unescaped(place), group), _VERSIONS[kind])
                for group in (below, *below.parents)
            ]
    return found


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
