"""A checkpoint that version 0.1.0 wrote after two steps of tuning on these rows."""

import shutil
from pathlib import Path

import pytest
from referees import blobs

from manyclass import InputError, LinearClassifier

X, Y = blobs(1500, 12, 6, separation=0.6)


@pytest.fixture
def model(tmp_path):
    path = shutil.copy(Path(__file__).with_name("first_release.checkpoint"), tmp_path)
    return LinearClassifier(solver="dual", checkpoint=path, resume=True)


def test_it_is_finished_as_that_version_would_have(model):
    """The figures are those of its uninterrupted fit. The second run reads what the first wrote."""
    for _ in range(2):
        losses = [step["log_loss"] for step in model.fit(X, Y).path_]
        assert losses == pytest.approx([0.8155, 0.8055, 0.8063], abs=2e-3)
        assert model.gap_ <= model.tol


def test_other_rows_are_refused_with_advice_that_works(model):
    with pytest.raises(InputError, match=r"to manyclass 0\.1\.0, .* or leave out resume"):
        model.fit(2 * X, Y)
    fresh = LinearClassifier(solver="dual").fit(2 * X, Y)
    for resume in (False, True):
        assert model.set_params(resume=resume).fit(2 * X, Y).path_ == fresh.path_
