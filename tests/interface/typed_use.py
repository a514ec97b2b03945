"""What a user's type checker sees. mypy checks this file, and nothing runs it."""

from typing import assert_type

import manyclass
from manyclass._core.arrays import Array, Floats


def use(X: Floats, y: Array) -> None:
    linear = assert_type(manyclass.LinearClassifier().fit(X, y), manyclass.LinearClassifier)
    assert_type(linear.predict_proba(X), Floats)
    assert_type(linear.coef_, Floats)
    assert_type(linear.gap_, float | None)
    assert_type(linear.C_, float | None)
    assert_type(manyclass.KernelClassifier().fit(X, y).gamma_, float | None)
    assert_type(manyclass.NormSearch().fit(X, y).predict_log_proba(X), Floats)
    certified = manyclass.CertifiedClassifier().fit(X, y)
    assert_type(certified.certificate_, manyclass.Certificate | None)
    assert_type(certified.predict_set(X), manyclass.LabelSets)
    assert_type(manyclass.train("rows.csv").predict_proba(X), Floats)
    assert_type(manyclass.certify(linear, X, y).upper, float)
    assert_type(manyclass.bounds.bound_table(linear, X, y).tightest, manyclass.bounds.Bound | None)

    # Strict mode fails on an ignore that is not needed, so these must be errors.
    manyclass.LinearClassifier(C="1")  # type: ignore[arg-type]
    manyclass.Classifier  # type: ignore[attr-defined]  # noqa: B018
