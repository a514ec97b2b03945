"""Comparison inequalities, against conditional risks that are minimised numerically."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize

from manyclass import InputError
from manyclass.bounds import Loss, LossConstants, MultiLabelLoss, excess_error_bound

BASES = ("hinge", "squared_hinge", "logistic")
SUM_TO_ZERO = ("lee_lin_wahba", "scatter")
ON_A_BASE = ("crammer_singer", "weston_watkins", *SUM_TO_ZERO)
RAMPS = [Loss(name, "ramp") for name in ON_A_BASE]
CONVEX = [
    Loss("logistic"),
    Loss("sparse_hinge"),
    Loss("top_k", k=1),
    *(Loss(name, base) for name, base in product(ON_A_BASE, BASES)),
    *(MultiLabelLoss(name) for name in ("logistic", "sparse_hinge", "softmax")),
    *(MultiLabelLoss(*each) for each in product(("one_vs_rest", "subset", "ranking"), BASES)),
    MultiLabelLoss("softmax", max_labels=1),
    *(MultiLabelLoss("ranking", base, max_labels=1) for base in BASES),
]


class Conditional:
    """The risk at one input, whose label sets have these chances."""

    def __init__(self, loss, c, chances):
        self.loss, self.c, self.chances = loss, c, np.array(list(chances.values()))
        self.sets = np.array([np.isin(np.arange(c), each) for each in chances], int)
        self.marginals = self.chances @ self.sets

    def risks(self, scores):
        if self.loss.name in SUM_TO_ZERO:
            scores = scores - scores.mean(axis=1, keepdims=True)
        every = scores.repeat(len(self.sets), axis=0)
        sets = np.tile(self.sets, (len(scores), 1))
        if isinstance(self.loss, Loss):
            values = self.loss.values(every, sets.argmax(axis=1))
        else:  # Without the checks on labels, which would take most of the time.
            values = self.loss._values(every, sets.astype(bool))
        return values.reshape(len(scores), -1) @ self.chances

    def least(self, on_top=None):
        """The least risk, if need be with one class scoring at least as high as all others."""
        c, others = self.c, np.arange(self.c) != on_top

        def with_slope(x):
            points = x + 1e-7 * np.vstack([np.zeros(c), np.eye(c)])
            risks = self.risks(points if on_top is None else points + others * points[:, [on_top]])
            return risks[0], (risks[1:] - risks[0]) / 1e-7

        limits = [(-30, 0 if on_top is not None and other else 30) for other in others]
        options = {"jac": True, "bounds": limits, "method": "SLSQP", "tol": 1e-9}
        return optimize.minimize(with_slope, -0.3 * others, **options).fun

    def on_a_grid(self, on_top):
        """Both least risks, for a loss whose kinks meet on this grid."""
        steps = np.r_[-12, -4:5, 12]
        ignores_shifts = isinstance(self.loss, Loss) or self.loss.name == "ranking"
        firsts = [0] if ignores_shifts else [-1, 0, 1]
        scores = np.array(list(product(firsts, *[steps] * (self.c - 1))), float)
        risks = self.risks(scores)
        return risks.min(), risks[scores[:, on_top] == scores.max(axis=1)].min()

    def both(self, on_top):
        name, base = self.loss.name, self.loss.base
        if name not in ("logistic", "sparse_hinge", "softmax") and base in ("hinge", "ramp"):
            return self.on_a_grid(on_top)
        return self.least(), self.least(on_top)


def drawn(loss, c, rng):
    sets = [(j,) for j in range(c)]
    if isinstance(loss, MultiLabelLoss):
        sets += [()] + [(i, j) for j in range(c) for i in range(j) if loss.max_labels is None]
    chances = rng.dirichlet(np.full(len(sets), rng.choice([0.3, 3])))
    return Conditional(loss, c, dict(zip(sets, chances, strict=True)))


@pytest.mark.parametrize("loss", CONVEX + RAMPS, ids=str)
def test_a_wrong_class_on_top_costs_what_the_inequality_says(loss):
    rng, shares = np.random.default_rng(0), []
    for c in (2, 2, 2, 3, 4, 6):
        is_kinked = loss.base in ("hinge", "ramp") and loss.name in (*ON_A_BASE, "ranking")
        if excess_error_bound(loss, 0, c).applies and not (is_kinked and c > 4):
            at = drawn(loss, c, rng)
            wrong = np.argsort(at.marginals)[-2]
            free, forced = at.both(wrong)
            bound = excess_error_bound(loss, max(forced - free, 0) + 1e-7, c)
            shares.append((at.marginals.max() - at.marginals[wrong]) / bound.value)
    # The lower limit shows that no constant is needlessly large.
    assert not shares or 0.55 < max(shares) <= 1 + 1e-6


def counterexample(loss, c):
    """Chances of label sets, and a class that is not the likeliest but tops a minimiser."""
    if loss.name == "scatter":
        return {(0,): 0.6, (1,): 0.4}, 1
    if isinstance(loss, Loss) or (loss.name == "ranking" and loss.max_labels == 1):
        return {(0,): 0.4, (1,): 0.35, (2,): 0.25}, 1
    if loss.name in ("one_vs_rest", "subset"):
        return {(0,): 0.4, (1,): 0.25, (): 0.35}, 1
    if loss.name == "ranking" and c == 3:
        return {(0,): 0.21, (1, 2): 0.2, (0, 1): 0.59}, 1
    return {(0,): 0.45, (1, 2): 0.55}, 0


@pytest.mark.parametrize("loss", [*CONVEX, *RAMPS, Loss("top_k", k=2), Loss("top_k", k=3)], ids=str)
def test_where_it_refuses_a_wrong_class_tops_a_minimiser(loss):
    for c in range(loss.k + 1 if loss.name == "top_k" else 2, 5):
        if (bound := excess_error_bound(loss, 0.01, c)).applies:
            assert bound.value > 0
            continue
        assert "not Fisher consistent" in bound.reason
        chances, wrong = counterexample(loss, c)
        at = Conditional(loss, c, chances)
        assert at.marginals[wrong] < at.marginals.max()
        free, forced = at.both(wrong)
        if loss.name in ("crammer_singer", "subset"):  # Their kinks meet at zero.
            free, forced = min(free, at.on_a_grid(wrong)[0]), at.risks(np.zeros((1, c)))[0]
        assert forced <= free + (1e-4 if loss.name == "scatter" else 1e-6)  # Its least is a limit.


def test_reference_values():
    expected = {
        Loss("logistic"): 0.02**0.5,
        Loss("sparse_hinge"): 0.8 / 3,
        Loss("lee_lin_wahba"): 0.01,
        Loss("lee_lin_wahba", "squared_hinge"): 0.02**0.5,
        Loss("lee_lin_wahba", "logistic"): 0.2,
        Loss("weston_watkins", "squared_hinge"): 0.28**0.5 / 2,
        Loss("weston_watkins", "logistic"): 0.14**0.5,
    }
    for loss, value in expected.items():
        bound = excess_error_bound(loss, 0.01, 26)
        assert bound.value == pytest.approx(value)
        assert "no certificate" in bound.assumptions[0]


@pytest.mark.parametrize("loss", CONVEX + RAMPS, ids=str)
def test_it_says_where_the_scores_must_sum_to_zero(loss):
    if (bound := excess_error_bound(loss, 0.01, 2)).applies:
        assert ("sum to zero" in " ".join(bound.assumptions)) == (loss.name in SUM_TO_ZERO)


def test_bad_input_and_unknown_losses():
    assert "none is known" in excess_error_bound(LossConstants(l2=1), 0.1, 3).reason
    for given, name in [
        (("logistic", 0.1, 3), "loss"),
        ((Loss(), -1, 3), "excess_risk"),
        ((Loss(), np.nan, 3), "excess_risk"),
        ((Loss(), 0.1, 1), "n_classes"),
        ((Loss("top_k", k=3), 0.1, 3), "k must"),
    ]:
        with pytest.raises(InputError, match=name):
            excess_error_bound(*given)
