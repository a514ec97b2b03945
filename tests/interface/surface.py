"""The public interface, one fact a line, as ``surface.txt`` records it.

    python -m tests.interface.surface

records what was added. It removes no line, since what was released must keep working.
"""

import dataclasses
import inspect
import json
import re
import tempfile
from pathlib import Path

import pandas as pd
import typer
from typer.testing import CliRunner

import manyclass
from manyclass._certificates.conformal.scores import SCORES
from manyclass._certificates.request import METHODS
from manyclass._cli.app import app
from manyclass._features.kernels import KERNELS
from manyclass._losses import LOSS_NAMES
from manyclass._losses.scalar import BASES
from manyclass._norms import NORMS
from manyclass._readers.data_file import FORMATS
from manyclass._selection.aims import AIMS
from manyclass._selection.grid import RULES
from manyclass._server.service import RequestOptions, Service
from manyclass._solvers import SOLVERS
from manyclass._workflows.model_files import load_parts
from tests.interface.kept_models import FOLDER, rows

RECORD = Path(__file__).with_name("surface.txt")
MODULES = [manyclass, manyclass.bounds, manyclass.complexity, manyclass.exchange]
# Users are given these, and do not construct them.
RESULTS = ["Bound", "BoundTable", "Certificate", "Estimate", "Evaluation", "LabelSets", "Model"]
RESULTS += ["Audit", "BackOff", "Comparison", "Explanation", "Monitoring", "MultiLabelEvaluation"]
RESULTS += ["InputError", "ModelFileError", "Rate"]
CHOICES = {
    "aim": AIMS,
    "base": BASES,
    "format": FORMATS,
    "kernel": KERNELS,
    "loss": LOSS_NAMES,
    "method": METHODS,
    "norm": NORMS,
    "score": SCORES,
    "select": RULES,
    "solver": SOLVERS,
}
# What lies under these keys explains a result, or is recorded in another place.
OPAQUE = {"terms", "details", "delta_spent", "settings", "versions", "parameters"}
OPAQUE |= {"top5_certificate", "other_certificates", "tightest", "skipped"}


def public_objects():
    for module in MODULES:
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def arguments(owner, function):
    """Those that may be given by position have its number."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, 1):
        stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f"={shown(parameter.default)}"
        position = f" #{place}" if parameter.kind < parameter.VAR_POSITIONAL else ""
        yield f"{owner}({stars}{parameter.name}{default}){position}"


def signature(function):
    """As the reference page writes it: without types."""
    found = inspect.signature(function)
    bare = [parameter.replace(annotation=found.empty) for parameter in found.parameters.values()]
    return str(inspect.Signature(bare)).replace("'", '"')


def shown(default):
    if isinstance(default, tuple):
        return f"({', '.join(map(shown, default))})"
    if isinstance(default, float):
        return f"{default:g}"
    return getattr(default, "__name__", None) or repr(default)


def members(kind):
    """Its own public methods and attributes, without those that another library gives it."""
    own = [vars(base) for base in kind.__mro__ if base.__module__.startswith("manyclass")]
    names = {name for space in own for name in space}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name))


def python_facts():
    for owner, value in public_objects():
        yield owner
        if callable(value) and value.__name__ not in RESULTS:
            yield from arguments(owner, value)
        for name in members(value) if inspect.isclass(value) else ():
            yield f"{owner}.{name}"
            if inspect.isroutine(member := getattr(value, name, None)):
                yield from arguments(f"{owner}.{name}", member)
    for name, values in CHOICES.items():
        yield from (f"choice {name}={value}" for value in values)


def fitted_facts():
    X, y = rows("float32 frame", "train")
    linear, search = manyclass.LinearClassifier(), manyclass.NormSearch(p=[2], radius=[1])
    certified = manyclass.CertifiedClassifier(manyclass.LinearClassifier(C=1), random_state=0)
    fitted = [linear, manyclass.KernelClassifier(C=1), search, certified]
    search.set_params(select="validation")
    for each in [*(model.fit(X, y) for model in fitted), certified.predict_set(X, 0.5)]:
        names = [name for name in vars(each) if not name.startswith("_")]
        yield from (
            f"manyclass.{type(each).__name__}.{name}" for name in names if is_kept(each, name)
        )
    yield from keys("manyclass.LinearClassifier.path_", linear.path_)
    yield from keys("manyclass.NormSearch.results_", search.results_)
    yield from keys("manyclass.NormSearch.best_params_", search.best_params_)
    sample, ball = manyclass.bounds.summarise(X, 2), manyclass.bounds.Ball(1)
    bracket = manyclass.bounds.worst_case_complexity(sample, ball)
    yield from keys("manyclass.bounds.worst_case_complexity()", bracket._asdict())


def is_kept(value, name):
    """An estimator's parameters are recorded as its arguments."""
    return not (hasattr(value, "get_params") and name in value.get_params())


