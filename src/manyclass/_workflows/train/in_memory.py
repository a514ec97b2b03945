"""Training on rows that are all in memory: split them, fit, and score the rest."""

import copy
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from manyclass._certificates.draws import USUAL_SHARE
from manyclass._certificates.request import Request
from manyclass._certificates.splits import LEAST_ROWS, split_rows
from manyclass._certify.certifying import Extras, fit_certified, looks_inside
from manyclass._certify.examples import Examples, group_codes
from manyclass._certify.linear_form import refuse_column_map, require_scaling
from manyclass._certify.own_model import Learner, OwnModel
from manyclass._core.arrays import Array
from manyclass._core.interrupts import never_deferring
from manyclass._prediction.hierarchy import Hierarchy
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._training.options import FitOptions
from manyclass._workflows.certify.reading import (
    encoder_from,
    group_fingerprints,
    read_groups,
    read_whole,
)
from manyclass._workflows.train.baseline import (
    JUDGED_ROWS,
)
from manyclass._workflows.train.classes import (
    classes_among,
    respelled_class_weight,
    warn_of_synonyms,
)
from manyclass._workflows.train.hierarchies import check_fit
from manyclass._workflows.train.hints import hints_for
from manyclass._workflows.train.loading import (
    LabelledRows,
    Roles,
    where_labels_are,
)
from manyclass._workflows.train.side_information import SideInformation
from manyclass._workflows.train.streaming import (
    Trained,
)
from manyclass._workflows.train.validation import ValidationRows


def train_in_memory(
    rows: LabelledRows,
    options: FitOptions,
    request: Request,
    roles: Roles,
    group: str | None,
    unlabelled: Any,
    validation: Any,
    side: SideInformation,
    hierarchy: Hierarchy | None,
    all_rows: bool,
) -> Trained:
    whole, groups = rows.batch, None
    if group is not None:
        group, groups = read_groups(whole, group)
        roles = roles.without(whole, group)
    extras = Extras(groups, read_whole(unlabelled))
    extras.check(request)
    if rows.form:
        request.require_holdout("Several labels a row need")
    is_holdout = request.methods == ("holdout",)
    is_certified = not all_rows and not (is_holdout and len(whole) < LEAST_ROWS)
    classes = _training_classes(rows, request if is_certified and is_holdout else None, groups)
    warn_of_synonyms(rows.classes, classes, where_labels_are(whole, rows.label_column))
    rows = rows.spelled_as(classes)
    if hierarchy:
        check_fit(hierarchy, rows.classes)
    extras = extras._replace(described=side.described(classes, is_multi_label=bool(rows.form)))
    lost = set(rows.classes.tolist()) - {*classes.tolist(), *extras.described}
    learn = Learner(
        partial(encoder_from, whole, roles, options, side=side),
        respelled_class_weight(options, classes, lost),
        hierarchy=hierarchy,
    )
    if looks_inside(request):  # A refusal should not wait for the fit.
        require_scaling(learn.encoder_for(whole, rows.labels))
        refuse_column_map(options.max_features is not None)
    facts: dict[str, Any] = {"groups": group, "roles": asdict(roles)}
    tuning_groups = np.zeros(0, object)
    if validation is not None:
        if rows.form:
            given = ValidationRows.of_several(validation, rows.form, classes)
        else:
            given = ValidationRows.read(validation, rows.label_column, classes)
        learn, facts["validation"] = given.tuning(learn, whole), given.facts
        if group is not None and groups is not None:
            tuning_groups = given.groups_apart_from(group, groups)

    examples, certified = Examples(whole, rows.labels), None
    if is_certified:
        with nullcontext() if is_holdout else never_deferring():  # The others fit many times.
            certified = fit_certified(learn, examples, rows.codes, request, extras)
        model = certified.model
    else:
        model = learn(replace(examples, groups=group_codes(groups, len(whole))))
    assert isinstance(model, OwnModel)
    assert model.fences
    model.fences.warn_of_outliers(whole)

    kept = certified.split.kept if certified and certified.split else np.arange(len(whole))
    counts = {"training_rows": len(kept), "held_out_rows": len(whole) - len(kept)}
    if certified and certified.certificate.method == "pick_to_learn":  # Some were never picked.
        counts["training_rows"] -= certified.certificate.rows - certified.certificate.errors
    grouped = replace(examples, groups=group_codes(groups, len(whole)))
    may_pick = is_holdout and groups is None and validation is None
    if hints := hints_for(model, grouped, kept, may_pick):
        facts["hints"] = [hint._asdict() for hint in hints]
    provenance = {**rows.source, "rows": len(whole), **counts, **facts, **model.parts.provenance}
    # A generator is kept as the fits found it, so that verify can repeat them.
    parameters = {
        **model.parts.info.parameters,
        "random_state": copy.deepcopy(options.random_state),
    }
    info = replace(model.parts.info, parameters=parameters)
    parts = replace(model.parts, info=info, label_column=rows.label_column, provenance=provenance)
    if groups is not None:
        parts = replace(
            parts, training_groups=group_fingerprints(np.append(groups[kept], tuning_groups))
        )
    if rows.form:
        truth = Targets.of(rows.labels, parts.head.classes)
        some = (certified.split.held_out if certified and certified.split else kept)[:JUDGED_ROWS]
        judged = model.features(whole.take(some)), truth[some]
        return Trained(parts, certified, rows.missing, truth[kept].totals(), judged)
    codes, sample = LabelCodes(parts.head.classes).of(rows.classes)[rows.codes], None
    class_rows = np.bincount(codes[kept][codes[kept] != UNKNOWN], minlength=len(parts.head.classes))
    if not (certified and certified.evidence):
        some = np.sort(np.random.default_rng(0).permutation(len(codes))[:JUDGED_ROWS])
        sample = model.features(whole.take(some)), codes[some]
    return Trained(parts, certified, rows.missing, class_rows, sample)


def _training_classes(rows: LabelledRows, holdout: Request | None, groups: Array | None) -> Array:
    """The usual split depends on the count of classes among the rows that are sure to train."""
    if holdout is None:
        return classes_among(rows.classes)
    units, seed, size = group_codes(groups, len(rows.codes)), holdout.seed, holdout.holdout
    sure = rows.classes_of(split_rows(rows.codes, seed, units, size or USUAL_SHARE).kept)
    spelled = rows.spelled_as(sure)
    labels = spelled.labels if rows.form else spelled.codes
    return rows.classes_of(split_rows(labels, seed, units, size).kept)
