"""Several labels a row: the true ones, and those that a model gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.csr import as_scipy, is_sparse
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._core.wording import counted, quoted
from manyclass._prediction.labels import LabelCodes, distinct_labels, is_missing
from manyclass._prediction.ranking import UNKNOWN

# A dense indicator, a SciPy matrix or array, a list for each row, or one label for each row.
Form: TypeAlias = Literal["dense", "sparse", "sparse_array", "lists", "single"]
_SEPARATORS = frozenset("|,; \t")


@dataclass(frozen=True, eq=False)
class Targets:
    """Row i has the labels ``classes[codes[starts[i] : starts[i + 1]]]``, each once, or none."""

    starts: Integers  # int64.
    codes: Integers  # int32. True labels rise within a row; a model's come best first.
    classes: Array
    n_unseen: Integers | None = None  # How many more labels each row has, which are no class.
    chances: Floats | None = None  # Beside the codes, if a model gave them.
    form: Form = "lists"  # In which the user gave them.

    @classmethod
    def of(cls, Y: Any, classes: Array | None = None, name: str = "Y") -> "Targets":
        """From an indicator, or from each row's labels. Without ``classes``, it finds its own.

        An indicator's columns are the classes in their order, unless a frame names them. Lists of
        one length that hold only 0 and 1 are an indicator; sets never are.
        """
        if isinstance(Y, Targets):
            return Y if classes is None else Y.among(classes)
        if Y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        if is_sparse(Y := untensored(Y)):
            form: Form = "sparse_array" if isinstance(Y, sparse.sparray) else "sparse"
            return _of_indicator(as_scipy(Y), classes, name, form)
        if (table := _as_indicator(Y, classes)) is not None:
            columns = list(getattr(Y, "columns", ()))
            if columns in ([], list(range(len(columns)))):
                return _of_indicator(table, classes, name, "dense")
            named = _of_indicator(table, _named_columns(columns, name), name, "dense")
            return named if classes is None else named.among(classes)
        return _of_lists(Y, classes, name)

    @classmethod
    def of_pairs(cls, rows: Integers, codes: Integers, n_rows: int, classes: Array) -> "Targets":
        """From pairs in any order. A repeated one counts once, and so does each negative code."""
        least = int(codes.min(initial=0))
        keys = np.sort(rows.astype(np.int64) * (width := len(classes) - least) + (codes - least))
        keys = keys[np.diff(keys, prepend=-1) > 0]  # np.unique hashes, which is far slower here.
        rows, codes = np.divmod(keys, max(width, 1))
        is_seen = codes >= -least
        n_unseen = np.bincount(rows[~is_seen], minlength=n_rows) if least else None
        starts = _starts(np.bincount(rows[is_seen], minlength=n_rows))
        return cls(starts, (codes[is_seen] + least).astype(np.int32), classes, n_unseen)

    @classmethod
    def of_labels(cls, labels: Array, sizes: Integers, classes: Array | None = None) -> "Targets":
        """From all rows' labels laid end to end, and how many of them each row has."""
        names, codes = distinct_labels(labels)
        rows = np.arange(len(sizes)).repeat(sizes)
        if classes is not None:
            names, codes = classes, _codes_among(classes, names)[codes]
        return cls.of_pairs(rows, codes, len(sizes), names)

    @classmethod
    def joined(cls, blocks: Iterable["Targets"]) -> "Targets":
        """One block of rows or more, with the same classes."""
        first, *_ = every = list(blocks)
        sizes = np.concatenate([block.n_seen for block in every])
        n_unseen = np.concatenate([block.sizes for block in every]) - sizes
        chances = [block.chances for block in every if block.chances is not None]
        return replace(
            first,
            starts=_starts(sizes),
            codes=np.concatenate([block.codes for block in every]),
            n_unseen=n_unseen if n_unseen.any() else None,
            chances=np.concatenate(chances) if chances else None,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Array) -> Self:
        """A slice, some rows' numbers, or a mask."""
        begins = self.starts[:-1][rows]
        starts = _starts(sizes := self.starts[1:][rows] - begins)
        entries = (begins - starts[:-1]).repeat(sizes) + np.arange(starts[-1])
        return replace(
            self,
            starts=starts,
            codes=self.codes[entries],
            n_unseen=None if self.n_unseen is None else self.n_unseen[rows],
            chances=None if self.chances is None else self.chances[entries],
        )

    @property
    def n_seen(self) -> Integers:
        return np.diff(self.starts)

    @property
    def sizes(self) -> Integers:
        """How many labels each row has, unseen ones included."""
        return self.n_seen if self.n_unseen is None else self.n_seen + self.n_unseen

    @cached_property
    def rows(self) -> Integers:
        """That of each code."""
        return np.arange(len(self)).repeat(self.n_seen)

    @property
    def firsts(self) -> Integers:
        """Each row's first code, or ``UNKNOWN`` if it has none."""
        return np.where(self.n_seen > 0, np.append(self.codes, 0)[self.starts[:-1]], UNKNOWN)

    def totals(self, row_weights: Floats | None = None) -> Array:
        """How many rows have each class, or their summed weight."""
        weights = None if row_weights is None else row_weights[self.rows]
        return np.bincount(self.codes, weights, len(self.classes))

    def has(self, rows: Integers, codes: Integers) -> Array:
        """Whether each row has the class beside it. The two broadcast; ``UNKNOWN`` is never had."""
        keys = np.asarray(rows, np.int64) * len(self.classes) + codes
        return (self._keys[self._keys.searchsorted(keys)] == keys) & (codes != UNKNOWN)

    def among(self, classes: Array) -> "Targets":
        """The same labels, numbered as these classes. Those that are none of them are unseen."""
        if classes is self.classes or classes.tolist() == self.classes.tolist():
            return self
        codes = _codes_among(classes, self.classes)[self.codes]
        found = Targets.of_pairs(self.rows, codes, len(self), classes)
        n_unseen = found.sizes - found.n_seen + self.sizes - self.n_seen
        return replace(found, n_unseen=n_unseen if n_unseen.any() else None, form=self.form)

    def lists(self) -> list[list[Any]]:
        labels = self.classes[self.codes].tolist()
        return [labels[start:stop] for start, stop in pairwise(self.starts.tolist())]

    def indicator(self, dtype: Any = np.bool_) -> Matrix:
        """Rows x classes, as a canonical SciPy CSR matrix."""
        parts = np.ones(len(self.codes), dtype), self.codes, self.starts
        return sparse.csr_matrix(parts, (len(self), len(self.classes))).sorted_indices()

    def in_form(self, form: Form) -> Any:
        if form == "dense":
            table = np.zeros((len(self), len(self.classes)), np.int64)
            table[self.rows, self.codes] = 1
            return table
        if form == "sparse_array":
            return sparse.csr_array(self.indicator(np.int64))
        return self.indicator(np.int64) if form == "sparse" else self.lists()

    @cached_property
    def _keys(self) -> Integers:
        """Sorted, and ending in one that is larger than any."""
        keys = np.sort(self.rows * len(self.classes) + self.codes, kind="stable")
        return np.append(keys, np.iinfo(np.int64).max)


