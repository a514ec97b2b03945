"""How ``--help`` is laid out: the usual flags first, the rest under headings, then examples."""

from typing import Any

from typer.core import TyperCommand

_READING = {
    "Reading data (each is worked out from the content unless it is given)": (
        "--input-format --separator --quote --header --skip-rows --encoding --decimal --date-order "
        "--missing --sheet --member --label-file --keep-label --index-base"
    )
}
_ANSWERING = {
    "Label sets and abstention": (
        "--coverage --score --per-class --abstain --reject --back-off --delta"
    ),
    "Several labels a row": "--recall --precision",
}
SECTIONS = {
    "train": {
        "Columns": "--label --text --category --number --identifier --ignore --groups",
        "Several labels a row": "--multi-label --label-separator",
        "The certificate": "--certificate --delta --holdout --unlabelled --all-rows",
        "The model": "--loss --base --k --norm --p --C --radius --fit-intercept --class-weight",
        "A kernel": "--kernel --gamma --degree --coef0 --n-components",
        "Tuning": "--aim --validation --time-budget --select --grid-p --grid-radius --risk-weight",
        "The solver": "--solver --tol --max-iter --n-jobs",
        "Large data": (
            "--memory --max-features --scratch --checkpoint --resume --scheduler --workers"
        ),
    },
    "predict": _ANSWERING,
    "serve": _ANSWERING,
}
EXAMPLES = {
    "train": [
        "tickets.csv -o tickets.model",
        "sales.xlsx --label region --ignore phone -o sales.model",
        "posts.csv --multi-label -o tags.model",
        "products.csv --hierarchy ' > ' -o products.model",
    ],
    "predict": ["tickets.model new.csv --top 5 --carry text -o predictions.csv"],
    "serve": ["tickets.model", "tickets.model --host 0.0.0.0 --name tickets --top 3"],
    "evaluate": ["tickets.model test.csv"],
    "certify": [
        "tickets.model test.csv --max-error 0.1",
        "tags.model test.csv --measure f1 --at-least 0.6",
    ],
    "compare": [
        "old.model new.model test.csv --max-rise 0.01",
        "old.model new.model new.xlsx -o to-label.csv",
    ],
    "monitor": ["tickets.model monday.csv --state tickets.json"],
    "report": ["tickets.model test.csv -o report.html"],
    "inspect": ["tickets.model", "tickets.model --per-class"],
    "export": ["letter.model -o letter.onnx"],
    "compress": ["tickets.model --keep 0.1 --bits 8 --certify test.csv -o small.model"],
    "audit": ["tickets.csv -o audit.csv --carry text"],
    "explain": [
        "tickets.model new.csv --top 5",
        "tickets.model 'my card has not arrived' --against lost_card",
        "tickets.model --class lost_card",
    ],
    "update": ["tickets.model february.csv -o february.model --certify test.csv"],
    "plan": ["--width 0.01 --error 0.1"],
    "bounds": ["letter.model letter.train.csv --plot bounds.png"],
}


class Command(TyperCommand):
    """Typer's own headings need its Rich panels, which are slow to start and cut long flags."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = SECTIONS.get(self.name or "", {}) | _READING
        homes = {flag: heading for heading, flags in sections.items() for flag in flags.split()}
        records: dict[str, list[Any]] = {name: [] for name in ("Arguments", "Options", *sections)}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = next((homes[flag] for flag in parameter.opts if flag in homes), usual)
            if record := parameter.get_help_record(ctx):
                records[heading].append(record)
        for heading, rows in records.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if examples := EXAMPLES.get(self.name or ""):
            with formatter.section("Examples" if examples[1:] else "Example"):
                for words in examples:
                    formatter.write(f"  manyclass {self.name} {words}\n")
