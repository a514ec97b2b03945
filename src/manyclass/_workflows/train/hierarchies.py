"""From the ``hierarchy`` that a user gives to a checked one, and its fit to the classes."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed, quoted
from manyclass._prediction.hierarchy import NO_PARENT, Hierarchy, Tree, too_deep
from manyclass._prediction.labels import is_missing
from manyclass._readers.batch import Batch, join
from manyclass._readers.cells import as_values
from manyclass._readers.data_file import DataFile, as_data_file
from manyclass._readers.labels import column_names, folded
from manyclass._readers.limits import MOST_LEVELS
from manyclass._readers.sources import read_batches

_CHILD_HEADINGS = ("child", "children", "label", "class", "node", "id", "code", "name")
_BARELY = "spelled otherwise only in case, spaces, punctuation or how letters are coded"
_FORM = "Give each row a child and its parent, under the line child,parent."


class _Edge(NamedTuple):
    child: str
    parent: str  # Empty for a node at the top.
    place: str


def is_separator(given: Any) -> bool:
    """A file's name has a letter or a digit."""
    return isinstance(given, str) and not any(map(str.isalnum, given))


def hierarchy_file(given: Any) -> Any:
    return None if is_separator(given) else as_data_file(given)


def read_hierarchy(given: Any) -> Hierarchy | None:
    if given is None:
        return None
    if is_separator(given):
        if not given:
            raise InputError("The hierarchy is empty. Give a separator such as ' > ', or a file.")
        return Hierarchy.of_paths(given)
    if isinstance(given, str) and not (os.path.lexists(given) or re.search(r"[*?[]", given)):
        raise InputError(
            f"Cannot read the hierarchy {quoted(given)}: there is no such file. Check the path. A "
            "separator, such as ' > ', has no letters or digits."
        )
    name, edges = _edges_of(given)
    if not any(edge.parent for edge in edges):
        raise InputError(f"{name} gives no child a parent. {_FORM}")
    return _of_edges(edges, name)


def check_fit(hierarchy: Hierarchy, classes: Array, labels: Array | None = None) -> None:
    """It refuses one that says nothing of the classes. It warns only of ``labels``, if given."""
    tree, labels = Tree(hierarchy, classes), classes if labels is None else labels
    if (mark := hierarchy.separator) is None:
        if hierarchy.lacks(classes).all():
            raise InputError(
                f"The hierarchy names {listed(hierarchy.names[::-1], 3)}, and none of the labels "
                f"({listed(classes.tolist(), 3)}). Spell them alike, and check the label column."
            )
        if outside := labels[hierarchy.lacks(labels)].tolist():
            alike = {_loosely(name): name for name in hierarchy.names}
            remedy = "If it belongs elsewhere, add it with its parent."
            if near := [alike[key] for key in map(_loosely, outside) if key in alike]:
                remedy = f"It has {listed(near, 3)}, {_BARELY}; spell them alike if they are one."
            warnings.warn(
                f"The hierarchy lacks {counted(len(outside), 'label')}: {listed(outside)}, now "
                f"directly under the root. {remedy}",
                stacklevel=3,
            )
        return
    paths = hierarchy.paths(classes)
    if max(map(len, paths)) < 2:
        raise InputError(
            f"No label ({listed(classes.tolist(), 3)}) is a path with the separator {mark!r}. "
            "Give the separator as the labels have it, and check the label column."
        )
    _warn_of_slips(tree, classes, labels)


