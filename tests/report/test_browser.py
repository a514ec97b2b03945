"""The page in headless Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import manyclass
from manyclass._report import classes

AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "</bdi></summary><!--",
    "a &amp; b",
    "Café_crème",
    "שלום",
    "W" * 150,
]
SHOWN = "#class-list > details:visible > summary bdi"


@pytest.fixture(scope="module")
def awkward(page_of, tables, tmp_path_factory):
    """Markup in the labels, the columns' names, an unseen label, the title and a file's name."""
    labels = dict(zip("tuvwxyz", AWKWARD, strict=True))
    old, new = (
        table.replace({"label": labels}).rename(columns={"a": "<svg onload=alert(3)>"})
        for table in tables
    )
    new.iloc[0, -1] = "<iframe src=x>"
    data = tmp_path_factory.mktemp("data") / "a&b 'c'.csv"
    new.to_csv(data, index=False)
    return page_of(manyclass.train(old), data, title="</title><script>alert(4)</script>")


def many_classes(page_of, labels):
    """A model of random weights, and rows on which it is right about half of the time."""
    rng, c = np.random.default_rng(0), len(labels)
    peer = LogisticRegression()
    peer.coef_, peer.intercept_, peer.classes_ = rng.normal(size=(c, 12)), np.zeros(c), labels
    y = rng.integers(0, c, 3000)
    table = pd.DataFrame(peer.coef_[y] + 0.5 * rng.normal(size=(3000, 12)))
    peer.feature_names_in_ = np.array([f"a fairly long name for feature {j}" for j in range(12)])
    table = table.set_axis(peer.feature_names_in_, axis=1).assign(label=labels[y])
    return page_of(peer, table)


@pytest.fixture(scope="module")
def large(page_of):
    return many_classes(page_of, np.array([f"kind_of_thing_{n}.n.01" for n in range(1605)], object))


def test_the_markup_is_all_ours(awkward):
    tags = [tag for tag, _ in awkward.elements]
    assert (tags.count("script"), tags.count("svg")) == (1, 5)
    assert not {"img", "iframe"} & set(tags)
    for _, attributes in awkward.elements:
        assert not [name for name in attributes if name.startswith("on") or name == "src"]
        assert attributes.get("href", "#").startswith(("#", "data:,"))


def test_users_text_stays_text(visit, awkward):
    tab = visit(awkward)
    assert sorted(tab.locator(SHOWN).all_text_contents()) == sorted(AWKWARD)
    assert tab.title() == tab.inner_text("h1") == "</title><script>alert(4)</script>"
    assert "a&b 'c'.csv" in tab.inner_text("header")
    assert "<iframe src=x>" in tab.inner_text("main")
    for query, label in (("<script>", AWKWARD[0]), ("cafe CREME", "Café_crème")):
        tab.fill("#query", query)
        assert tab.locator(SHOWN).all_text_contents() == [label]
        assert "<svg onload=alert(3)>" in tab.inner_text("#class-list")


def test_it_fits_a_phone_and_a_sheet_of_paper(visit, awkward):
    tab = visit(awkward, viewport={"width": 340, "height": 700})
    assert tab.locator(".sentence").bounding_box()["y"] < 400
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340
    assert tab.locator("#mistakes td").nth(1).bounding_box()["width"] > 300
    tab.emulate_media(media="print")
    assert tab.is_visible(".signing")
    assert not tab.is_visible("#query")


def test_an_address_may_name_a_class(visit, awkward):
    tab = visit(awkward)
    tab.evaluate("location.hash = '#class-3'")
    tab.reload()
    assert tab.locator("#class-list > details[open]:visible").get_attribute("id") == "class-3"


def test_without_scripts_every_class_is_listed(visit, awkward):
    tab = visit(awkward, java_script_enabled=False)
    assert tab.locator(SHOWN).count() == len(AWKWARD)
    assert not tab.is_visible("#query")


@pytest.mark.slow
def test_the_search_among_1605_classes(visit, large):
    assert large.path.stat().st_size < 5e6
    assert large.text["classes"].count("Most telling features") == 1605
    tab = visit(large)
    assert tab.inner_text("#count") == "12 of 1,605 classes"
    tab.click("#more")
    assert tab.locator(SHOWN).count() == 100
    tab.fill("#query", "THING 1604")
    assert tab.locator(SHOWN).all_text_contents() == ["kind_of_thing_1604.n.01"]
    assert "name for feature" in tab.inner_text("#class-list")
    tab.fill("#query", "nothing like it")
    assert tab.inner_text("#count") == "0 matching classes"

    worst = tab.locator("#worst a").all_text_contents()
    tab.fill("#query", "")
    tab.select_option("#order", "weak")
    assert tab.locator(SHOWN).all_text_contents()[:10] == worst
    tab.locator("#worst a").nth(3).click()
    opened = tab.locator("#class-list > details[open]:visible > summary bdi")
    assert opened.all_text_contents() == [worst[3]]


@pytest.mark.parametrize("budget", [100_000, 300_000])
def test_long_labels_or_more_classes_stay_within_the_budget(page_of, monkeypatch, budget):
    allowance = 5e6 - classes._BUDGET
    monkeypatch.setattr(classes, "_BUDGET", budget)
    page = many_classes(page_of, np.array([f"{n} {'&' * 300}" for n in range(200)], object))
    listing = re.search("<details id=.*</details>(?=</div>)", page.path.read_text("utf-8"))[0]
    assert budget * 0.9 < len(listing.encode()) <= budget
    assert page.path.stat().st_size - len(listing.encode()) < allowance / 3
    assert "To keep the page small" in page.text["classes"]
    assert "200 weakest of 200" not in page.text["classes"]


def test_names_that_look_alike_are_told_apart(page_of):
    labels = ["a", "a ", "a\u200b", "a\n", "\u202ea", "\udc80"]
    model = manyclass.LinearClassifier(C=1).fit(np.eye(6), labels)
    text = page_of(model, np.eye(6) + 1, y=labels).text["classes"]
    assert all(shown in text for shown in ("“a ”", r"a\u200b", r"a\n", r"\u202ea", r"\udc80"))
