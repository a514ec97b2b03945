"""A classifier together with the preprocessing that leads to it from the user's data."""

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from manyclass._certificates.back_off import BackOff, back_off_guarantee
from manyclass._certificates.certificate import Certificate
from manyclass._certificates.conformal.thresholds import Members, SetRule
from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.optional import available_if
from manyclass._core.wording import counted
from manyclass._prediction import ranking
from manyclass._prediction.targets import Targets
from manyclass._readers.batch import Batch
from manyclass._runtime.back_off import backed_off
from manyclass._runtime.doubt import doubt_depth, sure_codes
from manyclass._runtime.guarantees import Guarantees
from manyclass._runtime.parts import Parts

if TYPE_CHECKING:
    from manyclass._estimators.base import Classifier


class Model(Guarantees):
    """What :func:`manyclass.train` returns: preprocessing, a classifier and its certificates.

    Its methods take a data file of any format that ``train`` reads, as a path or a
    :class:`DataFile`; a data frame; a dictionary of columns, or of one row's cells; an array with
    the training columns in their order; or, for one text column, a list of texts, or one text that
    names no file. There is an answer for each row, so one row gives an array of length one.
    A model cannot be changed, so its certificates always speak of it.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    @property
    def classes_(self) -> Array:
        """The labels as they were written, sorted. Every output has its columns in this order."""
        return self._parts.head.classes.copy()

    @property
    def feature_names_(self) -> Array:
        """A name for each preprocessed feature, in the order that ``classifier_`` takes them."""
        return np.array(self._parts.encoder.feature_names(), object)

    @property
    def hierarchy_(self) -> dict[Any, Any] | None:
        """The parent of each class and of each node above one, if it has a hierarchy.

        The root is None.
        """
        if not (tree := self._parts.head.tree):
            return None
        nodes = [*range(1, len(tree.names)), *tree.class_nodes]
        names = [*tree.names[1:], *self._parts.head.classes.tolist()]
        return {name: tree.names[tree.parents[n]] for name, n in zip(names, nodes, strict=True)}

    @property
    def certificate_(self) -> Certificate | None:
        """The bound on the error; None if the model was trained without one."""
        return self._parts.certificates.get(1)

    @property
    def top5_certificate_(self) -> Certificate | None:
        """The bound on the top-5 error. Each of the two has its own delta."""
        return self._parts.certificates.get(5)

    @property
    def classifier_(self) -> "Classifier":
        """A copy of the fitted classifier, which takes the preprocessed features."""
        from manyclass._estimators.building import classifier_from

        return classifier_from(copy.deepcopy(self._parts.fitted), self._parts.feature_names)

    @property
    def provenance_(self) -> dict[str, Any]:
        """Which data, rows, seed and software made the model."""
        return copy.deepcopy(dict(self._parts.provenance))

    def predict(
        self,
        X: Any,
        *,
        recall: float | None = None,
        precision: float | None = None,
        delta: float = 0.05,
    ) -> Any:
        """The best label of each row or, with several labels a row, a list of them, best first.

        With ``recall`` or ``precision``, the lists are cut where the held-out rows guarantee so
        much, with confidence ``1 - delta``; if no cut does, it raises :class:`InputError`.
        ``restate`` gives their certificate.
        """
        threshold = self._tag_threshold(recall, precision, delta)
        if self._parts.head.is_multi_label:
            parts, batches = self._read(X)
            found, known = Targets.joined(parts.tags(batches, threshold)), parts.info.targets
            return found.in_form(known.form if known else "lists")
        return self.predict_top_k(X, 1)[:, 0]

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first: shape (n, min(k, n_classes))."""
        k = ranking.checked_k(k)
        best = [ranking.top_k(block, k) for block in self._scores(X, k)]
        return self._parts.head.classes[np.concatenate(best)]

    def predict_or_back_off(self, X: Any, back_off: float = 0.05, *, delta: float = 0.05) -> Array:
        """Labels or, where the model is unsure, nodes above them. None is the hierarchy's root.

        With confidence ``1 - delta``, at most the share ``back_off`` of the inputs get a node that
        is neither their label nor above it.
        """
        head, threshold = self._parts.head, self.back_off_guarantee(back_off, delta=delta).threshold
        assert head.tree
        nodes = [backed_off(head, b, threshold)[0] for b in self._scores(X, doubt_depth(head))]
        return head.tree.names[np.concatenate(nodes)]

    def back_off_guarantee(self, back_off: float = 0.05, *, delta: float = 0.05) -> BackOff:
        """What ``predict_or_back_off`` promises, and how often it answers with the root."""
        if self._parts.head.is_multi_label:
            raise InputError(
                "Backing off follows one path, and is for one label a row. With several, ask "
                "predict for a recall or a precision, such as precision=0.9."
            )
        if not self._parts.head.hierarchy:
            raise InputError(
                "Backing off needs a hierarchy, and this model has none. Train it with "
                "--hierarchy ' > ' or --hierarchy FILE (hierarchy= in Python)."
            )
        return back_off_guarantee(self._calibration(), back_off, delta)

    @available_if(lambda model: model._parts.head.temperature)
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n, n_classes). Only the logistic loss, or tuning, gives them."""
        return self._reduce(X, self._parts.head.probabilities)

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_classes); for two classes, the second's minus the first's."""
        is_multi_label = self._parts.head.is_multi_label  # Then each of two has its own score.
        return self._reduce(X, np.asarray if is_multi_label else ranking.decision_values)

    def __repr__(self) -> str:
        classes = counted(len(self.classes_), "class", "classes")
        certificate = self.certificate_ or "no certificate"
        return f"<Model of {classes} on {self._parts.encoder.describe()}: {certificate}>"

    def _classes(self) -> Array:
        return self.classes_

    def _members(self, rule: SetRule, X: Any) -> list[Members]:
        parts, batches = self._read(X)
        return [block.members for block in parts.sets(batches, rule)]

    def _answers_above(self, threshold: float, X: Any) -> Array:
        head = self._parts.head
        codes = [sure_codes(head, each, threshold) for each in self._scores(X, doubt_depth(head))]
        answers = np.array(head.classes[found := np.concatenate(codes)], object)
        answers[found == ranking.UNKNOWN] = None
        return answers

    def _evidence(self) -> Evidence | None:
        return self._parts.evidence

    def _reduce(self, X: Any, reduce: Callable[[Floats], Array]) -> Array:
        blocks = list(map(reduce, self._scores(X)))
        return np.concatenate(blocks) if blocks[1:] else blocks[0]

    def _scores(self, X: Any, k: int | None = None) -> Iterator[Any]:
        parts, batches = self._read(X)
        return parts.scores(batches, k)

    def _read(self, X: Any) -> tuple[Parts, Iterator[Batch]]:
        X = [X] if self._parts.takes_as_text(X) else X
        return self._parts.numbered_for(X, None), self._parts.read(X, to_predict=True)
