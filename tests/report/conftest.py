import os
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from programs import find_program, skip_for_lack_of
from referees import blobs

import manyclass
from manyclass._workflows.reporting.report import report

_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Page(HTMLParser):
    """A report's elements, and the text of each section."""

    def __init__(self, path):
        super().__init__()
        self.path, self.elements, self.text, self._section = path, [], {}, None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("section", "nav", "script"):
            self._section = dict(attributes).get("id", tag)

    def handle_data(self, text):
        self.text[self._section] = self.text.get(self._section, "") + text


@pytest.fixture(scope="session")
def page_of(tmp_path_factory):
    def page_of(model, data, **options):
        path = tmp_path_factory.mktemp("report") / "report.html"
        report(model, data, path, **options)
        return Page(path)

    return page_of


@pytest.fixture(scope="session")
def tables():
    """Rows to train on, and others from the same population."""
    X, y = blobs(1400, 5, 7)
    table = pd.DataFrame(X, columns=list("abcde")).assign(label=np.array(list("tuvwxyz"))[y])
    return table[:700], table[700:]


@pytest.fixture(scope="session")
def model(tables):
    return manyclass.train(tables[0])


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or find_program("chromium", "chromium-browser")
    if program is None:
        skip_for_lack_of("Chromium", "install Debian's chromium, or give its path in CHROMIUM")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        skip_for_lack_of("Playwright", "install manyclass with its extra dev")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS.split())


@pytest.fixture
def visit(browser):
    """Opens a report offline. It must ask for no other file, and raise no error or dialog."""
    faults, contexts = [], []

    def visit(page, **options):
        contexts.append(browser.new_context(offline=True, **options))
        tab, address = contexts[-1].new_page(), page.path.as_uri()
        tab.on("request", lambda request: request.url == address or faults.append(request.url))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        for event in ("console", "pageerror"):
            tab.on(event, lambda fault: faults.append(str(fault)))
        tab.goto(address)
        return tab

    yield visit
    for context in contexts:
        context.close()
    assert faults == []
