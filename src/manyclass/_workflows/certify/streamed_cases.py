"""A model beside rows that are scored a block at a time, as certificates take them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyclass._certificates.draws import RowDraws
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import are_reused, row_prints
from manyclass._certificates.hashes import RowsDigest
from manyclass._certificates.request import Request
from manyclass._certificates.splits import Split
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._estimators.certification.cases import Case, own_evidence
from manyclass._estimators.certification.certifying import Certified, recount
from manyclass._estimators.model import Parts, warn_of_dropped
from manyclass._estimators.steps import Encoding
from manyclass._prediction.labels import LabelCodes
from manyclass._readers.batch import Batch
from manyclass._workflows.certify.cases import pipeline_of

DRAWN_BY_ROW = "is_drawn_by_row"  # Among a certificate's settings.


@dataclass(frozen=True, kw_only=True)
class StreamedCase(Case):
    """It serves the hold-out method only. ``X`` has each row's print in place of its features."""

    found: Evidence
    digest: str
    prints: Array = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def of(
        cls, parts: Parts, found: Evidence, digest: RowsDigest, prints: Array, some_labels: Array
    ) -> "StreamedCase":
        model = pipeline_of(Encoding.fixed(parts.encoder), parts.classifier)
        facts: dict[str, Any] = {"found": found, "digest": str(digest), "prints": prints}
        return cls(model, prints.view(np.uint16).reshape(-1, 4), some_labels, **facts)

    @cached_property
    def codes(self) -> Integers:
        return self.found.codes

    @property
    def data_hash(self) -> str:
        return self.digest

    def was_trained_on(self) -> bool:
        known = getattr(self.last, "_training_prints", None)
        return known is not None and are_reused(known, self.prints)

    def evidence(self, top_k: int = 1, *, with_chances: bool = False) -> Evidence:
        assert len(self.found.confidences) or not with_chances
        return self.found


def streamed_case(
    parts: Parts, labelled: Iterable[tuple[Batch, Array]], *, with_chances: bool
) -> StreamedCase:
    digest, coder = RowsDigest(), LabelCodes(parts.classifier.classes_)
    found, prints, n_dropped = [], [], 0
    for batch, labels in labelled:
        if len(batch):
            (features, dropped), codes = parts.encoder.encode(batch), coder.of(labels)
            found.append(own_evidence(parts.classifier, features, codes, batch.where, with_chances))
            prints.append(row_prints(features))
            digest.add(features, labels)
            n_dropped, some_labels = n_dropped + dropped, labels[:1]
    if not found:
        raise InputError("The data has no labelled rows to certify on.")
    warn_of_dropped(batch, n_dropped)
    return StreamedCase.of(
        parts, Evidence.joined(found), digest, np.concatenate(prints), some_labels
    )


def held_out_rows(
    labelled: Iterable[tuple[Batch, Array]], seed: int, share: float
) -> Iterator[tuple[Batch, Array]]:
    draws = RowDraws(seed)
    for batch, labels in labelled:
        rows = np.flatnonzero(draws.take(len(batch)) < share)
        yield batch.take(rows), labels[rows]


def certified_by_draws(held_out: StreamedCase, request: Request) -> Certified:
    """For a model that was fitted on the rows whose draws are ``request.holdout`` or more."""
    no_rows = np.zeros(0, np.intp)  # Only groups need the rows' numbers.
    evidence = recount(held_out, Split(no_rows, no_rows), None, request).evidence
    assert evidence is not None
    evidence = replace(evidence, settings={**evidence.settings, DRAWN_BY_ROW: True})
    certificate = request.least([request.from_evidence(evidence, held_out.classes)])
    return Certified(held_out.model, certificate, evidence)
