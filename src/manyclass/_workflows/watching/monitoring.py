"""A model in use, day by day: a running bound on its error, and an alarm."""

import os
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._certificates.certificate import exact_percent
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import text_fingerprints
from manyclass._certificates.request import Request
from manyclass._certificates.watch import Watch
from manyclass._certify.sources import InMemory
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.atomic import check_output
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, percent_at_most
from manyclass._estimators.foreign import ForeignModel
from manyclass._prediction.labels import as_labels
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import paths_of
from manyclass._runtime import input_check
from manyclass._runtime.guarantees import Guarantees
from manyclass._workflows.certify.reading import Reading
from manyclass._workflows.model_files import loaded, model_path
from manyclass._workflows.watching.rows import (
    NewRows,
    has_labels,
    inputs_of,
    labelled_of,
    unseen_assumptions,
)
from manyclass._workflows.watching.state import Counted, State, locked, read_state, write_state

_HORIZON = 100_000
_LONGEST_HORIZON = 10**18  # A state's counts have 64 bits.


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """What all the rows so far say. With several labels a row, an error is a wrong first tag.

    Attributes
    ----------
    alarm : bool
        Whether either of the next two is raised. It stays so.
    error_alarm, input_alarm : bool
        The error is above ``max_error``; the model is unsure of too many rows.
    false_alarm : float
        If nothing has changed, the chance of an alarm within ``horizon`` rows, or within ``rows``
        once they are more.
    horizon : int
        The number of rows that ``delta`` covers.
    max_error : float
        The error above which the alarm is raised: the given one, or the held-out rows' limit.
    upper : float
        With confidence ``1 - delta``, it bounds the error on every day at once, as long as nothing
        changes. It is 1 without labels.
    delta : float
        The chance that ``upper`` is wrong on any day.
    rows, labelled_rows, errors : int
        All rows that were counted so far, those with a label, and the errors among those.
    unsure_rows : int or None
        Those on which the model is less sure than on nine in ten held-out rows. None if it
        remembers too few of those, and so watches no inputs.
    new_rows, new_labelled_rows : int
        How many this call added.
    is_repeat : bool
        Whether it added none, since all had been counted.
    """

    alarm: bool
    error_alarm: bool
    input_alarm: bool
    false_alarm: float
    horizon: int
    max_error: float
    upper: float
    delta: float
    rows: int
    labelled_rows: int
    errors: int
    unsure_rows: int | None
    new_rows: int
    new_labelled_rows: int
    is_repeat: bool

    def __str__(self) -> str:
        causes = [f"the error is above {self.max_error:.1%}"] * self.error_alarm
        causes += ["the inputs are unlike the held-out rows"] * self.input_alarm
        verdict = f"alarm: {', and '.join(causes)}" if causes else "no alarm"
        is_chosen = self.false_alarm == self.delta
        chance = exact_percent(self.delta) if is_chosen else percent_at_most(self.false_alarm)
        span = counted(max(self.horizon, self.rows, self.labelled_rows), "row")
        return f"{verdict}; the chance of a false one within {span} is at most {chance}"

    def to_dict(self) -> dict[str, Any]:
        """The sentence and every field."""
        return {"sentence": str(self), **asdict(self)}


def monitor(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    state: str | os.PathLike[str],
    delta: float | None = None,
    max_error: float | None = None,
    horizon: int | None = None,
    groups: Any = None,
    label: str | None = None,
    index_base: int | None = None,
) -> Monitoring:
    """Count a day's rows, with labels or without, and say whether the model still does as it did.

    Rows to label must be chosen at random: complaints void the bound and the alarm.

    Parameters
    ----------
    model : Model, CertifiedClassifier, or the path of a model file
        With ``max_error`` and labels, any fitted classifier will do.
    state : path
        The file that keeps the counts between calls. Rows that it has counted count no more. The
        first call makes it, and settles the next three.
    delta : float, optional
        The chance of a false alarm, and also that of a wrong bound. By default it is 0.05.
    max_error : float, optional
        The error to raise the alarm above. By default it is the most that the held-out rows allow.
    horizon : int, optional
        The number of rows that ``delta`` covers. By default it is 100,000.
    X, y, groups, label, index_base
        As in :func:`certify`.
    """
    asked = {
        "delta": None if delta is None else Request.of(delta=delta).delta,
        "max_error": None if max_error is None else checks.share("max_error", max_error),
        "horizon": None if horizon is None else checks.whole("horizon", horizon),
    }
    if horizon is not None and horizon > _LONGEST_HORIZON:
        raise InputError(f"horizon must be at most {_LONGEST_HORIZON:.0e} rows.")
    X, path, reading = as_data_file(X) or X, Path(state), Reading(label, index_base)
    check_output(path, model_path(model), *paths_of(as_data_file(X)))
    inputs = inputs_of(model := loaded(model), X, groups, reading)
    rows = None
    if has_labels(inputs.source, y, label):
        rows = labelled_of(model, X, y, groups, reading)
        unseen_assumptions(model, rows, "the model")
    with locked(path):
        return _counted(path, model, inputs, rows, asked)


