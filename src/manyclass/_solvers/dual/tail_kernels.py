"""Setting the tails of rows at a snapshot, and writing them out."""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dense_kernels import copy_row
from manyclass._data.kernels import Packed
from manyclass._losses.logistic import exponentiate
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    exceeds,
    item,
    lane_bits,
    lane_max,
    lane_sum,
    lanes,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
)
from manyclass._numerics.tiles import multiply
from manyclass._solvers.dual.active_kernels import State, add_to_class
from manyclass._solvers.dual.row_stats import LABEL, Q_II, SHARE, WEIGHT

_LEAST_SHARE = 1e-12


class Rule(NamedTuple):
    n_classes: int
    level: float  # The probability from which a class is active.
    n_slots: int  # Of a row, the label's included.
    entry: float  # The most that a competitor's dual may be when it turns active.
    most_load: float  # Of a tail class: its probability times the row's q_ii.
    step_sizes: Floats  # Of the features, padded.
    class_steps: Floats


class Sums(NamedTuple):
    """Over rows. The first three are classes x features."""

    tails: Floats  # The gradient of the tails.
    moves: Floats  # The change of the active duals' gradient.
    drifts: Floats  # How far the labels' changed duals have moved their weights.
    masses: Floats  # Each class's probability in tails, weighted.
    losses: Floats  # One number: the weighted loss at the snapshot.


@kernel
def snapshot_rows(
    rows: Packed,
    chosen: Integers,
    snapshot: Floats,
    rule: Rule,
    row_stats: Floats,
    state: State,
    tail_masses: Floats,
    sums: Sums,
    features: Floats,
    terms: Floats,
) -> None:
    """Score a batch, split each row into active classes and a tail, and add up the tails' gradient.

    A batch's terms stay in the core's own cache between the two products. They are left
    unnormalised: it is cheaper to scale the row's features.

    The rows of a large class all pull on its weights in one direction, and would overshoot
    together. So each row's label is scored with what the rows before it have done.

    ``snapshot`` is (d, c), and the workspaces ``features`` and ``terms`` (batch, d) and (batch, c).
    """
    (size, stride), depth = features.shape, rows.starts[1]
    for start in range(0, len(chosen), size):
        count = min(size, len(chosen) - start)
        for i in range(count):
            copy_row(rows, chosen[start + i], features, i)
        multiply(
            (features, 0, stride, 1), (count, depth, snapshot.shape[1]), snapshot, terms, 0, False
        )
        for i in range(count):
            if start + size + i < len(chosen):
                _ask_for_row(rows, chosen[start + size + i], row_stats, state, rule.n_slots)
            row = chosen[start + i]
            label, at = int(row_stats[row, LABEL]), i * stride
            terms[i, label] += _dot(features, at, sums.drifts, label * stride)
            before = tail_masses[row] - row_stats[row, SHARE] * state.duals[state.places[row, 0]]
            tail_masses[row], scale = _split_row(
                row, i, rule, row_stats, state, sums, features, terms
            )
            rise = (
                tail_masses[row]
                - row_stats[row, SHARE] * state.duals[state.places[row, 0]]
                - before
            )
            rise *= row_stats[row, WEIGHT] * rule.class_steps[label]
            for k in range(0, stride, lanes(features)):
                x, place = load(features, at + k), label * stride + k
                store(
                    sums.drifts,
                    place,
                    load(sums.drifts, place) + x * load(rule.step_sizes, k) * rise,
                )
                store(features, at + k, x * scale)
        sizes = (rule.n_classes, count, stride)
        multiply((terms, 0, 1, terms.shape[1]), sizes, features, sums.tails, 0, True)


@helper
def _dot(features: Floats, at: int, weights: Floats, start: int) -> float:
    sums = splat(features, 0.0)
    for k in range(0, features.shape[1], lanes(features)):
        sums += load(features, at + k) * load(weights, start + k)
    return 1.0 * lane_sum(sums)


