"""From a fitted head and some new rows, to a head with their classes and features too."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from manyclass._certificates.fingerprints import with_labels
from manyclass._core.arrays import Array, Floats, Integers, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes, short_of_memory
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._norms.entrywise import COEFFICIENTS
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import UPDATED, FitInfo, Fitted, Scales, Updates
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._solvers.working_set.priors import balancing_weights
from manyclass._training import inputs
from manyclass._training.updating import hinge, softmax, stand_ins

_log = logging.getLogger("manyclass.update")

_STAND_IN_WEIGHT = 0.5  # Together they weigh this share of the old rows, being only guesses.
_SPARSE_STAND_INS, _DENSE_STAND_INS = 10, 200  # For a class, at most.
_ALL_STAND_INS = 20_000  # But each class has one.
_USUAL_C = 30  # For rows of unit length, if the fit's own is not known.
_USUAL_TEMPERATURE = 0.25  # Of a hinge loss's scores.
_USUAL_CLASS_ROWS = 100
_LONGEST_ROW = 10  # Times the median length. A slip of the pen must not rule the update.
_COPIES = 24  # Of dense weights, in L-BFGS.
_JITTER = 1e-6


@dataclass(frozen=True)
class Arrival:
    """New rows, in the terms of the updated model."""

    features: Matrix
    targets: Targets  # Among all classes, old and new.
    places: Integers  # Of the old classes among those.
    is_added: Array  # Which features are new.
    kinds: stand_ins.FeatureKinds
    n_old_rows: int | None


def updated(fitted: Fitted, new: Arrival, rng: np.random.Generator) -> Fitted:
    """It solves no problem on all the rows, so it has no objective and no gap."""
    update, old = _Update(fitted, new, rng), fitted.head
    _log.info("fitting %d new rows", len(new.targets))
    head = update.of_kernel() if old.kernel_map else update.of_linear()
    if old.calibration:
        head = replace(head, calibration=replace(old.calibration, n_classes=len(head.classes)))
    return Fitted(head, update.info())


class _Update:
    def __init__(self, fitted: Fitted, new: Arrival, rng: np.random.Generator) -> None:
        self._head, self._info, self._new, self._rng = *fitted, new, rng
        self._classes, self._labels = new.targets.classes, new.targets.indicator(np.float32)
        self._old_features, self._C = np.flatnonzero(~new.is_added), 0.0
        self._old_rows = np.zeros(len(self._classes))
        self._old_rows[new.places] = _class_rows(fitted, new.n_old_rows)
        self._all_rows = self._old_rows + new.targets.totals()
        self._has_intercept = self._info.parameters["fit_intercept"] is not False

    def of_linear(self) -> Head:
        head, rows, kinds = self._head, self._new.features, self._new.kinds
        if head.weights.is_indexed:
            return self._of_sparse()
        if (columns := head.weights.column_map) is not None:
            rows = rows @ columns
            kinds = stand_ins.FeatureKinds(*((columns != 0).T @ each for each in kinds))
        n_bytes = _COPIES * rows.dtype.itemsize * rows.shape[1] * len(self._classes)
        if not fits_in_memory(n_bytes):
            need = f"Updating these weights needs about {format_bytes(n_bytes)}"
            raise short_of_memory(need, "Train again, with --loss sparse_hinge or --max-features")
        old, rows = head.weights.without_column_map.dense(), _tamed(rows)
        if columns is None:
            old, before = np.zeros((rows.shape[1], old.shape[1]), old.dtype), old
            old[self._old_features] = before
        shift = 0 if head.is_multi_label else old.mean(axis=1, keepdims=True)
        drawn, classes, sizes = self._stand_ins((old - shift) / self._temperature, rows, kinds)
        sizes = sizes * self._class_weights[classes]
        found, intercept = self._fitted(old, rows, drawn, sizes, _STAND_IN_WEIGHT)
        weights = Weights((found,)) if columns is None else Weights((columns, found), True)
        return replace(head, weights=weights, intercept=intercept, classes=self._classes)

    def of_kernel(self) -> Head:
        """The landmarks are old rows, so they are the stand-ins. Some new rows join them."""
        head, mapping, rows = self._head, self._head.kernel_map, self._new.features
        assert mapping
        if mapping.kernel.function == "precomputed":
            raise InputError("A precomputed kernel has no values for new rows. Fit it again.")
        if self._info.parameters["norm"] == COEFFICIENTS:
            raise InputError(
                f"Under norm={COEFFICIENTS!r}, a kernel model may keep too few landmarks to stand "
                "in for its old rows. Fit it again, on the old and the new rows."
            )
        (n_old, _), n_new, n_rows = mapping.landmarks.shape, rows.shape[0], self._n_old_rows
        count = n_new if mapping.approximation == "exact" else int(n_old * n_new / n_rows) + 1
        rows = sparse.csr_matrix(rows) if sparse.issparse(mapping.landmarks) else dense(rows)
        joining = rows[np.sort(self._rng.permutation(n_new)[: min(count, n_old)])]
        landmarks = _stacked(mapping.landmarks, joining.astype(mapping.landmarks.dtype))
        mapping = replace(mapping, stored_landmarks=landmarks, approximation="nystroem")
        if not fits_in_memory(n_bytes := 32 * (size := landmarks.shape[0]) * (size + n_new)):
            need = f"Updating this kernel model needs about {format_bytes(n_bytes)}"
            raise short_of_memory(need, "Give fewer rows at a time")
        gram = mapping.values()(landmarks).astype(np.float64)
        gram[np.diag_indices(size)] += _JITTER * gram.diagonal().mean()
        root = linalg.cholesky(gram, lower=True, overwrite_a=True)
        features = linalg.solve_triangular(root, mapping.values()(rows).T, lower=True).T
        old, sizes = root[:n_old].T @ head.weights.dense(), np.full(n_old, n_rows / n_old)
        found, intercept = self._fitted(old, features, root[:n_old], sizes, 1.0)
        found = np.ascontiguousarray(linalg.solve_triangular(root, found, trans="T", lower=True))
        head = replace(head, weights=Weights((found,)), kernel_map=mapping)
        return replace(head, intercept=intercept, classes=self._classes)

    def info(self) -> FitInfo:
        old, new = self._info, self._new
        before = old.updates.added if old.updates else ()
        added = (*(self._old_features[each] for each in before), np.flatnonzero(new.is_added))
        known = np.zeros(0, np.uint64) if old.fingerprints is None else old.fingerprints
        known = with_labels(known, new.places.take(known.astype(np.uint16), mode="clip"))
        n_rows = self._n_old_rows + len(new.targets)
        counts = self._all_rows.round().astype(np.int64)
        scales = self._scales if self._head.weights.is_indexed else None
        info = replace(
            old.of_other_weights(),
            solver=f"{old.solver.removesuffix(_THEN)}{_THEN}" if old.is_imported else UPDATED,
            path=[],
            search_rule=None,
            fingerprints=known,
            was_interrupted=False,
            compression=None,
            targets=old.targets and old.targets._replace(counts=counts, n_rows=round(n_rows)),
            updates=Updates(tuple(filter(len, added)), self._all_rows, self._C, scales),
        )
        own = with_labels(info.fingerprints_of(new.features), new.targets.firsts)
        return replace(info, fingerprints=np.concatenate([known, own]))

    def _fitted(
        self, old: Floats, rows: Matrix, drawn: Matrix, sizes: Floats, share: float
    ) -> tuple[Floats, Floats]:
        """The stand-ins stand for ``sizes`` old rows each, and weigh ``share`` of that."""
        head, places, n_classes = self._head, self._new.places, len(self._classes)
        old = np.vstack([old, head.intercept.astype(old.dtype)])
        kept = (self._all_rows - (1 - share) * self._old_rows) / self._all_rows
        if head.is_multi_label:  # A new label starts as a rare one, and meets too few other rows.
            weights = np.zeros((len(old), n_classes), old.dtype)
            weights[-1] = head.intercept.min()
            n_rows = self._n_old_rows + rows.shape[0]
            kept = np.where(
                self._old_rows > 0, 1, n_rows / (n_rows - (1 - share) * self._n_old_rows)
            )
        else:
            weights = old.mean(axis=1, keepdims=True).repeat(n_classes, axis=1)
        weights[:, places], unit = old, self._temperature
        every = _stacked(rows, drawn)
        constant = np.full((every.shape[0], 1), self._has_intercept, every.dtype)
        join = sparse.hstack if sparse.issparse(every) else np.hstack
        every = join([every, constant])
        problem = softmax.Problem(
            sparse.csr_matrix(every) if sparse.issparse(every) else every,
            self._labels,
            np.r_[self._row_weights, share * sizes],
            np.log(kept),
            self._old_rows > 0,
            self._strength(rows, _USUAL_C * unit) / unit,
            not head.is_multi_label,
        )
        weights += unit * softmax.change_of(weights / unit, problem)
        return weights[:-1], weights[-1].astype(head.intercept.dtype)

    def _of_sparse(self) -> Head:
        head, new, scales = self._head, self._new, self._scales
        rows, old = sparse.csr_matrix(_tamed(new.features), dtype="f4"), head.weights.sparse()
        lengths = np.zeros(rows.shape[1] + 1, np.int64)
        lengths[self._old_features + 1] = np.diff(old.indptr)
        sums = sparse.csr_matrix(
            (old.data, old.indices, lengths.cumsum()), (rows.shape[1], old.shape[1])
        )
        shape = rows.shape[1], len(self._classes)
        weights = sparse.csr_matrix((old.data, new.places[old.indices], sums.indptr), shape)
        intercept = np.zeros(shape[1], head.intercept.dtype)
        intercept[new.places] = head.intercept
        drawn, classes, sizes = self._stand_ins(
            sparse.diags(scales.features**-2) @ sums, rows, new.kinds
        )
        own = np.ones(len(classes), "f4"), classes, np.arange(len(classes) + 1)
        problem = hinge.Problem(
            _stacked(rows, drawn),
            _stacked(self._labels, sparse.csr_matrix(own, (len(classes), shape[1]))),
            rows.shape[0],
            np.flatnonzero(self._old_rows == 0),
            np.r_[self._row_weights, _STAND_IN_WEIGHT * sizes * self._class_weights[classes]],
            scales._replace(intercepts=scales.intercepts * self._has_intercept),
            SparseHinge(competition=0.0) if head.is_multi_label else SparseHinge(),
            self._strength(rows, 2.5),
        )
        found, intercept = hinge.updated(weights.sorted_indices(), intercept, problem)
        weights = Weights((found.astype(np.float32).sorted_indices(),), is_indexed=True)
        return replace(head, weights=weights, intercept=intercept, classes=self._classes)

    def _stand_ins(
        self, weights: Matrix, rows: Matrix, kinds: stand_ins.FeatureKinds
    ) -> tuple[Matrix, Integers, Floats]:
        """With the class of each, and how many old rows it stands for."""
        new, counts = self._new, self._old_rows[self._new.places]
        most = _DENSE_STAND_INS if kinds.is_dense.any() else _SPARSE_STAND_INS
        wanted = counts.clip(1, most)
        wanted = (wanted * min(1, _ALL_STAND_INS / wanted.sum())).clip(1).astype(np.int64)
        classes = np.arange(len(counts)).repeat(wanted)
        order = np.r_[new.places, np.flatnonzero(self._old_rows == 0)].argsort()
        drawn = stand_ins.draw(weights, classes, rows, order[new.targets.firsts], kinds, self._rng)
        sizes = (counts / wanted)[classes] * self._n_old_rows / counts.sum()
        return drawn, new.places[classes], sizes

    def _strength(self, rows: Matrix, usual: float) -> float:
        """The old fit's C, if it weighed the same norm."""
        info = self._info
        known = (info.C or info.parameters["C"]) if info.parameters["p"] == 2 else None
        size = float(np.mean(_lengths(rows) ** 2)) or 1.0
        self._C = float(info.updates.C if info.updates else known or usual / size)
        return self._C

    @cached_property
    def _scales(self) -> Scales:
        """A class's follow from its rows, as in a fit. A new feature gets the usual one."""
        new, old = self._new, (self._info.updates or self._info).scales
        features = np.full(len(new.is_added), np.median(old.features) if old else 1, np.float32)
        features[self._old_features] = old.features if old else 1
        shares = self._all_rows / (self._n_old_rows + len(new.targets))
        size = float(np.median(_lengths(new.features))) or 1.0
        labels: Floats = np.ones(len(shares))
        if not self._head.is_multi_label:
            labels = balancing_weights(sparse.diags(self._all_rows), labels)
        elif old:
            labels[new.places] = old.labels
        return Scales(features, shares * size, labels)

    @cached_property
    def _class_weights(self) -> Floats:
        given, n_classes = self._info.parameters["class_weight"], len(self._classes)
        if given is None or self._head.is_multi_label:
            return np.ones(n_classes)
        if given == "balanced":
            return self._all_rows.mean() / self._all_rows
        found = inputs.combined_weights(None, given, self._classes, np.arange(n_classes))
        return found.clip(1e-12)

    @property
    def _row_weights(self) -> Floats:
        return self._class_weights[self._new.targets.firsts]

    @property
    def _n_old_rows(self) -> float:
        return self._info.targets.n_rows if self._info.targets else float(self._old_rows.sum())

    @property
    def _temperature(self) -> float:
        """At which the scores are logits. The logistic loss was fitted at 1."""
        if self._info.parameters["loss"] in ("logistic", "auto"):
            return 1.0
        return self._head.temperature or _USUAL_TEMPERATURE


