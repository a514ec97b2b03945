"""Install manyclass as users do, each time into a fresh environment, and run the main job there.

It checks the last commit, not the working tree, and needs the network and uv (pip install uv).

    wheel, sdist, git    from that source, without extras; each missing extra must be named
    wheel+all, ...       the same with all extras, and one use of each
    wheel+dask, ...      the wheel with each extra alone, and one use of it
    serving              the small install of docs/serving.md: its size, and a server's answers
    lowest               every dependency at its lowest declared version, and some of the tests
    newest               on --newest-python, with the newest dependencies, and the same tests
"""

import argparse
import csv
import http.client
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BARE = ("wheel", "sdist", "git")
TESTED = ("lowest", "newest")
QUICK = ("wheel", "git+all", "serving")
MOST_SERVING_BYTES = 150e6

USES_OF_EXTRAS = {
    "dask": "train letter.test.csv -o dask.model -C 1 --workers 1",
    "encoder": "train texts.csv -o texts.model -C 1 --encoder Xenova/all-MiniLM-L6-v2",
    "excel": "predict letter.model book.xlsx",
    "onnx": "export letter.model -o letter.onnx",
    "plot": "bounds letter.model letter.test.csv --draws 2 --plot bounds.png",
    "serve": "serve letter.model",
}

ALONE = tuple(f"wheel+{extra}" for extra in USES_OF_EXTRAS)
CASES = (*BARE, *(f"{source}+all" for source in BARE), *ALONE, "serving", *TESTED)

# The tests that lean hardest on the dependencies' own interfaces, and what they import.
TESTS = (
    "tests/certificates/test_certified_classifier.py",
    "tests/cli/test_arguments.py",
    "tests/cli/test_commands.py",
    "tests/cli/test_help.py",
    "tests/cluster/test_predicting.py",
    "tests/estimator/test_inputs.py",
    "tests/estimator/test_scikit_learn.py",
    "tests/files/test_features.py",
    "tests/files/test_formats.py",
    "tests/files/test_model_file.py",
    "tests/files/test_predictions.py",
    "tests/files/test_readers.py",
    "tests/files/test_validation_rows.py",
    "tests/kernels/test_simd.py",
    "tests/kernels/test_tiles.py",
    "tests/system/test_blas_threads.py",
    "tests/system/test_leftovers.py",
    "tests/reference/test_optima.py",
    "tests/report/test_page.py",
    "tests/runtime/test_values.py",
    "tests/server/test_serve.py",
    "tests/solvers/test_threads.py",
)
TEST_TOOLS = ("hypothesis", "openpyxl", "pandas", "polars", "pytest")

WRITE_WORKBOOK = """
import csv, itertools, openpyxl
book = openpyxl.Workbook()
for row in itertools.islice(csv.reader(open("examples/letter.test.csv")), 20):
    book.active.append(row)
book.save("dist/book.xlsx")
"""


class Failure(Exception):
    pass


def require(holds, complaint):
    if not holds:
        raise Failure(complaint)


