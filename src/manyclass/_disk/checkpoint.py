"""A fit's progress in a file: the scores of the tuning steps so far, and the latest weights.

Tuning is a function of those scores, so a resumed fit walks the same path without solving its
steps again. Version 0.1.0 scored other rows in another way, so its checkpoints are finished by its
rules. The weights are only ever a start: the gap is always measured afresh.
"""

import json
import logging
import math
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from manyclass._certificates.fingerprints import row_fingerprints
from manyclass._certificates.hashes import digest
from manyclass._core.arrays import Floats, Matrix
from manyclass._core.atomic import check_output, replacing
from manyclass._core.csr import Csr
from manyclass._core.errors import InputError
from manyclass._core.first_release import fitting_as_first_release
from manyclass._core.wording import counted, listed
from manyclass._data.base import Data, Shard, total
from manyclass._data.rows import Rows
from manyclass._objective.problem import Point, Problem
from manyclass._prediction.spline import Spline
from manyclass._prediction.targets import Targets
from manyclass._selection.aims import Assessment, Scorer
from manyclass._selection.base import FitContext, Selector, TuningResult
from manyclass._selection.path import TUNING_SHARE
from manyclass._selection.spline import fit_spline
from manyclass._selection.temperature import Scored
from manyclass._solvers.base import Iterate, Solver, Start
from manyclass._solvers.working_set.split_rows import SplitRows

_log = logging.getLogger("manyclass.fit")

_RECORD = "manyclass_checkpoint"
_PLACES = ("indices", "indptr", "shape")  # Of sparse weights.
_FIRST_TUNER, _TUNER = 1, 2  # The scores of two tuners must never meet in one path.
_LEAST_INTERVAL = 5.0  # Seconds.
_WORK_PER_SAVE = 50  # So saving takes a fiftieth of the time at most.

# A damaged offset in the archive fails as an OSError.
_DAMAGE = (EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, zipfile.BadZipFile)

_Splines = dict[float | None, Spline]


def check_checkpoint(path: Path) -> None:
    """Before any work. A file that is no checkpoint is never overwritten."""
    check_output(path)
    if path.exists():
        _read(path)


class Checkpoint:
    def __init__(
        self,
        path: Path,
        data: Data,
        context: FitContext,
        settings: dict[str, Any],
        resume: bool,
    ) -> None:
        self._path, self._due, self._tuner = path, 0.0, _TUNER
        rows = total(data, _summed_fingerprints) % 2**64
        self._identity = {
            "the data": digest([rows, data.weights_shape, context.validation]),
            **{name: digest(value) for name, value in settings.items()},
        }
        self.trials: list[Assessment] = []
        self.splines: _Splines = {}  # The trials', by their temperatures.
        self.steps: list[Any] = []  # The sparse hinge loss's trials, as plain values.
        self.weights: Matrix | None = None  # The saved ones, until a solver has started from them.
        self.n_assessed, self.tuning = 0, context.with_time_share(TUNING_SHARE)
        if resume and path.exists():
            self._resume()

    def choose(
        self, selector: Selector, problem: Problem, solver: Solver, context: FitContext
    ) -> TuningResult:
        scorer = _RecordedScorer(**vars(context.scorer), checkpoint=self)
        solver, context = _Watched(solver, self, is_tuning=True), replace(context, scorer=scorer)
        with fitting_as_first_release() if self._tuner == _FIRST_TUNER else nullcontext():
            return selector(problem, solver, context)

    def watching(self, solver: Solver) -> Solver:
        return _Watched(solver, self, is_tuning=False)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, weights: Matrix | None) -> None:
        arrays: dict[str, Any] = {"weights": weights}
        if weights is not None and sparse.issparse(weights):
            arrays = {"weights": weights.data} | {key: getattr(weights, key) for key in _PLACES}
        if weights is None or not np.isfinite(arrays["weights"]).all():
            return
        began = time.monotonic()
        trials = [list(map(float, astuple(trial))) for trial in self.trials]
        progress = {"identity": self._identity, "tuner": self._tuner, "trials": trials}
        splines = [(temperature, each.slopes) for temperature, each in self.splines.items()]
        record = json.dumps(progress | {"steps": self.steps, "splines": splines}).encode()
        arrays[_RECORD] = np.frombuffer(record, np.uint8)
        with replacing(self._path) as stream:
            np.savez(stream, **arrays)
        now = time.monotonic()
        self._due = now + max(_LEAST_INTERVAL, _WORK_PER_SAVE * (now - began))

    def _resume(self) -> None:
        identity, self._tuner, self.trials, self.steps, self.splines, self.weights = _read(
            self._path
        )
        if changed := [name for name, mark in self._identity.items() if identity.get(name) != mark]:
            remedy = "Give the same data, settings and seed"
            if self._tuner == _FIRST_TUNER:
                remedy += " to manyclass 0.1.0, which began it and may encode columns otherwise"
            raise InputError(
                f"{self._path} is the checkpoint of another fit, which differs in "
                f"{listed(changed)}. {remedy}, or leave out resume to start again."
            )
        n_steps = len(self.trials or self.steps)
        _log.info("resuming after %s", counted(n_steps, "step of tuning", "steps of tuning"))


