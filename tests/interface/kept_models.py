"""The files in ``models``, which every later version must load, and how they were made.

    python -m tests.interface.kept_models

makes the files that are missing, and records what they answer. It never replaces one: for a new
kind of model, add a recipe. The rows are generated.
"""

import json
import re
import tempfile
from contextlib import chdir, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

import manyclass
from manyclass import CertifiedClassifier, KernelClassifier, LinearClassifier, NormSearch
from manyclass._estimators.adapters import parts_of
from manyclass._prediction.spline import Spline

FOLDER = Path(__file__).parent / "models"
NUMBERS = list("abcd")
WORDS = {"ant": "tiny Straße", "bee": "honey 蜂蜜", "cat": "purr CAFÉ", "007": "spy №7"}
LABELS = list(WORDS)
FITTED = ["n_features_in_", "feature_names_in_", "C_", "temperature_", "objective_", "gap_"]
FITTED += ["n_iter_", "solver_", "path_", "gamma_", "approximation_", "n_shared_features_"]
FITTED += ["threshold_"]


def write_rows(part, n_rows, seed):
    rng = np.random.default_rng(seed)
    codes = np.arange(n_rows) % len(LABELS)
    X, y = 2 * np.eye(4)[codes] + rng.normal(size=(n_rows, 4)), np.take(LABELS, codes)
    X = np.round(16 * X) / 16 + 0  # Every parser reads these exactly, so their hashes stay.
    words = " ".join(WORDS.values()).split()
    table = pd.DataFrame(X, columns=NUMBERS).assign(
        id=[f"{part}-{row:03}" for row in range(n_rows)],
        site=[f"{part}{row // 2}" for row in range(n_rows)],
        size=np.where(rng.random(n_rows) < 0.2, np.nan, (codes + rng.random(n_rows)).round(1)),
        colour=np.take(["red", "green", "blue"], (codes + (rng.random(n_rows) < 0.3)) % 3),
        note=[
            f"{' '.join(rng.choice(words, 3))}, {rng.choice(WORDS[label].split())}!" for label in y
        ],
        label=y,
    )
    table.to_csv(f"{part}.csv", index=False, lineterminator="\n")
    dump_svmlight_file(X * (abs(X) > 0.5), codes, f"{part}.svm", zero_based=False)


def write_many_rows():
    """Too many to train on within a megabyte."""
    rng, codes = np.random.default_rng(3), np.arange(6000) % len(LABELS)
    X = np.round(8 * (2 * np.eye(4)[codes] + rng.normal(size=(len(codes), 4)))) / 8 + 0
    table = pd.DataFrame(X, columns=NUMBERS).assign(label=np.take(LABELS, codes))
    table.to_csv("many.csv.gz", index=False, lineterminator="\n")


