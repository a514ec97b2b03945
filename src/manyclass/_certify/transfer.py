"""The transfer certificate: a model errs only where a shadow model errs, or the two differ."""

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.tails import binomial_upper, past_rounding
from manyclass._core.arrays import Array
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

_SHADOW_SHARE = 0.65  # Of delta. The shadow's errors vary more than the differences do.
_FRESH_INPUTS = (
    "The unlabelled inputs are further draws from that distribution, and played no part in "
    "fitting or choosing the model."
)


def transfer_certificate(shadow: Evidence, differs: Array, delta: float) -> Certificate:
    """``differs`` says for each unlabelled input whether the two models predict differently."""
    rows, errors = len(shadow.codes), int(shadow.misses.sum())
    inputs, differences = len(differs), int(differs.sum())
    on_shadow, on_differences = _SHADOW_SHARE * delta, (1 - _SHADOW_SHARE) * delta
    shadow_upper = binomial_upper(errors, rows, on_shadow)
    difference_upper = binomial_upper(differences, inputs, on_differences)
    return Certificate(
        upper=past_rounding(shadow_upper + difference_upper),
        delta=delta,
        method="transfer",
        rows=rows,
        errors=errors,
        unseen_rows=int((shadow.codes == UNKNOWN).sum()),
        basis=(
            f"from a shadow model with {counted(errors, 'error')} in {rows:,} rows that it had not "
            f"seen, which predicts otherwise for {differences:,} of {inputs:,} unlabelled inputs"
        ),
        terms={
            "unlabelled": inputs,
            "differences": differences,
            "shadow_upper": shadow_upper,
            "difference_upper": difference_upper,
        },
        delta_spent={"the shadow's error": on_shadow, "the differences": on_differences},
        assumptions=(INDEPENDENT_ROWS, _FRESH_INPUTS, *shadow.assumptions, NOT_PICKED),
    )
