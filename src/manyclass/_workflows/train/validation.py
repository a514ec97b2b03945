"""The user's own rows to tune on, in place of some that tuning would set aside."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from manyclass._certificates.fingerprints import are_reused, row_fingerprints
from manyclass._certificates.request import Request
from manyclass._certify.own_model import Learner
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import listed
from manyclass._features.base import Encoder
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._readers.labels import choose_label_column, split_labels
from manyclass._readers.several_labels import LabelForm, new_rows
from manyclass._training.options import FitOptions
from manyclass._workflows.certify.reading import read_groups, read_whole
from manyclass._workflows.labelled import respelled_rows
from manyclass._workflows.train.loading import source_facts

_COMPARED_ROWS = 8192


def check_use_of_validation(options: FitOptions, request: Request) -> None:
    """Before any data is read."""
    request.require_holdout("Validation rows need")
    if not options.is_tuning:
        raise InputError(
            "Validation rows serve to choose C, and C or the radius is given. Leave out one or "
            "the other; to score a model on them, use evaluate."
        )


def _no_known_label(rows: Batch, classes: Array) -> InputError:
    return InputError(
        f"{rows.origin.name} has no row with a label of the training data "
        f"({listed(classes.tolist(), 3)}), so nothing can be tuned on it. Check its labels."
    )


@dataclass(frozen=True)
class ValidationRows:
    batch: Batch  # Without the label column.
    labels: Array  # As the training data writes them.
    facts: dict[str, Any]  # For the provenance.

    @classmethod
    def read(cls, data: Any, label_column: str | None, classes: Array) -> Self:
        """A row of a label that the training data lacks is left out: no model gets it right."""
        whole = read_whole(data)
        has_column = whole.kind == "table" and whole.labels is None
        column = choose_label_column(whole, label_column if has_column else None)
        whole, labels = split_labels(whole, column)
        codes = LabelCodes(classes).of(labels)
        if not len(known := np.flatnonzero(codes != UNKNOWN)):
            raise _no_known_label(whole, classes)
        facts = source_facts(data, whole.kind) | {"rows": len(known)}
        return cls(whole.take(known), classes[codes[known]], facts)

    @classmethod
    def of_several(cls, data: Any, form: LabelForm, classes: Array) -> Self:
        """With several labels a row."""
        ((whole, rows),) = new_rows([read_whole(data)], None, form, classes)
        if not len(Targets.of(rows, classes).codes):
            raise _no_known_label(whole, classes)
        facts = source_facts(data, whole.kind) | {"rows": len(rows)}
        return cls(whole, respelled_rows(rows, LabelCodes(classes)), facts)

    def features(self, encoder: Encoder, data_fingerprints: Array) -> Matrix:
        """A row that is also in the data could be trained on, or held out for the certificate."""
        features = encoder.encode(self.batch)[0]
        if are_reused(data_fingerprints, row_fingerprints(features)):
            raise InputError(
                f"{self.batch.origin.name} shares rows with the training data, which would "
                "mislead the tuning and void the certificate. Remove them from one of the two."
            )
        return features

    def groups_apart_from(self, column: str, groups: Array) -> Array:
        own = read_groups(self.batch, column)[1]
        if shared := sorted(set(own.tolist()) & set(groups.tolist())):
            raise InputError(
                f"{self.batch.origin.name} shares groups with the training data "
                f"({listed(shared, 3)}). Put each group wholly in one of the two."
            )
        return own

    def tuning(self, learner: Learner, whole: Batch) -> Learner:
        """The learner that tunes on these rows, once they are known to be none of ``whole``."""
        some = whole.take(np.arange(0, len(whole), -(-len(whole) // _COMPARED_ROWS)))

        def encoder_for(rows: Batch, labels: Array) -> Encoder:
            encoder = learner.encoder_for(rows, labels)
            self.features(encoder, row_fingerprints(encoder.encode(some)[0]))
            return encoder

        return replace(learner, encoder_for=encoder_for, validation=(self.batch, self.labels))
