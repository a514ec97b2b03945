import numpy as np
import pytest
from referees import blobs

import manyclass
from manyclass._store.container import read_container, write_container

X, Y = blobs()


def test_a_search_is_saved_as_its_winner(tmp_path):
    search = manyclass.NormSearch(p=[2], radius=[1, 3]).fit(X, Y)
    manyclass.save(search, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    assert loaded.get_params() == search.best_estimator_.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize(
    ("writer", "advice"), [("999.0.0", "Upgrade"), ("0.0.9", "damaged"), (None, "damaged")]
)
def test_what_a_later_release_added_asks_for_an_upgrade(tmp_path, writer, advice):
    manyclass.save(manyclass.LinearClassifier(C=1).fit(X, Y), path := tmp_path / "model")
    manifest, arrays = read_container(path)
    manifest["classifier"]["parameters"]["loss"] = "not_yet_invented"
    write_container(path, manifest | {"written_by": writer}, arrays)
    with pytest.raises(manyclass.ModelFileError, match=advice):
        manyclass.load(path)


def test_other_weights_do_not_inherit_the_gap(tmp_path, cli):
    model = manyclass.LinearClassifier(C=1).fit(X, Y)
    model.coef_ = 2 * model.coef_
    manyclass.save(model, path := tmp_path / "model")
    for each in (model, manyclass.load(path)):
        assert (each.objective_, each.gap_) == (None, None)
    assert cli("inspect", path).exit_code == 0
    assert model.fit(X, Y).gap_ <= model.tol
