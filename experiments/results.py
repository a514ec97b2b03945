"""An experiment's output folder: finished steps, which a rerun skips, and tables and figures."""

import argparse
import csv
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def parser_for(description: str, *, with_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if with_data:
        parser.add_argument("folder", type=Path, help="where the .npz or LIBSVM files are")
    parser.add_argument("--output", type=Results, default="build/experiments", metavar="FOLDER")
    return parser


class Results:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        (self.folder / "steps").mkdir(parents=True, exist_ok=True)

    def step(self, compute: Callable[..., Any], data: Any = None, **settings: Any) -> Any:
        """``compute(data, **settings)``, unless it was done before for these rows and settings."""
        key = json.dumps([compute.__name__, _digest(data), settings], sort_keys=True)
        path = self.folder / "steps" / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
        if not path.exists():
            print(f"{compute.__name__}: {settings}", flush=True)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(compute(data, **settings)))
            partial.replace(path)
        return json.loads(path.read_text())

    def csv(self, name: str, columns: dict[str, list]) -> None:
        with (self.folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])

    def table(self, name: str, rows: list[dict[str, Any]]) -> None:
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        (self.folder / f"{name}.md").write_text(text, encoding="utf-8")
        print(text)

    def figure(self, name: str, figure: Any) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=110)


def _digest(data: Any) -> list:
    """Enough to tell data sets apart: shapes, sums and labels."""
    return [
        [*part.X.shape, f"{part.X.sum(dtype=float):.9g}", hashlib.sha256(part.y).hexdigest()]
        for part in data or ()
    ]
