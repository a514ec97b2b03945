"""The words and columns that put an answer above the runner-up."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core import checks
from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import Csr, is_sparse
from manyclass._core.errors import InputError
from manyclass._core.wording import listed, quoted
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes
from manyclass._readers.batch import Batch
from manyclass._runtime.head import Head, Where
from manyclass._runtime.parts import Parts, warn_of_dropped
from manyclass._workflows.explain.sources import Source, Sources
from manyclass._workflows.model_files import any_parts

_INTERCEPT = Source("intercept", None, None)
_KERNEL = Source("opaque", None, None)


@dataclass(frozen=True)
class Contribution:
    """What one part of a row adds to a margin. ``Explanation`` describes the fields."""

    kind: str
    column: str | None
    value: str | None
    amount: float


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why a row got one of its labels.

    Attributes
    ----------
    row : int
        Counted from 0.
    prediction, runner_up : label
        With several labels a row they do not compete, so ``runner_up`` is None.
    margin : float
        The prediction's score, less the runner-up's if there is one.
    contributions : tuple of Contribution
        The largest in size first, then "other" and "intercept". They sum to ``margin``.
        Each has a ``kind``, a ``column``, a ``value`` and an ``amount``.

        The ``kind`` is "word", "number" or "category"; "feature" for a place in a vector or an
        array; "opaque" for what a sentence encoder or a kernel adds, which cannot be split;
        "intercept"; or "other" for the sum of the parts that are not listed. The ``column`` names
        the column or the feature, and the ``value`` is the word or the cell as it was written;
        either is None where there is none. An ``amount`` above zero speaks for the prediction.
    """

    row: int
    prediction: Any
    runner_up: Any
    margin: float
    contributions: tuple[Contribution, ...]


def explain(
    model: Any,
    X: Any,
    *,
    top: int | None = 10,
    against: Any = None,
    index_base: int | None = None,
) -> list[Explanation]:
    """Split each row's margin over the runner-up among the row's words and columns.

    There is one :class:`Explanation` for each row or, with several labels a row, for each label
    that is given.

    Parameters
    ----------
    model : Model, fitted classifier, or the path of a model file
        The model whose answers are explained.
    X : path, data frame, array, texts or one text
        Whatever the model predicts for. Labels are not needed.
    top : int or None
        How many words and columns to list. The others are added up as one. None lists all.
    against : label, optional
        The class to take the runner-up's place: why was it not this one? Rows that do get this
        class keep their runner-up.
    index_base
        As in :func:`evaluate`.
    """
    parts = any_parts(model)
    X = [X] if parts.takes_as_text(X) else X
    parts = parts.numbered_for(X, index_base)
    return list(Explainer(parts).rows(parts.read(X, to_predict=True), top, against))


class Explainer:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._sources = parts, Sources(parts.encoder)
        self._weights, self._labels = parts.head.linear_weights, parts.head.classes.tolist()

    def rows(
        self, batches: Iterable[Batch], top: int | None, against: Any = None
    ) -> Iterator[Explanation]:
        head, n_rows, n_dropped = self._parts.head, 0, 0
        top = None if top is None else checks.whole("top", top)
        rival = None if against is None else class_number(head, against)
        if rival is not None and head.is_multi_label:
            raise InputError(
                "With several labels a row, labels have no rivals. Leave out --against (against= "
                "in Python)."
            )
        for batch in filter(len, batches):
            features, dropped = self._parts.encoder.encode(batch, for_scores=True)
            attribute, intercept = self._sources.of(batch), head.intercept.astype(np.float64)
            for row, classes, scores in _answers(head, features, rival, batch.where):
                signs = np.array([1.0, -1.0])[: len(classes)]
                totals: dict[Source, float] = defaultdict(float)
                constant = float(intercept[classes] @ signs)
                if self._weights is None:
                    totals[_KERNEL] = float(scores @ signs) - constant
                else:
                    places, values = _entries(features, row)
                    amounts = values * (self._weights.at(places, classes) @ signs)
                    for source, amount in attribute(row, places, amounts):
                        totals[source] += amount
                found = _contributions(totals, constant, top)
                yield Explanation(
                    row=n_rows + row,
                    prediction=self._labels[classes[0]],
                    runner_up=self._labels[classes[1]] if len(classes) > 1 else None,
                    margin=math.fsum(each.amount for each in found),
                    contributions=found,
                )
            n_rows, n_dropped = n_rows + len(batch), n_dropped + dropped
        if n_dropped:
            warn_of_dropped(batch, n_dropped)


def class_number(head: Head, label: Any) -> int:
    code = int(LabelCodes(head.classes).of(np.fromiter([label], object))[0])
    if code == ranking.UNKNOWN:
        import difflib

        names = list(map(str, head.classes.tolist()))
        near = difflib.get_close_matches(str(label), names) or names
        raise InputError(f"The model has no class {quoted(label)}. It has {listed(near)}.")
    return code


def _answers(
    head: Head, features: Matrix, rival: int | None, where: Where
) -> Iterator[tuple[int, Integers, Floats]]:
    """A row, its answer with any runner-up, and their scores if the head has a kernel."""
    done, nothing = 0, np.zeros(0)
    if head.is_multi_label:
        for tags in head.tag_blocks(features, where=where):
            for row, code in zip(tags.rows.tolist(), tags.codes, strict=True):
                yield done + row, code[None], nothing
            done += len(tags)
        return
    for block in head.top_blocks(features, 2, where):
        pairs = ranking.top_k(block, 2).copy()
        if rival is not None:
            pairs[pairs[:, 0] != rival, 1] = rival
        for row, pair in enumerate(pairs):
            yield done + row, pair, nothing if isinstance(block, ranking.Best) else block[row, pair]
        done += len(block)


def _entries(features: Matrix, row: int) -> tuple[Integers, Floats]:
    """In the order of the features."""
    rows, row = (features, row) if is_sparse(features) else (Csr.of_dense(features[[row]]), 0)
    span = slice(rows.indptr[row], rows.indptr[row + 1])
    order = rows.indices[span].argsort()
    return rows.indices[span][order], rows.data[span][order].astype(np.float64)


def _contributions(
    totals: dict[Source, float], intercept: float, top: int | None
) -> tuple[Contribution, ...]:
    ranked = sorted((item for item in totals.items() if item[1]), key=lambda item: -abs(item[1]))
    if top is not None and len(ranked) > top:
        ranked[top:] = [(Source("other", None, None), math.fsum(item[1] for item in ranked[top:]))]
    ranked.append((_INTERCEPT, intercept))
    return tuple(Contribution(*source, amount) for source, amount in ranked)
