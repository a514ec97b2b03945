"""The transfer certificate: a model errs only where a reference model errs, or the two differ.

A certificate's record calls the reference model the shadow, as saved ones do.
"""

from manyclass._certificates.certificate import INDEPENDENT_ROWS, NOT_PICKED, Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.tails import binomial_upper, past_rounding
from manyclass._core.arrays import Array
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN

_REFERENCE_SHARE = 0.65  # Of delta. The reference's errors vary more than the differences do.
_FRESH_INPUTS = (
    "The unlabelled inputs are further draws from that distribution, and played no part in "
    "fitting or choosing the model."
)


def transfer_certificate(reference: Evidence, differs: Array, delta: float) -> Certificate:
    """``differs`` says for each unlabelled input whether the two models predict differently."""
    rows, errors = len(reference.codes), int(reference.misses.sum())
    inputs, differences = len(differs), int(differs.sum())
    on_reference, on_differences = _REFERENCE_SHARE * delta, (1 - _REFERENCE_SHARE) * delta
    reference_upper = binomial_upper(errors, rows, on_reference)
    difference_upper = binomial_upper(differences, inputs, on_differences)
    return Certificate(
        upper=past_rounding(reference_upper + difference_upper),
        delta=delta,
        method="transfer",
        rows=rows,
        errors=errors,
        unseen_rows=int((reference.codes == UNKNOWN).sum()),
        basis=(
            f"from a shadow model with {counted(errors, 'error')} in {rows:,} rows that it had not "
            f"seen, which predicts otherwise for {differences:,} of {inputs:,} unlabelled inputs"
        ),
        terms={
            "unlabelled": inputs,
            "differences": differences,
            "shadow_upper": reference_upper,
            "difference_upper": difference_upper,
        },
        delta_spent={"the shadow's error": on_reference, "the differences": on_differences},
        assumptions=(INDEPENDENT_ROWS, _FRESH_INPUTS, *reference.assumptions, NOT_PICKED),
    )