def _read(path: Path) -> tuple[dict[str, str], int, list[Assessment], list[Any], _Splines, Matrix]:
    with path.open("rb") as stream:
        try:
            record, weights = _unpacked(stream)
            trials = [Assessment(*row) for row in record["trials"]]
            tuner, steps = record.get("tuner", _FIRST_TUNER), list(record.get("steps", ()))
            splines = {key: Spline(tuple(slopes)) for key, slopes in record.get("splines", ())}
            return dict(record["identity"]), tuner, trials, steps, splines, weights
        except _DAMAGE:
            raise InputError(
                f"{path} is no checkpoint, or a damaged one. Remove it, or give another path."
            ) from None


def _unpacked(stream: BinaryIO) -> tuple[dict[str, Any], Matrix]:
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
        # NumPy trusts an array's header, and so may stop before the checksum at its end.
        if arrays.zip is None or arrays.zip.testzip():
            raise zipfile.BadZipFile
        record, weights = json.loads(arrays[_RECORD].tobytes()), arrays["weights"]
        if weights.ndim != 2:
            indices, starts, shape = (arrays[key] for key in _PLACES)
            weights = Csr.checked(weights, indices, starts, shape.tolist()).scipy
    return record, weights


def _summed_fingerprints(shard: Shard) -> int:
    """The same however the rows are ordered, stored or cut into shards."""
    data = shard.data
    if isinstance(data.rows, SplitRows):
        own = data.labels, data.row_weights
        return sum(data.rows.each_block(_of_block, lambda span: [each[span] for each in own]))
    matrix, labels, weights = data.rows.matrix, data.labels, data.row_weights
    spans = data.blocks(0, data.rows.n_rows)
    return sum(_of_rows(matrix[span], labels[span], weights[span]) for span in spans)


def _of_block(rows: Rows, labels: Any, weights: Floats) -> int:
    return _of_rows(rows.matrix, labels, weights)


def _of_rows(matrix: Matrix, labels: Any, weights: Floats) -> int:
    if isinstance(labels, Targets):
        tags = row_fingerprints(sparse.hstack([labels.indicator(float), weights[:, None]]))
    else:
        tags = row_fingerprints(np.column_stack([labels + 1, weights]))
    return int((row_fingerprints(matrix) + np.uint64(1)) @ (tags | np.uint64(1)))


@dataclass(frozen=True)
class _RecordedScorer(Scorer):
    checkpoint: Checkpoint = field(kw_only=True)

    def assess(self, blocks: Sequence[Scored]) -> Assessment:
        checkpoint = self.checkpoint
        if checkpoint.n_assessed == len(checkpoint.trials):
            if checkpoint.tuning.is_late:  # The step may be cut short, so it is not kept.
                return super().assess(blocks)
            trial = super().assess(blocks)
            if self.deficits and (spline := fit_spline(self.deficits[trial.temperature])):
                checkpoint.splines[trial.temperature] = spline
            checkpoint.trials.append(trial)
        checkpoint.n_assessed += 1
        return checkpoint.trials[checkpoint.n_assessed - 1]


@dataclass(frozen=True)
class _Watched:
    """A :class:`Solver` that saves its progress, and passes over tuning steps that are done."""

    solver: Solver
    checkpoint: Checkpoint
    is_tuning: bool

    def declines(self, problem: Problem) -> str | None:
        return self.solver.declines(problem)

    def memory(self, problem: Problem) -> float:
        return self.solver.memory(problem)

    def steps(
        self, problem: Problem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        checkpoint = self.checkpoint
        if checkpoint.weights is not None:
            if self.is_tuning and checkpoint.n_assessed < len(checkpoint.trials):
                yield _Done(problem, checkpoint.weights)
                return
            start, checkpoint.weights = Start(checkpoint.weights), None
        for iterate in self.solver.steps(problem, start, tol, rng):
            if checkpoint.is_due:
                checkpoint.save(iterate.as_start().weights)
            yield iterate


@dataclass(frozen=True)
class _Done:
    """An :class:`Iterate` at which a step of tuning ends at once."""

    problem: Problem
    weights: Floats

    solver, estimate, is_measured = "checkpoint", -math.inf, False

    def point(self) -> Point:
        return self.problem.point(self.weights)

    def lower_bound(self) -> float:
        return 0.0

    def as_start(self) -> Start:
        return Start(self.weights)
