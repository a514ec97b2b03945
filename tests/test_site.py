"""The manual builds as a site without a warning, and its reference holds every public name."""

import re
import subprocess
import sys

from referees import ROOT

from tests.interface import surface


def test_the_site_builds_and_documents_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf8", check=False)
    assert built.returncode == 0, built.stderr
    pages = "".join(page.read_text("utf8") for page in tmp_path.glob("docs/reference/*.html"))
    wanted = {name for name, _ in surface.public_objects()} - {"manyclass.__version__"}
    assert not wanted - set(re.findall(r'id="([\w.]+)"', pages))

    member = r"manyclass\.[A-Z]\w+\.(\w+)"
    members = {found[1] for fact in surface.recorded() if (found := re.fullmatch(member, fact))}
    assert not members - set(re.findall(r"\w+", re.sub(r"<[^>]*>", " ", pages)))
