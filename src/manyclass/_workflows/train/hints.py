"""What else is worth trying, from the training rows alone.

A user who follows a hint holds the same rows out again, so no hint may look at those.
"""

import math
from typing import NamedTuple

import numpy as np

from manyclass._certify.examples import Examples
from manyclass._certify.own_model import OwnModel
from manyclass._certify.predictor import own_evidence
from manyclass._core.arrays import Integers, dense
from manyclass._features.table import TableEncoder
from manyclass._prediction.labels import LabelCodes
from manyclass._runtime.head import row_of_X
from manyclass._selection.neighbours import neighbour_votes

_FEWEST_ROWS = 100
_LEAST_KERNEL_GAIN, _LEAST_HOLDOUT_COST = 0.02, 0.02
_MOST_FEATURES, _MOST_CELLS, _MOST_PROBES = 2048, 2**26, 1000
_PROBE_SHARE = 0.15  # Of the fit's work.
_ENCODER_ERROR, _ENCODER_ROWS_A_CLASS = 0.05, 200
_JUDGED_ROWS, _MOST_ROWS_TO_PICK = 500, 20_000


class Hint(NamedTuple):
    option: str
    gain: float | None  # In accuracy, roughly.
    sentence: str


def hints_for(model: OwnModel, whole: Examples, kept: Integers, may_pick: bool) -> list[Hint]:
    """``kept`` are the training rows. The hints rest on tuning's validation accuracy."""
    head, info = model.parts.fitted
    step = next((step for step in info.path if step.get("C", -1) == info.C), None)
    is_plain = info.parameters["class_weight"] is None and not head.is_multi_label
    if not (step and is_plain and len(kept) >= _FEWEST_ROWS) or info.was_interrupted:
        return []
    accuracy, kept = step["accuracy"], np.random.default_rng(0).permutation(kept)
    found = [_kernel(model, whole, kept, accuracy), _encoder(model, len(kept), accuracy)]
    if may_pick and len(kept) < len(whole) <= _MOST_ROWS_TO_PICK and not head.weights.is_indexed:
        found.append(_holdout(model, whole, kept, accuracy))
    return [hint for hint in found if hint]


def _kernel(model: OwnModel, whole: Examples, kept: Integers, accuracy: float) -> Hint | None:
    """Where nearest neighbours beat a linear model, a kernel usually beats both."""
    (head, info), width = model.parts.fitted, model.parts.head.n_features
    is_able = width <= _MOST_FEATURES and "text" not in _roles(model)
    if info.parameters.get("kernel") or not is_able or accuracy > 1 - _LEAST_KERNEL_GAIN:
        return None
    rows = whole.take(np.sort(kept[: _MOST_CELLS // max(width, 512)]))
    # Rough costs for each training row: of a tuned fit, and of its distance from one probe.
    fit, distance = 4000 + 5 * width * len(head.classes), 6 + width / 25
    n_probes = min(int(_PROBE_SHARE * fit / distance * len(kept) / len(rows)), _MOST_PROBES)
    probes = np.random.default_rng(0).permutation(len(rows))[:n_probes]
    codes = LabelCodes(head.classes).of(rows.labels)
    votes = neighbour_votes(dense(model.features(rows.X)), codes, rows.groups, probes)
    variance = votes.accuracy * (1 - votes.accuracy) / votes.n_rows
    variance += accuracy * (1 - accuracy) / max(len(kept) / 10, min(len(kept) / 2, 1000))
    if (gain := votes.accuracy - accuracy) < max(_LEAST_KERNEL_GAIN, 2 * math.sqrt(variance)):
        return None
    return Hint(
        "kernel",
        gain,
        f"--kernel auto may gain about {100 * gain:.0f} points: nearest neighbours get "
        f"{votes.accuracy:.0%} of the training rows right, and this model {accuracy:.0%} in tuning",
    )


def _encoder(model: OwnModel, n_rows: int, accuracy: float) -> Hint | None:
    """N-grams know no synonyms, which costs most where a class has few rows."""
    roles, per_class = _roles(model), n_rows / len(model.parts.head.classes)
    is_short = per_class <= _ENCODER_ROWS_A_CLASS and accuracy < 1 - _ENCODER_ERROR
    if "text" not in roles or "sentence" in roles or not is_short:
        return None
    return Hint(
        "encoder",
        None,
        f"a sentence encoder is worth trying on texts with {per_class:.0f} rows a class: "
        "--encoder NAME, such as Xenova/all-MiniLM-L6-v2 for English",
    )


def _holdout(model: OwnModel, whole: Examples, kept: Integers, accuracy: float) -> Hint | None:
    """More rows only mend the error that the training rows do not show, as about 1 / √rows."""
    some, head = whole.take(np.sort(kept[:_JUDGED_ROWS])), model.parts.head
    codes = LabelCodes(head.classes).of(some.labels)
    misses = own_evidence(head, model.features(some.X), codes, row_of_X).misses
    mendable = min(
        1 - accuracy - float(misses.mean()), accuracy - np.bincount(codes).max() / len(codes)
    )
    if (cost := float(mendable) * (1 - math.sqrt(len(kept) / len(whole)))) < _LEAST_HOLDOUT_COST:
        return None
    return Hint(
        "certificate",
        cost,
        f"holding out {len(whole) - len(kept):,} rows may cost about {100 * cost:.0f} points. "
        "--certificate pick_to_learn learns from them too, and gives a somewhat looser bound",
    )


def _roles(model: OwnModel) -> set[str]:
    encoder = model.parts.encoder
    return {each.role for each in encoder.columns} if isinstance(encoder, TableEncoder) else set()
