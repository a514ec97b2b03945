"""How a model did on rows that it had not seen: all that hold-out statements need of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from manyclass._certificates.certificate import Unit
from manyclass._certificates.conformal.scores import SCORES, own_scores
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.metrics import label_ranks


class Outcomes(NamedTuple):
    """One block of rows. ``chances`` is needed for label sets and for abstention."""

    codes: Integers
    places: Floats
    misses: Array
    chances: Floats | None = None

    @classmethod
    def of_scores(cls, scores: Floats, codes: Integers, chances: Floats | None) -> "Outcomes":
        places = label_ranks(scores, codes, loses_ties=True)
        return cls(codes, places, places > 1, chances)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A few numbers a row. A model file keeps them, so that any level can be asked for later."""

    codes: Integers  # The label's class number, or UNKNOWN.
    places: Floats  # Its place in the ranking: last among ties, infinite if unknown.
    misses: Array  # Whether the prediction was wrong, or won a tie.
    confidences: Floats  # The largest probability. This and the next may be empty.
    nonconformity: Mapping[str, Floats]  # The label's conformal scores, by their names.
    unit: Unit = "row"
    settings: Mapping[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    model_hash: str = ""
    data_hash: str = ""

    def __post_init__(self) -> None:
        kinds = [(self.codes, "i"), (self.misses, "b"), (self.places, "f")]
        if self.nonconformity or len(self.confidences):
            kinds += [(self.confidences, "f"), *((self.nonconformity[s], "f") for s in SCORES)]
        n_rows = len(self.codes)
        if not all(n_rows and c.shape == (n_rows,) and c.dtype.kind == k for c, k in kinds):
            raise ValueError("the record of the held-out rows is malformed")

    @classmethod
    def gather(cls, blocks: Iterable[Outcomes]) -> "Evidence":
        kept: list[Outcomes] = []
        confidences: list[Floats] = [np.zeros(0)]
        scores: dict[str, list[Floats]] = {}
        for block in blocks:
            kept.append(block._replace(chances=None))
            if block.chances is not None:
                confidences.append(block.chances.max(axis=1))
                for name in SCORES:
                    scores.setdefault(name, []).append(own_scores(name, block.chances, block.codes))
        return cls(
            codes=np.concatenate([block.codes for block in kept]).astype(np.int32),
            places=np.concatenate([block.places for block in kept]).astype(np.float32),
            misses=np.concatenate([block.misses for block in kept]),
            confidences=np.concatenate(confidences),
            nonconformity={name: np.concatenate(parts) for name, parts in scores.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Of the rows of all parts, in their order."""
        names = ("codes", "places", "misses", "confidences")
        columns: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
        scores = {
            name: np.concatenate([part.nonconformity[name] for part in parts])
            for name in parts[0].nonconformity
        }
        return cls(**columns, nonconformity=scores)

    def errors(self, top_k: int) -> Array:
        return self.misses if top_k == 1 else ~(self.places <= top_k)
