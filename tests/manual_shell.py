"""The manual's shell commands: manyclass runs in this process, and the others are checked."""

import ast
import gzip
import re
import shlex
import subprocess
import tomllib
from functools import cache
from pathlib import Path

import typer
from manual_files import MAKERS
from programs import find_program, skip_for_lack_of
from referees import ROOT
from typer.testing import CliRunner

from manyclass._cli.app import app

COMMANDS = typer.main.get_command(app).commands
# These reach a network or start processes, as serve does, and have tests of their own.
_CLUSTER_FLAGS = {"--scheduler", "--workers"}
# There is nothing of ours to check in these.
_OTHER_PROGRAMS = {"cd", "git", "source", ".", "head", "mkdir"}
_trained = {}  # Most pages begin with the same command, so its output and its model are kept.


def run_block(text):
    """If its commands follow a "$", the lines between them are their output."""
    text = text.replace("\\\n", " ")
    parts = (
        re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if text[:1] == "$" else text.splitlines()
    )
    for part in parts:
        line, _, shown = part.partition("\n")
        if words := shlex.split(line, comments=True):
            _require_shown(shown, _run(words))


def check_script(words):
    """It takes minutes, or needs data that is not here. But it must exist, and know the flags."""
    if words[0] == "-m":
        words = [words[1].replace(".", "/") + ".py", *words[2:]]
    script = ROOT / words[0]
    assert script.is_file(), f"There is no {words[0]}."
    for flag in flags_in(words[1:]):
        known = _texts_in(script) if script.suffix == ".py" else script.read_text("utf8")
        assert flag in known, f"{words[0]} has no flag {flag}."


def flags_in(words):
    return [word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)]


def _run(words, piped=None):
    """Returns what it prints, if it is run."""
    if "|" in words:
        at = words.index("|")
        return _run(words[at + 1 :], _run(words[:at]))
    while re.match(r"[A-Z_]+=", words[0]):
        words = words[1:]
    match [Path(words[0]).name or words[0], *words[1:]]:
        case ["manyclass", *arguments] | ["python", "-m", "manyclass", *arguments]:
            return _manyclass(arguments, piped)
        case ["zcat", name]:
            return gzip.decompress(_present(name).read_bytes()).decode()
        case ["liblinear-predict", *names]:
            if not (program := find_program(words[0])):
                skip_for_lack_of("LIBLINEAR", "install liblinear-tools")
            subprocess.run([program, *map(_present, names)], check=True, capture_output=True)
        case ["pip", "install", *wanted] | [_, "-m", "pip", "install", *wanted]:
            _check_extras(wanted)
        case ["make", *targets]:
            known = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf8"), re.MULTILINE)
            assert {target for target in targets if "=" not in target} <= set(known)
        case ["pytest", *arguments]:
            assert all((ROOT / word).exists() for word in arguments if word.startswith("tests"))
        case ["python" | "python3", "-m", "venv", _]:
            pass
        case ["python" | "python3" | "sh" | "bash", *arguments]:
            check_script(arguments)
        case [program, *_] if program not in _OTHER_PROGRAMS:
            check_script(words)
    return None


def _manyclass(arguments, piped):
    if {*_CLUSTER_FLAGS, "--encoder"} & set(arguments) or arguments[0] == "serve":
        COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:])
        return None
    output = arguments[arguments.index("-o") + 1] if "-o" in arguments else None
    if (key := tuple(arguments)) in _trained:
        printed, model = _trained[key]
        Path(output).write_bytes(model)
        return printed
    for word in arguments:
        if word != output:
            _present(word)
    result = CliRunner().invoke(app, arguments, piped, catch_exceptions=False)
    assert result.exit_code == 0, f"manyclass {shlex.join(arguments)}\n{result.output}"
    if key[:2] == ("train", "examples/letter.train.csv") and output:
        _trained[key] = result.output, Path(output).read_bytes()
    return result.output


def _present(name):
    if name in MAKERS and not Path(name).exists():
        MAKERS[name](Path(name))
    return Path(name)


def _require_shown(shown, printed):
    """Figures differ between machines, so only the words are compared."""

    def words(text):
        return " ".join(re.sub(r"\d[\d.,]*(e[+-]?\d+)?", "0", text).split())

    for line in shown.splitlines() if printed is not None else ():
        assert words(line).strip(". ") in words(printed), f"{line!r} is not in:\n{printed}"


def _check_extras(wanted):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf8"))["project"]
    for extras in re.findall(r"(?:\.|manyclass|\.whl)\[([^]]*)]", " ".join(wanted)):
        assert set(extras.split(",")) <= set(project["optional-dependencies"])


@cache
def _texts_in(script):
    """The strings in a script, and in the modules of this repository that it imports."""
    found = set()
    for node in ast.walk(ast.parse(script.read_text("utf8"))):
        if isinstance(node, ast.Constant):
            found.add(node.value)
        elif isinstance(node, ast.ImportFrom):
            name = node.module.replace(".", "/") + ".py"
            for module in filter(Path.is_file, {ROOT / name, script.parent / name} - {script}):
                found |= _texts_in(module)
    return found
