"""A subclass may fix options in its constructor, and list none of them."""

import pytest
from referees import blobs

from manyclass import CertifiedClassifier, KernelClassifier, LinearClassifier

X, Y = blobs(200, 3, 3, separation=1.5)


@pytest.mark.parametrize("method", ["holdout", "margin", "pick_to_learn"])
@pytest.mark.parametrize(
    ("kind", "fixed"),
    [(LinearClassifier, {"loss": "crammer_singer"}), (KernelClassifier, {"gamma": 0.3})],
)
def test_it_is_fitted_and_certified_with_the_options_that_it_fixes(kind, fixed, method):
    class Narrow(kind):
        def __init__(self, C=1.0):
            super().__init__(C=C, **fixed)

    narrow, plain = (
        CertifiedClassifier(model, method, random_state=0).fit(X, Y)
        for model in (Narrow(), kind(C=1.0, **fixed))
    )
    assert narrow.estimator_.objective_ == plain.estimator_.objective_
    assert narrow.certificate_ == plain.certificate_
