"""A fitted model, as far as certificates need to know it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from manyclass._certificates.evidence import Evidence
from manyclass._certify.examples import Examples
from manyclass._certify.linear import LinearRows
from manyclass._certify.linear_form import LinearForm
from manyclass._certify.tag_evidence import tag_evidence
from manyclass._core.arrays import Array, Integers, Matrix
from manyclass._core.csr import as_scipy
from manyclass._core.errors import InputError
from manyclass._losses import LOSS_NAMES
from manyclass._prediction import ranking
from manyclass._prediction.targets import Targets
from manyclass._runtime.back_off import held_out_masses
from manyclass._runtime.fit_info import CUSTOM_NORM, Fitted
from manyclass._runtime.head import Head, Where

if TYPE_CHECKING:
    from manyclass._certify.sources import InMemory

_SEARCHED = 20

Learn: TypeAlias = Callable[[Examples], "Predictor"]


class Predictor(ABC):
    """There are two kinds: a model of ours, and the adapter for any other object that predicts.

    The defaults are those of a model that answers with the best score of its head.
    """

    fitted: Fitted | None  # Its last step, if that is ours.
    search_settings: Mapping[str, Any] = MappingProxyType({})  # Of a search that ``learn`` runs.
    may_hide_weights = True  # A model that was fitted on arrays does not say if rows had weights.
    opaque_step: str | None = None  # Its fit_transform may differ from its transform.
    frozen_assumptions: tuple[str, ...] = ()  # Of steps that a new fit would keep.
    linear_assumptions: tuple[str, ...] = ()
    input_fingerprints: Array | None = None  # Of all rows of its fit, if it has just made them.

    @property
    def head(self) -> Head | None:
        """None unless the model's answers are this head's."""
        return self.fitted.head if self.fitted else None

    @property
    def classes(self) -> Array | None:
        return self.fitted.head.classes if self.fitted else None

    @property
    def remembered(self) -> Array | None:
        """The fingerprints of some training rows' features."""
        return self.fitted.info.fingerprints if self.fitted else None

    @property
    def class_weight(self) -> Any:
        return self.fitted.info.parameters["class_weight"] if self.fitted else None

    @property
    def C(self) -> Any:
        return self.fitted.info.C if self.fitted else None

    @property
    def n_copied_choices(self) -> int:
        """The winner of a search carries its choice as parameters, which ``learn`` copies."""
        if self.search_settings or not self.fitted or self.fitted.info.is_self_tuning:
            return 1
        return max(len(self.fitted.info.path), 1)

    @property
    @abstractmethod
    def digest(self) -> str:
        """Of all that the predictions depend on."""

    @abstractmethod
    def has_fixed_features(self) -> bool:
        """Whether its preprocessing learns nothing."""

    def read(self, X: Any) -> Any:
        """A block of a Dask collection, as the other methods take it."""
        return X

    def features(self, X: Any) -> Matrix:
        return self.transformed(X)

    def exact(self, inputs: Any) -> Any:
        """The part that every machine computes alike, on which a hash may rest."""
        return inputs

    def evidence(self, rows: "InMemory", top_k: int, with_probabilities: bool) -> Evidence:
        assert self.head
        found = own_evidence(self.head, rows.features, rows.truth, rows.where, with_probabilities)
        return with_masses(found, self.head, rows.features, rows.rows.labels, rows.where)

    def predictions(self, rows: "InMemory") -> Array:
        assert self.head
        blocks = self.head.top_blocks(rows.features, 1, rows.where)
        return self.head.classes[np.concatenate([ranking.top_k(each, 1)[:, 0] for each in blocks])]

    def sign_of_training_rows(self, X: Any) -> str | None:
        """In words, how its preprocessing shows that it was fitted on these rows."""
        return None

    def require_plain_scores(self, fixed: Collection[str] = ()) -> None:  # noqa: B027
        """Refuse a rule of its own, and a search among features or the ``fixed`` parameters."""

    def require_last_step(self) -> None:  # noqa: B027
        """Refuse a model that answers otherwise than its last step."""

    @abstractmethod
    def transformed(self, X: Any) -> Any:
        """What its last step is given."""

    @abstractmethod
    def learn(self, rows: Examples) -> "Predictor":
        """A new model of the same kind, from a cold start and these rows alone."""

    @abstractmethod
    def with_search(self, settings: Mapping[str, Any]) -> "Predictor":
        """A file keeps only a search's winner. This one learns by the search of a certificate."""

    @abstractmethod
    def refitted(self, transformed: Examples, C: float | None = None) -> "Predictor":
        """With its last step fitted again, and what it tuned kept. This one is then void."""

    @abstractmethod
    def with_fit(self, fitted: Fitted) -> "Predictor":
        """With another last step. This one is then void."""

    @abstractmethod
    def last_step_misses(self, transformed: Examples) -> Array: ...

    @abstractmethod
    def linear_form(self) -> LinearForm: ...

    @abstractmethod
    def linear_rows(self, rows: "InMemory") -> LinearRows:
        """Its weights and the rows, both before any fitted scaling."""


