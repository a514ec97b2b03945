"""Backing off in real hierarchies, and whether a fit gains by knowing the tree.

python benchmarks/hierarchies.py trees FOLDER WORDNET_DICT_FOLDER HP_OBO_FILE
python benchmarks/hierarchies.py back-off FOLDER NAME ...
python benchmarks/hierarchies.py {sharing,adding} FOLDER NAME ...

FOLDER holds NAME.train.csv and NAME.test.csv, which may be gzipped, and NAME.tree.csv with the
columns child and parent. "trees" writes that for wordnet, wnhyper and hpo. For clinc150, it has
each intent and its domain.
"""

import argparse
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer

import manyclass
from manyclass._prediction.hierarchy import Tree
from manyclass._workflows.train.hierarchies import read_hierarchy

SUBTREE_ROWS, N_SUBTREES = (1200, 2500), 2
STRENGTHS, SHARES = (10, 100, 1000), (0, 0.1, 0.5)


def write_trees(folder, wordnet, obo):
    """Each node has all its parents, and the first counts."""
    names, parents = {}, []
    for line in (line for part in ("noun", "verb") for line in (wordnet / f"data.{part}").open()):
        if not line.startswith(" "):
            offset, _, kind, _, lemma = line.split()[:5]
            names[kind + offset] = f"{lemma}.{kind}{offset}"
            found = re.findall(r" @i? (\d{8}) ", line.split(" | ")[0])
            parents += [(kind + offset, kind + each) for each in found]
    synsets = [(names[child], names[parent]) for child, parent in parents]
    terms = [
        (re.search(r"^id: (\S+)", term, re.M)[1], parent)
        for term in obo.read_text("utf8").split("\n\n")
        for parent in re.findall(r"^is_a: (HP:\d+)", term, re.M)
    ]
    for name, pairs in {"wordnet": synsets, "wnhyper": synsets, "hpo": terms}.items():
        table = pd.DataFrame(pairs, columns=["child", "parent"])
        table.to_csv(folder / f"{name}.tree.csv", index=False)


def shuffled(folder, name):
    """The given splits keep a training row of each class, so their parts are not alike."""
    paths = (next(folder.glob(f"{name}.{part}.csv*")) for part in ("train", "test"))
    table = pd.concat(pd.read_csv(path, keep_default_na=False) for path in paths)
    return table.sample(frac=1, random_state=0, ignore_index=True)