def is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0


def _starts(sizes: Integers) -> Integers:
    return np.concatenate([[0], sizes.cumsum(dtype=np.int64)])


def _codes_among(classes: Array, names: Array) -> Integers:
    """Each name that is no class gets a negative code of its own."""
    codes = LabelCodes(classes).of(names)
    return np.where(codes == UNKNOWN, -1 - np.arange(len(names)), codes)


def _named_columns(columns: list[Any], name: str) -> Array:
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f"{name} has two columns named {quoted(twice)}. Merge or rename them.")
    return np.fromiter(columns, object)


def _as_indicator(Y: Any, classes: Array | None) -> Array | None:
    """``Y`` as a table of numbers, if it is meant as an indicator."""
    if is_listed := isinstance(Y, list | tuple):
        widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in Y}
        if len(widths) != 1 or min(widths) < 2:
            return None
        if classes is not None and widths == {2} != {len(classes)}:
            return None
        Y = np.array(Y, object)
    table = np.asarray(Y)
    if table.ndim != 2 or table.shape[1] < 2:
        return None
    if table.dtype == object:
        if not set(map(type, table.flat)) <= {bool, int, float, *np.sctypeDict.values()} - {
            np.str_
        }:
            return None
        table = table.astype(np.float64)
    if table.dtype.kind not in "biuf" or (is_listed and not np.isin(table, (0, 1)).all()):
        return None
    return table