def rows(form, part):
    """``X`` and ``y`` of "train.csv" or "new.csv". ``y`` is None if ``X`` holds the labels."""
    table = pd.read_csv(FOLDER / f"{part}.csv", dtype={"label": str})
    X, y = table[NUMBERS].to_numpy(), table["label"].to_numpy(str)
    codes = np.array([LABELS.index(label) for label in y])
    match form:
        case "table":
            return FOLDER / f"{part}.csv", None
        case "large table":
            return FOLDER / ("many.csv.gz" if part == "train" else "new.csv"), None
        case "dask array":
            return da.from_array(X, (17, 4)), da.from_array(y, 17)
        case "dask frame":
            return dd.from_pandas(table, npartitions=3), None
        case "libsvm":
            return FOLDER / f"{part}.svm", None
        case "text":
            return {"note": table["note"].tolist(), "label": y.tolist()}, None
        case "tags":
            tags = table["label"] + "|" + table["colour"]
            return table[NUMBERS].assign(label=tags.str.split("|")), None
        case "paths":
            paths = ["animal > insect > ant", "animal > insect > bee", "animal", "spy > 007"]
            return table[NUMBERS].assign(label=np.take(paths, codes)), None
        case "tagged paths":
            tags = "animal > " + table["label"] + "|colour > " + table["colour"]
            return table[NUMBERS].assign(label=tags.str.split("|")), None
        case "sentinels":
            marked = np.where(np.arange(len(X))[:, None] % 20 == np.arange(4), -999, X)
            columns = {"a": marked[:, 0], "others": marked[:, 1:].tolist(), "noise": X[::-1, 0]}
            return pd.DataFrame({**columns, "label": y}, table["id"]), None
        case "korean":
            ends = np.take(["개미가 작다", "꿀벌의 꿀", "고양이는 잔다", "첩보원"], codes)
            texts = {"title": ends.tolist(), "note": table["note"].tolist()}
            return {**texts, "noise": X[::-1, 0].tolist(), "label": y.tolist()}, None
        case "written":
            prices = [f"{1000 * x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in X[:, 0]]
            return {"price": prices, "label": y.tolist()}, None
        case "vectors":
            return {"embedding": X.tolist(), "label": y.tolist()}, None
        case "float32 frame":
            return table[NUMBERS].astype(np.float32), codes % 2
        case "wide":
            return sparse.csr_matrix(np.hstack([X.clip(0), 0 * X, X.clip(None, 0)])), y
        case "many classes":
            return rows("wide", part)[0], np.arange(len(y)) % 24
        case "label lists":
            return X, [np.array(LABELS)[row > 1].tolist() for row in X]
        case "indicator":
            return rows("wide", part)[0], (X > 1).astype(int)
        case "band":
            return X[:, :1], abs(X[:, 0] - 0.5) < 1
        case "gram":
            return X @ rows("array", "train")[0].T, y
        case "dates":
            return X, np.datetime64("2020-01-01") + codes
        case "mixed":
            return X, np.array([1, "1", 2.5, b"x"], object)[codes]
    return X, y


class OwnNorm:
    def value(self, W):
        return np.linalg.norm(W)

    dual = value

    def oracle(self, G):
        return -G / (np.linalg.norm(G) or 1)


def fit(estimator):
    return lambda X, y: estimator.fit(X, y)


def train(**options):
    return lambda X, y: manyclass.train(X, C=1, **options)


def tuned(**options):
    return lambda X, y: manyclass.train(X, **options)


def compressed(recipe, **options):
    return lambda X, y: manyclass.compress(recipe(X, y), **options)


def calibrated(recipe, form):
    return lambda X, y: manyclass.calibrate(recipe(X, y), *rows(form, "new"))


def bent(X, y):
    """These rows are too few for tuning to fit a spline."""
    model = LinearClassifier(C=1).fit(X, y)
    model._head = replace(model._head, spline=Spline(tuple(np.linspace(0.5, 1.5, 21).tolist())))
    return model


def certified_on_dask():
    return CertifiedClassifier(LinearClassifier(C=1), random_state=0).fit(
        *rows("dask array", "train")
    )


def as_model(X, y):
    with tempfile.TemporaryDirectory() as folder:
        manyclass.save(LinearClassifier(C=1).fit(X, y), path := Path(folder, "model"))
        return manyclass.load(path, as_model=True)


def imported(X, y):
    return manyclass.exchange.from_sklearn(LogisticRegression().fit(X, y))


def with_encoder(**options):
    def recipe(X, y):
        from tests.tiny_encoder import write_encoder

        words = sorted({word for note in X["note"] for word in re.findall(r"\w+", note)})
        with tempfile.TemporaryDirectory() as folder:
            encoder = write_encoder(Path(folder, "tiny"), words=words)
            return manyclass.train(X, text="note", encoder=encoder, C=1, **options)

    return recipe


def with_joined_texts(X, y):
    """So few rows would never call for weights, or for joining."""
    encoder = parts_of(manyclass.train(X, text=["title", "note"], C=1)).encoder
    columns = [*encoder.columns, replace(encoder.columns[0], joined=("note",))]
    encoder = replace(encoder, columns=columns, weights=(0.5, 1.0, 0.25, 2**-10, 0.75))
    with mock.patch("manyclass._workflows.certify.reading.fit_encoder", return_value=encoder):
        return manyclass.train(X, C=1)


LOW_RANK = {"norm": "schatten", "p": 1, "radius": 0.05}
HINGE = {"loss": "crammer_singer", "p": np.inf, "radius": 1, "class_weight": {1: 2.0}}
ROLES = {"groups": "site", "identifier": "id", "category": "colour"}


def updated(recipe):
    late = pd.DataFrame({"note": [f"woof {k}, dog!" for k in range(8)], "label": "dog"})
    return lambda X, y: manyclass.update(recipe(X, y), late)


def updated_tags(X, y):
    late = X[:12].assign(d=X["d"][:12] + 9, label=[["dog", "red"]] * 12)
    return manyclass.update(manyclass.train(X, C=1), late)


TAGS = manyclass.MultiLabelClassifier(C=1)
PARENTS = {"ant": "insect", "bee": "insect", "insect": "all", "007": "cat", "cat": "all"}
RECIPES = {
    "linear": ("array", fit(LinearClassifier())),
    "two_classes": ("float32 frame", fit(LinearClassifier(**HINGE))),
    "date_labels": ("dates", fit(LinearClassifier(C=1))),
    "mixed_labels": ("mixed", fit(LinearClassifier(C=1))),
    "own_norm": ("array", fit(LinearClassifier(norm=OwnNorm(), radius=1))),
    "low_rank": ("wide", fit(LinearClassifier(**LOW_RANK))),
    "column_mapped": ("wide", fit(LinearClassifier(C=1, max_features=6))),
    "mapped_low_rank": ("wide", fit(LinearClassifier(max_features=8, **LOW_RANK))),
    "pruned": ("wide", compressed(fit(LinearClassifier(C=1)), keep=0.4)),
    "quantised": ("array", compressed(fit(LinearClassifier(C=1)), bits=8)),
    "search_winner": ("array", fit(NormSearch(p=[2, np.inf], radius=[1, 3]))),
    "imported": ("array", imported),
    "estimator_as_model": ("float32 frame", as_model),
    "kernel": ("array", fit(KernelClassifier(C=1))),
    "l1_kernel": ("array", fit(KernelClassifier(norm="coefficients", p=1, C=3))),
    "auto_kernel": ("array", fit(KernelClassifier(kernel="auto", gamma=10))),
    "auto_rbf": ("band", fit(KernelClassifier(kernel="auto", n_components=8))),
    "l1_linear": ("wide", fit(LinearClassifier(norm="coefficients", p=1, C=1))),
    "weighted_columns": ("korean", with_joined_texts),
    "nystroem": ("wide", fit(KernelClassifier(kernel="poly", n_components=8, C=1))),
    "precomputed": ("gram", fit(KernelClassifier(kernel="precomputed", C=1))),
    "certified": ("array", fit(CertifiedClassifier(LinearClassifier(C=1), random_state=0))),
    "calibrated": ("array", calibrated(fit(LinearClassifier(C=1)), "array")),
    "spline": ("array", calibrated(bent, "array")),
    "pac_bayes": ("array", fit(CertifiedClassifier(LinearClassifier(C=1), "pac_bayes", 0.1, 0))),
    "table": ("table", train(ignore="note", **ROLES)),
    "text": ("text", train(text="note")),
    "compressed_text": ("text", compressed(train(text="note"), keep=0.02, bits=16)),
    "vectors": ("vectors", train(certificate="pick_to_learn")),
    "libsvm": ("libsvm", train()),
    "tagged": ("tags", train(multi_label=True, holdout=0.5)),
    "paths": ("paths", train(hierarchy=" > ", holdout=0.5)),
    "parents": ("vectors", tuned(hierarchy=PARENTS, loss="sparse_hinge", holdout=0.5)),
    "notation": ("written", train()),
    "streamed": ("large table", train(memory="1MB")),
    "streamed_calibrated": ("table", calibrated(train(ignore=["note", "site", "id"]), "table")),
    "cluster_trained": ("libsvm", train(workers=1)),
    "sparse_hinge": ("many classes", fit(LinearClassifier(loss="sparse_hinge"))),
    "sparse_text": ("text", tuned(text="note", loss="sparse_hinge")),
    "updated": ("text", updated(train(text="note"))),
    "updated_sparse": ("text", updated(tuned(text="note", loss="sparse_hinge"))),
    "updated_tags": ("tags", updated_tags),
    "label_texts": ("text", train(text="note", label_texts={"bee": "honey", "dog": "bark"})),
    "useless_columns": ("sentinels", tuned(all_rows=True)),
    "tagged_paths": ("tagged paths", train(hierarchy=" > ", loss="sparse_hinge", holdout=0.5)),
    "certified_tags": ("label lists", fit(CertifiedClassifier(TAGS, holdout=0.5, random_state=0))),
    "sparse_compressed": ("wide", compressed(fit(LinearClassifier(loss="sparse_hinge")), bits=8)),
    "encoded_text": ("text", with_encoder(label_texts={"bee": "honey", "dog": "bark"})),
    "sparse_encoded_text": ("text", with_encoder(loss="sparse_hinge")),
    "multi_label": ("label lists", fit(manyclass.MultiLabelClassifier(loss="sparse_hinge"))),
    "multi_label_logistic": ("indicator", fit(manyclass.MultiLabelClassifier(p=1.5, C=1))),
    "dask_certified": ("array", lambda *_: certified_on_dask()),
    "dask_calibrated": ("table", calibrated(train(ignore="note", **ROLES), "dask frame")),
}
# The rows that a certificate rests on, where those are not the recipe's own.
CERTIFIED_ON = {
    "calibrated": ("array", "new"),
    "spline": ("array", "new"),
    "streamed_calibrated": ("table", "new"),
    "dask_certified": ("dask array", "train"),
    "dask_calibrated": ("dask frame", "new"),
}


def certified_on(name):
    return rows(*CERTIFIED_ON.get(name, (RECIPES[name][0], "train")))


def cluster_for(name):
    """One worker in this process, if the model's certificate rests on Dask's rows."""
    if not name.startswith("dask"):
        return nullcontext()
    return Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None)


