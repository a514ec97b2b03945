"""Hold-out certificates on a cluster. The rows stay there; a few numbers for each come here."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.request import Request
from manyclass._cluster.blocks import Part
from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier
from manyclass._estimators.certification import certifying
from manyclass._estimators.certification.cases import Case
from manyclass._estimators.certification.certifying import Certified, Extras
from manyclass._estimators.certification.independence import require_apart, validation_sets
from manyclass._estimators.certification.shadows import fitted_on
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.search import NormSearch
from manyclass._estimators.steps import stacked, steps_of, take_each
from manyclass._training import inputs
from manyclass._training.shards.cluster_shards import numbering
from manyclass._training.shards.on_cluster import labelled_blocks

_DIGEST_BYTES = 16


@dataclass(frozen=True, kw_only=True)
class ClusterCase(Case):
    """Its ``X`` is :class:`Blocks`. It serves the hold-out method only."""

    digests: Array  # A row of bytes for each row, to stand in for it in hashes.
    read: Callable[[Any], Any] | None = None  # From a block to what the model takes.

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Integers) -> "ClusterCase":
        return replace(
            self,
            X=self.X.take(rows),
            labels=self.labels[rows],
            digests=self.digests[rows],
            fit_arguments=take_each(self.fit_arguments, len(self), rows),
        )

    @property
    def inputs(self) -> Array:
        return self.digests

    @cached_property
    def input_prints(self) -> Array:
        return np.concatenate(self.each(attrgetter("input_prints")))

    @cached_property
    def model_prints(self) -> Array:
        return np.concatenate(self.each(attrgetter("model_prints")))

    def forms_at(self, rows: Integers) -> tuple[Integers, list[Any]]:
        forms = zip(*self.take(rows).each(_all_forms), strict=True)
        return rows, [stacked(blocks) for blocks in forms]

    def evidence(self, top_k: int = 1, *, with_chances: bool = False) -> Evidence:
        task = partial(Case.evidence, top_k=top_k, with_chances=with_chances)
        return Evidence.joined(self.each(task))

    def each(self, task: Callable[[Case], Any]) -> list[Any]:
        """Run ``task`` on each block, as an ordinary case."""
        return list(self.X.map(partial(_on_block, task, self.model, self.read)))


def cluster_case(
    model: Any,
    X: Any,
    y: Any,
    extras: Extras,
    request: Request,
    *,
    sample_weight: Any = None,
    read: Callable[[Any], Any] | None = None,
) -> tuple[ClusterCase, Extras]:
    request.require_holdout("Dask arrays and data frames need")
    extras.check(request)
    if y is None:
        raise InputError("A certificate needs labels. Give y, with one for each row of X.")
    blocks = labelled_blocks(X, y, sample_weight, groups=extras.groups)
    digests = np.concatenate(blocks.map(_digests))
    case = ClusterCase(model, blocks, blocks.fetch("y"), digests=digests, read=read)
    return case, Extras(None if extras.groups is None else blocks.fetch("groups"))


def require_classes(model: Any) -> None:
    if isinstance(last := steps_of(model)[1], Classifier):
        check_is_fitted(last)
    elif not hasattr(model, "classes_"):
        raise InputError(
            f"On Dask input, a model must be fitted and list its classes_; this "
            f"{type(model).__name__} does not. Compute its predictions, and certify those."
        )


def fit_certified(
    model: Any, X: Any, y: Any, request: Request, extras: Extras, arguments: dict[str, Any]
) -> Certified:
    """The split is the one that the same rows would get in memory."""
    if not isinstance(model, LinearClassifier | NormSearch):
        raise InputError(
            f"A {type(model).__name__} cannot be fitted on a cluster. Give a LinearClassifier or a "
            "NormSearch; or fit it on some rows, and give the others to manyclass.certify."
        )
    weights = (arguments := dict(arguments)).pop("sample_weight", None)
    case, extras = cluster_case(model, X, y, extras, request, sample_weight=weights)
    codes = inputs.encode_labels(case.labels, len(case))[1]
    groups = certifying.group_codes(extras.groups, len(case))
    split = certifying.split_for(request, case.labels, codes, groups)
    for rows in validation_sets(arguments):
        require_apart(case.input_prints, rows)
    fitted = fitted_on(replace(case.take(split.kept), fit_arguments=arguments))
    if weights is not None:
        arguments = {**arguments, "sample_weight": case.X.fetch("sample_weight")}
    case = replace(case, model=fitted, fit_arguments=arguments)
    return certifying.recount(case, codes, split, groups, request)


def _on_block(
    task: Callable[[Case], Any], model: Any, read: Callable[[Any], Any] | None, part: Part
) -> Any:
    with numbering(part):
        return task(Case(model, read(part.X) if read else part.X, part.columns["y"]))


def _all_forms(case: Case) -> list[Any]:
    return case.forms_at(np.arange(len(case)))[1]


def _digests(part: Part) -> Array:
    """Each row's own, since one stream of SHA-256 cannot be shared out. Blocks have no effect."""
    rows: Any
    if sparse.issparse(part.X):
        matrix = part.X.sorted_indices()
        entries = np.column_stack([matrix.indices, matrix.data]).astype("<f8", order="C")
        rows = (entries[start:stop].tobytes() for start, stop in pairwise(matrix.indptr))
    elif (cells := np.asarray(part.X)).dtype.kind in "biuf":
        rows = (row.astype("<f8").tobytes() for row in cells)
    else:
        rows = (ascii(row).encode() for row in cells.tolist())
    found = b"".join(hashlib.sha256(row).digest()[:_DIGEST_BYTES] for row in rows)
    return np.frombuffer(found, np.uint8).reshape(-1, _DIGEST_BYTES)
