"""Give damaged input to our own parsers. Each must read it, or refuse it with a clear error.

    texts       LIBSVM, fastText, lines of text, JSON rows, ARFF
    tables      delimited text, numbers and dates, label cells, and the files beside the rows
    models      model files, LIBLINEAR's models, certificates, a monitor's state
    requests    the server's request bodies, in this process
    checkpoints a fit's saved progress, with dense or sparse weights, which the fit then resumes

Run it as "python -m scripts.fuzz TARGET", on Linux. Any other exception is a fault, and so is too
much time or memory. Each input follows from its number: --first N --count 1 repeats one.
"""

import argparse
import faulthandler
import itertools
import json
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.datasets import make_blobs

import manyclass
from manyclass import DataFile, InputError, exchange
from manyclass._cli import summaries
from manyclass._exchange.liblinear_writer import NAMES_MARK
from manyclass._readers import decoding, libsvm
from manyclass._readers.several_labels import Labelling
from manyclass._server.service import RequestOptions, Service
from manyclass._store.container import read_container, write_container
from manyclass._workflows.description import describe
from manyclass._workflows.model_files import load_parts
from manyclass._workflows.train.hierarchies import check_fit, read_hierarchy
from manyclass._workflows.train.loading import Roles, fit_encoder, load_labelled
from manyclass._workflows.train.side_information import read_label_texts
from tests.interface.kept_models import FOLDER, RECIPES, rows

MOST_BYTES = 3 * 2**30  # Beyond what the imports have mapped.
MOST_SECONDS = 10  # Of the processor, for one input.

WORD = re.compile(r"""[^\0\t\n\r,;"'\[\]{}]+""")
PIECES = [
    *"\0\t\n\r\x0b\x1c \"#$%&'()*+,-./:;<=>?@[\\]_{|}019eEa\xa0\xe9\u0130\u0663\xb2\u2028\ufeff",
    *("qid:", "cost:", "__label__", "@data\n", "```", "sep=;\n", "\\'", '\\"', "\\ud800", " > "),
    *("nan", "inf", "1e999", "1e308", "-0", "9" * 25, "2147483645", "199999", "null", "NA", "[]"),
    *("1,234", "1.234,5", "100 ", "1/2/2024", "0000-00-00", "9999-12-31 23:59", "12:30", "東京"),
]
VALUES = [
    *(None, True, False, -1, 0, 1, 2, 2**31, 2**63, 10**30, 10**400, 0.5, 1e-320, 1e308, -1e308),
    *("", "x", "0.5", "ant", [], [[]], ["x"], [0, 1], [None], {}, {"a": {}}),
    *({"$type": "float", "value": "nan"}, {"$type": "float", "value": "inf"}),
]
ARRAYS = [
    *(lambda a: a[:0], lambda a: a[1:], lambda a: a[::-1], lambda a: a[None], lambda a: a.T),
    *(np.zeros_like, np.ones_like, lambda a: a - 1, lambda a: a != 0, lambda a: a * 100),
    *(lambda a, kind=kind: a.astype(kind) for kind in ("f2", "f8", "i1", "i8", "u8")),
    *(lambda a, x=x: np.full(a.shape, x) for x in (np.nan, np.inf, 1e308, -(2**40), 2**40)),
]
TEXTS = [
    "4 4 3\n0,1 qid:1 1:0.5 3:1e2 # c\n1 2:1\n 0:2 1:1\n2, 0 1:1\n",
    "1 1:0.5 4:2\n2 cost:2 2:1\n1 3:-1\n0 1:1\n",
    "__label__ant honey purr\n__label__bee __label__cat spy, tiny\n__label__ant one\n",
    "__label__a, one two\n__label__b, three four\n",
    "ant the first of the texts\nbee and here is one more\n",
    '{"note": "a b", "v": [1, 2], "o": {"x": 1}, "label": ["a", "b"]}\n{"v": null, "label": "c"}\n',
    '[{"v": {"type": 0, "size": 3, "indices": [1], "values": [2]}, "label": 1},\n{"label": 2}]',
    '{"columns": ["a", "label"], "data": [[1.5, "x"], [2, "y"]]}',
    '{"a": {"0": 1, "1": 2}, "label": {"0": "x", "1": "y"}}',
    "@relation r\n@attribute a real\n@attribute d date 'yyyy-MM-dd'\n@attribute s string\n"
    "@attribute 'b' {x,'y z'}\n@data\n1,2024-01-02,'u v',x\n{0 2, 3 'y z'}\n",
]
TABLES = [
    "".join((FOLDER / "new.csv").read_text("utf8").splitlines(keepends=True)[:6]),
    "Title\n\na;b;c;d;label\n1,5;5%;2024-01-02;$3;x\n2;6%;13/01/2024;(4 $);y\n1.234,5;;;$1k;x\n",
    "t,span,v,label\n12:30 pm,1h30m,[1 2.5],1.0\n2024-01-02T03:04Z,2 kg,[3 4],1\n,,,2\n",
    '"a" "b"\n"1" 2.5 "x"\n"2" 4 "y"\n',
    "1\t2.5\t\ta\n3\t4\tb\n5\t6\ta\n",
    "a\tb\tc\ncontinuous\tstring\tdiscrete\n\tmeta\tclass\n1\tu\tx\n2\tv\ty\n",
    'note,label\n"a ""b""\nc",animal > ant\n"d, e",animal > bee\n',
    "a,b,c,d,tag_ant,tag_red\n1,2,3,4,0,1\n4,3,2,1,1,1\n0,0,1,1,1,0\n",
    *(
        f'a,b,c,d,label\n1,2,3,4,"{first}"\n4,3,2,1,"{second}"\n0,0,1,1,\n'
        for first, second in (
            ("ant|red", "bee; blue, cat"),
            ("['ant', 'r\\u00e9d']", "[np.str_('bee'), np.int64(1)]"),
            ("<ant><red>", '{bee,""a b""}'),
            ("[0 1 1]", "[1. 0. 0.]"),
        )
    ),
]
BESIDE = [
    "child,parent\nant,insect\nbee,insect\ninsect,animal\ncat,animal\nanimal,\n",
    "1\t3.0\n2\t3.0\n3\t\n",
    '{"child": "ant", "parent": "insect"}\n{"child": "bee", "parent": null}\n',
    'label,text\nant,a small insect\nbee,"it makes honey, and stings"\ncat,\n',
    ",0\n0,ant\n1,bee\n2,ant\n",
]
LIBLINEAR = "solver_type L2R_LR\nnr_class 2\nlabel 0 1\nnr_feature 2\nbias 1\nw\n1 \n-2 \n.5 \n"
LIBLINEAR += NAMES_MARK + '{"labels": ["a", "b"], "columns": null}\n'
SETTINGS = {
    "format": ["csv", "libsvm", "json", "arff", "fasttext", "label_first", "text"],
    "separator": [",", "tab", "space", "\xe9", "\\"],
    "quote": ["'", "none"],
    "header": [True, False],
    "skip_rows": [1, 3],
    "encoding": ["utf-16", "shift_jis"],
    "decimal": [",", "."],
    "date_order": ["dmy", "ymd"],
    "missing": ["1", "nan"],
    "keep_label": ["first", "last"],
}
OPTIONS = [*RequestOptions.__dataclass_fields__, "against"]