def own_evidence(
    head: Head,
    features: Matrix,
    codes: Integers | Targets,
    where: Where,
    with_probabilities: bool = False,
) -> Evidence:
    if isinstance(codes, Targets) != head.is_multi_label:
        gives = "several labels" if head.is_multi_label else "one label"
        raise InputError(f"This model gives {gives} a row. Give the true labels in that form.")
    if isinstance(codes, Targets):
        return tag_evidence(head, features, codes, where)
    link = head.calibration if with_probabilities else None
    depth = link.n_top if link else _SEARCHED
    if (with_probabilities and not link) or not head.searches(len(codes), depth):
        return _scored_evidence(head, features, codes, where, with_probabilities)
    # Only the rows whose label is not among the best few need every class's score.
    found, is_listed, done = [], np.zeros(len(codes), bool), 0
    for block in head.top_blocks(features, depth, where):
        best, span = ranking.best_of(block, depth), slice(done, done := done + len(block))
        is_own = (best.classes == codes[span, None]) & (best.scores > best.scores[:, -1:])
        is_listed[span] = some = is_own.any(axis=1)
        if some.any():
            listed = ranking.Best(best.classes[some], best.scores[some])
            found.append(Evidence.of_best(listed, codes[span][some], link))
    if len(others := np.flatnonzero(~is_listed)):
        rows = as_scipy(features)[others]
        found.append(_scored_evidence(head, rows, codes[others], where, with_probabilities))
    return Evidence.joined(found, np.argsort(np.argsort(~is_listed, kind="stable")))


def with_masses(
    found: Evidence, head: Head, features: Matrix, labels: Array, where: Where
) -> Evidence:
    """With what backing off needs. A label that is no class may still have a place in the tree."""
    if head.is_multi_label or not (found.nonconformity and head.tree):
        return found
    nodes = head.tree.nodes_of(labels, found.codes)
    return replace(found, masses=held_out_masses(head, features, nodes, where))


def _scored_evidence(
    head: Head, features: Matrix, codes: Integers, where: Where, with_probabilities: bool
) -> Evidence:
    found, done = [], 0
    for scores in head.score_blocks(features, where):
        own = codes[done : (done := done + len(scores))]
        probabilities = head.precise_probabilities(scores) if with_probabilities else None
        found.append(Evidence.of_scores(scores, own, probabilities))
    return Evidence.joined(found)


def pinned_parameters(fitted: Fitted, C: float | None) -> dict[str, Any]:
    """With these, a fit goes on from ``fitted`` and tunes nothing."""
    width = {"gamma": mapping.gamma} if (mapping := fitted.head.kernel_map) else {}
    return {"C": C or fitted.info.C, "warm_start": True, **width}


def with_tuning_of(earlier: Fitted, later: Fitted) -> Fitted:
    tuned = {name: getattr(earlier.info, name) for name in ("parameters", "path", "search_rule")}
    info = replace(later.info, **tuned, shortfalls=earlier.info.shortfalls + later.info.shortfalls)
    names = ("temperature", "calibration", "spline", "hierarchy")
    kept = {name: getattr(earlier.head, name) for name in names}
    return Fitted(replace(later.head, **kept), info)


def is_repeatable(parameters: Mapping[str, Any]) -> bool:
    """If not, the defaults stand in for them: any learner makes a valid reference model."""
    return parameters["loss"] in LOSS_NAMES and parameters["norm"] != CUSTOM_NORM


def recorded_search(fitted: Fitted | None, settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """The parameters of the search that a certificate records. Its grid is the winner's path."""
    if not ("select" in settings and fitted and (path := fitted.info.path) and "radius" in path[0]):
        return None
    grid = {name: list(dict.fromkeys(row[name] for row in path)) for name in ("p", "radius")}
    return grid | {name: settings[name] for name in ("select", "risk_weight") if name in settings}
