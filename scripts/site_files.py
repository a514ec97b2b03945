"""Hooks for MkDocs. The site is laid out like the repository, so that one link works in both."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
PATTERNS = (
    *("README.md", "LICENSE", "CITATION.cff", "docs/**/*.md", "docs/**/*.png"),
    *("benchmarks/README.md", "examples/README.md", "examples/*.py", "examples/*.sh"),
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]
    ours = [
        File(path.as_posix(), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in paths
    ]
    return Files([*theme, *ours])


def on_page_content(html: str, **_: object) -> str:
    """The docstrings mark names with Sphinx's roles, which Markdown would print."""
    return re.sub(r":(?:attr|class|func|meth|mod):<code>~?", "<code>", html)