def keys(owner, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(owner, item)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{owner}[{key}]"
        if key not in OPAQUE:
            yield from keys(f"{owner}[{key}]", item)


def command_facts():
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        yield (owner := f"$ manyclass {name}".strip())
        place = 0
        for option in command.params:
            if option.param_type_name == "argument":
                yield f"{owner} {option.metavar} #{(place := place + 1)}"
                continue
            is_bare = option.is_flag or option.count
            value = "" if is_bare else " VALUE..." if option.multiple else " VALUE"
            default = "required" if option.required else shown(option.default)
            for flag in [*option.opts, *option.secondary_opts]:
                yield f"{owner} {flag}{value} ({default})"


def run(command, *words):
    result = CliRunner().invoke(app, [command, *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def output_facts():
    model, trained_on, new = (FOLDER / n for n in ("libsvm.safetensors", "train.svm", "new.svm"))
    kinds = ["linear", "column_mapped", "pruned", "kernel", "search_winner", "table"]
    kinds += ["paths", "tagged", "updated", "useless_columns"]
    paths, tagged = FOLDER / "paths.safetensors", FOLDER / "tagged.safetensors"
    with tempfile.TemporaryDirectory() as folder:
        output, state, ranking = (Path(folder, n) for n in ("output", "state", "ranking.csv"))
        of_paths, of_tags, doubtful = (Path(folder, f"{n}.jsonl") for n in range(3))
        tables = rows("paths", "new")[0], rows("tags", "new")[0], doubtful_rows()
        for table, path in zip(tables, (of_paths, of_tags, doubtful), strict=True):
            table.to_json(path, orient="records", lines=True)
        for command, *words in [
            ("train", trained_on, "-C", 1, "-o", output),
            ("compress", model, "-o", output),
            ("export", model, "--format", "liblinear", "-o", output),
            ("evaluate", model, new),
            ("evaluate", paths, of_paths),
            ("evaluate", tagged, of_tags),
            ("certify", model, new, "--per-class"),
            ("certify", tagged, of_tags),
            ("bounds", model, trained_on, "--draws", 0, "--margin", 1),
            ("plan", "--width", 0.1),
            *(("inspect", FOLDER / f"{kind}.safetensors") for kind in kinds),
            ("audit", doubtful, "-o", ranking),
            ("compare", FOLDER / "table.safetensors", paths, FOLDER / "new.csv"),
            ("explain", model),
            ("explain", model, new),
            ("monitor", model, new, "--state", state),
            ("update", model, new, "-o", output),
        ]:
            yield from keys(f"json {command}", json.loads(run(command, *words, "--json")))
        yield from (f"audit column {name}" for name in columns(ranking.read_text("utf8")))
    answers = run("predict", model, new, "--top", 2, "--coverage", 0.5)
    nodes = run("predict", paths, FOLDER / "new.csv", "--back-off", 0.2)
    yield from (f"column {name}" for name in columns(answers) + columns(nodes))


def columns(table):
    return table.splitlines()[0].split(",")


def doubtful_rows():
    """Two of the classes are one, and every input is there with both of their labels."""
    return pd.DataFrame({"size": [0, 0, 1, 1, 9, 9] * 25, "label": list("ababcc") * 25})


def server_facts():
    service = Service(load_parts(FOLDER / "libsvm.safetensors"), RequestOptions())
    yield from keys("served status", service.status("model") | {"certificate": None})
    yield from (f"served option {field.name}" for field in dataclasses.fields(RequestOptions))


def facts():
    found = python_facts, fitted_facts, command_facts, output_facts, server_facts
    return {fact for each in found for fact in each()}


def recorded():
    return set(RECORD.read_text("utf8").splitlines())


if __name__ == "__main__":
    before, now = recorded(), facts()
    RECORD.write_text("".join(f"{line}\n" for line in sorted(before | now)), "utf8")
    print(*(f"added: {line}" for line in sorted(now - before)), sep="\n")
    print(*(f"BROKEN: {line}" for line in sorted(before - now)), sep="\n")
