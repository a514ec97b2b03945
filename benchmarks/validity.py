"""How often each statement is false, where the truth is known exactly.

python benchmarks/validity.py [NAME ...] [--trials N] [--delta 0.05]

A population is a finite list of labelled rows, and a sample is drawn from it with replacement. So a
model's true error is a count. The statements marked invalid show that the harness can tell.

By default there are enough trials to catch, nine times in ten, a statement that is false twice as
often as delta. The exit code is 1 if a valid statement is caught, or an invalid one is not.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import validity_in_trees
import validity_in_use
from scipy import special, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyclass import CertifiedClassifier, KernelClassifier, LinearClassifier, calibrate, certify

FALSE_ALARM, POWER = 0.001, 0.9


class Population(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    @classmethod
    def blobs(cls, n_features: int, shares: list[float], separation: float) -> "Population":
        rng = np.random.default_rng(0)
        y = rng.choice(len(shares), 6000, p=shares)
        centres = separation * np.eye(len(shares), n_features)
        return cls(centres[y] + rng.normal(size=(len(y), n_features)), y)

    def draw(self, rng: np.random.Generator, n_rows: int) -> "Population":
        rows = rng.integers(len(self.y), size=n_rows)
        return Population(self.X[rows], self.y[rows])

    def error(self, model) -> float:
        return float(np.mean(model.predict(self.X) != self.y))


# With 150 rows a fit memorises much of the first, which exposes any use of rows it has seen.
WIDE = Population.blobs(40, [0.4, 0.3, 0.3], 2.0)
NARROW = Population.blobs(4, [0.5, 0.3, 0.17, 0.03], 2.5)
CLEAN = Population.blobs(2, [0.5, 0.5], 4.0)

Trial = Callable[[np.random.Generator, float], tuple[float, float]]  # The truth, and its bound.


def learner() -> LinearClassifier:
    return LinearClassifier(C=3, tol=1e-2, solver="dual", n_jobs=1)


def fitting(method, population: Population, n_rows: int, make=learner) -> Trial:
    def trial(rng, delta):
        extras = {"unlabelled": population.draw(rng, 500).X} if "transfer" in method else {}
        model = CertifiedClassifier(make(), method, delta, rng)
        model.fit(*population.draw(rng, n_rows), **extras)
        return population.error(model), model.certificate_.upper

    return trial


def tuned_pipeline():
    return make_pipeline(StandardScaler(), LinearClassifier(tol=1e-2, n_jobs=1))


def kernel_learner():
    return KernelClassifier(gamma=0.1, C=1, tol=1e-2, n_components=20, n_jobs=1)


def refit_on_old_holdout(rng, delta):
    X, y = WIDE.draw(rng, 150)
    model = learner().fit(X, y)
    return WIDE.error(model), certify(model.predict(X[120:]), y[120:], delta=delta).upper


def best_of_20(candidates: int) -> Trial:
    is_wrong = np.random.default_rng(1).random((20, 6000)) < 0.3

    def trial(rng, delta):
        seen = is_wrong[:, rng.integers(6000, size=300)]
        best = seen.sum(axis=1).argmin()
        bound = certify(seen[best] * 1, np.zeros(300, int), delta=delta, candidates=candidates)
        return is_wrong[best].mean(), bound.upper

    return trial


def in_groups(is_told: bool) -> Trial:
    """Hard groups are small, and a group's rows are mostly all right or all wrong."""
    rates, sizes = np.array([0.02, 0.02, 0.9]), np.array([20, 20, 10])

    def trial(rng, delta):
        kinds = rng.integers(3, size=60)
        groups = np.repeat(np.arange(60), sizes[kinds])
        is_wrong = rng.random(len(groups)) < rates[kinds[groups]]
        bound = certify(is_wrong * 1, 0 * groups, delta=delta, groups=groups if is_told else None)
        return (rates.mean() if is_told else np.average(rates, weights=sizes)), bound.upper

    return trial


class Centres:
    """A fixed model of NARROW, so that a trial needs no fit."""

    classes_ = np.arange(4)

    def decision_function(self, X):
        return 2.5 * X

    def predict(self, X):
        return X.argmax(axis=1)


def top_2(rng, delta):
    is_missed = (np.argsort(-NARROW.X)[:, :2] != NARROW.y[:, None]).all(axis=1)
    return is_missed.mean(), certify(Centres(), *NARROW.draw(rng, 3000), delta, top_k=2).upper


def bare_predictions(spent: float) -> Trial:
    """With so many rows the bound is tight: it fails nearly as often as ``spent`` times delta."""

    def trial(rng, delta):
        is_wrong = rng.random(3000) < 0.3
        return 0.3, certify(is_wrong * 1, np.zeros(3000, int), delta=spent * delta).upper

    return trial


def per_class(rng, delta):
    bounds = certify(Centres(), *NARROW.draw(rng, 400), delta, per_class=True).per_class
    is_wrong = Centres().predict(NARROW.X) != NARROW.y
    return max(is_wrong[NARROW.y == bound.label].mean() - bound.upper for bound in bounds), 0


def abstention(rng, delta):
    model = calibrate(Centres(), *NARROW.draw(rng, 600))
    bound = model.restate(delta, abstain=0.06)
    answers = model.predict_or_abstain(NARROW.X, 0.06, delta=delta)
    is_answered = np.not_equal(answers, None)
    error = np.mean(answers[is_answered] != NARROW.y[is_answered]) if is_answered.any() else 0
    return max(error - bound.upper, bound.answered - is_answered.mean()), 0


