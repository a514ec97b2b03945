import pytest
from referees import blobs

import manyclass
from manyclass import InputError, bounds, exchange

X, Y = blobs(200, 3, 3)
OLD, NEW = ({"x": X[rows], "label": Y[rows]} for rows in (slice(100), slice(100, None)))


@pytest.mark.parametrize(
    "use",
    [
        lambda model: manyclass.evaluate(model, NEW),
        lambda model: manyclass.certify(model, NEW).to_json(),
        lambda model: manyclass.calibrate(model, NEW).certificate_.to_json(),
        lambda model: manyclass.verify(manyclass.certify(model, NEW), model, NEW).to_json(),
        lambda model: manyclass.compress(model).predict(NEW).tolist(),
        lambda model: bounds.bound_table(model, OLD, draws=0).tightest.value,
        lambda model: exchange.to_sklearn(model).coef_.tolist(),
    ],
)
def test_a_path_goes_wherever_a_model_goes(use, tmp_path):
    model = manyclass.train(OLD, tmp_path / "m", C=1)
    assert use(tmp_path / "m") == use(str(tmp_path / "m")) == use(model)


def test_an_export_does_not_replace_its_model(tmp_path):
    manyclass.train(OLD, tmp_path / "m", C=1)
    exchange.export(tmp_path / "m", tmp_path / "m.liblinear")
    with pytest.raises(InputError):
        exchange.export(tmp_path / "m", tmp_path / "m", format="liblinear")
    imported = exchange.read_liblinear(tmp_path / "m.liblinear")
    assert (imported.predict(X) == manyclass.load(tmp_path / "m").predict(X)).all()


def test_labels_in_the_place_of_the_path_get_a_remedy():
    with pytest.raises(InputError, match="labels are a column"):
        manyclass.train(X, Y)