def damaged_text(rng, text):
    """A long run of one piece shows up work that grows faster than the input."""
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        at, other = rng.randint(0, len(text)), rng.randint(0, len(text))
        piece = rng.choice([rng.choice(PIECES), text[other : other + rng.randint(0, 20)]])
        end = at + rng.choice([0, 0, 0, 1, 1, 3, 20, len(text)])
        if rng.random() < 0.5 and (word := WORD.search(text, at)):  # The layout stays whole.
            (at, end), piece = word.span(), "".join(WORD.findall(piece))
        if rng.random() < 0.03:
            piece *= rng.choice([30, 100, 1000, 50_000]) // max(len(piece), 1)
        text = text[:at] + piece + text[end:]
    return text


def damaged_bytes(rng, text):
    encoding = rng.choices(["utf-8", "cp1252", "utf-16", "utf-16-be"], [40, 1, 1, 1])[0]
    return damaged_text(rng, text).encode(encoding, "replace")


def damaged_value(rng, value):
    """A copy of a JSON value, changed at one place."""
    if isinstance(value, dict | list) and value and rng.random() < 0.95:
        copy = value.copy()
        keys = list(value) if isinstance(value, dict) else range(len(value))
        (key,) = rng.choices(keys, [5 if isinstance(value[k], dict) else 1 for k in keys])
        if rng.random() < 0.04:
            del copy[key]
        else:
            copy[key] = damaged_value(rng, value[key])
        return copy
    if isinstance(value, str | int | float) and rng.random() < 0.5:
        is_text = isinstance(value, str)
        return damaged_text(rng, value) if is_text else value + rng.choice([-1, 1, 1000])
    return rng.choice(VALUES)


