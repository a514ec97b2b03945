"""Time manyclass and its peers to the same objective, on one thread.

    python benchmarks/race.py FOLDER                          # Everything, and start-up.
    python benchmarks/race.py FOLDER mnist --only manyclass   # Again; the rest is kept.
    python benchmarks/race.py FOLDER mine --C 10              # FOLDER/mine.npz
    python benchmarks/race.py --draw                          # Only the tables and the plot.

Each contestant runs in a process of its own, and gets the earliest stopping setting at which the
referee finds its weights within the target of the optimum. Results go to a JSON file as they come;
the tables (.md) and the plot (.png) are drawn from it, and lie beside it. It needs Linux.
"""

import argparse
import json
import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path

for _pool in ("OMP", "OPENBLAS", "MKL"):  # Before the referee's BLAS loads.
    os.environ[f"{_pool}_NUM_THREADS"] = "1"

import psutil  # noqa: E402
import startup  # noqa: E402
from racing import plot, tables  # noqa: E402
from racing.meet import Meet, Rules  # noqa: E402
from racing.rows import ROWS, Row  # noqa: E402

_KINDS = ("logistic", "crammer_singer", "block", "startup")
_PACKAGES = ("manyclass", "numba", "numpy", "scikit-learn", "cyanure", "liblinear-official")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, nargs="?", help="where the .npz files are")
    add("data", nargs="*", help=", ".join(dict.fromkeys(row.data for row in ROWS)))
    add("--kind", nargs="+", choices=_KINDS, help="the tables to run")
    add("--C", type=float, help="race the named data at this C; logistic, unless --kind is given")
    add("--only", nargs="+", metavar="NAME", help="the contestants whose names contain these")
    add("--limit", type=float, default=120, help="seconds a fit; a third below 1,000 classes")
    add("--memory", type=float, help="GB for a contestant; by default, 70%% of what is free")
    add("--results", type=Path, default=Path("build/race.json"))
    add("--draw", action="store_true", help="run nothing")
    arguments = parser.parse_intermixed_args()
    if not (arguments.folder or arguments.draw):
        parser.error("give FOLDER, or --draw")
    if arguments.C and not arguments.data:
        parser.error("--C needs the name of a data set")
    if not arguments.C and (unknown := set(arguments.data) - {row.data for row in ROWS}):
        parser.error(f"give --C for {', '.join(sorted(unknown))}")
    return arguments


def chosen_rows(arguments: argparse.Namespace) -> list[Row]:
    if arguments.C:
        losses = [kind for kind in arguments.kind or ["logistic"] if kind in _KINDS[:2]]
        return [Row(data, loss, arguments.C) for loss in losses for data in arguments.data]
    rows = [row for row in ROWS if row.kind in (arguments.kind or _KINDS)]
    return [row for row in rows if not arguments.data or row.data in arguments.data]


def machine() -> dict:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {
        package.name.replace("_", "-"): package.version for package in metadata.distributions()
    }
    described = {"CPU": found[1] if found else platform.machine()}
    described["Python"] = platform.python_version()
    return described | {name: versions[name] for name in _PACKAGES if name in versions}


def save(results: dict, path: Path) -> None:
    order = {row.name: place for place, row in enumerate(ROWS)}
    names = sorted(results["rows"], key=lambda name: order.get(name, len(order)))
    results["rows"] = {name: results["rows"][name] for name in names}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_text(json.dumps(results))
    path.with_suffix(".part").replace(path)


def run(arguments: argparse.Namespace, results: dict) -> None:
    free = psutil.virtual_memory().available
    most_bytes = int(arguments.memory * 1e9 if arguments.memory else 0.7 * free)
    rules = Rules(arguments.folder, most_bytes, arguments.limit, arguments.only)
    began, results["machine"] = time.monotonic(), machine()
    for row in chosen_rows(arguments):
        print(f"[{(time.monotonic() - began) / 60:4.1f} min] {row.name}", flush=True)
        record = results["rows"].setdefault(row.name, {})
        for name in Meet(row, record, rules).run():
            entry = record["entries"][name]
            memory = "" if entry["megabytes"] is None else f"{entry['megabytes']:7.0f} MB"
            setting = " ".join(f"{k}={v:.3g}" for k, v in (entry["setting"] or {}).items())
            print(f"  {name:30} {tables.outcome(entry):24} {memory}  {setting}", flush=True)
            save(results, arguments.results)
    if "startup" in (arguments.kind or ([] if arguments.data or arguments.only else _KINDS)):
        results["startup"] = startup.measure()
        save(results, arguments.results)
    print(f"[{(time.monotonic() - began) / 60:4.1f} min] done\n")


def main() -> None:
    arguments = parse()
    path = arguments.results
    results = json.loads(path.read_text()) if arguments.draw or path.exists() else {"rows": {}}
    if not arguments.draw:
        run(arguments, results)
    path.with_suffix(".md").write_text(text := tables.markdown(results))
    plot.draw(results, path.with_suffix(".png"))
    print(text)


if __name__ == "__main__":
    main()