def abstention_at_the_limit(is_valid: bool, n_values: int) -> Trial:
    """Every threshold has a little more error than the limit, so any answer is a false promise."""

    def trial(rng, delta):
        sure = 0.5 + 0.5 * rng.integers(1, n_values + 1, 1000) / n_values
        is_wrong = rng.random(1000) < 0.1001
        if is_valid:
            scores = np.column_stack([sure, 1 - sure])
            return float(certify(scores, is_wrong * 1, delta=delta, abstain=0.1).rows > 0), 0
        errors = is_wrong[np.argsort(-sure)].cumsum()
        return float((stats.binom.cdf(errors, np.arange(1, 1001), 0.1) <= delta).any()), 0

    return trial


def rejection(is_valid: bool) -> Trial:
    sure = special.softmax(Centres().decision_function(NARROW.X), axis=1).max(axis=1)

    def trial(rng, delta):
        rows = rng.integers(len(sure), size=600)
        if not is_valid:
            return np.mean(sure < np.quantile(sure[rows], 0.1)), 0.1
        model = calibrate(Centres(), NARROW.X[rows], NARROW.y[rows])
        return np.equal(model.predict_or_reject(NARROW.X, 0.1, delta=delta), None).mean(), 0.1

    return trial


def label_sets(score: str, **options) -> Trial:
    def trial(rng, delta):
        model = calibrate(Centres(), *NARROW.draw(rng, 500))
        sets = model.predict_set(NARROW.X, 0.9, score=score, delta=delta, **options)
        is_missed, clusters = ~sets.covers(NARROW.y), sets.clusters[NARROW.y]
        return max(is_missed[clusters == cluster].mean() for cluster in set(sets.clusters)), 0.1

    return trial


VALID: dict[str, Trial] = {
    "holdout": fitting("holdout", WIDE, 150),
    "holdout, tuned pipeline": fitting("holdout", WIDE, 300, tuned_pipeline),
    "transfer": fitting("transfer", WIDE, 150),
    "pick_to_learn": fitting("pick_to_learn", WIDE, 150),
    "pick_to_learn, tuned pipeline": fitting("pick_to_learn", NARROW, 1000, tuned_pipeline),
    "pac_bayes": fitting("pac_bayes", NARROW, 1000),
    "pac_bayes, tuned pipeline": fitting("pac_bayes", NARROW, 1000, tuned_pipeline),
    "pac_bayes_data_free": fitting("pac_bayes_data_free", CLEAN, 300),
    "margin": fitting("margin", CLEAN, 2000),
    "margin, kernel": fitting("margin", CLEAN, 2000, kernel_learner),
    "least of three": fitting(["transfer", "pac_bayes", "margin"], CLEAN, 500),
    "bare predictions": bare_predictions(spent=1),
    "top 2": top_2,
    "best of 20": best_of_20(candidates=20),
    "groups": in_groups(is_told=True),
    "per class": per_class,
    "abstention": abstention,
    "abstention at the limit": abstention_at_the_limit(True, 10**9),
    "abstention at the limit, ties": abstention_at_the_limit(True, 5),
    "rejection": rejection(True),
    "sets, lac": label_sets("lac"),
    "sets, aps": label_sets("aps"),
    "sets, raps": label_sets("raps"),
    "sets, top_k": label_sets("top_k"),
    "sets, per class": label_sets("lac", per_class=True),
    **validity_in_use.VALID,
    **validity_in_trees.VALID,
}
INVALID: dict[str, Trial] = {
    "invalid: the lowest threshold that passes": abstention_at_the_limit(False, 10**9),
    "invalid: rejection below the plain quantile": rejection(False),
    "invalid: twice delta": bare_predictions(spent=2),
    "invalid: refit scored on the old hold-out": refit_on_old_holdout,
    "invalid: best of 20, delta undivided": best_of_20(candidates=1),
    "invalid: groups taken for independent rows": in_groups(is_told=False),
    **validity_in_use.INVALID,
    **validity_in_trees.INVALID,
}


class Tally(NamedTuple):
    violations: int
    p_value: float  # Of so many violations, or more, if their rate were delta.
    mean_bound: float


def trials_needed(delta: float, false_alarm: float = FALSE_ALARM, power: float = POWER) -> int:
    """The fewest with which an exact binomial test at ``false_alarm`` catches a rate of 2 delta."""
    counts = np.arange(1, int(100 / delta))
    most_allowed = stats.binom.isf(false_alarm, counts, delta)
    return int(counts[stats.binom.sf(most_allowed, counts, min(2 * delta, 1)) >= power][0])


def simulate(trial: Trial, n_trials: int, delta: float) -> Tally:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Rare labels, and too few rows for a class.
        found = [trial(np.random.default_rng(seed), delta) for seed in range(n_trials)]
    truths, bounds = np.transpose(found)
    violations = int(np.sum(truths > bounds))
    p_value = stats.binomtest(violations, n_trials, delta, "greater").pvalue
    return Tally(violations, p_value, float(bounds.mean()))


def main() -> None:
    trials = VALID | INVALID
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(trials))
    parser.add_argument("--trials", type=int)
    parser.add_argument("--delta", type=float, default=0.05)
    arguments = parser.parse_args()
    n_trials, failures = arguments.trials or trials_needed(arguments.delta), 0
    for name in arguments.names:
        start, tally = time.process_time(), simulate(trials[name], n_trials, arguments.delta)
        is_caught = tally.p_value <= FALSE_ALARM
        failures += is_caught != (name in INVALID)
        print(
            f"{name:45} {tally.violations:4} of {n_trials} false  p = {tally.p_value:<8.2g} "
            f"{'caught' if is_caught else 'within delta':12} {time.process_time() - start:5.1f} s",
            flush=True,
        )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
