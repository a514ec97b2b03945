"""How often a model's answers are right at each level of its hierarchy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._prediction.hierarchy import Path, Tree
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets


@dataclass(frozen=True)
class Level:
    """Labels and answers are replaced by their ancestors at this level, if they have any."""

    level: int  # The root's children are level 1.
    n_nodes: int
    rows: int  # With a label at this level or below it.
    accuracy: float | None  # Among those. With several labels, the whole set must be right.
    precision: float | None
    recall: float | None
    micro_f1: float | None


class LevelMetrics:
    def __init__(self, tree: Tree, classes: Array) -> None:
        self._tree, self._classes = tree, classes.astype(object)
        self._class_paths = tree.paths(classes)
        self._sums: Counter[tuple[int, str]] = Counter()

    def add(self, labels: Array, codes: Integers, predicted: Integers) -> None:
        """With one label a row. ``codes`` are the labels' class numbers."""
        spelled = np.where(codes == UNKNOWN, labels.astype(object), self._classes[codes])
        self._add(zip(spelled.tolist()), zip(predicted.tolist()))

    def add_several(self, labels: Array, given: Targets) -> None:
        """``labels`` has a tuple for each row."""
        codes = given.codes.tolist()
        self._add(labels, (codes[start:stop] for start, stop in pairwise(given.starts.tolist())))

    def levels(self) -> tuple[Level, ...]:
        return tuple(map(self._level, range(1, self._tree.depth + 1), self._tree.level_sizes))

    def _add(self, true: Iterable[Sequence[Any]], given: Iterable[Sequence[int]]) -> None:
        pairs = Counter(zip(map(tuple, true), map(tuple, given), strict=True))
        labels = np.fromiter({*chain.from_iterable(own for own, _ in pairs)}, object)
        paths = dict(zip(labels.tolist(), self._tree.paths(labels), strict=True))
        for (own, codes), n_rows in pairs.items():
            has = [paths[label] for label in own]
            got = [self._class_paths[code] for code in codes]
            for level in range(1, max(map(len, has + got), default=0) + 1):
                self._count(level, _lifted(has, level), _lifted(got, level), n_rows)

    def _count(self, level: int, has: set[Path], got: set[Path], n_rows: int) -> None:
        counts = {"true": len(has), "given": len(got), "right": len(has & got)}
        counts |= {"rows": bool(has), "exact": bool(has) and has == got}
        for name, count in counts.items():
            self._sums[level, name] += n_rows * count

    def _level(self, level: int, n_nodes: int) -> Level:
        names = ("rows", "exact", "true", "given", "right")
        rows, exact, true, given, right = (self._sums[level, name] for name in names)
        ratios = ((exact, rows), (right, given), (right, true), (2 * right, true + given))
        return Level(level, n_nodes, rows, *(a / b if b else None for a, b in ratios))


def _lifted(paths: list[Path], level: int) -> set[Path]:
    return {path[:level] for path in paths if len(path) >= level}
