"""Whether rows are new to a model, and what a certificate must say where that cannot be told."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.copies import (
    DuplicateRowsWarning,
    are_repeated,
    flattering_repeats,
    look_copied,
    repeats_assumption,
)
from manyclass._certificates.fingerprints import (
    DOUBTFUL,
    MOST_ROWS,
    TrainingRowsWarning,
    are_among,
    are_reused,
    chance_of_overlap,
    have_same_labels,
    is_sample,
    row_fingerprints,
    some_fingerprints,
)
from manyclass._certificates.request import Request
from manyclass._certificates.splits import split_rows
from manyclass._certify.examples import as_rows, count_rows
from manyclass._certify.sources import EvidenceSource, was_trained_on
from manyclass._core import checks
from manyclass._core.arrays import Array, Integers, is_dask
from manyclass._core.errors import InputError
from manyclass._runtime.parts import Parts

UNSEEN_ROWS = "These rows played no part in fitting, tuning or preprocessing."
_NOT_CHECKED = "Their independence of the model was not checked, since {}."
BARE_PREDICTIONS = _NOT_CHECKED.format("only its predictions were given")
_FOREIGN_MODEL = _NOT_CHECKED.format("it keeps no complete record of its training rows")
_FOREIGN_STEP = _NOT_CHECKED.format("its {} step may not give a training row's features again")
_SAMPLE = "They were compared with the {:,} training rows that it remembers, and no others."
PICKS = "picks"  # In a model's provenance.
UPDATES = "updates"  # There too.
_PICKED_ON = "picked_on"  # Among a certificate's settings: the fingerprints of some of its rows.
_PICKED_ROWS = 96
_SURE_MATCHES = 50  # If the rows were all training rows, so many would be remembered ones.


@dataclass(frozen=True)
class History:
    """What a wrapper or a file knows of a model's past, beyond what the model itself remembers."""

    input_fingerprints: Array | None = None  # Of training rows, before any preprocessing.
    certificates: tuple[Certificate, ...] = ()
    earlier_picks: tuple[Any, ...] = ()  # From certificates that it no longer has.
    n_training_rows: int = 0  # If it is known.

    @classmethod
    def of(cls, parts: Parts) -> Self:
        picks, n_rows = parts.provenance.get(PICKS), parts.provenance.get("training_rows", 0)
        n_rows += sum(each["rows"] for each in parts.provenance.get(UPDATES, ()))
        earlier = tuple(picks) if isinstance(picks, list) else ()
        return cls(None, tuple(parts.certificates.values()), earlier, n_rows)

    @property
    def picks(self) -> list[dict[str, Any]]:
        """Each time that the model was picked from several: of how many, and by which rows."""
        found = [each for each in self.earlier_picks if isinstance(each, dict)]
        for each in self.certificates:
            pick = {name: each.settings.get(name) for name in ("candidates", _PICKED_ON)}
            if pick["candidates"] and (pick := pick | {"data_hash": each.data_hash}) not in found:
                found.append(pick)
        return found

    def candidates_on(self, source: EvidenceSource) -> int:
        """Among how many the model was picked by these rows, or by some of them."""
        counts = [1]
        for pick in self.picks:
            is_reused = are_reused(_picking_fingerprints(pick), source.model_fingerprints)
            if is_reused or pick.get("data_hash") == source.data_hash:
                counts.append(checks.whole("candidates", pick.get("candidates")))
        return max(counts)


def picking_record(source: EvidenceSource, request: Request) -> dict[str, str]:
    """Settings by which the rows that picked a model are known again, in any order or in part."""
    if request.candidates == 1:
        return {}
    fingerprints = some_fingerprints(source.model_fingerprints, _PICKED_ROWS).astype("<u8")
    return {_PICKED_ON: base64.b64encode(fingerprints.tobytes()).decode()}


def require_unseen(source: EvidenceSource, history: History) -> tuple[str, ...]:
    """Refuse training rows. Returns what is assumed of the rows that pass."""
    known = history.input_fingerprints
    if was_trained_on(source) or (
        known is not None and are_reused(known, source.input_fingerprints)
    ):
        raise InputError(
            "These rows include ones that trained the model, so their errors say little about new "
            "rows. Give rows that it has never seen, or use the method 'transfer' or 'pac_bayes'."
        )
    # The same frame may come again with its columns in another order, or of other types.
    is_blind = known is None or hasattr(source.X, "columns")
    assumptions = [UNSEEN_ROWS, *(_unchecked(source, history) if is_blind else ())]
    if sign := _sign_of_training_rows(source, history):
        warnings.warn(
            f"These rows {sign}. If they trained it, in whatever form, the certificate is "
            "too low: give rows that it has never seen.",
            TrainingRowsWarning,
            stacklevel=5,
        )
        assumptions.append(f"They are not its training rows, although they {sign}.")
    return tuple(assumptions)


