"""A file keeps only a search's winner, and a reference or Pick-to-Learn ran the whole search."""

import pandas as pd
import pytest
from referees import blobs

import manyclass
from manyclass import CertifiedClassifier, NormSearch

X, Y = blobs(400, 3, 3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(label=Y)
METHODS = ["transfer", "pac_bayes", "pick_to_learn"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "rule", [{"select": "validation"}, {"select": "structural_risk", "risk_weight": 0.1}]
)
def test_a_trained_search_verifies_once_saved(method, rule, tmp_path):
    more = {"unlabelled": FRAME[300:]} if method == "transfer" else {}
    grid = {"grid_p": [2, float("inf")], "grid_radius": [3, 0.3, 1]}
    manyclass.train(FRAME[:300], tmp_path / "m", certificate=method, **rule, **grid, **more)
    model = manyclass.load(tmp_path / "m")
    again = manyclass.verify(model.certificate_, model, FRAME[:300], **more)
    assert again.upper == pytest.approx(model.certificate_.upper)

    if method != "pick_to_learn":  # Made from the winner alone, it pays for the grid instead.
        later = manyclass.certify(model, FRAME[:300], method=method, **more)
        assert "select" not in later.settings
        assert manyclass.verify(later, model, FRAME[:300], **more).upper == later.upper


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_certified_search_verifies_once_saved(method, tmp_path):
    search = NormSearch(p=[2], radius=[0.3, 1, 3], select="validation")
    manyclass.save(CertifiedClassifier(search, method, random_state=0).fit(X, Y), tmp_path / "m")
    model = manyclass.load(tmp_path / "m")
    assert manyclass.verify(model.certificate_, model, X, Y).method == method
