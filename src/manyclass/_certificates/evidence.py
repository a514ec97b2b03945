"""How a model did on rows that it had not seen: all that hold-out statements need of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manyclass._certificates.certificate import Unit
from manyclass._certificates.conformal.scores import SCORES, own_scores
from manyclass._certificates.multi_label import MultiLabelEvidence
from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.metrics import label_ranks
from manyclass._prediction.ranking import UNKNOWN, Best
from manyclass._prediction.targets import Targets


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A few numbers a row. A model file keeps them, so that any level can be asked for later."""

    codes: Integers  # The label's class number, or UNKNOWN.
    places: Floats  # Its rank: last among ties, infinite if unknown.
    misses: Array  # Whether the prediction was wrong, or won a tie.
    confidences: Floats  # The largest probability. This and the next may be empty.
    nonconformity: Mapping[str, Floats]  # The label's conformal scores, by their names.
    unit: Unit = "row"
    settings: Mapping[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    model_hash: str = ""
    data_hash: str = ""
    # With several labels a row. The fields above then speak of the row's best true label.
    tags: MultiLabelEvidence | None = added_field(None)  # noqa: RUF009
    # With a hierarchy, three masses on the way from the best class to the root, without the root:
    # the largest of a node that the label is not under, the first and the last. 0 stands for none.
    masses: Floats | None = added_field(None)  # noqa: RUF009

    def __post_init__(self) -> None:
        kinds = [(self.codes, "i"), (self.misses, "b"), (self.places, "f")]
        if self.nonconformity or len(self.confidences):
            names = () if self.tags else SCORES
            kinds += [(self.confidences, "f"), *((self.nonconformity[s], "f") for s in names)]
        kinds += [(self.tags.n_true, "i")] if self.tags else []
        n_rows = len(self.codes)
        if not all(n_rows and c.shape == (n_rows,) and c.dtype.kind == k for c, k in kinds):
            raise ValueError("the record of the held-out rows is malformed")
        if (masses := self.masses) is not None and not (
            masses.shape == (n_rows, 3)
            and masses.dtype.kind == "f"
            and ((masses >= 0) & (masses <= 1)).all()
        ):
            raise ValueError("the masses of the held-out rows are malformed")

    @classmethod
    def of(
        cls, codes: Integers, ranks: Floats, misses: Array, probabilities: Floats | None = None
    ) -> "Evidence":
        """Of one block of rows. Label sets and abstention need ``probabilities``."""
        confidences, scores = np.zeros(0), {}
        if probabilities is not None:
            confidences = probabilities.max(axis=1)
            scores = {name: own_scores(name, probabilities, codes) for name in SCORES}
        return cls(
            codes=codes.astype(np.int32),
            places=ranks.astype(np.float32),
            misses=misses,
            confidences=confidences,
            nonconformity=scores,
        )

    @classmethod
    def of_scores(cls, scores: Floats, codes: Integers, probabilities: Floats | None) -> "Evidence":
        ranks = label_ranks(scores, codes, loses_ties=True)
        return cls.of(codes, ranks, ranks > 1, probabilities)

    @classmethod
    def of_best(cls, best: Best, codes: Integers, calibration: Calibration | None) -> "Evidence":
        """Of rows whose label is among ``best``, and scores higher than the last of them."""
        columns = (best.classes == codes[:, None]).argmax(axis=1)
        found = replace(cls.of_scores(best.scores, columns, None), codes=codes.astype(np.int32))
        if calibration is None:
            return found
        listed, each_other = calibration.probabilities(best.scores)
        unlisted = each_other * (calibration.n_classes - calibration.n_top)
        scores = {name: own_scores(name, listed, columns, unlisted) for name in SCORES}
        return replace(found, confidences=listed[:, 0], nonconformity=scores)

    @classmethod
    def of_tags(
        cls,
        truth: Targets,
        given: Targets,
        is_true: Array,
        scores: Floats,
        chances: Floats | None = None,
    ) -> "Evidence":
        """As :meth:`MultiLabelEvidence.of`."""
        tags = MultiLabelEvidence.of(truth, given, is_true, scores, chances)
        places = tags.first_places
        confidences = np.zeros(0) if chances is None else chances.max(axis=1)
        return replace(
            cls.of(row_codes(truth), places, places > 1), confidences=confidences, tags=tags
        )

    @classmethod
    def joined(cls, parts: Sequence["Evidence"], order: Any = slice(None)) -> "Evidence":
        """Of the rows of all parts, in their order or in another."""

        def join(arrays: list[Array]) -> Array:
            return whole[order] if len(whole := np.concatenate(arrays)) else whole

        names = ("codes", "places", "misses", "confidences")
        columns: dict[str, Any] = {n: join([getattr(p, n) for p in parts]) for n in names}
        scores = {
            name: join([part.nonconformity[name] for part in parts])
            for name in parts[0].nonconformity
        }
        if tags := [part.tags for part in parts if part.tags]:
            columns["tags"] = MultiLabelEvidence.joined(tags, order)
        if masses := [part.masses for part in parts if part.masses is not None]:
            columns["masses"] = join(masses)
        return cls(**columns, nonconformity=scores)

    def errors(self, top_k: int) -> Array:
        return self.misses if top_k == 1 else ~(self.places <= top_k)


def row_codes(truth: Integers | Targets) -> Integers:
    """One class number a row. Of several labels it is the first that is known, and of none 0."""
    if not isinstance(truth, Targets):
        return truth
    firsts = np.append(truth.codes, 0)[truth.starts[:-1]]
    return np.where(truth.n_seen > 0, firsts, np.where(truth.sizes > 0, UNKNOWN, 0))
