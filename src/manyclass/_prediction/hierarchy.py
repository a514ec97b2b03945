"""A hierarchy as the user gave it, and the tree that it makes of a model's classes.

A model file holds only the first, so the way from one to the other is part of its format.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.limits import MOST_LEVELS

ROOT = 0
NO_PARENT = -1

Path: TypeAlias = tuple[str, ...]  # From the top down to a label, which is its last step.


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Either labels are paths with a ``separator``, or ``names`` have ``parents``."""

    separator: str | None
    names: list[str]
    parents: Array  # Places among the names, or NO_PARENT. A parent comes before its children.

    def __post_init__(self) -> None:
        parents, places = self.parents, np.arange(len(self.names))
        if not (
            bool(self.separator) != bool(self.names)
            and parents.dtype.kind == "i"
            and parents.shape == places.shape == (len(set(self.names)),)
            and ((parents >= NO_PARENT) & (parents < places)).all()
        ):
            raise ValueError("the hierarchy is unsound")

    @classmethod
    def of_paths(cls, separator: str) -> "Hierarchy":
        return cls(separator, [], np.zeros(0, np.int32))

    def paths(self, labels: Array) -> list[Path]:
        """A label that it does not name is a path of one step."""
        if self.separator:
            return [self._split(str(label)) for label in labels.tolist()]
        pairs = zip(labels.tolist(), self._codes.of(labels).tolist(), strict=True)
        return [(str(label),) if code == UNKNOWN else self._climb(code) for label, code in pairs]

    def lacks(self, labels: Array) -> Array:
        if self.separator:
            return np.zeros(len(labels), bool)
        return self._codes.of(labels) == UNKNOWN

    def name(self, path: Path) -> str:
        return self.separator.join(path) if self.separator else path[-1]

    def _split(self, label: str) -> Path:
        """Spaces round a step do not count, and nor do empty steps."""
        path = tuple(filter(None, map(str.strip, self._pattern.split(label))))
        if len(path) > MOST_LEVELS:
            raise too_deep(f"The label {quoted(label)}")
        return path or (label,)

    def _climb(self, place: int) -> Path:
        steps: list[str] = []
        while place != NO_PARENT:
            if len(steps) == MOST_LEVELS:
                raise too_deep(f"The path to {quoted(steps[0])}")
            steps.append(self.names[place])
            place = self.parents.item(place)
        return tuple(reversed(steps))

    @cached_property
    def _codes(self) -> LabelCodes:
        return LabelCodes(np.array(self.names, object))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """A space at an end of the separator is any space, or the end of a trimmed label."""
        assert self.separator
        if not (mark := self.separator.strip()):
            return re.compile(re.escape(self.separator))
        before, after = self.separator[0].isspace(), self.separator[-1].isspace()
        return re.compile(r"(?<!\S)" * before + re.escape(mark) + r"(?!\S)" * after)


def too_deep(subject: str) -> InputError:
    return InputError(
        f"{subject} has more than {MOST_LEVELS} levels, which is the limit. Check the hierarchy, "
        "or leave out some levels."
    )


class Tree:
    """The classes and all that lies above them. The root is the deepest node above every class.

    Nodes are numbered in pre-order, so those under a node have the numbers from its own to its end.
    """

    def __init__(self, hierarchy: Hierarchy, classes: Array) -> None:
        self.hierarchy, paths = hierarchy, hierarchy.paths(classes)
        first, last = min(paths), max(paths)
        n_shared = sum(first[: n + 1] == last[: n + 1] for n in range(len(first)))
        self._trunk = first[:n_shared]
        self._children: dict[tuple[int, str], int] = {}
        parents, levels, nodes = [ROOT], [0], [ROOT] * len(paths)
        names: list[Any] = [None]
        for code in sorted(range(len(paths)), key=paths.__getitem__):
            node, path = ROOT, paths[code]
            for level, step in enumerate(path[n_shared:], 1):
                parent, node = node, self._children.setdefault((node, step), len(parents))
                if node == len(parents):
                    parents.append(parent)
                    levels.append(level)
                    names.append(hierarchy.name(path[: n_shared + level]))
            nodes[code] = node
        ends = list(range(1, len(parents) + 1))
        for node in reversed(range(len(parents))):
            ends[parents[node]] = max(ends[parents[node]], ends[node])
        self.parents, self.levels, self.ends = np.array(parents), np.array(levels), np.array(ends)
        self.class_nodes: Integers = np.array(nodes)
        self.depth = max(levels)
        # In this order, the classes under a node lie side by side.
        self.class_order = np.argsort(self.class_nodes, kind="stable")
        in_order = self.class_nodes[self.class_order]
        self.starts = np.searchsorted(in_order, np.arange(len(parents)))
        self.stops = np.searchsorted(in_order, self.ends)
        for node, label in zip(nodes[::-1], classes.tolist()[::-1], strict=True):
            names[node] = None if node == ROOT else label
        self.names = np.fromiter(names, object)

    @property
    def level_sizes(self) -> list[int]:
        """How many nodes each level has, from the root's children down."""
        return np.bincount(self.levels)[1:].tolist()

    def paths(self, labels: Array) -> list[Path]:
        """From the root. A label that is not under it gets one step, which no class has."""
        n_shared = len(self._trunk)
        return [
            path[n_shared:] if path[:n_shared] == self._trunk else (f"\0{path}",)
            for path in self.hierarchy.paths(labels)
        ]

    def nodes_of(self, labels: Array, codes: Integers) -> Integers:
        """Each label's node or, for one that is no class, the deepest node above it."""
        nodes, rows = self.class_nodes[codes], np.flatnonzero(codes == UNKNOWN)
        for row, path in zip(rows, self.paths(labels[rows]), strict=True):
            node = ROOT
            for step in path:
                if (node, step) not in self._children:
                    break
                node = self._children[node, step]
            nodes[row] = node
        return nodes

    def ancestors(self, nodes: Integers) -> Integers:
        """Each row has a node, then its parent and so on, and is filled up with the root."""
        found = [nodes]
        while found[-1].any():
            found.append(self.parents[found[-1]])
        return np.column_stack(found)

    def are_under(self, nodes: Integers, others: Integers) -> Array:
        """A node is under itself."""
        return (others <= nodes) & (nodes < self.ends[others])

    def twins(self) -> list[int]:
        """The nodes that several classes share."""
        return [node for node, count in Counter(self.class_nodes.tolist()).items() if count > 1]
