"""Trials for validity.py: several labels a row, comparing two models, and monitoring one.

Each returns an error and its bound, so a measure that should be high is taken from 1.
"""

from functools import cache

import numpy as np
from scipy import special, stats

from manyclass import bounds
from manyclass._certificates.differences import difference_upper, difference_upper_from_few
from manyclass._certificates.drift import plain_shift
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.holdout import measure_certificate
from manyclass._certificates.multi_label import THRESHOLDS
from manyclass._certificates.tails import binomial_lower, binomial_upper
from manyclass._certificates.watch import Watch
from manyclass._prediction.targets import Targets

ROWS = 1000


@cache
def tagged():
    """Rows of 0 to 16 labels of 40, which succeed together: a tenth of the rows are hopeless."""
    rng = np.random.default_rng(0)
    Y = rng.random((5000, 40)).argsort(axis=1) < rng.integers(17, size=(5000, 1))
    skill = np.where(rng.random((5000, 1)) < 0.1, -0.5, 3)
    chances = special.expit(skill * (2 * Y - 1) + rng.normal(size=Y.shape))
    truth, given = Targets.of(Y), Targets.of(chances >= 0.5)
    return Y, chances, Evidence.of_tags(truth, given, Y, chances, chances)


def tagged_sample(rng):
    return Evidence.joined([tagged()[2]], rng.integers(5000, size=ROWS))


@cache
def true_measure(measure, k=1, threshold=0.5, cap=40):
    Y, chances, _ = tagged()
    best = np.take_along_axis(Y, np.argsort(-chances)[:, :k], 1).sum(1) if "_at_" in measure else 0
    given = chances >= threshold
    hits, n_true, n_given = (given & Y).sum(1), Y.sum(1), given.sum(1)
    if measure == "precision_at_k":
        return best.mean() / k
    if measure == "recall_at_k":
        return (best / np.maximum(n_true, 1))[n_true > 0].mean()
    if measure == "f1":
        return np.where(n_true + n_given, 2 * hits / np.maximum(n_true + n_given, 1), 1).mean()
    sizes = n_true if measure == "recall" else n_given
    return np.average(hits / np.maximum(sizes, 1), weights=np.minimum(sizes, cap))


def measure(name, k=1, wanted=None):
    def trial(rng, delta):
        found = measure_certificate(tagged_sample(rng), name, k, delta, wanted)
        threshold = 0.5 if wanted is None else found.threshold
        return 1 - true_measure(name, k, threshold, found.terms.get("cap", 40)), found.upper

    return trial


def pooled_pairs(rng, delta):
    tags = tagged_sample(rng).tags
    return 1 - true_measure("recall"), 1 - binomial_lower(
        tags.n_right.sum(), tags.n_true.sum(), delta
    )


def threshold_as_seen(name, wanted):
    def trial(rng, delta):
        tags = tagged_sample(rng).tags
        if name == "recall":
            return 1 - true_measure(name, 1, np.quantile(tags.chances, 1 - wanted)), 1 - wanted
        right = np.array([tags.right_above(each).sum() for each in THRESHOLDS])
        seen = right / np.maximum(tags.n_above.sum(axis=0), 1)
        first = np.argmax(seen >= wanted)
        return 1 - true_measure(name, 1, THRESHOLDS[first]), 1 - seen[first]

    return trial


def fitted_risk(has_gap):
    """Labels are coin flips, and the weights are those of the unit ball that fit them best."""
    loss, ball = bounds.MultiLabelLoss("one_vs_rest"), bounds.Ball(1)
    sample = bounds.Sample(n_rows=400, n_classes=4, row_limit=1)

    def trial(rng, delta):
        X, Y = np.eye(20)[rng.integers(20, size=400)], rng.random((400, 4)) < 0.5
        weights = X.T @ (2 * Y - 1)
        seen = loss.values(X @ weights / np.linalg.norm(weights), Y).mean()
        bound = bounds.risk_bound(bounds.tight_gaussian_gap, sample, loss, ball, seen, delta=delta)
        return 0, (bound.value if has_gap else seen) - 1  # Any such weights have a risk of 1.

    return trial


FIXED, BROKEN, BOTH_WRONG = 0.025, 0.015, 0.02  # Of all rows; the models differ on all of these.


