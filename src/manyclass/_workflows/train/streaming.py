"""Training on data that is never all in memory: survey it, spool it, fit, and score the rest."""

import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from manyclass._certificates.copies import warn_of_copies
from manyclass._certificates.draws import RowDraws
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.fingerprints import (
    fingerprint_rows,
    row_fingerprints,
    with_labels,
)
from manyclass._certificates.request import Request
from manyclass._certify.certifying import Certified, count_held_out, warn_of_lost_labels
from manyclass._certify.own_model import OwnModel, fit_and_warn
from manyclass._certify.predictor import own_evidence
from manyclass._certify.sources import Streamed, StreamRecord
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._data.base import Shard, Source, total
from manyclass._data.rows import compact
from manyclass._data.sharded import ShardedData
from manyclass._disk.spool import Loader, Spool
from manyclass._features.outliers import OutlierReport
from manyclass._features.sentences.column import exact_features
from manyclass._losses import SPARSE_HINGE
from manyclass._prediction.hierarchy import Hierarchy, Tree
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.ranking import UNKNOWN
from manyclass._readers.labels import MissingLabels
from manyclass._readers.several_labels import Labelling
from manyclass._runtime.back_off import held_out_masses
from manyclass._runtime.head import Head
from manyclass._runtime.parts import Parts
from manyclass._training.data import as_data
from manyclass._training.options import FitOptions
from manyclass._training.shards.on_disk import plan_for
from manyclass._training.shards.sharded_rows import ShardedRows
from manyclass._workflows.train.baseline import JUDGED_ROWS
from manyclass._workflows.train.classes import respelled_class_weight
from manyclass._workflows.train.hierarchies import check_fit
from manyclass._workflows.train.loading import Roles, source_facts
from manyclass._workflows.train.side_information import NO_SIDE_INFORMATION, SideInformation
from manyclass._workflows.train.survey import Survey, labelled_stream, survey
from manyclass._workflows.train.validation import ValidationRows

_log = logging.getLogger("manyclass.train")

SourceFor: TypeAlias = Callable[[list[Loader]], Source]

SEVERAL_LABELS = "A fit with several labels a row"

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
    options: FitOptions, request: Request, group: str | None, label_texts: object = None
) -> str | None:
    """What needs all rows in memory, if anything does."""
    reasons = {
        SEVERAL_LABELS: options.is_multi_label,
        "A kernel": options.kernel is not None,
        f"The method {listed(request.methods)}": request.methods != ("holdout",),
        "The sparse hinge loss": options.loss == SPARSE_HINGE,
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
    source_for: SourceFor | None = None,
    least_shards: int = 1,
) -> Trained:
    """``source_for`` puts the shards somewhere other than on this machine's disk."""
    _log.info("surveying the data")
    found = survey(data, labelling, roles, request.seed, 0.0 if all_rows else request.holdout, side)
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
    codes = LabelCodes(found.classes).of(found.sample_labels[rows])
    fingerprints = fingerprint_rows(example, found.classes, codes)
    plan = plan_for(options, n_trained, n_classes, example)
    n_shards = math.ceil(plan.shard_count() / least_shards) * least_shards
    source, is_sparse = source_facts(data, found.sample.kind), sparse.issparse(example)
    found = replace(found, sample=found.sample.take(rows[:0]))
    judged = np.arange(0, count, math.ceil(count / JUDGED_ROWS))
    example, codes = example[judged], codes[judged]
    tuning: dict[str, Any] = {}
    if validation is not None:
        given = ValidationRows.read(validation, found.label_column, found.classes)
        tuning = {"X_val": given.features(found.encoder, fingerprints), "y_val": given.labels}
        source["validation"] = given.facts

    scratch = plan.new_scratch(found.n_held_out)
    try:
        _log.info("writing %s to disk", counted(n_shards, "shard"))
        dealer = np.random.default_rng(np.random.SeedSequence(request.seed, spawn_key=(2,)))
        n_other_shards = max(math.ceil(n_shards * found.n_held_out / n_trained), least_shards)
        spools = _Spools(
            Spool(scratch.path / "train", n_trained, n_shards, n_classes, dealer),
            Spool(scratch.path / "held", found.n_held_out, n_other_shards, n_classes, None),
            StreamRecord(fingerprints),
            np.zeros(n_classes, np.int64),
            Tree(hierarchy, found.classes) if hierarchy else None,
        )
        known, is_warned = spools.fill(data, labelling.label, found, request.seed, is_sparse)
        source_for = source_for or partial(plan.source, scratch=scratch)
        shards = ShardedData(source_for(spools.training.loaders()))
        sharded = ShardedRows(shards, found.classes, None, fingerprints)
        fitted = fit_and_warn(as_data(sharded, None, options, **tuning), options)
        fitted = fitted._replace(head=replace(fitted.head, hierarchy=hierarchy))
        del shards, sharded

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
            return Trained(parts, None, found.missing, spools.class_rows, (example, codes))
        scored = total(source_for(spools.held_out.loaders()), partial(_scored, fitted.head))
    finally:
        scratch.close()
    in_order = [evidence for _, evidence in sorted(scored, key=lambda pair: pair[0])]
    held_out = Streamed(OwnModel(parts), spools.record, in_order)
    request = replace(request, holdout=found.share)
    certified = count_held_out(held_out, request, known=known, is_warned=is_warned)
    return Trained(parts, certified, found.missing, spools.class_rows, None)


@dataclass(frozen=True)
class _Spools:
    training: Spool
    held_out: Spool
    record: StreamRecord  # Of the held-out rows.
    class_rows: Array  # Of the training rows.
    tree: Tree | None

    def fill(
        self, data: Any, label: str | None, found: Survey, seed: int, is_sparse: bool
    ) -> tuple[Array, bool]:
        """The fingerprints of some training rows, and whether it warned of copies."""
        draws, speller, coder = RowDraws(seed), LabelCodes(found.classes), LabelCodes(found.classes)
        # Copies have equal fingerprints, so they are kept or passed over together.
        stride, n_rows = np.uint64(math.ceil(found.n_rows / _MOST_FINGERPRINTS)), 0
        watched, known, outliers = [], [], OutlierReport(found.fences)
        for batch, written, _ in labelled_stream(data, label):
            labels = speller.respelled(written)
            features, codes = found.encoder.encode(batch)[0], coder.of(labels)
            is_held, fingerprints = draws.take(len(batch)) < found.share, row_fingerprints(features)
            if (n_rows := n_rows + len(batch)) > found.n_rows or UNKNOWN in codes[~is_held]:
                raise _changed(data)
            watched.append(with_labels(fingerprints, codes)[fingerprints % stride == 0])
            known.append(fingerprints[~is_held & (fingerprints % stride == 0)])
            kept, held = outliers.note(batch).blank_in(features)[~is_held], features[is_held]
            self.training.add(sparse.csr_matrix(kept) if is_sparse else kept, codes[~is_held])
            np.add.at(self.class_rows, codes[~is_held], 1)
            if is_held.any():
                self.held_out.add(held, self._with_nodes(labels[is_held], codes[is_held]))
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


def _scored(head: Head, shard: Shard) -> list[tuple[int, Evidence]]:
    matrix, numbers = shard.data.rows.matrix, shard.data.labels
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
