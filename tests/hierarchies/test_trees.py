import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyclass
from manyclass import InputError
from manyclass._prediction.hierarchy import Hierarchy, Tree
from manyclass._workflows.train.hierarchies import check_fit, read_hierarchy
from tests.hierarchies.tree_rows import PATHS, rows

pytestmark = pytest.mark.filterwarnings("error")

PARENTS = {
    "lost card": "cards",
    "new card": "cards",
    "cards": "bank",
    "loan": "bank",
    "rain": "sky",
}
LABELS = np.array(["lost card", "new card", "loan", "rain"], object)
EXPECTED = [
    *(("bank", "cards", "lost card"), ("bank", "cards", "new card")),
    *(("bank", "loan"), ("sky", "rain")),
]


def lines(form, header=""):
    return header + "".join(form.format(*pair) + "\n" for pair in PARENTS.items())


def paths(given, labels=LABELS):
    labels = np.array(labels, object)
    return Tree(read_hierarchy(given), labels).paths(labels)


@pytest.mark.parametrize(
    "content",
    [
        lines("{},{}", "child,parent\n"),
        lines("{},{}"),
        lines("{}\t{}"),
        lines("{},{}", "bank,\n"),
        lines("{},{}", "sky,sky\n"),
        lines("{},{}", "intent,domain\n"),
        lines("{1};{0}", "Parent;Intent\n"),
        lines("7, {} ,{}", "rank,id,parent_id\n"),
        lines("{},{}", "child,parent\nbank,\n,\nsky,sky\nloan,bank\n"),
        lines("{},{}", "child,parent\nbank,all\nsky,all\n"),
        lines('{{"child": "{}", "parent": "{}"}}'),
    ],
)
def test_files_as_people_write_them_give_one_tree(write, content):
    assert paths(write(content)) == EXPECTED


def test_python_gives_it_in_many_forms():
    frame = pd.DataFrame(PARENTS.items(), columns=["child", "parent"])
    for each in (
        PARENTS,
        PARENTS | {"bank": None},
        [*PARENTS.items()],
        frame,
        frame.to_dict("list"),
    ):
        assert paths(each) == EXPECTED


def test_other_headings_do_in_a_format_that_always_has_them(tmp_path):
    frame = pd.DataFrame(PARENTS.items(), columns=["intent", "domain"])
    frame.to_parquet(tmp_path / "tree.parquet")
    frame.to_json(tmp_path / "tree.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "tree.xlsx", index=False)
    assert [paths(each) for each in (frame, *tmp_path.iterdir())] == [EXPECTED] * 4


def test_numbers_are_matched_however_they_are_written(write):
    frame = pd.DataFrame({"child": [1, 2, 3, 4, 5], "parent": [None, None, 1, 1, 4]})
    for each in (frame, write(frame.to_csv(index=False))):
        assert paths(each, [5, "3", 2.0]) == [("1", "4", "5"), ("1", "3"), ("2",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "child,parent\na,b\nb,c\nc,a\n",
            "line 4: 'a' would be its own ancestor, through 'b', 'c'",
        ),
        ("child,parent\na,b\n,c\n", "line 3: the parent 'c' has no child"),
        ("child,parent\na,\n", "gives no child a parent"),
        (lines("{1},{0}"), "the parents seem to come first"),
        ("top,middle,leaf\nbank,cards,lost card\n", "under the line child,parent"),
        (
            "child,parent\n" + "".join(f"n{n},n{n + 1}\n" for n in range(200)),
            "more than 100 levels",
        ),
    ],
)
def test_an_unsound_file_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_hierarchy(write(content))


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        ("tree.csv", "no such file"),
        ("", "is empty"),
        (True, "must be a separator"),
        ({"bank": ["cards", "loan"]}, "with the name of its parent"),
        ("/", "is a path with the separator '/'"),
        (PARENTS, "none of the labels"),
    ],
)
def test_train_refuses_a_hierarchy_that_says_nothing_of_its_labels(hierarchy, message):
    with pytest.raises(InputError, match=message):
        manyclass.train(rows(100, 0), hierarchy=hierarchy)


