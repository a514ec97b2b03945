"""Training on data that is never all in memory: survey it, spool it, fit, and score the rest."""

import logging
import math
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manyclass._certificates.copies import warn_of_copies
from manyclass._certificates.draws import RowDraws
from manyclass._certificates.evidence import Evidence, row_codes
from manyclass._certificates.fingerprints import (
    fingerprint_rows,
    row_fingerprints,
    with_labels,
)
from manyclass._certificates.multi_label_predictions import truth_of
from manyclass._certificates.request import Request
from manyclass._certify.certifying import Certified, count_held_out, warn_of_lost_labels
from manyclass._certify.own_model import OwnModel, fit_and_warn
from manyclass._certify.predictor import own_evidence
from manyclass._certify.sources import Streamed, StreamRecord
from manyclass._cluster.clients import Cluster
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._data.base import Shard, total
from manyclass._data.rows import compact
from manyclass._data.sharded import ShardedData
from manyclass._disk.executor import DiskExecutor
from manyclass._disk.plan import Plan, SplitPlan
from manyclass._disk.spool import Spool, bytes_per_row
from manyclass._features.outliers import OutlierReport
from manyclass._features.sentences.column import exact_features
from manyclass._prediction.hierarchy import Hierarchy, Tree
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._readers.labels import MissingLabels
from manyclass._readers.several_labels import LabelForm, Labelling
from manyclass._runtime.back_off import held_out_masses
from manyclass._runtime.head import Head
from manyclass._runtime.parts import Parts
from manyclass._training.data import as_data
from manyclass._training.loss_choice import beyond_split_labels, is_split
from manyclass._training.options import FitOptions
from manyclass._training.parameters import thread_count
from manyclass._training.shards.on_disk import plan_for
from manyclass._training.shards.sharded_rows import ShardedRows
from manyclass._workflows.labelled import respelled_rows
from manyclass._workflows.train.baseline import JUDGED_ROWS
from manyclass._workflows.train.classes import respelled_class_weight
from manyclass._workflows.train.hierarchies import check_fit
from manyclass._workflows.train.loading import Roles, form_facts, sizes_of, source_facts, tags_in
from manyclass._workflows.train.side_information import NO_SIDE_INFORMATION, SideInformation
from manyclass._workflows.train.survey import Survey, labelled_stream, survey
from manyclass._workflows.train.validation import ValidationRows

_log = logging.getLogger("manyclass.train")

_EXAMPLE_ROWS, _EXAMPLE_CELLS = 8192, 2**21
_MOST_FINGERPRINTS = 2**18  # For finding copies.


class Trained(NamedTuple):
    """How training ends, in memory and from a stream alike."""

    parts: Parts  # Its provenance has the source and the counts of rows.
    certified: Certified | None
    missing: MissingLabels
    class_rows: Array  # Each class's count among the training rows.
    sample: tuple[Matrix, Any] | None  # Rows to judge it on, if the evidence does not serve.


