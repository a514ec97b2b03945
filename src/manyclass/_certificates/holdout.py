"""The hold-out certificate.

If a model is a function of some rows alone, its errors on m other independent rows are
Binomial(m, true error). Inverting that tail (Clopper and Pearson) bounds the true error exactly.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from manyclass._certificates.certificate import Certificate
from manyclass._core.arrays import Floats, Integers

DELTA = 0.05
LEAST_ROWS = 20  # With fewer, even a faultless model could not be certified below 50%.
_MANY_CLASSES = 100
_ASSUMPTIONS = (
    "The rows are independent draws from the distribution that the model will meet.",
    "The model was not picked from several runs by their certificates.",
)


def binomial_upper(errors: int, rows: int, delta: float) -> float:
    """The largest rate at which ``errors`` or fewer in ``rows`` still has probability ``delta``."""
    if errors >= rows:
        return 1.0
    upper, nudge = float(special.betainccinv(errors + 1, rows - errors, delta)), 1e-12
    # The inversion is iterative, so its result is checked, and moved to the safe side.
    while True:
        upper = min(1.0, upper * (1 + nudge))
        if not special.betaincc(errors + 1, rows - errors, upper) > delta:
            return upper
        nudge *= 10


def split_rows(
    n_rows: int, count_classes: Callable[[Integers], int], rng: np.random.Generator
) -> tuple[Integers, Integers]:
    """Rows to train on and rows to hold out: a fifth at random, or a tenth with many classes.

    The classes are counted among the rows that train either way, so nothing about a held-out row
    affects the split. For the same reason the split is not stratified.
    """
    order = rng.permutation(n_rows)
    kept = n_rows - n_rows // 5
    if count_classes(order[:kept]) > _MANY_CLASSES:
        kept = n_rows - n_rows // 10
    return np.sort(order[:kept]), np.sort(order[kept:])


def holdout_certificate(places: Floats, top_k: int, delta: float = DELTA) -> Certificate:
    """From each held-out label's place in the ranking: last among ties, infinite if unseen."""
    errors = int(np.count_nonzero(~(places <= top_k)))
    return Certificate(
        upper=binomial_upper(errors, len(places), delta),
        delta=delta,
        top_k=top_k,
        method="holdout",
        rows=len(places),
        errors=errors,
        unseen_rows=int(np.isinf(places).sum()),
        assumptions=_ASSUMPTIONS,
    )