def test_the_model_never_takes_the_place_of_the_hierarchys_file(write):
    path = write(content := "child,parent\nShop,a\n")
    with pytest.raises(InputError):
        manyclass.train(rows(100, 0), path, hierarchy=path)
    assert path.read_text() == content


def test_a_node_keeps_its_first_parent(write):
    with pytest.warns(UserWarning, match="line 7: 'loan' has the parents 'bank', 'sky'"):
        assert paths(write(lines("{},{}", "child,parent\n") + "loan,sky\n")) == EXPECTED


def test_codes_stay_as_they_are_written(write):
    content = "007,01\n1.10,1.1\n1.1,NA\n2024-01-02,01\n"
    expected = [("01", "007"), ("NA", "1.1", "1.10"), ("01", "2024-01-02")]
    for header in ("", "child,parent\n"):
        assert paths(write(header + content), ["007", "1.10", "2024-01-02"]) == expected


@pytest.mark.parametrize("slip", ["Cards", "cards.", "\uff43ards"])
def test_slips_in_a_table_are_named(slip):
    with pytest.warns(UserWarning, match=f"'cards', '{slip}', spelled otherwise"):
        read_hierarchy(PARENTS | {"old card": slip})
    with pytest.warns(UserWarning, match=f"lacks 1 label: '{slip}'.* It has 'cards'"):
        check_fit(read_hierarchy(PARENTS), np.append(LABELS, slip))


def test_labels_outside_the_tree_hang_from_the_root():
    with pytest.warns(UserWarning, match="lacks 1 label: 'Weather'"):
        model = manyclass.train(rows(200, 0), hierarchy=dict.fromkeys(PATHS[:-1], "A"), C=1)
    assert model.hierarchy_ == dict.fromkeys(PATHS[:-1], "A") | {"A": None, "Weather": None}


def test_the_root_is_the_deepest_node_above_every_class():
    classes = np.array(["all/a", "all/a/b", "all/a/c/d"], object)
    tree = Tree(Hierarchy.of_paths("/"), classes)
    assert tree.names.tolist() == [None, "all/a/b", "all/a/c", "all/a/c/d"]
    unseen = np.array(["all/a/c/e", "all/x/c", "c", "all"], object)
    assert tree.nodes_of(unseen, np.full(4, -1)).tolist() == [2, 0, 0, 0]


def test_spaces_round_a_step_do_not_count():
    labels = [" a  >  b", "a > b2 >", "> a > c>d", "e"]
    assert paths(" > ", labels) == [("a", "b"), ("a", "b2"), ("a", "c>d"), ("e",)]


@pytest.mark.parametrize(
    ("slip", "message"),
    [("shop > Bags", "only by case"), ("Shop>Bags", "without the spaces"), ("Shop >", "same path")],
)
def test_slips_in_paths_are_named(slip, message):
    with pytest.warns(UserWarning, match=message):
        check_fit(Hierarchy.of_paths(" > "), np.array([*PATHS, slip], object))


@given(st.sets(st.text("abc", min_size=1, max_size=4), min_size=2))
def test_a_node_holds_exactly_the_classes_that_start_with_it(words):
    classes = np.array(sorted(map(".".join, words), reverse=True), object)
    tree = Tree(Hierarchy.of_paths("."), classes)
    for node, name in enumerate(tree.names):
        is_inside = [label.startswith(name or "") for label in classes]
        assert tree.are_under(tree.class_nodes, node).tolist() == is_inside
        beside = tree.class_order[tree.starts[node] : tree.stops[node]]
        assert sorted(beside) == np.flatnonzero(is_inside).tolist()
        assert all(is_inside) == (node == 0)