@helper
def _ask_for_row(rows: Packed, row: int, row_stats: Floats, state: State, n_slots: int) -> None:
    prefetch(row_stats, row * row_stats.shape[1])
    prefetch(state.places, 2 * row)
    for k in range(0, rows.starts[1], lanes(rows.values)):
        prefetch(rows.values, row * rows.starts[1] + k)
    for t in range(0, n_slots // 2, lanes(state.duals)):
        prefetch(state.classes, row * n_slots + t)
        prefetch(state.duals, row * n_slots + t)


@helper
def _split_row(
    row: int,
    i: int,
    rule: Rule,
    row_stats: Floats,
    state: State,
    sums: Sums,
    features: Floats,
    terms: Floats,
) -> tuple[float, float]:
    """Turn row i's scores into its tail's terms. Return their probability and their weight."""
    width, step, at_features = terms.shape[1], lanes(terms), i * features.shape[1]
    at, label, weight = i * width, int(row_stats[row, LABEL]), row_stats[row, WEIGHT]
    lead, own, competitors = exponentiate(terms, at, label, rule.n_classes)
    total, terms[i, label] = 1.0 * own + competitors, 0
    sums.losses[0] += weight * (lead + np.log(total))
    level = min(rule.level, rule.most_load / row_stats[row, Q_II])
    floor, n_above = _fitting_floor(terms, at, level * total, rule.n_slots - 1)

    # While the active classes change, their duals are probabilities among all classes.
    first, share = state.places[row, 0], row_stats[row, SHARE]
    filled, spare, active, held = first + 1, rule.n_slots - 1 - n_above, 1.0 * own, 0.0
    for t in range(first + 1, first + state.places[row, 1]):
        j, dual = item(state.classes, t), share * item(state.duals, t)
        term = item(terms, at + j)
        if term > floor or (spare > 0 and dual * total > floor):
            state.classes[filled], state.duals[filled], terms[i, j] = j, dual, 0
            filled, spare = filled + 1, spare - (term <= floor)
            active, held = active + term, held + dual
        else:
            add_to_class(features, at_features, -weight * dual, sums.moves, j)
    for begin in range(0, width, 64):
        bits = 0
        for j in range(begin, min(begin + 64, width), step):
            bits |= lane_bits(exceeds(load(terms, at + j), floor)) << (j - begin)
        while bits and filled < first + rule.n_slots:
            j, bits = begin + lowest_bit(bits), bits & (bits - 1)
            term = item(terms, at + j)
            dual = min(term / total, rule.entry)
            state.classes[filled], state.duals[filled], terms[i, j] = j, dual, 0
            filled, active, held = filled + 1, active + term, held + dual
            add_to_class(features, at_features, weight * dual, sums.moves, j)

    new_share = max(active / total, _LEAST_SHARE)
    kept = new_share / held if held > new_share else 1.0  # The label cannot go below zero.
    for t in range(first + 1, filled if kept < 1.0 else 0):
        fall = (1.0 - kept) * state.duals[t]
        add_to_class(features, at_features, -weight * fall, sums.moves, state.classes[t])
    for t in range(first + 1, filled):
        state.duals[t] *= kept / new_share
    rise = -held * kept - share * state.duals[first]
    add_to_class(features, at_features, weight * rise, sums.moves, label)
    state.duals[first], state.places[row, 1] = -held * kept / new_share, filled - first
    row_stats[row, SHARE] = new_share

    tails, scale = splat(terms, 0.0), splat(terms, weight / total)
    for j in range(0, width, step):
        tails += load(terms, at + j)
        store(sums.masses, j, load(sums.masses, j) + load(terms, at + j) * scale)
    terms[i, label] = -lane_sum(tails)
    return lane_sum(tails) / total, weight / total


@helper
def _fitting_floor(terms: Floats, at: int, floor: float, most: int) -> tuple[float, int]:
    """``floor``, raised until at most so many terms exceed it, and their number."""
    while True:
        counts, floors = splat(terms, 0.0), splat(terms, floor)
        for j in range(0, terms.shape[1], lanes(terms)):
            counts += exceeds(load(terms, at + j), floors)
        if not lane_sum(counts) > most:
            return 1.0 * lane_max(floors), int(lane_sum(counts))  # As the comparison rounded it.
        floor = 1.5 * floor + 1e-30


@kernel
def write_duals(
    chosen: Integers,
    n_classes: int,
    row_stats: Floats,
    state: State,
    tail_masses: Floats,
    out: Floats,
) -> None:
    """Turn the rows' scores at their snapshot into their duals. The label's is left out."""
    width = out.shape[1]
    for i in range(len(chosen)):
        row = chosen[i]
        first, stop = state.places[row, 0], state.places[row, 0] + state.places[row, 1]
        for t in range(first, stop):
            out[i, state.classes[t]] = -np.inf
        _, _, total = exponentiate(out, i * width, state.classes[first], n_classes)
        scale = splat(out, tail_masses[row] / total)
        for j in range(i * width, (i + 1) * width, lanes(out)):
            store(out, j, load(out, j) * scale)
        for t in range(first + 1, stop):
            out[i, state.classes[t]] = row_stats[row, SHARE] * state.duals[t]
