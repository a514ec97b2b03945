"""Many texts as integer codes of their words. Each different word is spelled out only once."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._core.deferred import pa, pc
from manyclass._features.ragged import Ragged, blocks
from manyclass._features.tf_idf import LAST_KEY, most_rows
from manyclass._features.words import LONGEST_SPLIT_WORD, split_lines
from manyclass._readers.cells import TEXT, in_one_piece

_BLOCK_BYTES, _BLOCK_ROWS = 2**22, 2**20
_COUNTED_WORDS = 2**13  # The keys of so many stay in the cache.


class Corpus(NamedTuple):
    words: Any  # The different ones, in an Arrow array.
    rows: Ragged  # Each text's words in order, as places in ``words``.

    @classmethod
    def of(cls, strings: Any) -> "Corpus":
        parts = list(cls.in_blocks(strings)) or [cls._of_block(pa.array([], TEXT))]
        if len(parts) == 1:
            return parts[0]
        words, codes = coded(pa.concat_arrays([part.words for part in parts]))
        for part in parts:
            part.rows.items[:], codes = codes.take(part.rows.items), codes[len(part.words) :]
        return cls(words, Ragged.stacked([part.rows for part in parts]))

    @classmethod
    def in_blocks(cls, strings: Any) -> Iterator["Corpus"]:
        sizes = pc.fill_null(pc.binary_length(strings), 0).to_numpy()
        for start, stop in blocks(np.r_[0, sizes.cumsum()], _BLOCK_BYTES, _BLOCK_ROWS):
            yield cls._of_block(strings[start:stop])

    @classmethod
    def _of_block(cls, strings: Any) -> "Corpus":
        """Nothing reaches across an ASCII blank, so only the different pieces need cutting."""
        split = pc.ascii_split_whitespace(in_one_piece(pc.fill_null(strings, "")))
        pieces, piece_codes = coded(split.flatten())
        words, sizes = split_lines("\n".join([*pieces.to_pylist(), ""]))
        words, codes = coded(pc.split_pattern(pa.array([words], TEXT), " ").flatten()[1:])
        found = Ragged.of_sizes(codes, sizes).take(piece_codes)
        return cls(words, Ragged(found.items, found.starts.take(split.offsets.to_numpy())))

    def pairs(self, numbers: Integers, n_numbers: int) -> Integers:
        """For each word in the rows, ``its number * n_numbers + the next word's``.

        ``numbers`` has one for each different word. It is negative if either is, or the row ends.
        """
        own = numbers.take(self.rows.items)
        pairs = own.astype(np.int64)
        pairs *= n_numbers
        pairs[:-1] += own[1:]
        pairs[:-1][own[1:] < 0] = -1
        pairs[self.rows.starts[self.rows.starts > 0] - 1] = -1
        return pairs

    def keys(
        self, of_words: Ragged, of_pairs: Integers | None, n_features: int
    ) -> Iterator[tuple[Integers, int]]:
        """The keys of ``tf_idf`` for a few rows at a time, and the number of those rows.

        Each different word has a list of features, and each of :meth:`pairs` has one, or -1.
        """
        codes, starts = self.rows
        for first, last in blocks(starts, _COUNTED_WORDS, most_rows(n_features)):
            bounds, span = starts[first : last + 1], slice(starts[first], starts[last])
            offsets = np.arange(last - first, dtype=np.int32) * n_features
            found = of_words.take(codes[span])
            keys = [found.items + offsets.repeat(np.diff(found.starts.take(bounds - bounds[0])))]
            if of_pairs is not None:
                pairs = of_pairs[span]
                keys.append((pairs + offsets.repeat(np.diff(bounds))).compress(pairs >= 0))
            yield np.concatenate([*keys, [LAST_KEY]], dtype=np.int32), last - first


def ngrams_of(words: Any, lengths: Sequence[int]) -> tuple[Any, Integers]:
    """The character n-grams of all the words, and the word that each comes from."""
    blank, nothing = pa.scalar(" ", TEXT), pa.scalar("", TEXT)
    heads = pc.utf8_slice_codeunits(words, 0, LONGEST_SPLIT_WORD)
    sizes = pc.utf8_length(heads).to_numpy() + 2
    order = sizes.argsort(kind="stable")
    sizes = sizes.take(order)
    padded = pc.binary_join_element_wise(blank, heads.take(order), blank, nothing)
    ngrams, owners = [padded[:0]], [order[:0]]
    for length in lengths:
        for at in count():
            if (n_short := sizes.searchsorted(at + length)) == len(sizes):
                break
            ngrams.append(pc.utf8_slice_codeunits(padded[n_short:], at, at + length))
            owners.append(order[n_short:])
    return pa.concat_arrays(ngrams), np.concatenate(owners)


def coded(values: Any) -> tuple[Any, Integers]:
    """The different values, and the place of each value among them."""
    encoded = values.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()
