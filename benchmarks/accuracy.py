"""Test accuracy on jobs that need more than a tuned C, beside LightGBM, SVC and fastText.

    python benchmarks/accuracy.py FOLDER [JOB ...] [--only ENTRANT ...] [--encoder NAME]

FOLDER holds NAME.train.csv and NAME.test.csv for letter, banking77 and clinc150, hpo's as .csv.gz,
and mnist.npz. The Korean and Thai rows are translated messages under --locales, labelled by their
program, without their ASCII. Jobs with an encoder run only if --encoder names one.

manyclass trains on all rows, unless a variant says "holdout". The peers are not tuned: LightGBM has
its defaults, with a small penalty that keeps many classes from diverging; SVC has C=10; fastText
has 50 epochs at a rate of 0.5, with word pairs and character 3- to 5-grams. LightGBM and SVC get
standardised numbers, one-hot categories and tf-idf of words and pairs. Times cover the features and
the fit, after one small fit that loads the compiled code. The memory is the process's peak so far.
fastText is its own program, which Debian and conda-forge have; its time includes writing its files.
"""

import argparse
import gettext
import os
import re
import resource
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import manyclass

TEXTS = ("text", "title", "description", "note")


class Job(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    variants: dict[str, dict]  # Options of train, beside the default.
    peers: tuple[str, ...] = ("lightgbm", "svc", "fasttext")
    watched: tuple[str, ...] = ()  # Classes whose recall is given apart.


def read(args, name, suffix=".csv"):
    frames = (
        pd.read_csv(args.folder / f"{name}.{part}{suffix}", keep_default_na=False)
        for part in ("train", "test")
    )
    return [frame.rename(columns={name: "label"}) for frame in frames]


def encoded(args, described=()):
    """The variants with an encoder. Each of the classes ``described`` has its name for a text."""
    variants = {"encoder": {"encoder": args.encoder}}
    if len(described):
        variants["names"] = {"encoder": args.encoder, "label_texts": dict.fromkeys(described)}
    return variants if args.encoder else {}


def letter(args):
    auto = {"kernel": "auto"}
    variants = {"auto": auto, "auto, holdout": auto | {"all_rows": False}}
    return Job(*read(args, "letter"), variants, ("lightgbm", "svc"))


def mnist(args):
    """As arrays of pixels from 0 to 1, which nobody standardises."""
    found = np.load(args.folder / "mnist.npz")
    frames = [
        pd.DataFrame(found[f"X_{part}"] / np.float32(255)).assign(label=found[f"y_{part}"])
        for part in ("train", "test")
    ]
    return Job(*frames, {"auto": {"kernel": "auto"}}, ("lightgbm", "svc"))


def banking(args):
    return Job(*read(args, "banking77"), encoded(args))


def few_rows(args):
    train, test = read(args, "banking77")
    variants = {
        "holdout": {"all_rows": False},
        "pick_to_learn": {"all_rows": False, "certificate": "pick_to_learn"},
    }
    train = train.groupby("label").sample(5, random_state=args.seed)
    return Job(train, test, variants | encoded(args, train.label))


def names_only(args):
    """Ten classes have no rows, and every class is described by its name."""
    train, test = read(args, "banking77")
    labels = sorted(set(train.label))
    unseen = tuple(np.random.default_rng(args.seed).choice(labels, 10, replace=False).tolist())
    return Job(train[~train.label.isin(unseen)], test, encoded(args, labels), watched=unseen)


def hpo(args):
    return Job(*read(args, "hpo", ".csv.gz"), encoded(args), ("fasttext",))


def useless_columns(args):
    """Thirty rows a class, beside three numbers, three categories and a text, all random."""
    train, test = read(args, "clinc150")
    rng, words = np.random.default_rng(0), " ".join(read(args, "banking77")[0].text).split()

    def widened(frame):
        n = len(frame)
        numbers = {f"number{place}": rng.normal(size=n) for place in range(3)}
        kinds = {f"kind{k}": [f"v{v}" for v in rng.integers(k, size=n)] for k in (4, 12, 200)}
        notes = [" ".join(row) for row in rng.choice(words, (n, 6))]
        return frame.assign(**numbers, **kinds, note=notes)

    train = widened(train.groupby("label").sample(30, random_state=0))
    useless = [name for name in train if name not in ("text", "label")]
    return Job(train, widened(test), {"without them": {"ignore": useless}})


def two_texts(args, is_split=True):
    """3,000 rows of BANKING77, whose first four words are the title."""
    train, test = read(args, "banking77")

    def split(frame):
        words = frame.text.str.split()
        parts = {"title": words.str[:4].str.join(" "), "description": words.str[4:].str.join(" ")}
        return frame.drop(columns="text").assign(**parts) if is_split else frame

    return Job(split(train.sample(3000, random_state=0)), split(test), {})


def messages(args, language):
    rng, rows = np.random.default_rng(0), []
    for path in sorted((args.locales / language / "LC_MESSAGES").glob("*.mo")):
        with path.open("rb") as file:
            catalogue = gettext.GNUTranslations(file)._catalog
        texts = {" ".join(re.sub("[!-~]", " ", text).split()) for text in catalogue.values()}
        if len(texts := sorted(text for text in texts if len(text) > 5)) >= 60:
            rows += [(text, path.stem) for text in rng.permutation(texts)[:250].tolist()]
    frame = pd.DataFrame(rows, columns=["text", "label"]).drop_duplicates("text")
    frame = frame.sample(frac=1, random_state=0)
    peers = ("characters", "lightgbm", "svc", "fasttext")
    return Job(frame[::2], frame[1::2], {}, peers)


JOBS = {
    "letter": letter,
    "mnist": mnist,
    "banking77": banking,
    "five-rows": few_rows,
    "names-only": names_only,
    "hpo": hpo,
    "useless-columns": useless_columns,
    "two-texts": two_texts,
    "one-text": partial(two_texts, is_split=False),
    "korean": partial(messages, language="ko"),
    "thai": partial(messages, language="th"),
}


def is_array(X):
    return not isinstance(X.columns[0], str)


def ours(options, X, y):
    if is_array(X):
        kind = manyclass.KernelClassifier if options else manyclass.LinearClassifier
        return kind(**options).fit(X, y).predict
    return manyclass.train(X.assign(label=y), **{"all_rows": True, **options}).predict


def on_features(classifier, X, y):
    if is_array(X):
        return classifier.fit(X, y).predict
    numbers = list(X.select_dtypes("number"))
    words = partial(TfidfVectorizer, ngram_range=(1, 2), sublinear_tf=True)
    features = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [c for c in X if c not in (*numbers, *TEXTS)]),
        *[(words(), name) for name in X if name in TEXTS],
    )
    return make_pipeline(features, classifier).fit(X, y).predict