def _unchecked(source: EvidenceSource, history: History) -> tuple[str, ...]:
    """Why the model's memory of its rows cannot be relied on, if it cannot."""
    head, known, n_new = source.model.head, source.model.remembered, len(source.codes)
    own = source.model.fitted
    if head is None or known is None or (own and own.info.updates and own.info.is_imported):
        return (_FOREIGN_MODEL,)
    if source.model.opaque_step:
        return (_FOREIGN_STEP.format(source.model.opaque_step),)
    if n_rows := history.n_training_rows:
        # An update keeps all of its rows, which says nothing of how many older ones are kept.
        n_kept = min(len(known), MOST_ROWS) if own and own.info.updates else len(known)
        is_thin = n_rows > len(known) and n_new * n_kept < _SURE_MATCHES * n_rows
    else:
        is_thin = n_new < len(known) and is_sample(known, head.n_features)
    return (_SAMPLE.format(len(known)),) if is_thin else ()


def repeats(
    source: EvidenceSource,
    is_error: Array | None,
    known_inputs: Array | None,
    *,
    is_warned: bool,
    is_unseen: bool = False,
    rows: str = "counted rows",
) -> tuple[str, ...]:
    """The assumption that rows equal to others call for. It warns if they look like copies.

    ``known_inputs`` are the fingerprints of training rows' inputs. If the model should not have
    seen these rows, its own memory counts too: its steps may drop what tells two copies apart.
    """
    fingerprints = source.input_fingerprints
    is_known, n_known = np.zeros(len(fingerprints), bool), 0
    if known_inputs is not None:
        is_known, n_known = are_among(known_inputs, fingerprints), len(known_inputs)
    if is_unseen and (known := source.model.remembered) is not None:
        is_known |= are_among(known, source.model_fingerprints)
        n_known = max(n_known, len(known))
    is_repeated = is_known | are_repeated(fingerprints)
    # Copies that the model never met would dilute the contrast, so the known are tried alone too.
    for suspects in () if is_warned else (is_repeated, is_known):
        if message := flattering_repeats(fingerprints, suspects, is_error):
            if look_copied(fingerprints, is_repeated, len(fingerprints) + n_known, source.forms_at):
                warnings.warn(message, DuplicateRowsWarning, stacklevel=2)
            break
    return repeats_assumption(is_repeated, rows)


def require_apart(fingerprints: Array, validation: Any) -> None:
    """A validation row that is also in the data could be held out, after it has tuned the model."""
    if are_reused(fingerprints, row_fingerprints(validation)):
        raise InputError(
            "The validation rows are also in X, so rows that tune the model would certify it too. "
            "Remove them from one of the two, or leave out the validation rows."
        )


def validation_sets(arguments: dict[str, Any]) -> Iterator[Any]:
    """Among the arguments of ``fit``, as scikit-learn or a boosting library names them."""
    for name, value in arguments.items():
        if name.endswith("eval_set") and value:
            last = value[-1] if isinstance(value, list) else value  # Early stopping goes by it.
            if isinstance(last, tuple | list):
                yield as_rows(last[0])
        elif name.endswith("X_val") and not (value is None or is_dask(value)):
            yield from [as_rows(value)] * bool(count_rows(value))


def has_training_labels(known: Array | None, codes: Integers, history: History) -> bool:
    """Whether the labels come in the order of the training rows', or of the data that held them."""
    if known is None or len(codes) < len(known):
        return False
    orders = [codes]
    for each in history.certificates[:1]:
        if each.settings.get("is_split") and each.unit == "row":
            with suppress(InputError):  # These rows are too few for that split.
                request = Request.behind(each)
                orders.append(codes[split_rows(codes, request.seed, size=request.holdout).kept])
    return any(have_same_labels(known, order) for order in orders)


def _sign_of_training_rows(source: EvidenceSource, history: History) -> str | None:
    """For too few of them to be sure of, and for those that were rounded or encoded anew."""
    known = source.model.remembered
    if known is not None and chance_of_overlap(known, source.model_fingerprints) < DOUBTFUL:
        fingerprints, is_known = (
            source.model_fingerprints,
            are_among(known, source.model_fingerprints),
        )
        if look_copied(fingerprints, is_known, len(fingerprints) + len(known), source.forms_at):
            return f"include {is_known.sum():,} with the very features of training rows"
    if (own := source.model.fitted) and has_training_labels(
        own.info.fingerprints, source.codes, history
    ):
        return "have the labels of the model's training rows, in the same order"
    return source.model.sign_of_training_rows(source.X)


def _picking_fingerprints(pick: dict[str, Any]) -> Array:
    try:
        return np.frombuffer(base64.b64decode(pick.get(_PICKED_ON) or ""), "<u8")
    except (TypeError, ValueError):
        return np.zeros(0, np.uint64)
