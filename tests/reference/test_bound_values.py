"""Each record of bound_values.json, computed at 60 digits, against the function that it names."""

import json
from pathlib import Path

import numpy as np
import pytest

from manyclass import bounds
from manyclass._bounds.risk import confidence_term
from manyclass._bounds.union import radius_grid
from manyclass.bounds import Ball, GaussianAverages, Loss, LossConstants, Sample

RECORDS = json.loads(Path(__file__).with_name("bound_values.json").read_text())
SEARCHED = {"cor3", "cor4", "cor4_max", "cor18a"}
LOSS_NAMES = {"margin": "crammer_singer", "multinomial": "logistic", "jenssen": "scatter"}
MACHINES = ["margin", "multinomial", "weston_watkins", "lee_lin_wahba", "jenssen", "top_k"]
SIZES = {
    "d": "n_features",
    "sum_sq": "sum_of_squares",
    "max_norm": "longest_row",
    "B_hat": "longest_row",  # With the default radius, 1.
    "eig_max": "top_eigenvalue",
    "eigs": "eigenvalues",
    "x_bound": "row_limit",
}


def sample(r):
    sizes = {ours: r[theirs] for theirs, ours in SIZES.items() if theirs in r}
    if sizes.keys() <= {"n_features", "top_eigenvalue"}:
        sizes["longest_row"] = 1.0  # The formula does not use it.
    return Sample(r.get("n", 1), r.get("c", 2), **sizes)


def ball(r, norm="block"):
    return Ball(r.get("radius", 1.0), float(r.get("p", 2)), r.get("norm", norm))


def loss(r):
    name = LOSS_NAMES.get(r["loss"], r["loss"])
    return Loss(name, r.get("base", "hinge"), r.get("k", 1), r.get("rho", 1.0))


def constants(r):
    if "L1" in r:
        return LossConstants(pair=(r["L1"], r["L2"]), splits=True)
    return LossConstants(l2=r["L_l2"]) if "L_l2" in r else LossConstants(l_inf=r["L"])


def gap(function, norm="block", **options):
    return lambda r: function(sample(r), constants(r), ball(r, norm), **options).value


def with_complexity(function, *keys):
    def value(r):
        arguments = sample(r), constants(r), Ball(1.0), *(r[key] for key in keys)
        return function(*arguments, complexity=r["R"]).value

    return value


def corollary(number, approach):
    def value(r):
        name = MACHINES[number - 11] if number < 17 else "margin"
        # The ramp is the base whose Lipschitz constant can be chosen.
        machine = loss({**r, "loss": name, "base": "ramp", "rho": 1 / r.get("L_ell", 1)})
        space = ball(r, "schatten" if number == 18 else "block")
        return bounds.machine_gap(sample(r), machine, space, approach, corollary=number).value

    return value


def lipschitz(r):
    found = loss(r).constants(sample(r), ball(r))
    return [found.l2, *found.pair, found.l_inf]


def monte_carlo(r):
    each = r["mean"] / (r["L1"] + r["L2"])
    averages = GaussianAverages(each, each, r["n"], r["draws"], r["delta_mc"])
    return bounds.gaussian_gap(sample(r), constants(r), ball(r), averages).value


def any_scorer(r):
    options = {"margin": r["rho"], "n_rows": r["n"], "delta": r["delta"]}
    printed = {1: True, 2: False}[r["factor"]]
    return bounds.scorer_margin_bound(
        r["margin_error"], r["c"], r["rad"], printed=printed, **options
    ).value


def kernel_margin(r, printed):
    options = {"margin": r["rho"], "delta": r["delta"], "printed": printed}
    return bounds.kernel_margin_bound(r["margin_error"], sample(r), ball(r), **options).value


def certificate(r):
    fitted = Ball(r["norm_value"], float(r["p"]), r["norm"], is_fitted=True)
    options = {"margin": r["rho"], "delta": r["delta"] / r.get("choices", 1)}
    return bounds.margin_bound(r["ramp_risk"], sample(r), fitted, **options).value


def intervals(r):
    found = bounds.IntervalConstruction(r["counts"], r["t"]).margin_complexity()
    assert found.side == "exact"
    return found.value


FORMULAS = {
    "loss_value": lambda r: loss(r).values([r["t"]], [r["y"]])[0],
    "lipschitz": lipschitz,
    "loss_sup": lambda r: loss(r).constants(sample(r), ball(r)).supremum,
    "confidence": lambda r: confidence_term(r["B"], r["n"], r["delta"]),
    "thm2_mc": monte_carlo,
    "cor3": gap(bounds.block_gaussian_gap),
    "cor4": gap(bounds.schatten_gaussian_gap, "schatten", printed=True),
    "cor4_max": gap(bounds.schatten_gaussian_gap, "schatten"),
    "maurer": gap(bounds.vector_contraction_gap),
    "kp": lambda r: (
        bounds.quadratic_gap(
            sample(r), Loss("crammer_singer", "ramp", margin=r["rho"]), ball(r)
        ).value
    ),
    "gauss_tight": gap(bounds.tight_gaussian_gap),
    "gauss_split": gap(bounds.split_gaussian_gap),
    "prop7": lambda r: bounds.worst_case_complexity(sample(r), ball(r)),
    "prop8": lambda r: bounds.worst_case_complexity(sample(r), ball(r, "schatten")),
    "thm23": with_complexity(bounds.covering_number_bound, "eps"),
    "thm5": with_complexity(bounds.rademacher_complexity_bound),
    "thm6": with_complexity(bounds.covering_gap),
    "cor9": gap(bounds.norm_covering_gap),
    "cor10": gap(bounds.norm_covering_gap, "schatten"),
    "chain": gap(bounds.chaining_gap),
    **{f"cor{number}a": corollary(number, "gaussian") for number in range(11, 19)},
    **{f"cor{number}b": corollary(number, "covering") for number in range(11, 19)},
    "prop19": lambda r: ball(r).oracle(r["V"]),
    "structural_risk": lambda r: bounds.structural_risk(
        sample(r), r["empirical_risk"], r["frobenius"], r["weight"]
    ),
    "mr_thm1": any_scorer,
    "mr_thm2": lambda r: kernel_margin(r, printed=True),
    "mr_safe": lambda r: kernel_margin(r, printed=False),
    "mr_thm3": intervals,
    "grid": lambda r: radius_grid(r["norm_value"], r["delta"], r.get("choices", 1)),
    "certificate": certificate,
}


@pytest.mark.parametrize(
    "record", RECORDS, ids=[f"{place}-{record['name']}" for place, record in enumerate(RECORDS)]
)
def test_record(record):
    found = np.asarray(FORMULAS[record["name"]](record["inputs"]), float)
    tolerance = 1e-6 if record["name"] in SEARCHED else 1e-9
    # The library's exponential is zero from about 1e-282 down.
    np.testing.assert_allclose(found, np.array(record["value"], float), tolerance, 1e-280)
    assert found.shape == np.shape(record["value"])
