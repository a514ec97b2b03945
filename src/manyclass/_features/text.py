"""Free text as tf-idf weights of words, pairs of adjacent words, and runs of letters in words.

Saved models depend on exactly these terms and weights. Another scheme needs another class.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._features.base import are_floats, are_strings, require_sound
from manyclass._readers.batch import Batch
from manyclass._readers.cells import TEXT, as_strings

# These scripts come without spaces, so each letter, with its marks, counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LONE = rf"([{UNSPACED}]\pM*|[^\pL\pM\pN\s_])"
_INVISIBLE = r"[\p{Cf}\x{fe00}-\x{fe0f}]"  # Soft hyphens, joiners, direction marks.

# The lengths of the runs, from the most accurate choice to the cheapest.
_RUN_LENGTHS = ((2, 3, 4, 5), (3, 4), (4,), ())
_LONGEST_SPLIT_WORD = 40
_WORD_MERIT = 4  # A pair says little that its words do not, so it must be this much commoner.
_BLOCK_ROWS = 2**12


class TextBudget(NamedTuple):
    terms: int  # Of words and pairs; and as many again of runs.
    entries: float  # Of runs, over all training rows.


@dataclass(frozen=True)
class TextColumn:
    name: str
    terms: list[str]  # Words, and pairs with a space between.
    runs: list[str]  # With a space where a word starts or ends.
    idf: Floats  # Of the terms, then of the runs.

    def __post_init__(self) -> None:
        are_texts = (
            isinstance(self.name, str) and are_strings(self.terms) and are_strings(self.runs)
        )
        require_sound(are_texts and are_floats(self.idf, self.n_features, positive=True), "a text")

    @classmethod
    def fit(cls, name: str, cells: Any, budget: TextBudget) -> "TextColumn":
        """Keep every word, and each pair or run that two rows share; if too many, the commonest."""
        term_rows: Counter[str] = Counter()
        for block in _blocks(cells):
            term_rows.update(_rows_with(block.terms, block.counts))
        words = {term: count for term, count in term_rows.items() if " " not in term}
        lengths = next(
            lengths
            for lengths in _RUN_LENGTHS
            if sum(count * _n_runs(word, lengths) for word, count in words.items())
            <= budget.entries
        )
        run_rows: Counter[str] = Counter()
        for block in _blocks(cells) if lengths else ():
            places: dict[str, int] = {}
            spelling = [
                [places.setdefault(run, len(places)) for run in _runs(word, lengths)]
                for word in block.words
            ]
            run_rows.update(_rows_with(places, block.spelled(spelling, len(places))))
        terms = _commonest(term_rows, budget.terms, words)
        runs = _commonest(run_rows, budget.terms, {})
        counts = np.array([*map(term_rows.get, terms), *map(run_rows.get, runs)], np.float64)
        idf = 1 + np.log((1 + len(cells)) / (1 + counts))
        return cls(name, terms, runs, idf.astype(np.float32))

    @property
    def n_features(self) -> int:
        return len(self.terms) + len(self.runs)

    def encode(self, cells: Any, batch: Batch) -> Matrix:
        """(1 + ln count) * idf; terms and runs weigh the same. Unknown ones are ignored."""
        return sparse.vstack(list(map(self._encode, _blocks(cells))), "csr")

    def feature_names(self) -> list[str]:
        """A run is shown with "…" where its word may go on."""
        runs = [
            ("" if run[:1] == " " else "…") + run.strip() + ("" if run[-1:] == " " else "…")
            for run in self.runs
        ]
        runs = [run if "…" in run else f"{run} (letters)" for run in runs]
        return [f"{self.name}: {term}" for term in self.terms + runs]

    def _encode(self, block: "_Block") -> Matrix:
        terms, runs, lengths = self._lookup
        known = [[terms[term]] if term in terms else [] for term in block.terms]
        parts = [block.counts @ _incidence(known, len(self.terms))]
        if runs:
            spelling = [
                [runs[r] for r in _runs(word, lengths) if r in runs] for word in block.words
            ]
            parts.append(block.spelled(spelling, len(self.runs)))
        for part, idf in zip(parts, np.split(self.idf, [len(self.terms)]), strict=False):
            part.sort_indices()
            part.data = (1 + np.log(part.data)) * idf[part.indices]
            squares = np.asarray(part.power(2, np.float64).sum(axis=1)).ravel()
            part.data /= np.repeat(np.sqrt(len(parts) * squares), np.diff(part.indptr))
        return sparse.hstack(parts, "csr", np.float32)

    @cached_property
    def _lookup(self) -> tuple[dict[str, int], dict[str, int], list[int]]:
        terms, runs = (
            {text: k for k, text in enumerate(texts)} for texts in (self.terms, self.runs)
        )
        return terms, runs, sorted(set(map(len, runs)))


class _Block(NamedTuple):
    """Some rows. Python sees each distinct word once; the rest is arithmetic on their numbers."""

    words: list[str]
    pairs: list[str]
    counts: Matrix  # Rows by terms.

    @property
    def terms(self) -> list[str]:
        return self.words + self.pairs

    def spelled(self, spelling: Sequence[list[int]], n_runs: int) -> Matrix:
        """Rows by runs, given the runs of each word."""
        return self.counts[:, : len(self.words)] @ _incidence(spelling, n_runs)


def _blocks(cells: Any) -> Iterator[_Block]:
    for start in range(0, len(cells), _BLOCK_ROWS):
        texts = as_strings(cells[start : start + _BLOCK_ROWS]).to_pylist()
        plain = pa.array([unicodedata.normalize("NFKC", t or "").casefold() for t in texts], TEXT)
        plain = pc.replace_substring_regex(plain, _INVISIBLE, "")
        split = pc.utf8_split_whitespace(pc.replace_substring_regex(plain, _LONE, r" \1 "))
        tokens, rows = split.flatten(), pc.list_parent_indices(split)
        is_word = pc.not_equal(tokens, "")
        coded, rows = tokens.filter(is_word).dictionary_encode(), rows.filter(is_word).to_numpy()
        words, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)
        is_pair = rows[1:] == rows[:-1]
        keys, pair_codes = np.unique(
            (codes[:-1] * len(words) + codes[1:])[is_pair], return_inverse=True
        )
        pairs = [f"{words[key // len(words)]} {words[key % len(words)]}" for key in keys.tolist()]
        places = np.r_[rows, rows[1:][is_pair]], np.r_[codes, len(words) + pair_codes]
        shape = (len(texts), len(words) + len(pairs))
        yield _Block(words, pairs, sparse.csr_matrix((np.ones(len(places[0]), "f"), places), shape))


def _runs(word: str, lengths: Sequence[int]) -> list[str]:
    padded = f" {word[:_LONGEST_SPLIT_WORD]} "
    return [padded[at : at + n] for n in lengths for at in range(len(padded) - n + 1)]


def _n_runs(word: str, lengths: Sequence[int]) -> int:
    return sum(max(0, min(len(word), _LONGEST_SPLIT_WORD) + 3 - n) for n in lengths)


def _incidence(columns: Sequence[list[int]], width: int) -> Matrix:
    starts: Integers = np.cumsum([0, *map(len, columns)])
    indices = np.fromiter((column for row in columns for column in row), np.int32, starts[-1])
    return sparse.csr_matrix((np.ones(len(indices), "f"), indices, starts), (len(columns), width))


def _rows_with(texts: Iterable[str], counts: Matrix) -> dict[str, int]:
    n_rows = np.bincount(counts.indices, minlength=counts.shape[1])
    return dict(zip(texts, n_rows.tolist(), strict=True))


def _commonest(n_rows: Counter[str], most: int, words: dict[str, int]) -> list[str]:
    useful = [text for text, count in n_rows.items() if count > 1 or text in words]
    merits = {text: n_rows[text] * (_WORD_MERIT if text in words else 1) for text in useful}
    return sorted(merits, key=lambda text: (-merits[text], text))[:most]
