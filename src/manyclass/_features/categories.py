"""A column of categories: one feature for each, which is 1 in the rows that have it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.csr import Csr
from manyclass._core.wording import counted
from manyclass._features.column import Column, Fitting, named
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, distinct

# "None" and "-" are often answers of their own, so they are not among these.
_MISSING_WORDS = ("na", "n/a", "#n/a", "<na>", "null", "?")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A missing value is a category of its own, and one never seen in training adds nothing.

    A word such as "NA" is a missing value, unless the training rows show that it is an answer.
    """

    role: ClassVar[str] = "category"

    name: str
    categories: list[str]
    has_cased_letters: bool  # Whether the training rows tell letters such as "a" and "A" apart.

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        """If there are too many, the commonest are kept."""
        (spellings, codes), most = _spellings(cells, fitting.batch), fitting.most_features
        letters = {text for text in spellings if len(text) == 1}
        is_cased = len({text.casefold() for text in letters}) < len(letters)
        counts: Counter[str] = Counter()
        for text, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
            counts[_key(text, is_cased)] += count
        gaps = [key for key in counts if key in ("", *_MISSING_WORDS)]
        are_codes = all(re.fullmatch("[A-Z]{2}", text) for text in spellings)  # NA, EU, AS.
        if len(gaps) == 1 and not (are_codes and len(spellings) > 2):
            counts[""] = counts.pop(gaps[0])
        return cls(
            name, sorted(sorted(counts, key=lambda key: (-counts[key], key))[:most]), is_cased
        )

    def extended(self, cells: Any, fitting: Fitting) -> tuple[Self, Array]:
        """With the cells' new categories after its own, and which features those are."""
        spellings, codes = _spellings(cells, fitting.batch)
        counts: Counter[str] = Counter()
        for text, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
            if self._places.get(key := _key(text, self.has_cased_letters), -1) < 0:
                counts["" if key in _MISSING_WORDS else key] += count
        most = max(fitting.most_features - self.n_features, fitting.most_features // 4)
        categories = self.categories + [key for key, _ in counts.most_common(most)]
        return replace(self, categories=categories), np.arange(len(categories)) >= self.n_features

    @property
    def n_features(self) -> int:
        return len(self.categories)

    def encode(self, cells: Any, batch: Batch) -> Csr:
        spellings, codes = _spellings(cells, batch)
        keys = (_key(text, self.has_cased_letters) for text in spellings)
        places = np.array([self._places.get(key, -1) for key in keys], np.int32)[codes]
        starts, known = np.zeros(len(codes) + 1, np.int64), places[is_known := places >= 0]
        is_known.cumsum(out=starts[1:])
        return Csr(np.ones(len(known), np.float32), known, starts, (len(codes), self.n_features))

    def feature_names(self) -> list[str]:
        return [f"{self.name} = {category or '(empty)'}" for category in self.categories]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        values = counted(sum(column.n_features for column in columns), "value")
        return f"{named(columns, 'category')} with {values}"

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {category: place for place, category in enumerate(self.categories)}
        return dict.fromkeys(_MISSING_WORDS, places.get("", -1)) | places


def _spellings(cells: Any, batch: Batch) -> tuple[list[str], Integers]:
    """The distinct cells, tidied, and each row's place among them."""
    (texts, codes), spellings = distinct(as_strings(cells)), []
    for cell in texts:
        text = " ".join(unicodedata.normalize("NFKC", cell).split())
        text = text.removesuffix(".") if text[-2:-1].isalpha() else text
        whole = _WHOLE_NUMBER.fullmatch(text)
        spellings.append("" if text in batch.origin.missing else whole[1] if whole else text)
    return spellings, codes


def _key(text: str, has_cased_letters: bool) -> str:
    return text if has_cased_letters and len(text) == 1 else text.casefold()