def _counted(
    path: Path, model: Any, inputs: NewRows, rows: NewRows | None, asked: dict[str, Any]
) -> Monitoring:
    """``rows`` are those of the inputs that have labels."""
    before = _opened(path, model, inputs.source.model.digest, asked)
    seen_inputs, source = _new_among(before.inputs, inputs)
    is_watched = before.watch.threshold is not None
    confidences: Floats = np.ones(len(source.rows) if source else 0)
    if source and is_watched:
        confidences = _confidences(model, source)
    seen_labelled, is_error = before.labelled, np.zeros(0, bool)
    if rows:
        seen_labelled, source = _new_among(before.labelled, rows)
        is_error = source.evidence().misses if source else is_error
    elif not is_watched:
        raise InputError(
            "These rows have no labels, and the model remembers too few held-out rows to compare "
            "their inputs with. Give labels, or first: manyclass certify MODEL DATA -o NEW_MODEL"
        )
    watch = before.watch.after(is_error, confidences)
    if not (is_repeat := not (len(is_error) or len(confidences))):
        write_state(path, replace(before, watch=watch, inputs=seen_inputs, labelled=seen_labelled))
    return Monitoring(
        alarm=watch.of_errors.is_raised or watch.of_inputs.is_raised,
        error_alarm=watch.of_errors.is_raised,
        input_alarm=watch.of_inputs.is_raised,
        false_alarm=watch.false_alarm,
        horizon=watch.of_errors.horizon,
        max_error=watch.of_errors.rate,
        upper=watch.upper,
        delta=watch.delta,
        rows=watch.of_inputs.rows,
        labelled_rows=watch.of_errors.rows,
        errors=watch.errors,
        unsure_rows=watch.unsure_rows if is_watched else None,
        new_rows=len(confidences),
        new_labelled_rows=len(is_error),
        is_repeat=is_repeat,
    )


def _opened(path: Path, model: Any, model_hash: str, asked: dict[str, Any]) -> State:
    if (state := read_state(path)) is None:
        evidence = _held_out(model, asked["max_error"])
        watch = Watch.of(
            evidence, asked["delta"] or 0.05, asked["horizon"] or _HORIZON, asked["max_error"]
        )
        return State(
            format="manyclass monitor 1",
            model_hash=model_hash,
            max_error=asked["max_error"],
            watch=watch,
        )
    if state.model_hash != model_hash:
        raise InputError(f"{path} follows another model. Give each model a state of its own.")
    watch = state.watch
    settled = {
        "delta": watch.delta,
        "max_error": state.max_error,
        "horizon": watch.of_errors.horizon,
    }
    for name, value in asked.items():
        if value not in (None, settled[name]):
            raise InputError(
                f"{path} was started with another {name}, and a change would void its promise. "
                "Leave that out, or start a new state."
            )
    return state


def _held_out(model: Any, max_error: float | None) -> Evidence | None:
    evidence = model._evidence() if isinstance(model, Guarantees) else None
    if evidence is None and max_error is None:
        raise InputError(
            "The model remembers no held-out rows, so its usual error is not known. Give one with "
            "--max-error (max_error= in Python), or first: manyclass certify MODEL DATA -o NEW"
        )
    return evidence


def _new_among(counted_rows: Counted, rows: NewRows) -> tuple[Counted, InMemory | None]:
    chosen, groups = rows.independent(seed=0), None
    if rows.groups is not None:
        groups = text_fingerprints(map(str, as_labels(rows.groups, "groups").tolist()))
    after, is_new = counted_rows.after(rows.source.input_fingerprints, groups)
    if is_new.any() and (n_old := int((~is_new).sum())):
        which = "rows" if groups is None else "rows are of groups that"
        message = f"{n_old:,} of these {len(is_new):,} {which} came before, and count only once."
        warnings.warn(message, stacklevel=4)
    if len(chosen := chosen[is_new[chosen]]) == len(is_new):
        return after, rows.source
    return after, rows.source.take(chosen) if len(chosen) else None


def _confidences(model: Any, source: InMemory) -> Floats:
    """As :class:`Evidence` has them."""
    if (head := source.model.head) is None:
        assert isinstance(source.model, ForeignModel)
        return source.model.confidences(source.X, is_multi_label=bool(model._evidence().tags))
    return input_check.confidences(head, source.features, source.where)
