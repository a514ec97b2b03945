"""A sentence encoder as a model file holds it, and the vectors that it gives.

Saved models depend on exactly these vectors. Texts run in batches of one length, so none is
padded, and a text's vector does not depend on its neighbours. Its numbers are rounded, so that
nearly every row has the same fingerprint on any processor, and training rows are recognised.
"""

import hashlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.extras import MissingExtraError
from manyclass._core.wording import counted, quoted
from manyclass._features.base import require_sound
from manyclass._features.sentences.graph import library, started

_log = logging.getLogger("manyclass.encode")

# As sentence-transformers names them. Under "graph", the network pools by itself.
Pooling: TypeAlias = Literal["mean", "cls", "max", "weightedmean", "lasttoken", "graph"]

POOLED_OUTPUT = "sentence_embedding"
MOST_TOKENS = 2**13
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
_STEPS = 2**10  # To a unit. Sums of products of such numbers are exact in float32.
_BATCH_TOKENS = 2**10  # More are no faster on a processor, and take more memory.
_TEXTS_AT_ONCE = 2**13
_CHARACTERS_A_TOKEN = 64  # The rest of a longer text is not even cut into tokens.
_USUAL_ROOM = 2**26  # Bytes for vectors that may be asked for again.
_ENTRY_BYTES = 150
_SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True, eq=False)
class SentenceEncoder:
    name: str
    graph: Array  # The bytes of an ONNX model, with its weights.
    tokenizer: Array  # The bytes of a tokenizer.json.
    width: int
    pooling: Pooling
    max_tokens: int
    prefix: str
    pools_prefix: bool
    lowers_case: bool
    takes_batches: bool  # A graph that quantises as it runs scales a whole batch together.

    def __post_init__(self) -> None:
        are_bytes = all(a.dtype == np.uint8 and a.ndim == 1 for a in (self.graph, self.tokenizer))
        are_sizes = self.width > 0 and 0 < self.max_tokens <= MOST_TOKENS
        require_sound(are_bytes and are_sizes, "a sentence encoder")

    def describe(self) -> str:
        pooling = "its own" if self.pooling == "graph" else self.pooling
        prefix = f", after {quoted(self.prefix)}" * bool(self.prefix)
        return (
            f"{self.name} ({counted(self.width, 'number')}, {pooling} pooling of up to "
            f"{counted(self.max_tokens, 'token')}{prefix})"
        )

    def vectors(self, texts: Sequence[str | None]) -> Floats:
        """Rows of unit length, or of zeros for a blank text. Equal texts are encoded once."""
        found, state = np.zeros((len(texts), self.width), np.float32), self._state
        longest = self.max_tokens * _CHARACTERS_A_TOKEN
        waiting: dict[str, list[int]] = {}
        for row, cell in enumerate(texts):
            if text := (cell or "").strip()[:longest]:
                if known := state.known.get(_key(text)):
                    found[row] = np.frombuffer(known, np.float32)
                else:
                    waiting.setdefault(text, []).append(row)
        new, reported = list(waiting), time.monotonic()
        for done, (place, vector) in enumerate(self._each_vector(new), 1):
            found[waiting[new[place]]] = vector
            if len(state.known) * (vector.nbytes + _ENTRY_BYTES) < state.room:
                state.known[_key(new[place])] = vector.tobytes()
            if time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
                _log.info("encoding texts: %s of %s", f"{done:,}", f"{len(new):,}")
                reported = time.monotonic()
        return found

    def prepare(self) -> None:
        """Start the network now, and not in the middle of some request."""
        list(self._each_vector(["a"]))

    def check_tokenizer(self) -> None:
        self._tokens(["a"])

    @contextmanager
    def for_training(self, n_threads: int, room: int) -> Iterator[None]:
        """Training reads its rows several times, so inside it keeps ``room`` bytes of vectors."""
        state = self._state
        state.n_threads, state.room = n_threads, room
        try:
            yield
        finally:
            state.known, state.room = {}, _USUAL_ROOM

    def _each_vector(self, texts: list[str]) -> Iterator[tuple[int, Floats]]:
        """Each text's place and vector, in any order."""
        with self._failing_clearly():
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                tokens = self._tokens(texts[start : start + _TEXTS_AT_ONCE])
                for places in _batches(tokens, _BATCH_TOKENS * self.takes_batches):
                    vectors = self._run(np.stack([tokens[place] for place in places]))
                    yield from zip((start + places).tolist(), vectors, strict=True)

    def _tokens(self, texts: list[str]) -> list[Integers]:
        state = self._state
        if state.tokenizer is None:
            tokenizers = library("tokenizers")
            tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer.tobytes().decode())
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(self.max_tokens)
            state.tokenizer = tokenizer.compile()
        texts = [(self.prefix + text).encode(errors="replace").decode() for text in texts]
        texts = [text.lower() for text in texts] if self.lowers_case else texts
        return [np.array(each.ids, np.int64) for each in state.tokenizer.encode_batch(texts)]

    def _run(self, tokens: Integers) -> Floats:
        if not tokens.size:
            return np.zeros((len(tokens), self.width), np.float32)
        state = self._state
        if state.session is None:
            state.session = started(self.graph.tobytes(), state.n_threads)
        found = outputs(state.session, tokens, is_pooled=self.pooling == "graph")
        if self.pooling != "graph":
            skipped = 0 if self.pools_prefix else min(self._prefix_tokens, tokens.shape[1] - 1)
            found = _pooled(found, self.pooling, skipped)
        if found.shape != (len(tokens), self.width) or not np.isfinite(found).all():
            raise ValueError(f"it does not give {self.width:,} finite numbers for a text")
        found /= np.linalg.norm(found, axis=1, keepdims=True).clip(min=1e-30)
        return (np.rint(found * _STEPS) / _STEPS + 0.0).astype(np.float32)  # No minus zero.

    @cached_property
    def _prefix_tokens(self) -> int:
        """With the sign that starts a text, and without the one that ends it."""
        alone, followed = self._tokens(["", "a"])
        n_shared = min(len(alone), len(followed))
        return int(np.cumprod(alone[:n_shared] == followed[:n_shared]).sum()) * bool(self.prefix)

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except (MissingExtraError, MemoryError):
            raise
        except Exception as error:  # The libraries' errors share no narrower class.
            raise unusable(self.name, error) from None

    @cached_property
    def _state(self) -> "_State":
        """A file gives each column a record of its own, around the same arrays."""
        values = (getattr(self, field.name) for field in fields(self))
        key = tuple(id(value) if isinstance(value, np.ndarray) else value for value in values)
        return _STATES.setdefault(key, _State((self.graph, self.tokenizer)))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _State:
    """What an encoder has started, and the vectors that it has kept."""

    def __init__(self, arrays: tuple[Array, ...]) -> None:
        self.arrays = arrays  # While they live, no others have their ids.
        self.session: Any = None
        self.tokenizer: Any = None
        self.known: dict[bytes, bytes] = {}
        share = os.environ.get("OMP_NUM_THREADS", "")
        self.n_threads, self.room = int(share) if share.isdecimal() else 0, _USUAL_ROOM