def _of_indicator(table: Matrix, classes: Array | None, name: str, form: Form) -> Targets:
    if table.ndim != 2:
        raise InputError(f"{name} must have a column for each label, not shape {table.shape}.")
    if classes is not None and table.shape[1] != len(classes):
        raise InputError(
            f"{name} has {counted(table.shape[1], 'column')}, but the model has "
            f"{counted(len(classes), 'label')}. Give a column for each, or a set for each row."
        )
    if form == "dense":
        rows, codes = table.nonzero()
        values = table[rows, codes]
    else:
        entries = table.tocoo()
        rows, codes, values = (
            v[entries.data != 0] for v in (entries.row, entries.col, entries.data)
        )
    if (is_odd := values != 1).any():
        at = int(is_odd.argmax())
        raise InputError(
            f"{name} has {str(values[at]).replace('nan', 'NaN')} in row {rows[at]}, column "
            f"{codes[at]}, both counted from 0, but an indicator holds only 0 and 1. Give "
            f"{name} > 0, or {name}.tolist() if its numbers are the labels themselves."
        )
    classes = np.arange(table.shape[1]) if classes is None else classes
    return replace(Targets.of_pairs(rows, codes, table.shape[0], classes), form=form)


def _of_lists(Y: Any, classes: Array | None, name: str) -> Targets:
    if isinstance(Y, str | bytes | Mapping | set) or not (
        np.iterable(Y) or hasattr(Y, "__array__")
    ):
        raise InputError(f"{name} must hold the labels of each row, not {quoted(Y)}.")
    if hasattr(Y, "__array__"):
        Y = np.asarray(Y)
        Y = Y[:, 0] if Y.shape[1:] == (1,) else Y
    rows: Sequence[Any] = Y.tolist() if isinstance(Y, np.ndarray) else list(Y)
    are_sets = list(map(is_collection, rows))
    if is_single := bool(rows) and not any(are_sets):
        rows = [(row,) for row in rows]
    elif not all(are_sets):
        row = are_sets.index(False)
        raise InputError(
            f"{name} has {quoted(rows[row])} in row {row}, counted from 0, where other rows have "
            "a list of labels. Give a list, which may be empty."
        )
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    labels = np.fromiter(chain.from_iterable(rows), object, int(sizes.sum()))
    _check_labels(labels, _starts(sizes), name, is_single)
    found = Targets.of_labels(labels, sizes, classes)
    if classes is None and len({isinstance(label, str) for label in found.classes}) == 1:
        plain = np.array(found.classes.tolist())
        found = replace(found, classes=plain) if plain.tolist() == found.classes.tolist() else found
    return replace(found, form="single") if is_single else found


def _check_labels(labels: Array, starts: Integers, name: str, is_single: bool) -> None:
    def fault_of(label: Any) -> str | None:
        if is_collection(label) or isinstance(label, dict):
            return "That is no label: give a text or a number."
        if is_missing(label):
            return "Leave it out: a row without labels is an empty list."
        if is_single and isinstance(label, str) and not _SEPARATORS.isdisjoint(label):
            return (
                "If that is several labels, split it, as by cell.split('|'). If it is one, put "
                "each row's label in a list."
            )
        return None

    try:
        distinct: Iterable[Any] = set(labels)
    except TypeError:
        distinct = labels
    if any(map(fault_of, distinct)):
        at = next(at for at, label in enumerate(labels) if fault_of(label))
        row, label = int(starts.searchsorted(at, "right")) - 1, labels[at]
        shown = quoted(label) if isinstance(label, str) else str(label).replace("nan", "NaN")[:60]
        raise InputError(f"{name} has {shown} in row {row}, counted from 0. {fault_of(label)}")