def lightgbm(X, y):
    from lightgbm import LGBMClassifier

    return on_features(LGBMClassifier(reg_lambda=1, verbose=-1), X, y)


def characters(X, y):
    """manyclass's tuned linear model on scikit-learn's character 1- to 3-grams."""
    runs = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    model = make_pipeline(runs, manyclass.LinearClassifier()).fit(X.text, y)
    return lambda new: model.predict(new.text)


def fasttext(X, y):
    def lines(frame):
        rows = frame[[name for name in frame if name in TEXTS]].to_numpy()
        return [" ".join(" ".join(row).lower().split()) + "\n" for row in rows]

    def program(words, given=None):
        command = ["fasttext", *words.split()]
        return subprocess.check_output(command, input=given, cwd=folder.name, encoding="utf8")

    def predict(new):
        found = program("predict model.bin -", "".join(lines(new))).split()
        return classes[[int(best.removeprefix("__label__")) for best in found]]

    classes, codes = np.unique(y, return_inverse=True)
    labelled = [f"__label__{code} {line}" for code, line in zip(codes, lines(X), strict=True)]
    folder = tempfile.TemporaryDirectory()  # It lasts as long as predict does.
    shuffled = np.random.default_rng(0).permutation(labelled)
    Path(folder.name, "rows.txt").write_text("".join(shuffled), "utf8")
    program(
        "supervised -input rows.txt -output model -epoch 50 -lr 0.5 -wordNgrams 2 -minn 3 -maxn 5 "
        f"-bucket 200000 -loss {'softmax' if len(classes) < 1000 else 'hs'} -thread 1 -verbose 0"
    )
    return predict


PEERS = {
    "lightgbm": lightgbm,
    "svc": lambda X, y: on_features(SVC(C=10), X, y),
    "fasttext": fasttext,
    "characters": characters,
}


def clocks():
    times = os.times()
    return np.array([times.elapsed, sum(times[:4])])  # With the time of fastText's process.


def run(name, job, only):
    variants = {"default": {}} | job.variants
    entrants = {each: partial(ours, options) for each, options in variants.items()}
    entrants |= {peer: PEERS[peer] for peer in job.peers}
    X, y = job.train.drop(columns="label"), job.train.label.to_numpy()
    is_watched = job.test.label.isin(job.watched).to_numpy()
    for entrant in [each for each in entrants if not only or each in only]:
        began = clocks()
        predict = entrants[entrant](X, y)
        wall, cpu = clocks() - began
        right = predict(job.test.drop(columns="label")) == job.test.label.to_numpy()
        apart = f"; {right[is_watched].mean():.1%} without rows" if job.watched else ""
        figures = f"{right[~is_watched].mean():.1%}{apart} | {wall:.1f} | {cpu:.1f}"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"| {name} | {entrant} | {figures} | {peak:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Of {', '.join(JOBS)}.")
    parser.add_argument("--only", nargs="+", help="Variants such as default or auto, and peers.")
    parser.add_argument("--encoder", help="Such as Xenova/all-MiniLM-L6-v2.")
    parser.add_argument("--seed", type=int, default=0, help="Of five-rows' and names-only's draw.")
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"))
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    small = read(args, "letter")[0][:1500]
    manyclass.train(small, kernel="auto")
    print("| Job | Entrant | Accuracy | Seconds | CPU seconds | GB |\n|---|---|---|---|---|---|")
    for name in args.jobs or JOBS:
        run(name, JOBS[name](args), args.only)


if __name__ == "__main__":
    main()