def why_not_streamed(
    options: FitOptions, request: Request, group: str | None, label_texts: object, hierarchy: object
) -> str | None:
    """What needs all rows in memory, if anything does."""
    if options.is_multi_label and (reason := beyond_split_labels(options)):
        return reason
    reasons = {
        "A kernel": options.kernel is not None,
        f"The method {listed(request.methods)}": request.methods != ("holdout",),
        "A hierarchy over several labels a row": options.is_multi_label and hierarchy is not None,
        "A group column": group is not None,
        "A fit with label texts": label_texts is not None,
        "The quasi-Newton solver": options.solver == "quasi_newton",
        "Leave-one-out": options.search is not None and options.search.rule == "leave_one_out",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def train_streaming(
    data: Any,
    options: FitOptions,
    request: Request,
    labelling: Labelling,
    roles: Roles,
    validation: Any,
    side: SideInformation = NO_SIDE_INFORMATION,
    *,
    all_rows: bool,
    hierarchy: Hierarchy | None = None,
    form: LabelForm | None = None,
    cluster: Cluster | None = None,
    least_shards: int = 1,
) -> Trained:
    """``form`` is that of several labels a row. Without ``cluster``, the shards stay on disk."""
    _log.info("surveying the data")
    size = 0.0 if all_rows else request.holdout
    found = survey(data, labelling, roles, request.seed, size, side, options, form)
    if hierarchy:
        check_fit(hierarchy, found.classes)
    warn_of_lost_labels(found.lost_labels, n_held_out=found.n_held_out)
    options = respelled_class_weight(options, found.classes, found.lost_labels)
    n_trained, n_classes = found.n_rows - found.n_held_out, len(found.classes)
    count = min(len(found.sample), _EXAMPLE_ROWS)
    if not sparse.issparse(found.encoder.encode(found.sample.take(np.arange(1)))[0]):
        count = min(count, max(256, _EXAMPLE_CELLS // found.encoder.n_features))
    rows = np.arange(count) * len(found.sample) // count
    example = compact(found.encoder.encode(found.sample.take(rows))[0])
    truth = truth_of(found.sample_labels[rows], found.classes)
    fingerprints = fingerprint_rows(example, found.classes, _first_codes(truth))
    shape, n_entries = (n_trained, example.shape[1]), example.size * n_trained // count
    plan: Plan | SplitPlan
    if by_class := is_split(options, shape, n_entries, n_classes):
        plan = SplitPlan(n_trained, bytes_per_row(example))
    else:
        plan = plan_for(options, n_trained, n_classes, example)
    n_shards = math.ceil(plan.shard_count() / least_shards) * least_shards
    source, is_sparse = source_facts(data, found.sample.kind), sparse.issparse(example)
    source |= form_facts(form) if form else {}
    found = replace(found, sample=found.sample.take(rows[:0]))
    judged = np.arange(0, count, math.ceil(count / JUDGED_ROWS))
    sample = example[judged], truth[judged]
    del example
    tuning: dict[str, Any] = {}
    if validation is not None:
        if form:
            given = ValidationRows.of_several(validation, form, found.classes)
        else:
            given = ValidationRows.read(validation, found.label_column, found.classes)
        tuning = {"X_val": given.features(found.encoder, fingerprints), "y_val": given.labels}
        source["validation"] = given.facts

    with closing(plan.new_scratch(found.n_held_out)) as scratch:
        _log.info("writing %s to disk", counted(n_shards, "shard"))
        dealer = np.random.default_rng(np.random.SeedSequence(request.seed, spawn_key=(2,)))
        n_other_shards = max(math.ceil(n_shards * found.n_held_out / n_trained), least_shards)
        spools = _Spools(
            Spool(
                scratch.path / "train", n_trained, n_shards, n_classes, None if by_class else dealer
            ),
            Spool(scratch.path / "held", found.n_held_out, n_other_shards, n_classes, None),
            StreamRecord(fingerprints),
            np.zeros(n_classes, np.int64),
            Tree(hierarchy, found.classes) if hierarchy else None,
            [] if by_class else None,
        )
        known, is_warned = spools.fill(data, labelling.label, found, request.seed, is_sparse)
        source_for = cluster or partial(plan.source, scratch=scratch)
        loaders, y = spools.training.loaders(), spools.labels(found.classes)
        if by_class:
            host = cluster or DiskExecutor(scratch, thread_count(options.n_jobs))
            X: Any = host.split_rows(loaders, intercept=bool(options.fit_intercept))
        else:
            X = ShardedRows(ShardedData(source_for(loaders)), found.classes)
        training = replace(as_data(X, y, options, **tuning), fingerprints=fingerprints)
        fitted = fit_and_warn(training, options)
        fitted = fitted._replace(head=replace(fitted.head, hierarchy=hierarchy))
        del X, y, training

        counts = {"training_rows": n_trained, "held_out_rows": found.n_held_out}
        provenance = {
            **source,
            "rows": found.n_rows,
            **counts,
            "groups": None,
            "roles": asdict(roles),
        }
        parts = Parts(found.encoder, *fitted, found.label_column, provenance=provenance)
        if not found.n_held_out:
            return Trained(parts, None, found.missing, spools.class_rows, sample)
        tags = Targets.joined(spools.held_tags) if form else None
        scored = total(source_for(spools.held_out.loaders()), partial(_scored, fitted.head, tags))
    in_order = [evidence for _, evidence in sorted(scored, key=lambda pair: pair[0])]
    held_out = Streamed(OwnModel(parts), spools.record, in_order)
    request = replace(request, holdout=found.share)
    certified = count_held_out(held_out, request, known=known, is_warned=is_warned)
    return Trained(parts, certified, found.missing, spools.class_rows, sample if form else None)


@dataclass(frozen=True)
class _Spools:
    training: Spool
    held_out: Spool
    record: StreamRecord  # Of the held-out rows.
    class_rows: Array  # Of the training rows.
    tree: Tree | None
    truths: list[Any] | None  # Of the training rows, if their labels stay in memory.
    held_tags: list[Targets] = field(default_factory=list)  # With several labels a row.

    def labels(self, classes: Array) -> Any:
        if not self.truths:
            return None
        are_several = isinstance(self.truths[0], Targets)
        return Targets.joined(self.truths) if are_several else classes[np.concatenate(self.truths)]

    def fill(
        self, data: Any, label: str | None, found: Survey, seed: int, is_sparse: bool
    ) -> tuple[Array, bool]:
        """The fingerprints of some training rows, and whether it warned of copies."""
        draws, speller, coder = RowDraws(seed), LabelCodes(found.classes), LabelCodes(found.classes)
        # Copies have equal fingerprints, so they are kept or passed over together.
        stride, n_rows = np.uint64(math.ceil(found.n_rows / _MOST_FINGERPRINTS)), 0
        watched, known, outliers = [], [], OutlierReport(found.fences)
        for batch, written, _ in labelled_stream(data, label, found.form):
            labels = respelled_rows(written, speller) if found.form else speller.respelled(written)
            truth: Any = _tags(labels, coder, found.classes) if found.form else coder.of(labels)
            features, codes = found.encoder.encode(batch)[0], row_codes(truth)
            is_held, fingerprints = draws.take(len(batch)) < found.share, row_fingerprints(features)
            trained, n_rows = truth[~is_held], n_rows + len(batch)
            is_new = (trained.sizes > trained.n_seen).any() if found.form else UNKNOWN in trained
            if n_rows > found.n_rows or is_new:
                raise _changed(data)
            watched.append(with_labels(fingerprints, codes)[fingerprints % stride == 0])
            known.append(fingerprints[~is_held & (fingerprints % stride == 0)])
            kept, held = outliers.note(batch).blank_in(features)[~is_held], features[is_held]
            self.training.add(sparse.csr_matrix(kept) if is_sparse else kept, codes[~is_held])
            np.add.at(self.class_rows, trained.codes if found.form else trained, 1)
            if self.truths is not None:
                self.truths.append(trained)
            if is_held.any():
                if found.form:  # A shard has one number a row: here, its place in the tags.
                    numbers = sum(map(len, self.held_tags)) + np.arange(held.shape[0])
                    self.held_tags.append(truth[is_held])
                else:
                    numbers = self._with_nodes(labels[is_held], codes[is_held])
                self.held_out.add(held, numbers)
                exact = exact_features(found.encoder, held)
                self.record.add(held, labels[is_held], fingerprints[is_held], exact)
        if n_rows != found.n_rows:
            raise _changed(data)
        outliers.warn()
        is_warned = bool(found.n_held_out) and warn_of_copies(np.concatenate(watched))
        return np.concatenate(known), is_warned

    def _with_nodes(self, labels: Array, codes: Array) -> Array:
        """A shard has one number a row, so a label that is no class gets UNKNOWN less its node."""
        if not self.tree:
            return codes
        return np.where(codes == UNKNOWN, UNKNOWN - self.tree.nodes_of(labels, codes), codes)


def _tags(rows: Array, coder: LabelCodes, classes: Array) -> Any:
    """As ``truth_of``, which would list all classes again for each block."""
    names, codes = tags_in(rows)
    own = coder.of(names) if len(names) else codes
    own = np.where(own == UNKNOWN, UNKNOWN - np.arange(len(own)), own)
    return Targets.of_pairs(
        np.arange(len(rows)).repeat(sizes_of(rows)), own[codes], len(rows), classes
    )


def _first_codes(truth: Any) -> Array:
    return truth.firsts if isinstance(truth, Targets) else truth


def _scored(head: Head, tags: Targets | None, shard: Shard) -> list[tuple[int, Evidence]]:
    matrix, numbers = shard.data.rows.matrix, shard.data.labels
    if tags is not None:
        return [(shard.number, own_evidence(head, matrix, tags[numbers], _held_out_row, True))]
    codes = np.maximum(numbers, UNKNOWN)
    found = own_evidence(head, matrix, codes, _held_out_row, True)
    if head.tree:
        nodes = np.where(codes == UNKNOWN, UNKNOWN - numbers, head.tree.class_nodes[codes])
        found = replace(found, masses=held_out_masses(head, matrix, nodes, _held_out_row))
    return [(shard.number, found)]


def _held_out_row(_: int) -> str:
    return "A held-out row"


def _changed(data: Any) -> InputError:
    return InputError(f"{data} changed while it was being read. Train once it is complete.")