def _warn_of_slips(tree: Tree, classes: Array, labels: Array) -> None:
    """In paths: nodes that are spelled in two ways, and separators without their spaces."""
    hierarchy, mark = tree.hierarchy, (tree.hierarchy.separator or "").strip()
    spellings = defaultdict(set)
    for node in set(tree.parents.tolist()[1:]) - {0}:
        spellings[folded(str(tree.names[node]))].add(str(tree.names[node]))
    if twins := [sorted(names) for names in spellings.values() if len(names) > 1]:
        warnings.warn(
            f"Some nodes of the hierarchy differ only by case or spaces, such as "
            f"{listed(min(twins))}. They stay separate; spell them alike if they are one.",
            stacklevel=4,
        )
    if shared := tree.twins():
        warnings.warn(
            f"Some labels are the same path, such as "
            f"{listed(classes[tree.class_nodes == shared[0]].tolist())}. They stay separate "
            "classes at one node of the hierarchy; spell them alike if they are one.",
            stacklevel=4,
        )
    steps = {step for path in hierarchy.paths(classes) for step in path[:-1]}
    unsplit = [
        label
        for label, path in zip(labels.tolist(), hierarchy.paths(labels), strict=True)
        if mark and any(mark in step and step.split(mark)[0].strip() in steps for step in path)
    ]
    if unsplit:
        warnings.warn(
            f"{listed(unsplit, 3)}: {mark!r} without the spaces of {hierarchy.separator!r} does "
            f"not part two levels. If it should, give {mark!r} as the hierarchy.",
            stacklevel=4,
        )


def _edges_of(given: Any) -> tuple[str, list[_Edge]]:
    if isinstance(given, Mapping) and given.keys() != {"child", "parent"}:
        given = list(given.items())
    if isinstance(given, list | tuple):
        return "hierarchy", list(_edges_in_pairs(given))
    if not (as_data_file(given) or isinstance(given, Mapping) or hasattr(given, "columns")):
        raise InputError(
            "hierarchy must be a separator such as ' > ', a file or a data frame with the columns "
            f"child and parent, or a dictionary from children to parents, not {quoted(given)}."
        )
    file = as_data_file(given)
    table = join(read_batches(_as_table(file) if file else given))
    name = table.origin.name if file else "hierarchy"
    if columns := _named_columns(table):
        return name, list(_edges_in(table, *columns))
    if len(names := column_names(table)) != 2 or table.kind != "table":
        raise InputError(
            f"{name} has {counted(len(names), 'column')}, and no two that are named child and "
            f"parent. {_FORM}"
        )
    edges = list(_edges_in(table, *names))
    children, parents = ({edge[side] for edge in edges if edge.parent} for side in (0, 1))
    if len(children) < len(parents):
        raise InputError(
            f"{name} has fewer names in its first column than in its second, so the parents seem "
            "to come first. Say which is which, with the line parent,child or child,parent."
        )
    return name, edges


def _as_table(file: DataFile) -> DataFile:
    """Any first row of names looks like a header, so only known headings count as one.

    Another header adds a pair that no label lies under, which has no effect.
    """
    with warnings.catch_warnings(action="ignore"):  # The reading that counts gives them.
        first = next(read_batches(file))
        if not file.format and (first.kind != "table" or first.labels is not None):
            first = next(read_batches(file := replace(file, format="csv")))
    is_open = file.header is None and first.origin.style.format in ("csv", "xlsx")
    return replace(file, header=False) if is_open and not _named_columns(first) else file


def _named_columns(table: Batch) -> tuple[str, str] | None:
    if table.kind != "table":
        return None
    names = {folded(name): name for name in column_names(table)}
    if table.origin.has_header:
        parents = [names[key] for key in names if re.fullmatch(r"parents?([ _-]?\w+)?", key)]
        others = [name for name in names.values() if name not in parents]
        children = [names[key] for key in names if key.startswith("child")]
        children = children or [names[key] for key in _CHILD_HEADINGS if key in names]
        if len(names) == 2 and "parent" in names and others:
            return others[0], names["parent"]
        if len(parents) == 1 and (len(children) == 1 or "child" in names):
            return names.get("child", children[0]), parents[0]
    return None


def _edges_in(table: Batch, child: str, parent: str) -> Iterator[_Edge]:
    pairs = zip(as_values(table.cells[child]), as_values(table.cells[parent]), strict=True)
    for row, pair in enumerate(pairs):
        if edge := _edge(*pair, table.where(row)):
            yield edge


