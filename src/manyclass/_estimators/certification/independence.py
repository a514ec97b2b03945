"""Whether rows are new to a model, and what a certificate must say where that cannot be told."""

import base64
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.copies import (
    are_repeated,
    repeats_assumption,
    warn_of_flattering_copies,
)
from manyclass._certificates.fingerprints import (
    TrainingRowsWarning,
    are_among,
    are_reused,
    have_same_labels,
    row_prints,
    some_prints,
)
from manyclass._certificates.request import Request
from manyclass._certificates.splits import split_rows
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.linear_weights import SCALERS
from manyclass._estimators.shards.on_cluster import is_dask
from manyclass._estimators.steps import Encoding, as_rows, count_rows, steps_of
from manyclass._readers.batch import Batch

UNSEEN_ROWS = "These rows played no part in fitting, tuning or preprocessing."
_NOT_CHECKED = "Their independence of the model was not checked, since {}."
BARE_PREDICTIONS = _NOT_CHECKED.format("only its predictions were given")
_FOREIGN_MODEL = _NOT_CHECKED.format("it keeps no complete record of its training rows")
_FOREIGN_STEP = _NOT_CHECKED.format("its {} step may not give a training row's features again")
_PICKED_ON = "picked_on"  # Among a certificate's settings: the prints of some of its rows.
_PICKED_ROWS = 96


@dataclass(frozen=True)
class History:
    """What a wrapper or a file knows of a model's past, beyond what the model itself remembers."""

    input_prints: Array | None = None  # Of training rows, before any preprocessing.
    certificates: tuple[Certificate, ...] = ()

    @classmethod
    def of(cls, model: Any) -> Self:
        while isinstance(model, FrozenEstimator):
            model = model.estimator
        if (parts := getattr(model, "_parts", None)) is not None:
            return cls(None, tuple(getattr(parts, "certificates", {}).values()))
        if hasattr(model, "_held_out") and (certificate := model.certificate_):
            return cls(getattr(model, "_input_prints", None), (certificate,))
        return cls()

    def candidates_on(self, case: Case) -> int:
        """Among how many the model was picked by these rows, or by some of them."""
        counts = [1]
        for each in self.certificates:
            if (count := each.settings.get("candidates", 1)) > 1:
                known = _picking_prints(each)
                if are_reused(known, case.model_prints) or each.data_hash == case.data_hash:
                    counts.append(count)
        return max(counts)


def picking_record(case: Case, request: Request) -> dict[str, str]:
    """Settings by which the rows that picked a model are known again, in any order or in part."""
    if request.candidates == 1:
        return {}
    prints = some_prints(case.model_prints, _PICKED_ROWS).astype("<u8")
    return {_PICKED_ON: base64.b64encode(prints.tobytes()).decode()}


def require_unseen(case: Case, history: History) -> tuple[str, ...]:
    """Refuse training rows. Returns what is assumed of the rows that pass."""
    known = history.input_prints
    if case.was_trained_on() or (known is not None and are_reused(known, case.input_prints)):
        raise InputError(
            "These rows include ones that trained the model, so their errors say little about new "
            "rows. Give rows that it has never seen, or use the method 'transfer' or 'pac_bayes'."
        )
    # The same frame may come again with its columns in another order, or of other types.
    is_blind = known is None or hasattr(case.X, "columns")
    assumptions = [UNSEEN_ROWS, *(unchecked(case) if is_blind else ())]
    if sign := _sign_of_training_rows(case, history):
        warnings.warn(
            f"These rows {sign}. If they are its training rows in another form, the certificate is "
            "too low: give rows that it has never seen.",
            TrainingRowsWarning,
            stacklevel=5,
        )
        assumptions.append(f"They are not its training rows, although they {sign}.")
    return tuple(assumptions)


def unchecked(case: Case) -> tuple[str, ...]:
    """Why the model's memory of its rows cannot be relied on, if it cannot."""
    if not case.predicts_by_own_scores or case.known_prints is None:
        return (_FOREIGN_MODEL,)
    for step in steps_of(case.model)[0]:
        if type(step) not in (Encoding, *SCALERS):  # Its fit_transform may differ from transform.
            return (_FOREIGN_STEP.format(type(step).__name__),)
    return ()


def repeats(
    case: Case,
    is_error: Array | None,
    known_inputs: Array | None,
    *,
    is_warned: bool,
    rows: str = "counted rows",
) -> tuple[str, ...]:
    """The assumption that rows equal to others call for. It warns if they look like copies.

    ``known_inputs`` are the prints of the training rows' inputs, where those are at hand.
    """
    prints = case.input_prints
    is_repeated, n_compared = are_repeated(prints), len(prints)
    if known_inputs is not None:
        is_repeated |= are_among(known_inputs, prints)
        n_compared += len(known_inputs)
    elif is_error is not None and case.known_prints is not None:
        is_repeated |= are_among(case.known_prints, case.model_prints)
        n_compared += len(case.known_prints)
    if not is_warned:
        warn_of_flattering_copies(prints, is_repeated, is_error, n_compared, case.inputs_at)
    return repeats_assumption(is_repeated, rows)


def require_apart(prints: Array, validation: Any) -> None:
    """A validation row that is also in the data could be held out, after it has tuned the model."""
    if are_reused(prints, row_prints(validation)):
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
        elif name.endswith("X_val") and not (isinstance(value, Batch | None) or is_dask(value)):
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


def _sign_of_training_rows(case: Case, history: History) -> str | None:
    """For rows that were rounded or encoded anew, and so have other prints."""
    if has_training_labels(getattr(case.last, "_training_prints", None), case.codes, history):
        return "have the labels of the model's training rows, in the same order"
    front = steps_of(case.model)[0]
    if front and _has_fitted_means(front[0], case):
        return f"have the very means that the model's {type(front[0]).__name__} was fitted to"
    return None


def _has_fitted_means(step: Any, case: Case) -> bool:
    count = getattr(step, "n_samples_seen_", getattr(step, "n_samples_", 0))
    means = getattr(step, "mean_", None)
    if means is None or np.max(count) != len(case) or not hasattr(case.X, "__array__"):
        return False
    rows = np.asarray(case.X, np.float64)
    allowed = 0.01 * rows.std(axis=0) / len(rows) ** 0.5  # A hundredth of what chance moves them.
    is_telling = np.abs(means) > allowed  # Any rows that were centred have means of zero.
    is_same = np.abs(rows.mean(axis=0) - means) < allowed
    return bool(is_same[allowed > 0].all() and (is_same & is_telling).sum() > 1)


def _picking_prints(certificate: Certificate) -> Array:
    try:
        return np.frombuffer(base64.b64decode(certificate.settings.get(_PICKED_ON, "")), "<u8")
    except (TypeError, ValueError):
        return np.zeros(0, np.uint64)
