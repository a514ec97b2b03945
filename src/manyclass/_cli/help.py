"""How ``--help`` is laid out: the usual flags first, the rest under headings, then examples."""

from typing import Any

from typer.core import TyperCommand

_COMMON = "Common options (only -o is required)"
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
        _COMMON: (
            "--output --label --ignore --multi-label --kernel --encoder --time-budget --json"
        ),
        "Columns (each one's type is worked out from its cells unless it is given)": (
            "--text --category --number --identifier --groups"
        ),
        "Labels": "--label-separator --hierarchy --label-texts --class-weight",
        "The certificate": "--holdout --delta --all-rows --certificate --unlabelled",
        "Large data": (
            "--memory --max-features --scratch --checkpoint --resume --workers --scheduler"
        ),
        "Tuning": "--aim --validation --C --radius --select --grid-p --grid-radius --risk-weight",
        "The loss and the norm": "--loss --base --k --norm --p --fit-intercept",
        "The kernel": "--gamma --degree --coef0 --n-components",
        "The solver": "--solver --tol --max-iter --n-jobs --random-state",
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
        homes = [(heading, flag) for heading, flags in sections.items() for flag in flags.split()]
        # Flags without a group are the usual ones, unless those have a group themselves.
        rest = "Other options" if _COMMON in sections else "Options"
        order = ("Arguments", "Options", *sections, rest)
        records: dict[str, list[Any]] = {name: [] for name in order}

        def place(parameter: Any) -> int:
            return next((at for at, (_, flag) in enumerate(homes) if flag in parameter.opts), -1)

        for parameter in sorted(self.get_params(ctx), key=place):
            usual = "Arguments" if parameter.param_type_name == "argument" else rest
            heading = homes[at][0] if (at := place(parameter)) >= 0 else usual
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