def answers(name):
    """All that a loaded model tells through the public interface, as JSON holds it."""
    model, form = manyclass.load(FOLDER / f"{name}.safetensors"), RECIPES[name][0]
    inner = getattr(model, "classifier_", getattr(model, "estimator_", model))
    (X, _), trained_on = rows(form, "new"), rows(form, "train")
    found = {
        "type": [type(model).__name__, type(inner).__name__],
        "classes": list(map(repr, model.classes_.tolist())),
        "parameters": inner.get_params(),
        "fitted": {each: getattr(inner, each) for each in FITTED if hasattr(inner, each)},
        "factors": [factor.shape for factor in getattr(inner, "factors_", None) or ()],
        "labels": model.predict(X),
        "scores": model.decision_function(X)[:6],
        "probabilities": model.predict_proba(X)[:6] if hasattr(model, "predict_proba") else None,
        "provenance": getattr(model, "provenance_", None),
        "knows_its_rows": refuses(model, *trained_on),
    }
    if certificate := getattr(model, "certificate_", None):
        found["certificate"] = certificate.to_dict()
    if certificate and certificate.method == "holdout":
        with cluster_for(name):
            found["verified"] = manyclass.verify(certificate, model, *certified_on(name)).upper
    if certificate and certificate.measure:
        found["f1"] = model.restate(measure="f1").lower
        found["thresholds"] = [model.restate(**{k: 0.2}).threshold for k in ("recall", "precision")]
    elif certificate and certificate.method == "holdout":
        found["per_class"] = model.restate(top_k=2, per_class=True).to_dict()
        for score in ("lac", "aps", "raps", "top_k"):
            found[f"{score} sets"] = model.predict_set(X, 0.8, score=score)[:6]
    if getattr(model, "hierarchy_", None):
        found["hierarchy"] = model.hierarchy_
    if "hierarchy" in found and not certificate.measure:
        found["back_off"] = model.back_off_guarantee(0.1, delta=0.3).threshold
        found["nodes"] = model.predict_or_back_off(X, 0.1, delta=0.3)
    return json.loads(json.dumps(found, default=plain))


def monitored(state):
    return manyclass.monitor(FOLDER / "table.safetensors", FOLDER / "new.csv", state=state)


def refuses(model, X, y):
    try:
        manyclass.certify(model, X, y)
    except manyclass.InputError as error:
        return "trained the model" in str(error)
    return False


def plain(value):
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


if __name__ == "__main__":
    with chdir(FOLDER):
        if not Path("train.csv").exists():
            write_rows("train", 60, seed=1)
            write_rows("new", 24, seed=2)
        if not Path("many.csv.gz").exists():
            write_many_rows()
        for name, (form, recipe) in RECIPES.items():
            if not (path := Path(f"{name}.safetensors")).exists():
                with cluster_for(name):
                    manyclass.save(recipe(*rows(form, "train")), path)
                lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in answers(name).items()]
                Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf8")
                print(path, path.stat().st_size, "bytes")
        if not (kept := Path("table.state")).exists():
            with tempfile.TemporaryDirectory() as folder:
                monitored(state := Path(folder, "state"))
                kept.write_bytes(state.read_bytes())
