"""From what each feature adds to a score, to what each of the user's words and columns adds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._features.base import Encoder
from manyclass._features.categories import CategoryColumn
from manyclass._features.numbers import NumberColumn
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._features.vectors import VectorColumn
from manyclass._features.words import split_ngrams, split_words
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, as_values

_KEPT_WORDS = 2**14


class Source(NamedTuple):
    kind: str
    column: str | None
    value: str | None


Shares: TypeAlias = Iterator[tuple[Source, float]]
# From a row's number, some of its features, and what each adds.
Attribution: TypeAlias = Callable[[int, Integers, Floats], Shares]


class Sources:
    """It keeps what is costly to look up, so one serves all of a model's rows."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._columns = encoder.columns if isinstance(encoder, TableEncoder) else []
        self._starts = np.cumsum([0, *(column.n_features for column in self._columns)])
        self._words = {
            place: _Words(column)
            for place, column in enumerate(self._columns)
            if isinstance(column, TextColumn)
        }
        self._names = [] if self._columns else encoder.feature_names()

    def of(self, batch: Batch) -> Attribution:
        if not isinstance(encoder := self._encoder, TableEncoder):
            return partial(_of_features, self._names)
        cells = input_cells(encoder, batch)
        blocks = [self._of_column(place, cells) for place in range(len(self._columns))]

        def attribute(row: int, features: Integers, amounts: Floats) -> Shares:
            ends = pairwise(features.searchsorted(self._starts).tolist())
            for block, first, (start, stop) in zip(blocks, self._starts, ends, strict=False):
                if start < stop:
                    yield from block(row, features[start:stop] - first, amounts[start:stop])

        return attribute

    def _of_column(self, place: int, cells: dict[str, Any]) -> Attribution:
        column = self._columns[place]
        if isinstance(column, VectorColumn):
            return partial(_of_features, column.feature_names())
        if isinstance(column, TextColumn):
            texts = {name: spelled(cells[name]) for name in column.sources}
            return partial(self._words[place].shares, texts)
        if isinstance(column, NumberColumn | CategoryColumn):
            kind, values = str(column.role), spelled(cells[column.name])
            return lambda row, _, amounts: _whole(Source(kind, column.name, values[row]), amounts)
        return lambda _, __, amounts: _whole(Source("opaque", column.name, None), amounts)


class _Words:
    """A pair of words, or a run of letters, is shared among the words that it came from."""

    def __init__(self, column: TextColumn) -> None:
        self._terms = {term: place for place, term in enumerate(column.terms)}
        self._runs = {run: place for place, run in enumerate(column.runs, len(column.terms))}
        self._lengths = sorted(set(map(len, column.runs)))
        self._features_of = lru_cache(_KEPT_WORDS)(self._find_features)

    def shares(
        self, texts: dict[str, list[str]], row: int, features: Integers, amounts: Floats
    ) -> Shares:
        words = [
            Source("word", name, word)
            for name, cells in texts.items()
            for word in split_words(cells[row])
        ]
        owners: dict[int | None, list[Source]] = defaultdict(list)
        for word in words:
            for feature in self._features_of(word.value):
                owners[feature].append(word)
        for pair in pairwise(words):
            owners[self._terms.get(f"{pair[0].value} {pair[1].value}")] += pair
        totals: dict[Source, float] = defaultdict(float)
        for feature, amount in zip(features.tolist(), amounts.tolist(), strict=True):
            for word in owners[feature]:
                totals[word] += amount / len(owners[feature])
        for word, total in totals.items():
            yield (
                word._replace(value=_as_written(str(word.value), texts[str(word.column)][row])),
                total,
            )

    def _find_features(self, word: str) -> list[int | None]:
        return [self._terms.get(word), *map(self._runs.get, split_ngrams(word, self._lengths))]


def input_cells(encoder: TableEncoder, batch: Batch) -> dict[str, Any]:
    """Of each column that the encoder reads, as they were written."""
    widths = {column.name: column.vector_width for column in encoder.columns if column.vector_width}
    return dict(
        zip(encoder.inputs, encoder.layout.find(batch, encoder.inputs, widths), strict=True)
    )


def _as_written(word: str, text: str) -> str:
    """With the capitals that it first has in the text."""
    if len(folded := text.lower()) != len(text) or folded == text:
        return word
    words = re.finditer(r"\w+", folded)
    return next((text[found.start() : found.end()] for found in words if found[0] == word), word)


def spelled(cells: Any) -> list[str]:
    return [text or "" for text in as_values(as_strings(cells))]


def _whole(source: Source, amounts: Floats) -> Shares:
    yield source, float(amounts.sum())


def _of_features(names: list[str], _: int, features: Integers, amounts: Floats) -> Shares:
    for feature, amount in zip(features.tolist(), amounts.tolist(), strict=True):
        yield Source("feature", names[feature], None), amount
