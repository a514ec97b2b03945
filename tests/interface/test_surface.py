import re

import pytest
from referees import ROOT

import manyclass
from tests.interface import surface

PAGE = (ROOT / "docs" / "api.md").read_text("utf8")
SPANS = re.findall(r"`([^`]+)`", PAGE)


@pytest.fixture(scope="module")
def facts():
    return surface.facts()


def test_nothing_released_is_removed_or_changed(facts):
    assert not sorted(surface.recorded() - facts), "Users rely on these. Put them back."


def test_additions_are_recorded(facts):
    assert not sorted(facts - surface.recorded()), (
        "These would be public for good. Make them private, or record them with "
        "'python -m tests.interface.surface' and add them to docs/api.md."
    )


@pytest.mark.parametrize("module", surface.MODULES, ids=lambda module: module.__name__)
def test_a_module_shows_only_its_public_names(module):
    assert {name for name in dir(module) if not name.startswith("_")} <= set(module.__all__)


def test_the_reference_names_everything_and_nothing_else(facts):
    named = {span.partition("(")[0] for span in SPANS}
    assert not {name.rpartition(".")[2] for name, _ in surface.public_objects()} - named
    known = set(re.findall(r"\w+", " ".join(facts))) | {"ValueError", "help"}
    assert not {name for name in named if name.isidentifier()} - known


def test_the_citation_names_this_version():
    lines = (ROOT / "CITATION.cff").read_text("utf8").splitlines()
    assert f"version: {manyclass.__version__}" in lines
