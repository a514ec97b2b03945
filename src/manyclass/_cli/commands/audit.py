from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.answering import Carry
from manyclass._cli.flags.certifying import GroupColumn
from manyclass._cli.flags.common import AsJson, RandomState, Verbose
from manyclass._cli.flags.reading import Columns, Data
from manyclass._cli.layout import Facts, Lines, under
from manyclass._cli.terminal import progress
from manyclass._core.wording import counted, listed, quoted

_SHOWN = 5


def command(
    *,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write all rows, worst first."
        ),
    ] = None,
    columns: Columns,
    groups: GroupColumn = None,
    carry: Carry = None,
    random_state: RandomState = 0,
    as_json: AsJson = False,
    verbose: Verbose = 0,
) -> None:
    """Rank the rows whose labels are probably wrong."""
    with progress(verbose):
        from manyclass._workflows.audit.auditing import audit
        from manyclass._workflows.description import plain

        found = audit(
            data, output, groups=groups, carry=carry or (), random_state=random_state, **columns
        )
    names = ("row", "label", "suggestion", "score")
    worst = zip(*(getattr(found, name)[:_SHOWN].tolist() for name in names), strict=True)
    facts = {
        "rows": len(found.row),
        "suspect_rows": found.suspect_rows,
        "unjudged_rows": found.unjudged_rows,
        "worst": [dict(zip(names, row, strict=True)) for row in worst],
        "alike_classes": list(map(asdict, found.alike_classes)),
        "conflicts": list(map(asdict, found.conflicts)),
        "output": output and str(output),
    }
    summaries.show(plain(facts), _summary, as_json)


def _summary(facts: Facts) -> Lines:
    n_suspect = counted(facts["suspect_rows"], "has", "have")
    rows = f"{facts['rows']:,}, of which {n_suspect} a suspect label"
    if count := facts["unjudged_rows"]:
        rows += f"; {count:,} could not be judged, being alone in their class"
    worst = [
        f"row {each['row']}: {_label(each['label'])}, but the model says "
        f"{_label(each['suggestion'])} (score {each['score']:.3f})"
        for each in facts["worst"]
        if each["label"] != each["suggestion"]
    ]
    alike = [
        f"{' and '.join(map(quoted, each['labels']))}, with {counted(each['rows'], 'row')}"
        for each in facts["alike_classes"]
    ]
    conflicts = [_conflict(**each) for each in facts["conflicts"]]
    saved = facts["output"] or "nothing. For all rows, worst first, give -o FILE"
    return [
        ("Rows", rows),
        ("", "a score is a rough probability that the label is wrong, and above 0.5 is suspect"),
        *_some("Worst", worst),
        *[("", "rows are numbered from 0, without the header")] * bool(worst or conflicts),
        *_some("Alike classes", alike),
        *_some("Equal inputs", conflicts),
        ("Saved", saved),
    ]


def _conflict(row_numbers: list[int], labels: list[Any]) -> str:
    rows = ", ".join(map(str, row_numbers[:_SHOWN])) + ", ..." * (len(row_numbers) > _SHOWN)
    distinct = list(dict.fromkeys(map(_label, labels)))
    return f"rows {rows} have the labels {'; '.join(distinct[:_SHOWN])}"


def _some(heading: str, texts: list[str]) -> Lines:
    more = [f"and {len(texts) - _SHOWN:,} more, which --json lists"] * (len(texts) > _SHOWN)
    shown = [*texts[:_SHOWN], *more] or ["none found"]
    return under(heading, shown)


def _label(label: Any) -> str:
    return f"[{listed(label) if label else ''}]" if isinstance(label, list) else quoted(label)