_THEN = f", then {UPDATED}"


def _class_rows(fitted: Fitted, n_rows: int | None) -> Floats:
    """About how many rows of each class it was fitted to: one at least."""
    info, n_classes = fitted.info, len(fitted.head.classes)
    if info.updates:
        return info.updates.class_rows
    if info.targets:
        return np.maximum(info.targets.counts, 1.0)
    shares: Array = np.ones(n_classes)
    known = info.fingerprints
    if info.scales and info.parameters["class_weight"] is None:
        shares = info.scales.intercepts
    elif known is not None and n_classes <= 2**16:
        shares = np.bincount(known.astype(np.uint16), minlength=n_classes)[:n_classes]
    n_rows = n_rows or (_USUAL_CLASS_ROWS * n_classes if known is None else len(known))
    return np.maximum(shares * (n_rows / shares.sum()), 1.0)


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first):
        return sparse.vstack([first, second], "csr")
    return np.vstack([first, second])


def _lengths(rows: Matrix) -> Floats:
    if sparse.issparse(rows):
        return stand_ins.lengths_of(rows.astype(np.float64))
    return np.linalg.norm(rows.astype(np.float64), axis=1)


def _tamed(rows: Matrix) -> Matrix:
    lengths = _lengths(rows)
    most = _LONGEST_ROW * np.median(lengths[lengths > 0]) if lengths.any() else np.inf
    if lengths.max() <= most:
        return rows
    return (sparse.diags(most / np.maximum(lengths, most)) @ rows).astype(rows.dtype)
