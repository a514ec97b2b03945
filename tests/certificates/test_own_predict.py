"""No job that reads the rows for a model may go by its scores, if it predicts otherwise."""

import pandas as pd
import pytest
from referees import blobs

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, bounds, exchange

X, Y = blobs(300, 2, 2, separation=3)
FRAME = pd.DataFrame(X, columns=["a", "b"])
TABLE = FRAME.assign(label=Y)


def flipped(kind):
    class Flipped(kind):
        def predict(self, X):
            return 1 - super().predict(X)

    return Flipped


def patched(model):
    model.predict = lambda rows: 0 * Y[: len(rows)]
    return model


def fitted(model):
    return model.fit(FRAME[:200], Y[:200])


MODELS = {
    "subclass": lambda: fitted(flipped(LinearClassifier)(C=1)),
    "inside": lambda: fitted(CertifiedClassifier(flipped(LinearClassifier)(C=1))),
    "outside": lambda: fitted(flipped(CertifiedClassifier)(LinearClassifier(C=1))),
    "patched": lambda: patched(fitted(LinearClassifier(C=1))),
    "trained": lambda: patched(manyclass.train(TABLE[:200], C=1)),
}


@pytest.mark.filterwarnings("ignore:The certificate is of estimator_", "ignore:.*duplicates")
@pytest.mark.parametrize("kind", MODELS)
def test_every_job_that_would_take_the_scores_refuses(kind, tmp_path):
    model, labels, path, bare = MODELS[kind](), Y[200:], tmp_path / "new.csv", tmp_path / "X.csv"
    TABLE[200:].to_csv(path, index=False)
    FRAME[200:].to_csv(bare, index=False)
    honest = manyclass.certify(fitted(LinearClassifier(C=1)), path)
    for job in (
        lambda: manyclass.certify(model, path),
        lambda: manyclass.certify(model, bare, labels),
        lambda: manyclass.certify(model, path, groups=range(100)),
        lambda: manyclass.certify(model, TABLE[200:], label="label"),
        lambda: manyclass.calibrate(model, path),
        lambda: manyclass.verify(honest, model, path),
        lambda: manyclass.evaluate(model, path),
        lambda: manyclass.report(model, path, tmp_path / "page.html"),
        lambda: manyclass.compress(model),
        lambda: exchange.export(model, tmp_path / "model.liblinear"),
    ):
        with pytest.raises(InputError, match="predict of its own"):
            job()
    with pytest.raises(InputError, match=r"predict of its own|not a linear model"):
        bounds.bound_table(model, path)
    assert manyclass.certify(model.predict(FRAME[200:]), labels).errors > 30
