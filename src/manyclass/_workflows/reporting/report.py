"""One page on how a model does on labelled rows."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any

from manyclass._bounds.table import BoundTable
from manyclass._certificates.abstention import trade_offs
from manyclass._certificates.certificate import Certificate
from manyclass._certificates.holdout import holdout_certificate
from manyclass._certificates.request import Request
from manyclass._certificates.tails import binomial_upper
from manyclass._certify.certifying import Extras, certify_fitted
from manyclass._certify.independence import History
from manyclass._certify.sources import InMemory, was_trained_on
from manyclass._core.atomic import check_output, replacing
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._estimators.adapters import parts_for_data
from manyclass._exchange.scikit_learn import as_ours
from manyclass._readers.data_file import as_data_file
from manyclass._readers.folders import sha256_of
from manyclass._readers.labels import MissingLabels
from manyclass._readers.sources import as_path
from manyclass._report.abstention import Abstention
from manyclass._report.page import page
from manyclass._report.records import Check, Guarantee, Measures, Report, Tagging
from manyclass._runtime.fit_info import FitInfo
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._workflows.bounds.table import bound_table
from manyclass._workflows.certify.reading import Reading, in_memory, taken_on_trust
from manyclass._workflows.labelled import assuming_labelled, check_one_source
from manyclass._workflows.model_files import load, model_path
from manyclass._workflows.reporting import report_levels, report_measures, report_model, report_tags
from manyclass._workflows.reporting.report_mistakes import example_mistakes

_log = logging.getLogger("manyclass.report")

_FALSE_ALARM = 0.005  # The chance of calling a true certificate contradicted.


def report(
    model: Any,
    X: Any,
    output: str | os.PathLike[str],
    *,
    y: Any = None,
    label: str | None = None,
    title: str | None = None,
    index_base: int | None = None,
) -> None:
    """Write one HTML page, which needs no network, on how a model does on labelled rows.

    It leads with the model's certificate, and checks that against these rows. A model without one
    is certified on them, unless they trained it.

    Parameters
    ----------
    model : Model, fitted classifier, or the path of a model file
        A scikit-learn linear model is converted by :func:`manyclass.exchange.from_sklearn`.
    X : path, data frame or array
        Rows that the model has never seen.
    output : path
        Where to write the page.
    y : array, optional
        The labels, if ``X`` does not hold them.
    label, index_base
        As in :func:`evaluate`.
    title : str, optional
        The page's heading.
    """
    check_one_source(y, label)
    path = model_path(model)
    file = as_data_file(X)
    X = file or X  # One DataFile keeps standard input for a second reading.
    label_path = Path(file.label_file) if file and file.label_file else None
    check_output(Path(output), path, as_path(X), label_path)
    model = load(path) if path else as_ours(model)
    title = title or (f"Report on {path.name}" if path else "Model report")
    content = page(findings(model, X, y, Reading(label, index_base), title))
    with replacing(Path(output)) as stream:
        stream.write(content.encode())


def findings(model: Any, data: Any, y: Any, reading: Reading, title: str) -> Report:
    parts = parts_for_data(model, data, reading.index_base)
    head = parts.head
    # What the terminal is warned of, the page's reader must know too.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        _log.info("reading the data")
        missing = MissingLabels()
        rows, extras = in_memory(parts, data, y, Extras(), reading.label, missing)
        _log.info("scoring %s", counted(len(rows.rows), "row"))
        if head.is_multi_label:
            seen = report_tags.measures(parts.fitted, rows)
        else:
            seen = report_measures.measures(head, rows)
        if not seen.class_counts[0].any():
            raise InputError(
                f"None of the labels ({listed(list(seen.unseen))}) is among the model's classes "
                f"({listed(head.classes.tolist())}). Check the label column."
            )
        is_seen = was_trained_on(rows) or _is_training_file(parts, data)
        guarantee = _guarantee(parts, None if is_seen else rows, extras, missing)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)

    _log.info("finding each class's features")
    features, about_features = report_model.telling_features(parts, rows.features)
    labels = list(map(str, head.classes.tolist()))
    warned = [str(each.message) for each in caught if issubclass(each.category, UserWarning)]
    return Report(
        title=title,
        data_name=Path(rows.X.origin.name).name if as_data_file(data) else "the given data",
        cautions=[*_cautions(parts.info, seen, is_seen), *dict.fromkeys(warned)],
        guarantee=guarantee,
        accuracy=seen.accuracy,
        margins=seen.margins,
        calibration=seen.calibration,
        abstention=_abstention(parts, seen),
        tuning=report_model.tuning(parts.info),
        classes=report_measures.class_results(seen, labels, features),
        worst_first=report_measures.worst_first(seen),
        confusions=report_measures.confusions(seen.mistakes),
        mistakes=example_mistakes(parts, rows),
        about_features=about_features,
        bounds=_bounds(model if isinstance(model, Model) else Model(parts), data, y, reading),
        facts=report_model.facts(parts, parts.digest, rows.data_hash),
        levels=report_levels.levels(parts, rows),
    )


def _abstention(parts: Parts, seen: Measures) -> Abstention | None:
    delta = Request.of().delta
    return seen.firsts and Abstention(trade_offs(parts.evidence, delta), delta, *seen.firsts)


def _is_training_file(parts: Parts, data: Any) -> bool:
    file, known = as_data_file(data), parts.provenance.get("sha256")
    return bool(file and known and sha256_of(file) == known)


def _guarantee(
    parts: Parts, unseen_rows: InMemory | None, extras: Extras, missing: MissingLabels
) -> Guarantee:
    """A stored certificate leads even if these rows give a lower one: to pick would void both."""
    n_classes = len(parts.head.classes)
    stored = [parts.certificates[k] for k in sorted(parts.certificates)]
    stored = [each for each in stored if each.top_k < n_classes] or stored
    if unseen_rows is None:
        return Guarantee(stored, is_stored=True, checks=[])
    request, model = Request.of(), Model(parts)
    found = certify_fitted(unseen_rows, request, extras, History.of(parts), for_sets=False)
    found = assuming_labelled(found, missing).assuming(*taken_on_trust(model, extras.groups))
    evidence = found.evidence
    assert evidence is not None
    # The rows that made a certificate, or picked its model, are no new check of it.
    if "candidates" in found.certificate.settings or any(
        each.data_hash == evidence.data_hash for each in stored
    ):
        return Guarantee(stored, is_stored=True, checks=[])
    if not stored:
        made = [holdout_certificate(evidence, k, request.delta) for k in (1, 5) if k < n_classes]
        return Guarantee(made, is_stored=False, checks=[])
    plain = [each for each in stored if not each.per_class and each.threshold is None]
    # Of the measures for several labels, only the first tag's is a count of errors.
    plain = [c for c in plain if not c.measure or (c.measure, c.top_k) == ("precision_at_k", 1)]
    checks = [_check(each, holdout_certificate(evidence, each.top_k, each.delta)) for each in plain]
    return Guarantee(stored, is_stored=True, checks=checks)


def _check(stored: Certificate, again: Certificate) -> Check:
    least = 1 - binomial_upper(again.rows - again.errors, again.rows, _FALSE_ALARM)
    return Check(again, again.errors > stored.upper * again.rows, least > stored.upper)


def _cautions(info: FitInfo, seen: Measures, is_seen: bool) -> list[str]:
    found = []
    if is_seen:
        found.append(
            "These rows include ones that trained the model, so the figures below flatter it. "
            "Make the report on rows that it has never seen."
        )
    elif info.is_imported:
        found.append(
            f"The model was {info.solver}, so manyclass cannot tell whether these rows "
            "trained it. If they did, nothing on this page says how it will do on new ones."
        )
    if seen.unseen:
        labels = listed([name for name, _ in seen.unseen.most_common()])
        which, left_out = "the", "errors, and are left out of the log loss, the margins and"
        if isinstance(seen.accuracy, Tagging):
            which, left_out = "some", "missed, and are left out of"
        found.append(
            f"On {counted(seen.n_unseen_rows, 'row')} {which} label is one that the model does not "
            f"know: {labels}. Those count as {left_out} the lists of classes."
        )
    return found


def _bounds(model: Any, data: Any, y: Any, reading: Reading) -> BoundTable | str:
    _log.info("evaluating the bounds")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # The first reading has given them.
            return bound_table(model, data, y, **reading._asdict())
    except (InputError, MemoryError) as error:
        return str(error) or "there is not enough memory."