_STATES: WeakValueDictionary[tuple[Any, ...], _State] = WeakValueDictionary()


def outputs(session: Any, tokens: Integers, *, is_pooled: bool) -> Floats:
    """A vector for each text or, unless ``is_pooled``, for each of its tokens."""
    given = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
        "position_ids": np.tile(np.arange(tokens.shape[1]), (len(tokens), 1)),
    }
    inputs = {}
    for each in session.get_inputs():
        if each.name not in given:
            raise ValueError(f"its graph takes {quoted(each.name)}, which is no part of a text")
        inputs[each.name] = given[each.name].astype(np.int32 if "32" in each.type else np.int64)
    names = [each.name for each in session.get_outputs()]
    usual = (POOLED_OUTPUT,) if is_pooled else _TOKEN_OUTPUTS
    name = next((name for name in usual if name in names), names[0])
    return session.run([name], inputs)[0].astype(np.float64)


def unusable(name: str, reason: object) -> InputError:
    return InputError(
        f"The encoder {name} cannot be used: {str(reason).strip().rstrip('.')}. "
        "Train with another, such as Xenova/all-MiniLM-L6-v2."
    )


def _pooled(states: Floats, pooling: Pooling, skipped: int) -> Floats:
    """Up to a factor, from texts x tokens x numbers."""
    places, states = np.arange(skipped, states.shape[1]), states[:, skipped:]
    match pooling:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[:, -1]
        case "max":
            return states.max(axis=1)
        case "weightedmean":
            return (states * (places[:, None] + 1)).sum(axis=1)
    return states.sum(axis=1)


def _batches(tokens: list[Integers], most_tokens: int) -> Iterator[Integers]:
    lengths = np.fromiter(map(len, tokens), int)
    for length in np.unique(lengths).tolist():
        places, size = np.flatnonzero(lengths == length), most_tokens // max(length, 1) or 1
        yield from (places[start : start + size] for start in range(0, len(places), size))


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
