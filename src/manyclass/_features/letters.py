"""Tf-idf weights of every run of one to three characters in a text, blanks included.

Korean fuses endings to its words and spaces them loosely, and Thai has no spaces between words, so
the n-grams inside words miss much. Saved models depend on exactly these runs and weights.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._core.csr import Csr, vstack
from manyclass._core.first_release import fits_as_first_release
from manyclass._core.wording import counted
from manyclass._features.base import are_floats, require_sound
from manyclass._features.column import Column, Fitting
from manyclass._features.tf_idf import LAST_KEY, TfIdf, most_rows
from manyclass._features.words import tidied
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_strings, as_values

# Thai and Lao, Myanmar, Hangul's letters, Khmer, and Hangul's syllables.
_SCRIPTS = re.compile("[\u0e01-\u0edf\u1000-\u109f\u1100-\u11ff\u1780-\u17dd\uac00-\ud7a3]")
_LEAST_SHARE = 0.25  # Of a column's characters.
_SAMPLED_ROWS = 500
_MOST_ENTRIES = 2**26
_BITS, _LONGEST = 21, 3


@dataclass(frozen=True)
class LetterColumn(Column):
    """A second block for a text column."""

    role: ClassVar[str] = "letters"
    takes_text: ClassVar[bool] = True
    is_always_sparse: ClassVar[bool] = True

    name: str
    runs: Integers  # Sorted. Each has 21 bits for each character: its code point plus one.
    idf: Floats

    def __post_init__(self) -> None:
        is_sorted = self.runs.dtype == np.int64 and self.runs.ndim == 1 and len(self.runs)
        require_sound(is_sorted and (np.diff(self.runs, prepend=0) > 0).all(), "a text")
        require_sound(are_floats(self.idf, len(self.runs), positive=True), "a text")

    @staticmethod
    def suits(cells: Any, fitting: Fitting) -> bool:
        """Whether much of the text is in such a script, and its runs are few enough to hold."""
        stride = -(-len(cells) // _SAMPLED_ROWS)
        sample = "".join(_texts(as_strings(cells)[::stride]))
        is_small = _LONGEST * len(sample) * stride * fitting.n_alike <= _MOST_ENTRIES
        is_such = len(_SCRIPTS.findall(sample)) > _LEAST_SHARE * len(sample)
        return is_small and is_such and not fits_as_first_release()

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        """If there are too many runs, the commonest are kept."""
        once_a_row = []
        for runs, rows, _ in _blocks(_texts(as_strings(cells)), most_rows(0)):
            known, codes = np.unique(runs, return_inverse=True)
            once_a_row.append(known[np.unique(rows * len(known) + codes) % max(len(known), 1)])
        runs, n_rows = np.unique(np.concatenate(once_a_row), return_counts=True)
        most = None if fitting.sparse_weights else fitting.most_features // fitting.n_alike
        kept = np.sort(np.argsort(-n_rows, kind="stable")[:most])
        idf = 1 + np.log((1 + len(cells)) / (1.0 + n_rows[kept]))
        return cls(name, runs[kept], idf.astype(np.float32))

    @property
    def n_features(self) -> int:
        return len(self.runs)

    def encode(self, cells: Any, batch: Batch) -> Csr:
        found, width = [], self.n_features
        for runs, rows, n_rows in _blocks(_texts(as_strings(cells)), most_rows(width)):
            places = self.runs.searchsorted(runs).clip(max=width - 1)
            keys = (rows * width + places)[self.runs[places] == runs]
            found.append(self._tf_idf.weigh(np.append(keys, LAST_KEY).astype(np.int32), n_rows))
        return vstack(found)

    def feature_names(self) -> list[str]:
        codes = self.runs[:, None] >> _BITS * np.arange(_LONGEST)[::-1] & (2**_BITS - 1)
        spelled = ("".join(chr(code - 1) for code in run if code) for run in codes.tolist())
        return [f"{self.name}: …{text}…" for text in spelled]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        return f"{counted(sum(len(c.runs) for c in columns), 'character n-gram')} across words"

    @cached_property
    def _tf_idf(self) -> TfIdf:
        return TfIdf(self.idf, self.n_features)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _texts(strings: Any) -> list[str]:
    return [tidied(text or "") for text in as_values(strings)]


def _blocks(texts: list[str], size: int) -> Iterator[tuple[Integers, Integers, int]]:
    """For so many texts at a time: all their runs, the row of each, and the number of rows."""
    for start in range(0, max(len(texts), 1), size):
        some = texts[start : start + size]
        codes = np.frombuffer("".join(some).encode("utf-32-le", "surrogatepass"), "<u4")
        codes, rows = codes.astype(np.int64) + 1, np.arange(len(some)).repeat([*map(len, some)])
        runs, all_runs, all_rows = codes, [codes], [rows]
        for n_more in range(1, _LONGEST):
            runs = runs[:-1] << _BITS | codes[n_more:]
            is_inside = rows[:-n_more] == rows[n_more:]
            all_runs.append(runs[is_inside])
            all_rows.append(rows[n_more:][is_inside])
        yield np.concatenate(all_runs), np.concatenate(all_rows), len(some)