@cache
def kept(name):
    """A kept model's path, and new rows for it."""
    return FOLDER / f"{name}.safetensors", rows(RECIPES[name][0], "new")[0]


@cache
def model(name):
    return manyclass.load(kept(name)[0], as_model=True)


def read_rows(rng, path, seeds, names):
    """For training, or for one of these models."""
    seed = rng.choice(seeds)
    seed += "".join(seed.splitlines(keepends=True)[-2:]) * rng.choice([0, 0, 1, 20])
    path.write_bytes(damaged_bytes(rng, seed))
    decoding.BLOCK_BYTES = rng.choice([32, 2**20]) if path.stat().st_size < 2000 else 2**20
    libsvm._UNCOMPILED_BLOCKS = rng.choice([0, 2])
    file = DataFile(path, **{k: rng.choice(v) for k, v in SETTINGS.items() if rng.random() < 0.04})
    if rng.random() < 0.3:
        chosen = model(rng.choice(names))
        return chosen.predict(file) if rng.random() < 0.5 else manyclass.evaluate(chosen, file)
    found = load_labelled(file, Labelling(multi_label=rng.choice([None, None, True, False])))
    return fit_encoder(found.batch, found.batch, Roles(), 2).encode(found.batch)


def texts(rng, path):
    read_rows(rng, path, TEXTS, ["libsvm", "text", "sparse_text", "tagged"])


def tables(rng, path):
    if rng.random() < 0.75:
        read_rows(rng, path, TABLES, ["table", "text", "tagged", "paths", "notation", "linear"])
        return
    path.write_bytes(damaged_bytes(rng, rng.choice(BESIDE)))
    if (choice := rng.random()) < 0.5:
        check_fit(read_hierarchy(path), np.array(["1", "ant", "bee", "cat"], object))
    elif choice < 0.8:
        read_label_texts(path)
    else:
        (data := path.with_name("rows")).write_text("a,b\n1,2\n3,4\n5,6\n")
        load_labelled(DataFile(data, label_file=path), None)


def model_file(rng, path):
    """Mostly under a right checksum, which would else stop everything at the door."""
    source, X = kept(rng.choice(list(RECIPES)))
    manifest, arrays = read_container(source)
    if (choice := rng.random()) < 0.1:
        content = source.read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        header = content[8:end].replace(b'"U8"', rng.choice([b'"U8"', b'"I8"', b'"F8_E4M3"']), 1)
        header = damaged_json(rng, header.decode()) if rng.random() < 0.9 else header
        path.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
    elif choice < 0.4:
        name = rng.choice(sorted(arrays))
        write_container(path, manifest, arrays | {name: rng.choice(ARRAYS)(arrays[name])}, 2)
    else:
        part = rng.choice(sorted(manifest.keys() - {"written_by"}))
        write_container(path, manifest | {part: damaged_value(rng, manifest[part])}, arrays, 2)
    summaries.laid_out(summaries.inspection(describe(load_parts(path))))
    manyclass.load(path)
    loaded = manyclass.load(path, as_model=True)  # An estimator has scikit-learn's own errors.
    loaded.predict(X)
    if loaded.certificate_:
        str(loaded.restate(delta=0.1))
        loaded.predict_set(X, 0.8)


@cache
def first_state():
    with tempfile.TemporaryDirectory() as folder:
        manyclass.monitor(model("tagged"), kept("tagged")[1][:20], state=Path(folder, "state"))
        return Path(folder, "state").read_text()


def damaged_json(rng, text):
    if rng.random() < 0.2:
        return damaged_bytes(rng, text)
    return json.dumps(damaged_value(rng, json.loads(text))).encode()


def models(rng, path):
    if (choice := rng.random()) < 0.7:
        model_file(rng, path)
    elif choice < 0.85:
        path.write_bytes(damaged_json(rng, first_state()))
        found = manyclass.monitor(model("tagged"), kept("tagged")[1][20:], state=path)
        json.dumps(found.to_dict(), allow_nan=False)
    elif choice < 0.95:
        path.write_bytes(damaged_bytes(rng, LIBLINEAR))
        exchange.read_liblinear(path)
    else:
        path.write_bytes(damaged_json(rng, model("table").certificate_.to_json()))
        manyclass.Certificate.from_json(path.read_bytes()).to_json()


@cache
def served(name):
    path, X = kept(name)
    X = pd.read_csv(X) if isinstance(X, Path) else X
    orient = "values" if isinstance(X, np.ndarray) else "records"
    instances = json.loads(pd.DataFrame(X)[:3].to_json(orient=orient))
    return Service(load_parts(path), RequestOptions()), instances


