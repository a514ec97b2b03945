"""An output such as /dev/stdout is written to where it stands, and never replaced."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import manyclass
from manyclass._core.atomic import check_output, replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

MODELS = Path(__file__).parents[1] / "interface" / "models"


@pytest.mark.parametrize("mode", ["ab", "r+b"])
@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    "folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd", "/proc/{pid}/fd"]
)
def test_what_comes_before_and_after_stays(folder, is_linked, mode, write, tmp_path):
    with (log := write("before\n")).open(mode, buffering=0) as opened:
        opened.seek(0, os.SEEK_END)
        path = Path(folder.format(pid=os.getpid()), str(opened.fileno()))
        if is_linked:
            (tmp_path / "link").symlink_to(path)
        with replacing(tmp_path / "link" if is_linked else path) as stream:
            stream.write(b"ours\n")
        opened.write(b"after\n")
    assert log.read_text() == "before\nours\nafter\n"


def test_a_descriptor_that_is_closed_read_only_or_an_input_is_refused(write):
    with (data := write("rows")).open("rb") as reading, data.open("ab") as appending:
        for number in (reading.fileno(), 9999):
            with pytest.raises(manyclass.InputError, match="not open to writing"):
                check_output(Path(f"/dev/fd/{number}"))
        with pytest.raises(manyclass.InputError, match="also an input"):
            check_output(Path(f"/dev/fd/{appending.fileno()}"), data)


def test_train_and_predict_on_a_redirected_standard_output(write, tmp_path):
    def run(path, *words):
        with path.open("ab") as stream:
            command = [sys.executable, "-m", "manyclass", *words, "-o", "/dev/stdout"]
            return subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, check=True).stderr

    model = tmp_path / "model"
    assert b"Saved" in run(model, "train", MODELS / "train.csv", "-C", "1")
    run(log := write("earlier\n"), "predict", model, MODELS / "new.csv")
    lines = log.read_text().splitlines()
    assert (lines[0], len(lines)) == ("earlier", 26)
