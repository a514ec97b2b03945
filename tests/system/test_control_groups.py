"""Memory limits, read from made-up trees of Linux control groups."""

import pytest

from manyclass._core import cgroups, memory

MB = 10**6
NO_LIMIT = {1: 9223372036854771712, 2: "max"}


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def room(request, tmp_path, monkeypatch):
    """Takes each group's limit, in megabytes. Every group holds 3 that cannot be dropped."""
    version, mount = request.param, tmp_path / "control groups"
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)

    def room(own, limits, root="/", file="memory.max"):
        place = str(mount).replace(" ", r"\040")
        kind = "cgroup cgroup rw,cpu,memory" if version == 1 else "cgroup2 cgroup2 rw,nsdelegate"
        (tmp_path / "mountinfo").write_text(
            f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n40 1 0:36 {root} {place} rw shared:9 - {kind}\n"
        )
        own = f"5:pids:/other\n4:cpu,memory:{own}\n0::/other\n" if version == 1 else f"0::{own}\n"
        (tmp_path / "cgroup").write_text(own)
        for name, limit in limits.items():
            (group := mount / name).mkdir(parents=True, exist_ok=True)
            limit_file = group / ("memory.limit_in_bytes" if version == 1 else file)
            limit_file.write_text(f"{limit * MB if limit else NO_LIMIT[version]}\n")
            (group / "memory.stat").write_text(
                f"rss 5\nshmem 5\ntotal_cache {9 * MB}\ntotal_rss {MB}\ntotal_shmem {2 * MB}\n"
                if version == 1
                else f"anon {MB}\nfile {9 * MB}\nshmem {2 * MB}\n"
            )
        return memory.available_bytes() / MB

    return room


@pytest.mark.parametrize("tightest", ["", "slurm", "slurm/job", "slurm/job/step"])
def test_the_tightest_limit_on_the_way_up_counts(room, tightest):
    limits = {"": None, "slurm": 50, "slurm/job": None, "slurm/job/step": 40, "other": 5}
    assert room("/slurm/job/step", limits | {tightest: 20}) == 17


@pytest.mark.parametrize(
    ("own", "root", "expected"),
    [
        ("/", "/", 27),
        ("/docker/abc", "/docker/abc", 27),
        ("/docker/abc/inner", "/docker/abc", 17),
        ("/docker/abc", "/", 27),
        ("/../outside", "/", 27),
    ],
)
def test_a_container_finds_its_own_group(room, own, root, expected):
    assert room(own, {"": 30, "inner": 20}, root) == expected


def test_a_throttling_limit_counts(room):
    assert room("/unit", {"unit": 20}, file="memory.high") == 17


def test_a_full_group_leaves_nothing(room):
    assert room("/job", {"job": 2}) == 0


def test_no_limit_and_no_groups_are_no_obstacle(room, tmp_path):
    room("/job", {"": None, "job": None})
    assert not list(cgroups.room_in_groups())
    (tmp_path / "cgroup").unlink()
    assert not list(cgroups.room_in_groups())