def back_off(folder, name):
    table = shuffled(folder, name)
    train, test = table[len(table) // 5 :], table[: len(table) // 5]
    model = manyclass.train(train, hierarchy=folder / f"{name}.tree.csv", n_jobs=1)
    tree, found = model._parts.head.tree, manyclass.evaluate(model, test)
    yield f"{len(model.classes_):,} classes, {tree.depth} levels, error {1 - found.accuracy:.1%}"
    paths, best = tree.paths(test.label.to_numpy(object)), model.predict(test)
    for limit in (0.01, 0.05, 0.2):
        nodes = model.predict_or_back_off(test, limit)
        given = np.not_equal(nodes, None)
        pairs = zip(np.flatnonzero(given), tree.paths(nodes[given]), strict=True)
        error = sum(paths[row][: len(path)] != path for row, path in pairs) / len(test)
        shares = f"best class {np.mean(nodes == best):.1%}, root {1 - given.mean():.1%}"
        yield f"limit {limit:.0%}: error {error:.1%}, {shares}"


def sharing(folder, name):
    """Logistic regression whose weights for a class are its own plus those of its ancestors.

    C and the ancestors' share of the prior are chosen on rows that are neither fitted nor tested.
    """
    for title, X, labels, hierarchy in subtrees(folder, name):
        y, part, above = coded(labels, hierarchy)
        X, results = X[:, X[part > 1].getnnz(axis=0) > 1].astype("f4"), {}
        for share in SHARES:
            mixing = sparse.vstack([sparse.eye(above.shape[1]), share**0.5 * above], "csr", "f4")
            for C, weights in path_of_fits(X[part > 1], y[part > 1], mixing):
                is_right = (X @ weights).argmax(axis=1) == y
                results[share, C] = is_right[part == 0].mean(), is_right[part == 1].mean()
        flat, shared = (
            cross_tested([found for key, found in results.items() if bool(key[0]) == is_shared])
            for is_shared in (False, True)
        )
        sizes = f"{above.shape[1]} classes, {np.sum(part < 2)} test rows"
        yield f"{title}: {sizes}; flat {flat:.1%}, with the tree {shared:.1%}"


def adding(folder, name):
    """The sparse hinge loss, with the scores of a fit to the ancestors added to its own."""
    for title, X, labels, hierarchy in subtrees(folder, name):
        y, part, above = coded(labels, hierarchy)
        options, fitted = {"loss": "sparse_hinge", "C": 1, "tol": 1e-2, "n_jobs": 1}, part > 1
        model = manyclass.LinearClassifier(**options).fit(X[fitted], y[fitted])
        nodes = manyclass.MultiLabelClassifier(**options).fit(X[fitted], above.T[y[fitted]] > 0)
        above = above[:, model.classes_].toarray()
        own, more = model.decision_function(X), nodes.decision_function(X) @ above
        results = [
            [np.mean(model.classes_[scores.argmax(axis=1)] == y, where=part == k) for k in (0, 1)]
            for added in (more, more / above.sum(axis=0).clip(1))
            for scores in (own + weight * added for weight in (0, 0.03, 0.1, 0.3, 1))
        ]
        yield f"{title}: flat {np.mean(results[0]):.1%}, with the tree {cross_tested(results):.1%}"


def coded(labels, hierarchy):
    """Class numbers, five parts of the rows, and which classes lie under each inner node."""
    classes, y = np.unique(labels, return_inverse=True)
    tree = Tree(hierarchy, classes)
    above = tree.are_under(tree.class_nodes, np.unique(tree.parents)[1:, None])
    return y, np.arange(len(y)) % 5, sparse.csr_matrix(above, dtype="f4")


def cross_tested(pairs):
    """The setting that is best on each of two parts is tested on the other."""
    first, second = np.transpose(pairs)
    return (second[first.argmax()] + first[second.argmax()]) / 2


def subtrees(folder, name):
    """Small enough for dense weights. Those with the most rows are taken."""
    table, hierarchy = shuffled(folder, name), read_hierarchy(folder / f"{name}.tree.csv")
    paths = hierarchy.paths(table.label.to_numpy(object))
    if max(map(len, paths)) == 2:  # Its subtrees are flat, so some rows of the whole stand in.
        rows = table[: SUBTREE_ROWS[1]]
        yield "all", tf_idf(rows), rows.label.to_numpy(object), hierarchy
        return
    counts = pd.Series([node for path in paths for node in path]).value_counts()
    is_free, n_found = np.ones(len(table), bool), 0
    for node in counts[counts.between(*SUBTREE_ROWS)].index:
        is_inside = np.array([node in path for path in paths])
        if n_found < N_SUBTREES and is_free[is_inside].all():
            is_free, n_found, rows = is_free & ~is_inside, n_found + 1, table[is_inside]
            yield node, tf_idf(rows), rows.label.to_numpy(object), hierarchy


def tf_idf(rows):
    return TfidfVectorizer(sublinear_tf=True).fit_transform(rows.text)


def path_of_fits(X, y, mixing):
    rows, shape = np.arange(len(y)), (X.shape[1], mixing.shape[0])

    def objective(flat, C):
        logs = special.log_softmax(X @ flat.reshape(shape) @ mixing, axis=1)
        slopes = np.exp(logs)
        slopes[rows, y] -= 1
        gradient = (X.T @ (slopes @ mixing.T)).ravel() + flat / C
        return flat @ flat / (2 * C) - logs[rows, y].sum(), gradient

    found = np.zeros(shape).ravel()
    for C in STRENGTHS:
        found = optimize.fmin_l_bfgs_b(objective, found, args=(C,), m=4, maxiter=25)[0]
        yield C, found.reshape(shape) @ mixing


def main() -> None:
    jobs = {"back-off": back_off, "sharing": sharing, "adding": adding}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["trees", *jobs])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.job == "trees":
        write_trees(arguments.folder, *map(Path, arguments.names))
        return
    for name in arguments.names:
        for line in jobs[arguments.job](arguments.folder, name):
            print(f"{name:10}{line}", flush=True)


if __name__ == "__main__":
    main()
