import re
import shlex

import pytest
from typer.main import get_command

from manyclass._cli.app import app
from manyclass._cli.help import EXAMPLES, SECTIONS

COMMANDS = get_command(app).commands


def test_no_summary_is_cut_short(cli):
    assert "..." not in cli("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_every_flag_and_an_example_that_parses(name, cli):
    text = cli(name, "--help").stdout
    flags = {flag for each in COMMANDS[name].params for flag in each.opts if flag[0] == "-"}
    assert flags <= set(text.replace(",", " ").split())
    assert set(" ".join(SECTIONS.get(name, {}).values()).split()) <= flags
    for words in EXAMPLES[name]:
        assert f"manyclass {name} {words}" in text
        COMMANDS[name].make_context(name, shlex.split(words))


def test_the_flags_that_everyone_needs_come_first(cli):
    text = cli("train", "--help").stdout
    _, arguments, common, *rest = text.split("\n\n")[1:]
    flags = [line.split()[0] for line in common.splitlines() if line.startswith("  -")]
    assert arguments.startswith("Arguments")
    assert flags[:2] == ["-o,", "--label"]
    assert len(flags) <= 8
    (ungrouped,) = [group for group in rest if group.startswith("Other options")]
    assert re.findall(r"--[\w-]+", ungrouped) == ["--verbose", "--help"]
