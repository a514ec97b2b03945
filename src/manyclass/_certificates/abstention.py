"""A threshold on the top probability, above which the error is certified to be within a limit.

The held-out rows are taken from the surest down, and each count of them gets a binomial test. A
run of passed tests pays for one test only, and hands its part of delta on to the next run (Wiens's
fallback procedure). docs/theory/abstention.md has the proof.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.holdout import holdout_certificate
from manyclass._certificates.order_statistics import ODDS_SLACK, rows_for_tolerance, tolerance_rank
from manyclass._certificates.tails import binomial_upper
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.first_release import fits_as_first_release
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

_ANSWERED_SHARE = 0.1  # Of delta.
_SPARE_ERRORS = 4  # Added to ln(1 / delta), so that the first run survives an error or two.
_START_RATIO = 1.6
_FIRST_ODDS_SLACK = 1.0001  # That of version 0.1.0.
_ROUNDING_COST = 1e-3  # The share of the rows that a shorter threshold may give up.
_LIMITS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


class _Choice(NamedTuple):
    threshold: float
    upper: float
    least_rows: int  # With fewer answers than this, nothing can be certified.


class TradeOff(NamedTuple):
    """One limit on the error. The last three are estimates, from the held-out rows."""

    abstain: float
    threshold: float | None  # None if none can be certified.
    answered: float  # At least, as in a certificate.
    observed_answered: float
    observed_error: float | None
    answered_in_hindsight: float  # By the threshold that just meets the limit on those rows.


def abstention_certificate(
    evidence: Evidence, max_error: float, top_k: int, delta: float
) -> Certificate:
    confidences, is_error = evidence.confidences, evidence.errors(top_k)
    choose, share, use = _by_runs, _ANSWERED_SHARE, "the error among the answers"
    if fits_as_first_release():
        choose, share, use = _by_union, 0.2, "the error above 50 thresholds, in equal parts"
    threshold, upper, least_rows = choose(confidences, is_error, max_error, (1 - share) * delta)
    is_answered = (confidences > threshold) & (threshold < 1)
    n_rows, rows, errors = len(is_error), int(is_answered.sum()), int(is_error[is_answered].sum())
    # Dvoretzky, Kiefer and Wolfowitz: this holds for every threshold at once.
    shortfall = math.sqrt(math.log(1 / (share * delta)) / (2 * n_rows))
    basis = f"from {n_rows:,} held-out rows: it answers {rows:,}, with {counted(errors, 'error')}"
    if not rows:
        why = "even the surest of them are too few, or too often wrong"
        why = f"this limit needs {least_rows:,} or more" if n_rows < least_rows else why
        basis = f"from {counted(n_rows, 'held-out row')}: {why}"
    return replace(
        holdout_certificate(evidence, top_k, delta),
        upper=upper,
        rows=rows,
        errors=errors,
        unseen_rows=int((evidence.codes[is_answered] == UNKNOWN).sum()),
        basis=basis,
        terms={"held_out_rows": n_rows},
        threshold=threshold,
        answered=1.0 if threshold == 0 else max(0.0, rows / n_rows - shortfall),
        delta_spent={use: (1 - share) * delta, "the share answered": share * delta},
    )


def trade_offs(
    evidence: Evidence | None, delta: float = 0.05, also: float | None = None
) -> list[TradeOff]:
    """For some round limits, up to the first that lets every input through, and for ``also``."""
    if evidence is None or evidence.tags or not len(evidence.confidences):
        return []
    found: list[TradeOff] = []
    shares, errors = error_by_share(evidence.confidences, evidence.misses)
    for limit in sorted({*_LIMITS, also or _LIMITS[0]}):
        if found and found[-1].threshold == 0 and limit != also:
            continue
        made = abstention_certificate(evidence, limit, 1, delta)
        found.append(
            TradeOff(
                limit,
                made.threshold if made.rows else None,
                made.answered or 0.0,
                made.rows / len(evidence.codes),
                made.errors / made.rows if made.rows else None,
                float(shares[errors <= limit].max(initial=0)),
            )
        )
    return found


def error_by_share(confidences: Floats, is_error: Array) -> tuple[Floats, Floats]:
    """For each threshold, from the highest: the share of these rows above it, and their error."""
    order = np.argsort(-confidences)
    counts = 1 + np.flatnonzero(np.diff(confidences[order], append=-1) < 0)
    return counts / len(order), is_error[order].cumsum()[counts - 1] / counts


def _by_runs(confidences: Floats, is_error: Array, max_error: float, delta: float) -> _Choice:
    n_rows, limit = len(confidences), math.nextafter(max_error, 0)  # So that 0.02 prints as 2.0%.
    starts = _starts(n_rows, limit, delta)
    parts = 1 / np.arange(1, len(starts) + 2)
    *of_runs, of_all = (delta * parts / parts.sum()).tolist()
    errors = np.append(0, is_error[_surest_first(confidences, is_error)].cumsum())
    is_certified, level, is_running = np.zeros(n_rows + 1, bool), 0.0, False
    for (start, last), part in zip(pairwise([*starts, n_rows]), of_runs, strict=True):
        level = part + level * is_running
        end = _first_failure(errors, start, last + 1, limit, level)
        is_certified[start + 1 : end] = True  # The proof covers what lies beyond a run's start.
        is_running = end > last
    least_rows = rows_for_tolerance(max(limit, 1e-15), delta)
    plain = binomial_upper(int(errors[-1]), n_rows, of_all)
    if is_certified[n_rows] or plain <= limit:
        return _Choice(0.0, min(limit, plain), least_rows)
    threshold = _lowest_threshold(np.sort(confidences), is_certified)
    return _Choice(threshold, limit if threshold < 1 else 1.0, least_rows)


def _starts(n_rows: int, limit: float, delta: float) -> list[int]:
    """The counts of rows at which a run begins. They depend on no row."""
    starts, count = [], (_SPARE_ERRORS - math.log(delta)) / max(limit, 1e-300)
    while count * math.sqrt(_START_RATIO) < n_rows:
        starts.append(int(count))
        count *= _START_RATIO
    return starts


def _surest_first(confidences: Floats, is_error: Array) -> Integers:
    """Rows that tie are shuffled, in a way that the order of the given rows cannot affect."""
    shuffled = np.random.default_rng(0).permutation(np.lexsort((is_error, confidences)))
    return shuffled[np.argsort(-confidences[shuffled], kind="stable")]


def _first_failure(errors: Integers, start: int, stop: int, limit: float, delta: float) -> int:
    """The first count from ``start`` whose errors do not certify ``limit``, or else ``stop``."""
    count = start
    while count < stop and errors[count] < (too_many := tolerance_rank(count, limit, delta)):
        count = int(np.searchsorted(errors, too_many))  # More rows allow no fewer errors.
    return min(count, stop)


def _lowest_threshold(rising: Floats, is_certified: Array) -> float:
    """Of those that let a certified count of rows through; then rounded up to few digits."""

    def n_above(thresholds: Floats) -> Integers:
        return len(rising) - np.searchsorted(rising, thresholds, side="right")

    candidates = _just_above(rising, ODDS_SLACK)
    if not (is_allowed := is_certified[n_above(candidates)]).any():
        return 1.0
    lowest = candidates[is_allowed.argmax()]
    scales = 10.0 ** np.arange(1, 16)
    short = np.ceil(lowest * scales) / scales
    counts = n_above(short)
    is_cheap = counts >= n_above(lowest) - _ROUNDING_COST * len(rising)
    room = 1e-6 * short * (1 - short)  # Many rows may tie at a round number.
    is_clear = n_above(short - room) == n_above(short + room)
    return float(next(iter(short[is_certified[counts] & is_cheap & is_clear]), lowest))


def _by_union(confidences: Floats, is_error: Array, max_error: float, delta: float) -> _Choice:
    """As version 0.1.0 chose, to verify its certificates: 50 thresholds share ``delta``."""
    quantiles = np.sort(confidences)[np.arange(1, 50) * len(confidences) // 50]
    for threshold in [0.0, *_just_above(quantiles, _FIRST_ODDS_SLACK).tolist(), 1.0]:
        answered = is_error[(confidences > threshold) & (threshold < 1)]
        if (upper := binomial_upper(int(answered.sum()), len(answered), delta / 50)) <= max_error:
            break
    return _Choice(threshold, upper, math.ceil(math.log(delta / 50) / math.log1p(-max_error)))


def _just_above(probabilities: Floats, slack: float) -> Floats:
    return slack * probabilities / (slack * probabilities + (1 - probabilities))
