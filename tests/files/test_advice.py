"""What a reader's refusal or warning tells the user to do must work."""

import io
import re
import warnings
import zipfile

import pandas as pd
import pytest

from manyclass import DataFile, InputError
from manyclass._workflows.train.loading import load_labelled

LABELS = ["one", "two"] * 3
FRAME = pd.DataFrame({"text": [f"these are words of row {k}" for k in range(6)], "label": LABELS})
CSV = FRAME.to_csv(index=False)
LINES = "".join(f"{label} {text}\n" for text, label in FRAME.to_numpy())


def saved(kind):
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("train.csv", CSV)
            archive.writestr("README", "About")
    else:
        with pd.ExcelWriter(content) as book:
            for name in ("Old", "New"):
                FRAME.to_excel(book, sheet_name=name, index=False)
    return content.getvalue()


def labels_of(path, **settings):
    with warnings.catch_warnings(action="error"):
        return load_labelled(DataFile(path, **settings), None).labels.tolist()


@pytest.mark.parametrize(
    ("content", "advice", "settings"),
    [
        (LINES, "--input-format label_first", {"format": "label_first"}),
        (LINES.replace("row 3", "row, 3"), "--input-format label_first", {"format": "label_first"}),
        (
            re.sub("are words of ", "", LINES),
            "--input-format label_first",
            {"format": "label_first"},
        ),
        ("\n".join(FRAME.text), "--label-file", {"label_file": "labels"}),
        (CSV.replace(",", "~").partition("\n")[2], "--separator", {"separator": "~"}),
        (CSV.replace("these", '"these', 1), "--quote none", {"quote": "none"}),
        (CSV.replace("these", '"these"'), "--quote none", {"quote": "none"}),
        (CSV.replace("words", "Жилищный").encode("cp1251"), "--encoding", {"encoding": "cp1251"}),
        (CSV.replace("words", "żółty").encode("cp1250"), "--encoding", {"encoding": "cp1250"}),
        ("1,2,3\n" + CSV, "--skip-rows", {"skip_rows": 1}),
        (saved("zip"), "--member", {"member": "train.csv"}),
        (saved("xlsx"), "--sheet", {"sheet": "New"}),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("--") else "",
)
def test_the_flag_that_is_named_reads_the_file(content, advice, settings, write, monkeypatch):
    monkeypatch.chdir(write("\n".join(LABELS), "labels").parent)
    with pytest.raises((InputError, UserWarning), match=advice):
        labels_of(write(content))
    assert labels_of(write(content), **settings) == LABELS


def test_stray_quotes_in_one_column_are_told(write, cli, tmp_path):
    cli("train", write(CSV), "-C", 1, "--all-rows", "-o", model := tmp_path / "model")
    new = write('text\n"these are\nwords of\nrow 24"\nmore\n', "new")
    assert "line 2: a quoted cell spans lines" in (told := cli("predict", model, new).stderr)
    assert "--quote none" in told
    assert len(cli("predict", model, new, "--quote", "none").stdout.splitlines()) == 1 + 4
    unmatched = cli("predict", model, write('text\n"these" are\n"words\nmore\n', "new"))
    assert ("each line" in unmatched.stderr, len(unmatched.stdout.splitlines())) == (True, 1 + 3)


@pytest.mark.parametrize("name", ["{0}/{1}/{2}.txt", "{0}{1}/{2}.csv"])
def test_the_path_that_is_named_reads_the_folder(name, tmp_path):
    for part in ("test", "train"):
        for k, label in enumerate(LABELS):
            (path := tmp_path / name.format(part, label, k)).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(f"text,label\nhello,{label}\n")
    with pytest.raises(InputError, match="such as '") as refusal:
        labels_of(tmp_path)
    assert set(labels_of(re.search("such as '(.*?)'", str(refusal.value))[1])) == set(LABELS)


@pytest.mark.parametrize("content", ["a,b\n1,2\n3\0,4\n", "a,b\n1,2\n3\0,44\n"])
def test_a_stray_nul_does_not_make_utf_16(content, write):
    with pytest.raises(InputError, match="line 3: there is a NUL"):
        labels_of(write(content))