def apart():
    """An environment in which nothing of the checkout is importable."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}


def run(*words, cwd, code=0):
    done = subprocess.run(words, cwd=cwd, env=apart(), capture_output=True, text=True)
    outcome = f"exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    require(done.returncode == code, f"{' '.join(map(str, words))}\n{outcome}")
    return done


def build(source):
    """The sdist and the wheel must hold the committed files, and nothing that lies about."""
    run("git", "clone", ROOT, source, cwd=ROOT)
    committed = set(run("git", "ls-files", cwd=source).stdout.splitlines())
    for stray in ("notes.txt", "examples/letter.model", "src/manyclass/__pycache__/old.pyc"):
        (source / stray).parent.mkdir(exist_ok=True)
        (source / stray).touch()
    run("uv", "build", cwd=source)  # It makes the wheel from the sdist.

    with tarfile.open(next(source.glob("dist/*.tar.gz"))) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()} - {"PKG-INFO"}
    wanted = {name for name in committed if not name.startswith(".ci/")}
    require(held == wanted, f"The sdist lacks {wanted - held}, and has {held - wanted}.")
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        held = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    wanted = {name for name in committed if name.startswith("src/")}
    require(held == wanted, f"The wheel lacks {wanted - held}, and has {held - wanted}.")
    project = tomllib.loads((source / "pyproject.toml").read_text("utf8"))["project"]
    extras = project["optional-dependencies"].keys() - {"all", "bench", "dev"}
    require(extras == USES_OF_EXTRAS.keys(), f"USES_OF_EXTRAS must have a use of each of {extras}.")
    run("uvx", "--with", "openpyxl", "python", "-c", WRITE_WORKBOOK, cwd=source)


def requirements(case, source):
    kind, _, extra = case.partition("+")
    built = next(source.glob("dist/*.tar.gz" if kind == "sdist" else "dist/*.whl"))
    url = f"git+{source.as_uri()}" if kind == "git" else built.as_uri()
    if case not in TESTED:
        return [f"manyclass{extra and f'[{extra}]'} @ {url}"]
    project = tomllib.loads((source / "pyproject.toml").read_text("utf8"))["project"]
    extras = project["optional-dependencies"]
    others = [each for each in extras["dev"] if re.split("[>[]", each)[0] in TEST_TOOLS]
    if case == "lowest":
        others += project["dependencies"] + [each for e in USES_OF_EXTRAS for each in extras[e]]
        others = [each.replace(">=", "==") for each in others]
    return [f"manyclass[all] @ {url}", *others]


def main_job(manyclass):
    require("train" in manyclass("--help").stdout, "The help lists no commands.")
    trained = json.loads(manyclass("train letter.train.csv -o letter.model --json").stdout)
    require(0.2 < trained["certificate"]["upper"] < 0.27, trained["certificate"]["sentence"])
    lines = manyclass("predict letter.model letter.test.csv --top 5").stdout.splitlines()
    require(len(lines) == 4001, f"There are {len(lines)} lines of predictions.")
    manyclass("certify letter.model letter.test.csv --max-error 0.27")
    manyclass("report letter.model letter.test.csv -o report.html")


def check(case, source, folder, python, with_tests):
    folder.mkdir()
    for path in (*source.glob("examples/letter.*.csv"), source / "dist" / "book.xlsx"):
        shutil.copy(path, folder)
    texts = [
        f"I would like {n} {kind} please,{kind}\n" for n in range(30) for kind in ("teas", "buns")
    ]
    (folder / "texts.csv").write_text("".join(["text,label\n", *texts]), "utf8")
    run("uv", "venv", "--python", python, "env", cwd=folder)
    programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    no_compiler = ["--only-binary", ":all:"]
    no_compiler += ["--no-binary", "manyclass"] if case.startswith(("sdist", "git")) else []
    install = ("uv", "pip", "install", "--python", programs / "python", *no_compiler)
    run(*install, *requirements(case, source), cwd=folder)

    def manyclass(line, code=0):
        done = run(programs / "manyclass", *line.split(), cwd=folder, code=code)
        require(not re.search("Traceback|Warning", done.stderr), f"{line}\n{done.stderr}")
        return done

    main_job(manyclass)
    version = run(programs / "python", "-c", "import sys; print(sys.version_info[1])", cwd=folder)
    is_encoder_left_out = case not in ALONE and int(version.stdout) >= 15  # See pyproject.toml.
    for extra in [case.partition("+")[2]] if case in ALONE else USES_OF_EXTRAS:
        if case in BARE or (extra == "encoder" and is_encoder_left_out):
            message = manyclass(USES_OF_EXTRAS[extra], code=1).stderr
            require(f"[{extra}]" in message, f"{extra} is not named: {message}")
        elif extra == "serve":  # It runs until it is stopped.
            found = served(programs / "manyclass", folder / "letter.model", [], [[1] * 16])
            require(found[0]["prediction"].isalpha(), f"The server answers {found}.")
        else:
            manyclass(USES_OF_EXTRAS[extra])
    if with_tests and case in TESTED:
        # One dependency's old version may use what another's new one deprecates.
        excused = ["-Wignore::DeprecationWarning"] if case == "lowest" else []
        excused += ["-Wignore:It looks like `register_random`"]  # Hypothesis, of itself, on 3.15.
        run(programs / "python", "-m", "pytest", "-q", "--tb=short", *excused, *TESTS, cwd=source)


def check_serving(source, folder):
    """With pip and the manual's own lines. The models are kept ones, since it cannot train."""
    run(sys.executable, "-m", "venv", folder, cwd=source)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    for line in re.findall(r"^pip (.*)", (source / "docs/serving.md").read_text("utf8"), re.M):
        run(programs / "python", "-m", "pip", *shlex.split(line), cwd=source)
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    size = sum(path.stat().st_size for path in files)
    print(f"serving: {size / 1e6:.0f} MB, pip included", flush=True)
    require(size < MOST_SERVING_BYTES, "That is too large.")

    models = source / "tests/interface/models"
    for path in sorted(models.glob("*.safetensors")):
        run(programs / "manyclass", "inspect", path, cwd=folder)
    with (models / "new.csv").open(encoding="utf8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for name in ("table", "text", "compressed_text"):
        flags = [
            "--top",
            "2",
            *["--coverage", "0.5", "--delta", "0.3"] * (name != "compressed_text"),
        ]
        found = served(programs / "manyclass", models / f"{name}.safetensors", flags, rows)
        recorded = json.loads((models / f"{name}.json").read_text("utf8"))["labels"]
        require([row["prediction"] for row in found] == recorded, f"{name} answers {found}.")


def served(program, model, flags, rows):
    command = [program, "serve", model, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=apart()) as server:
        try:
            port = re.search(r":(\d+)/v1/", line := server.stderr.readline())
            require(port, line if port else line + server.stderr.read())
            with closing(http.client.HTTPConnection("127.0.0.1", int(port[1]))) as connection:
                connection.request(
                    "POST", "/v1/models/model:predict", json.dumps({"instances": rows})
                )
                answer = (response := connection.getresponse()).read()
        finally:
            server.terminate()
    require(response.status == 200, answer.decode())
    return json.loads(answer)["predictions"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, all of them")
    parser.add_argument("--quick", action="store_true", help=f"no tests, and by default {QUICK}")
    parser.add_argument("--oldest-python", default="3.11", help="a version or a path, for lowest")
    parser.add_argument("--newest-python", default=sys.executable, help="the same, for newest")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it there")
    given = parser.parse_args()
    if strange := set(given.cases) - set(CASES):
        parser.error(f"there is no case {strange.pop()}")
    if not shutil.which("uv"):
        parser.error("uv is not on the path: pip install uv")
    pythons = {"lowest": given.oldest_python, "newest": given.newest_python}

    with tempfile.TemporaryDirectory() as temporary:
        work, n_failed = given.keep.resolve() if given.keep else Path(temporary), 0
        os.environ["NUMBA_CACHE_DIR"] = str(work / "kernels")  # The first case starts cold.
        build(source := work / "source")
        print("contents: passed", flush=True)
        for case in given.cases or (QUICK if given.quick else CASES):
            try:
                if case == "serving":
                    check_serving(source, work / case)
                else:
                    python = pythons.get(case, sys.executable)
                    check(case, source, work / case, python, not given.quick)
                print(f"{case}: passed", flush=True)
            except Failure as failure:
                n_failed += 1
                print(f"{case}: FAILED\n{failure}", flush=True)
    return 1 if n_failed else 0


if __name__ == "__main__":
    sys.exit(main())