def _edges_in_pairs(pairs: Any) -> Iterator[_Edge]:
    for pair in pairs:
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise InputError(f"hierarchy has {quoted(pair)}. Give pairs of a child and its parent.")
        if edge := _edge(pair[0], pair[1], "hierarchy"):
            yield edge


def _edge(child: Any, parent: Any, place: str) -> _Edge | None:
    """None for an empty row."""
    if any(np.iterable(each) and not isinstance(each, str) for each in (child, parent)):
        raise InputError(
            f"{place} pairs {quoted(child)} with {quoted(parent)}. Give each child, as a key or in "
            "a row of its own, with the name of its parent."
        )
    child, parent = _text(child), _text(parent)
    if parent and not child:
        raise InputError(f"{place}: the parent {quoted(parent)} has no child. {_FORM}")
    # Some taxonomies mark their root as its own parent.
    return _Edge(child, "" if parent == child else parent, place) if child else None


def _text(cell: Any) -> str:
    if is_missing(cell):
        return ""
    is_whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell) if is_whole else cell).strip()


def _of_edges(edges: list[_Edge], name: str) -> Hierarchy:
    listed_children = {edge.child for edge in edges}
    firsts: dict[str, _Edge] = {}
    others: dict[str, _Edge] = {}
    for edge in edges:
        # The root's empty cell turns a column of whole numbers into floats.
        if edge.parent not in listed_children and re.fullmatch(r"\d+\.0", edge.parent):
            whole = edge.parent[:-2]
            edge = edge._replace(parent=whole) if whole in listed_children else edge
        if edge.parent and firsts.setdefault(edge.child, edge).parent != edge.parent:
            others.setdefault(edge.child, edge)
    places: dict[str, int] = {}
    parents: list[int] = []
    levels: list[int] = []
    for edge in edges:
        for node in reversed(_unplaced(edge.child, firsts, places)):
            places[node] = len(parents)
            parents.append(places[firsts[node].parent] if node in firsts else NO_PARENT)
            levels.append(levels[parents[-1]] + 1 if node in firsts else 1)
            if levels[-1] > MOST_LEVELS:
                raise too_deep(f"{firsts[node].place}: the path to {quoted(node)}")
    if others:
        second = next(iter(others.values()))
        warnings.warn(
            f"{second.place}: {quoted(second.child)} has the parents "
            f"{listed([firsts[second.child].parent, second.parent])}. A node keeps only its first "
            f"parent, and {counted(len(others), 'node has', 'nodes have')} several. If one name "
            "stands for two things, give each its own, here and in the labels.",
            stacklevel=4,
        )
    _warn_of_misspelled_tops(list(places), [node for node in places if node not in firsts], name)
    return Hierarchy(None, list(places), np.array(parents, np.int32))


def _warn_of_misspelled_tops(nodes: list[str], tops: list[str], name: str) -> None:
    """A slip in a parent's name makes a new node at the top."""
    spellings = defaultdict(list)
    for node in nodes:
        spellings[_loosely(node)].append(node)
    if twins := next((found for top in tops if (found := spellings[_loosely(top)])[1:]), None):
        warnings.warn(
            f"{name} has {listed(twins)}, {_BARELY}. They stay separate nodes; spell them alike "
            "if they are one.",
            stacklevel=5,
        )


def _loosely(name: Any) -> str:
    """The marks between digits count, as in 1.12 and 11.2."""
    return re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", text := folded(str(name))) or text


def _unplaced(node: str, firsts: dict[str, _Edge], places: dict[str, int]) -> list[str]:
    """A node and its ancestors, up to the first that has a place."""
    path: dict[str, None] = {}
    while node and node not in places:
        if node in path:
            cycle = list(path)[list(path).index(node) :]
            raise InputError(
                f"{firsts[cycle[-1]].place}: {quoted(node)} would be its own ancestor, through "
                f"{listed(cycle[1:])}. Remove one link of that cycle or, if one name stands for "
                "two things, give each its own."
            )
        path[node] = None
        node = firsts[node].parent if node in firsts else ""
    return list(path)
