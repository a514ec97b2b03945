"""The examples in the manual and in the docstrings run, and the manual's links lead somewhere."""

import doctest
import json
import re
import shlex
from importlib import import_module
from unittest.mock import patch

import matplotlib
import pytest
import typer
from manual_shell import COMMANDS, check_script, flags_in, run_block
from referees import ROOT

from manyclass._losses import LOSSES
from manyclass._norms import NORMS

PAGES = [ROOT / folder / "README.md" for folder in (".", "examples", "benchmarks")]
PAGES += sorted((ROOT / "docs").rglob("*.md"))
SOURCES = [
    path for path in sorted((ROOT / "src").rglob("*.py")) if ">>> " in path.read_text("utf8")
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def blocks_of(page):
    """Each one's language and text. A block of ``text`` is no example."""
    return [block for block in BLOCK.findall(page.read_text("utf8")) if block[0] != "text"]


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf8"))


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    found = re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty one, but for the examples. What a page registers is gone afterwards."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    with patch.dict(LOSSES), patch.dict(NORMS):
        yield tmp_path


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=name_of)
def test_a_pages_examples_run_in_order(page, folder):
    names = {"__name__": "example"}
    for number, (language, text) in enumerate(blocks_of(page)):
        assert language in ("python", "sh", "console", "json", "text")
        if language == "json":
            json.loads(text)
        elif language == "python":
            (source := folder / f"block_{number}.py").write_text(text, "utf8")  # Numba needs one.
            exec(compile(text, source, "exec"), names)
            assert len(names) > 2
        elif language != "text":
            run_block(text)


@pytest.mark.parametrize(
    "block",
    [
        "manyclass plan --wdith 0.1",
        "manyclass evaluate missing.model examples/letter.test.csv",
        "manyclass train big.csv -o big.model --workers many",
        "$ manyclass plan --width 0.1\nA line that it never prints",
        "python benchmarks/missing.py",
        "python benchmarks/validity.py --trails 5",
        "python -m experiments.table4 FOLDER --draws 5",
        "make nothing",
        "pip install '.[plots]'",
        "mnayclass plan",
    ],
)
def test_a_wrong_command_is_noticed(block, folder):
    with pytest.raises((AssertionError, typer.BadParameter)):
        run_block(block)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_within_sentences_have_their_flags(page):
    for span in re.findall(r"`([^`]+)`", prose_of(page)):
        match shlex.split(span) if re.match(r"(python|manyclass|[a-z]+ [A-Z-])", span) else []:
            case ["python", *words] if words:
                check_script(words)
            case ["manyclass", name, *words] | [name, *words] if name in COMMANDS:
                options = COMMANDS[name].params
                known = {flag for each in options for flag in (*each.opts, *each.secondary_opts)}
                is_foreign = page.name == "migrating.md" and not span.startswith("manyclass")
                assert is_foreign or set(flags_in(words)) <= {*known, "--help"}, span


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_docstring_examples(source):
    module = import_module(".".join(source.relative_to(ROOT / "src").with_suffix("").parts))
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        reached += {target for target, _ in links_of(page) if target in PAGES} - set(reached)
    assert set(reached) == set(PAGES)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links_of(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