def paired(rng, delta):
    fixed, broken, _ = rng.multinomial(3000, [FIXED, BROKEN, 1 - FIXED - BROKEN])
    return BROKEN - FIXED, difference_upper(fixed, broken, 3000, delta)


def bounds_subtracted(rng, delta):
    fixed, broken, both, _ = rng.multinomial(3000, [FIXED, BROKEN, 0.1, 0.9 - FIXED - BROKEN])
    new, old = (binomial_upper(own + both, 3000, delta) for own in (broken, fixed))
    return BROKEN - FIXED, new - old


def few_labels(is_random):
    """Labelling stops where the bound looks best. The twin skips a hard half of the broken rows."""

    def trial(rng, delta):
        differing = rng.binomial(20_000, FIXED + BROKEN + BOTH_WRONG)
        shares = np.array([FIXED, BROKEN if is_random else BROKEN / 4, BOTH_WRONG])
        counts = rng.multinomial(100, shares / shares.sum(), 4).cumsum(axis=0)
        found = (
            difference_upper_from_few(*c[:2], c.sum(), differing, 20_000, delta) for c in counts
        )
        return BROKEN - FIXED, min(found)

    return trial


def held_out(rng):
    misses = rng.random(3000) < 0.1
    scores = dict.fromkeys(["lac", "aps", "raps", "top_k"], np.zeros(3000))
    places, codes = 1.0 + misses, np.zeros(3000, int)
    return Evidence(
        codes=codes,
        places=places,
        misses=misses,
        confidences=rng.random(3000),
        nonconformity=scores,
    )


def running_bound(rng, delta):
    watch, least = Watch.of(None, delta, 10_000, 0.1), 1
    for n_rows in (20, 40, 80, 160, 320, 640, 1280):
        watch = watch.after(rng.random(n_rows) < 0.1, np.zeros(0))
        least = min(least, watch.upper)
    return 0.1, least


def binomial_after_each_day(rng, delta):
    rows = 20 * 2 ** np.arange(8)
    errors = (rng.random(rows[-1]) < 0.1).cumsum()[rows - 1]
    return 0.1, stats.beta.isf(delta, errors + 1, rows - errors).min()


def alarm(is_shuffled):
    """Nothing changes, but each day's file is sorted, with its hard rows together."""

    def trial(rng, delta):
        watch = Watch.of(held_out(rng), delta, 2000, None)
        is_error, confidences = np.sort(rng.random(2000) < 0.1), np.sort(rng.random(2000))
        if not is_shuffled:
            return watch.of_errors.after(is_error).is_raised, 0
        watch = watch.after(is_error, confidences)
        return watch.of_errors.is_raised or watch.of_inputs.is_raised, 0

    return trial


def unlike_inputs(has_bands):
    def trial(rng, delta):
        old, new = np.sort(rng.random(100)), rng.random(30)
        if has_bands:
            return plain_shift(old, new) is not None, 0
        return (np.arange(1, 31) / 30 - old.searchsorted(np.sort(new)) / 100).max() > 0.1, 0

    return trial


VALID = {
    "first tag": measure("precision_at_k"),
    "precision at 3": measure("precision_at_k", 3),
    "recall at 10": measure("recall_at_k", 10),
    "precision": measure("precision"),
    "recall": measure("recall"),
    "f1": measure("f1"),
    "threshold for recall": measure("recall", wanted=0.9),
    "threshold for precision": measure("precision", wanted=0.8),
    "multi-label risk": fitted_risk(has_gap=True),
    "comparison": paired,
    "comparison, few labels": few_labels(is_random=True),
    "running bound": running_bound,
    "alarm": alarm(is_shuffled=True),
    "unlike inputs": unlike_inputs(has_bands=True),
}
INVALID = {
    "invalid: labels taken for independent rows": pooled_pairs,
    "invalid: threshold at the recall seen": threshold_as_seen("recall", 0.9),
    "invalid: threshold at the precision seen": threshold_as_seen("precision", 0.8),
    "invalid: multi-label risk without its gap": fitted_risk(has_gap=False),
    "invalid: two bounds subtracted": bounds_subtracted,
    "invalid: hard rows left unlabelled": few_labels(is_random=False),
    "invalid: binomial bound after each day": binomial_after_each_day,
    "invalid: alarm on a sorted file": alarm(is_shuffled=False),
    "invalid: unlike inputs, without bands": unlike_inputs(has_bands=False),
}
