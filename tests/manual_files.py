"""Tiny stand-ins for the files that the manual's commands name. Each is made on first mention."""

import gzip

import pandas as pd
from referees import LETTER_TRAIN, blobs

import manyclass


def _table(seed=0):
    X, y = blobs(120, 2, 3, seed=seed, separation=2)
    return pd.DataFrame(X, columns=["width", "height"]).assign(label=[f"kind {k}" for k in y])


def _tickets(seed=0, verb="says"):
    table = _table(seed)
    subjects = [
        f"please send more of {label}, {verb} number {k}" for k, label in table.label.items()
    ]
    ids = [f"TCK-{seed}{k:04}" for k in table.index]
    return pd.DataFrame({"id": ids, "subject": subjects, "label": table.label})


def _libsvm():
    cells = pd.read_csv(LETTER_TRAIN, nrows=100).to_numpy()
    return "".join(
        f"{ord(row[-1]) % 3} {' '.join(f'{k}:{v}' for k, v in enumerate(row[:-1], 1))}\n"
        for row in cells
    )


def _parts(folder, seed):
    folder.mkdir(exist_ok=True)
    for number in range(2):
        _table(seed + number).to_parquet(folder / f"part-{number}.parquet")


def _libsvm_model(path):
    (rows := path.with_suffix(".libsvm")).write_text(_libsvm())
    manyclass.train(rows, path, C=1)


def _texts(path, seed):
    _tickets(seed)[["subject", "label"]].rename(columns={"subject": "text"}).to_csv(
        path, index=False
    )


def _posts(path, seed):
    tags = [[tag for k, tag in enumerate(("bread", "oven", "tea")) if n >> k & 1] for n in range(8)]
    rows = [
        (f"post {seed}{n} is about {' and '.join(tags[n % 8])}", "|".join(tags[n % 8]))
        for n in range(400)
    ]
    pd.DataFrame(rows, columns=["text", "tags"]).to_csv(path, index=False)


def _products(path, seed):
    paths = ["Home > Lamps", "Home > Rugs", "Sport > Balls"]
    X, y = blobs(600, 2, 3, seed=seed, separation=2)
    table = pd.DataFrame(X, columns=["weight", "price"]).assign(label=[paths[k] for k in y])
    table.to_csv(path, index=False)


MAKERS = {
    "products.csv": lambda path: _products(path, 0),
    "new-products.csv": lambda path: _products(path, 1),
    "letter.model": lambda path: manyclass.train(LETTER_TRAIN, path, C=1, tol=1e-2),
    "my.model": _libsvm_model,
    "rows.libsvm": lambda path: path.write_text(_libsvm()),
    "rows.libsvm.gz": lambda path: path.write_bytes(gzip.compress(_libsvm().encode())),
    "rows/part-*.parquet": lambda path: _parts(path.parent, 0),
    "new-rows/": lambda path: _parts(path, 2),
    "sales.xlsx": lambda path: (
        _table().rename(columns={"label": "region"}).assign(phone="555").to_excel(path, index=False)
    ),
    "tickets.model": lambda path: manyclass.train(_tickets(), path, C=1, identifier="id"),
    "february.csv": lambda path: _tickets(2, "asks").to_csv(path, index=False),
    "march.csv": lambda path: _tickets(3, "writes").to_csv(path, index=False),
    "new.xlsx": lambda path: _tickets(1).drop(columns="label").to_excel(path, index=False),
    "posts.csv": lambda path: _posts(path, 1),
    "new-posts.csv": lambda path: _posts(path, 2),
    "labels.csv": lambda path: path.write_text("label,text\nkind 3,a fourth kind\n"),
    "NAME.train.csv": lambda path: _texts(path, 0),
    "NAME.test.csv": lambda path: _texts(path, 1),
    "DATA": lambda path: _table().to_csv(path, index=False),
}