def requests(rng, path):
    names = ["table", "text", "sparse_text", "encoded_text", "vectors", "notation", "tagged"]
    service, instances = served(rng.choice([*names, "paths", "certified", "kernel", "multi_label"]))
    instances = instances[: rng.randint(1, 3)]
    if isinstance(instances[0], dict) and rng.random() < 0.3:
        values = [[v for k, v in each.items() if k != "label"] for each in instances]
        instances = rng.choice([values, [" ".join(map(str, each)) for each in values]])
    options = {
        name: rng.choice([0.1, 0.5, 0.9, 2, True, "aps", "id", rng.choice(VALUES)])
        for name in rng.sample(OPTIONS, rng.choice([0, 0, 0, 1, 1, 2]))
    }
    query = {name: str(value) for name, value in options.items()} if rng.random() < 0.3 else {}
    body = json.dumps({"instances": instances} | ({"parameters": options} if options else {}))
    path.write_bytes(body.encode() if options and rng.random() < 0.7 else damaged_json(rng, body))
    is_explained = options.keys() <= {"top", "against"} and rng.random() < 0.4
    answer = service.explain if is_explained else service.predict
    json.loads(answer(path.read_bytes(), query))


def resumed(loss, path):
    X, y = make_blobs(40, 3, centers=3, cluster_std=4, random_state=0)
    options = {"loss": loss, "checkpoint": path, "resume": True, "max_iter": 20, "n_jobs": 1}
    return manyclass.LinearClassifier(**options).fit(X, y)


@cache
def saved_progress(loss):
    with tempfile.TemporaryDirectory() as folder:
        resumed(loss, path := Path(folder, "progress"))
        return path.read_bytes()


def checkpoints(rng, path):
    """Damage as a disk or a cut-off copy does it, under the archive's old checksums."""
    content = bytearray(saved_progress(loss := rng.choice(["logistic", "sparse_hinge"])))
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randint(0, len(content)), rng.choice([1, 1, 1, 1, 4, 64, len(content)])
        piece = rng.choice([rng.randbytes(length), bytes(length), b"\xff" * length, b""])
        content[at : at + length] = piece
    path.write_bytes(content)
    resumed(loss, path)


TARGETS = {target.__name__: target for target in (texts, tables, models, requests, checkpoints)}


class TooSlow(BaseException):
    """No handler of the product's may catch it."""


def interrupt(*_):
    raise TooSlow


def outcome(target, number, path):
    """One of "read" and "refused", or the kind of fault and our line that it came from."""
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    faulthandler.dump_traceback_later(30 * MOST_SECONDS, exit=True)  # Compiled code hears no timer.
    try:
        target(random.Random(number), path)
    except InputError:
        return "refused"
    except (Exception, TooSlow) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "/manyclass/_" in frame.filename] or frames
        if isinstance(error, MemoryError) and ours[-1].line.startswith("raise"):
            return "refused"  # Before the memory was asked for.
        return f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}\n{error!s:.200}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "read"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=10, help="of the processor's time")
    parser.add_argument("--first", type=int, default=0, help="the number of the first input")
    parser.add_argument("--count", type=int, help="stop after so many inputs")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that show a fault")
    given = parser.parse_args()

    libsvm._UNCOMPILED_BLOCKS = 0
    load_labelled(FOLDER / "new.svm", None)  # The scanner is compiled before any clock starts.
    if given.target == "checkpoints":
        saved_progress("logistic"), saved_progress("sparse_hinge")  # So are the solvers.
    limit = psutil.Process().memory_info().vms + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    signal.signal(signal.SIGPROF, interrupt)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    faulthandler.enable()
    warnings.simplefilter("ignore")

    counts, start = Counter(), time.process_time()
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        for number in itertools.islice(itertools.count(given.first), given.count):
            found = outcome(TARGETS[given.target], number, path := Path(folder, "input"))
            kind, _, message = found.partition("\n")
            if kind not in ("read", "refused", *counts):
                print(f"input {number}: {kind}: {message}", flush=True)
                if given.keep:
                    shutil.copy(path, given.keep / f"{given.target}-{number}")
            counts[kind] += 1
            if time.process_time() - start > 60 * given.minutes:
                break
    n_faults = counts.total() - counts["read"] - counts["refused"]
    print(
        f"{given.target}: {counts.total():,} inputs in {(time.process_time() - start) / 60:.1f} "
        f"minutes: {counts['read']:,} read, {counts['refused']:,} refused, {n_faults:,} faults"
    )
    return int(n_faults > 0)


if __name__ == "__main__":
    sys.exit(main())
