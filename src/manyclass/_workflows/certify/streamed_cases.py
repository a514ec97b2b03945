"""A model beside rows that are scored a block at a time, as certificates take them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyclass._certificates.draws import RowDraws
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import are_among, row_prints
from manyclass._certificates.hashes import RowsDigest
from manyclass._certificates.request import Request
from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._estimators.building import classifier_from
from manyclass._estimators.certification.cases import Case, own_evidence
from manyclass._estimators.certification.certifying import Certified, count_held_out
from manyclass._estimators.steps import Encoding, stacked
from manyclass._prediction.labels import LabelCodes
from manyclass._readers.batch import Batch
from manyclass._runtime.parts import Parts, warn_of_dropped
from manyclass._workflows.certify.cases import pipeline_of

DRAWN_BY_ROW = "is_drawn_by_row"  # Among a certificate's settings.
_KEPT_ROWS, _KEPT_CELLS = 512, 2**18


@dataclass
class RowSample:
    """The features of a few rows of a stream: the first, and the first that are ``known``."""

    known: Array | None
    numbers: list[Integers] = field(default_factory=list)
    features: list[Matrix] = field(default_factory=list)
    n_rows: int = 0
    n_known: int = 0

    def add(self, features: Matrix, prints: Array) -> None:
        most = min(_KEPT_ROWS, _KEPT_CELLS * len(prints) // max(features.size, 1) + 1)
        is_kept = self.n_rows + np.arange(len(prints)) < most
        if self.known is not None and self.n_known < most:
            known = np.flatnonzero(are_among(self.known, prints))[: most - self.n_known]
            is_kept[known], self.n_known = True, self.n_known + len(known)
        if is_kept.any():
            self.numbers.append(self.n_rows + np.flatnonzero(is_kept))
            self.features.append(features[is_kept])
        self.n_rows += len(prints)


@dataclass(frozen=True, kw_only=True)
class StreamedCase(Case):
    """It serves the hold-out method only. ``X`` has each row's print in place of its features."""

    found: Evidence
    digest: str
    sample: RowSample

    @classmethod
    def of(
        cls,
        parts: Parts,
        found: Evidence,
        digest: RowsDigest,
        prints: Array,
        some_labels: Array,
        sample: RowSample,
    ) -> "StreamedCase":
        model = pipeline_of(Encoding.fixed(parts.encoder), classifier_from(parts.fitted))
        facts: dict[str, Any] = {
            "found": found,
            "digest": str(digest),
            "sample": sample,
        }
        return cls(model, prints, some_labels, **facts)

    @cached_property
    def codes(self) -> Integers:
        return self.found.codes

    @property
    def data_hash(self) -> str:
        return self.digest

    @cached_property
    def input_prints(self) -> Array:
        return self.X

    @cached_property
    def model_prints(self) -> Array:
        return self.X

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        numbers = np.concatenate(self.sample.numbers)
        wanted = np.flatnonzero(np.isin(numbers, rows))
        return numbers[wanted], [stacked(self.sample.features)[wanted]]

    def evidence(self, top_k: int = 1, *, with_chances: bool = False) -> Evidence:
        assert len(self.found.confidences) or not with_chances
        return self.found


def streamed_case(
    parts: Parts, labelled: Iterable[tuple[Batch, Array]], *, with_chances: bool
) -> StreamedCase:
    digest, coder = RowsDigest(), LabelCodes(parts.head.classes)
    found, prints, n_dropped = [], [], 0
    sample = RowSample(parts.info.fingerprints)
    for batch, labels in labelled:
        if len(batch):
            (features, dropped), codes = parts.encoder.encode(batch), coder.of(labels)
            found.append(own_evidence(parts.head, features, codes, batch.where, with_chances))
            prints.append(row_prints(features))
            sample.add(features, prints[-1])
            digest.add(features, labels)
            n_dropped, some_labels = n_dropped + dropped, labels[:1]
    if not found:
        raise InputError("The data has no labelled rows to certify on.")
    warn_of_dropped(batch, n_dropped)
    return StreamedCase.of(
        parts, Evidence.joined(found), digest, np.concatenate(prints), some_labels, sample
    )


def held_out_rows(
    labelled: Iterable[tuple[Batch, Array]], seed: int, share: float
) -> Iterator[tuple[Batch, Array]]:
    draws = RowDraws(seed)
    for batch, labels in labelled:
        rows = np.flatnonzero(draws.take(len(batch)) < share)
        yield batch.take(rows), labels[rows]


def certified_by_draws(
    held_out: StreamedCase, request: Request, known: Array | None = None, is_warned: bool = False
) -> Certified:
    """For a model that was fitted on the rows whose draws are ``request.holdout`` or more."""
    evidence = count_held_out(held_out, None, request, known, is_warned).evidence
    assert evidence is not None
    evidence = replace(evidence, settings={**evidence.settings, DRAWN_BY_ROW: True})
    certificate = request.least([request.from_evidence(evidence, held_out.classes)])
    return Certified(held_out.model, certificate, evidence)
