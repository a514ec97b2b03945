"""The papers' tables of orders of growth. They have no constants, so they bound nothing."""

import math
from dataclasses import dataclass

from manyclass._bounds.sample import Sample
from manyclass._core import checks


@dataclass(frozen=True)
class Rate:
    """An order of growth, with every constant set to 1. Compare its values only with each other.

    ``subject`` is the machine or the authors that it belongs to, ``approach`` the kind of proof,
    and ``source`` where it is stated. ``value`` is that of the ``formula``, or None if a dimension
    in it was not given.
    """

    subject: str
    approach: str
    formula: str
    value: float | None
    source: str

    def __str__(self) -> str:
        return f"{self.subject}, {self.approach}: O({self.formula}), a rate and not a bound"


def machine_rates(sample: Sample, *, p: float = 2, k: int = 1) -> tuple[Rate, ...]:
    """Lei et al., Table 2, which sums up Remarks 3 to 6: eight machines, each by three approaches.

    B1 is the rows' root-mean-square length, and Binf their greatest. ``p`` is for the block and
    Schatten machines, and ``k`` for top-k.
    """
    n, c = sample.n_rows, float(sample.n_classes)
    p, k = checks.number("p", p, 1, may_be_infinite=True), checks.whole("k", k)
    one, root, linear = ("1", 1.0), ("c^(1/2)", c**0.5), ("c", c)
    by_p = "c^(1 - 1/p)", c ** (1 - 1 / p)
    beyond_two = "c^(1/2 - 1/max(2, p))", c ** (0.5 - 1 / max(2, p))
    growth = {
        "crammer_singer": (root, root, one),
        "logistic": (root, root, one),
        "weston_watkins": (("c^(3/2)", c**1.5), linear, linear),
        "lee_lin_wahba": (linear, linear, linear),
        "scatter": (root, one, one),
        "top_k": (root, ("(c/k)^(1/2)", (c / k) ** 0.5), one),
        "block norm": (by_p, by_p, beyond_two),
        "Schatten norm": (root, root, one) if p < 2 else (by_p, by_p, beyond_two),
    }
    typical = "B1 {} / n^(1/2)", math.sqrt(sample.sum_of_squares) / n
    longest = (
        "Binf {} ln(n c)^(3/2) / n^(1/2)",
        sample.longest_row * math.log(n * c) ** 1.5 / n**0.5,
    )
    approaches = {"vector contraction": typical, "gaussian": typical, "covering": longest}
    return tuple(
        Rate(
            machine,
            approach,
            frame.format(text).replace(" 1 l", " l").replace("B1 1 ", "B1 "),
            scale * factor,
            "Lei et al., Table 2",
        )
        for machine, factors in growth.items()
        for (approach, (frame, scale)), (text, factor) in zip(
            approaches.items(), factors, strict=True
        )
    )


def margin_rates(
    n_rows: int,
    n_classes: int,
    margin: float = 1.0,
    *,
    vc_dimension: float | None = None,
    natarajan_dimension: float | None = None,
    margin_dimension: float | None = None,
) -> tuple[Rate, ...]:
    """Maximov-Reshetova, Tables 1 (free of dimension) and 2 (by combinatorial dimensions).

    In the formulas m is the margin. ``margin_dimension`` is the scale-sensitive Natarajan one.
    """
    n, c = checks.whole("n_rows", n_rows), checks.whole("n_classes", n_classes, 2)
    m, root = checks.positive("margin", margin), math.sqrt(n)

    def by_dimension(name: str, size: float | None) -> float | None:
        return None if size is None else math.log(c) / m * math.sqrt(checks.number(name, size) / n)

    free = [
        ("Koltchinskii-Panchenko; Cortes et al.; Mohri et al.", "c^2 / (m n^(1/2))", c * c / root),
        ("Guermeur", "c / (m^2 n^(1/2))", c / m / root),
        ("Zhang", "(c / n)^(1/2) / m", math.sqrt(c / n)),
        ("Crammer-Singer", "c^2 / (m^2 n)", c * c / m / n),
        ("Maximov-Reshetova", "c / (m n^(1/2))", c / root),
    ]
    separable = None
    if natarajan_dimension is not None:
        separable = checks.number("natarajan_dimension", natarajan_dimension) / n
    logarithmic = "ln(c) (d / n)^(1/2) / m"
    counted = [
        ("Allwein et al.", "VC", logarithmic, by_dimension("vc_dimension", vc_dimension)),
        ("Guermeur", "margin", logarithmic, by_dimension("margin_dimension", margin_dimension)),
        ("Daniely et al. (separable problems only)", "Natarajan", "d / n", separable),
    ]
    table = "Maximov-Reshetova, Table"
    return (
        *(Rate(who, "margin", text, size / m, f"{table} 1") for who, text, size in free),
        *(
            Rate(who, f"{kind} dimension d", text, size, f"{table} 2")
            for who, kind, text, size in counted
        ),
    )
