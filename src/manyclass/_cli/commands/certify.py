import sys
from pathlib import Path
from typing import Annotated

import typer

from manyclass._cli import summaries
from manyclass._cli.flags.certifying import Abstain, Delta, GroupColumn, PerClass, Unlabelled
from manyclass._cli.flags.common import (
    AsJson,
    IndexBase,
    Label,
    Memory,
    ModelPath,
    RandomState,
    Verbose,
)
from manyclass._cli.flags.reading import Data
from manyclass._cli.terminal import GATE_FAILED, progress
from manyclass._core.errors import InputError
from manyclass._core.wording import percent_at_most


def command(
    *,
    model: ModelPath,
    data: Data,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="holdout (the default) for unseen rows; transfer, pac_bayes, pac_bayes_data_free "
            "or margin for the training rows. Repeat it for the least of several.",
        ),
    ] = None,
    delta: Delta = 0.05,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="Bound the top-K error.")] = 1,
    max_error: Annotated[
        float | None,
        typer.Option(
            metavar="RATE", help="Exit with code 3 unless the bound on all rows is at most this."
        ),
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For several labels a row: precision_at_k (the default), recall_at_k, precision, "
            "recall or f1. K is --top.",
        ),
    ] = None,
    at_least: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Exit with code 3 unless its bound reaches this."),
    ] = None,
    per_class: PerClass = False,
    abstain: Abstain = None,
    groups: GroupColumn = None,
    unlabelled: Unlabelled = None,
    candidates: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many models were compared on these rows.")
    ] = 1,
    random_state: RandomState = 0,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="MODEL", help="Save the model with this certificate."
        ),
    ] = None,
    is_check: Annotated[
        bool,
        typer.Option("--verify", help="Compute the stored certificate again from its DATA."),
    ] = False,
    label: Label = None,
    index_base: IndexBase = None,
    memory: Memory = None,
    as_json: AsJson = False,
    verbose: Verbose = 0,
) -> None:
    """Bound a model's error on new rows, from labelled rows."""
    from manyclass._core.memory import allowing

    with progress(verbose), allowing(memory):
        from manyclass._certificates.request import Request
        from manyclass._certify.certifying import Extras
        from manyclass._core.atomic import check_output
        from manyclass._estimators.adapters import parts_of
        from manyclass._readers.folders import paths_of
        from manyclass._workflows.certify.certification import (
            carrying,
            certified,
            on_all_rows,
            verify,
        )
        from manyclass._workflows.certify.reading import Reading
        from manyclass._workflows.model_files import load, save

        if max_error is not None and not 0 <= max_error <= 1:
            raise InputError(f"--max-error is a rate from 0 to 1, such as 0.1, not {max_error}.")
        if at_least is not None and not 0 <= at_least <= 1:
            raise InputError(f"--at-least is a rate from 0 to 1, such as 0.9, not {at_least}.")
        options = {"per_class": per_class, "abstain": abstain, "candidates": candidates}
        request = Request.of(
            method or "holdout", delta, top_k=top, seed=random_state, measure=measure, **options
        )
        if output:
            check_output(output, *paths_of(data), unlabelled)
        loaded = load(model)
        if at_least is not None and not parts_of(loaded).head.is_multi_label:
            raise InputError("--at-least is for several labels a row. With one, give --max-error.")
        if is_check:
            if output or request != Request(top_k=top):
                raise InputError(
                    "--verify takes its settings from the certificate. Give no others."
                )
            if (stored := parts_of(loaded).certificates.get(top)) is None:
                raise InputError(f"{model} holds no top-{top} certificate to verify.")
            given = {"groups": groups, "unlabelled": unlabelled, "label": label}
            certificate = overall = verify(stored, loaded, data, index_base=index_base, **given)  # type: ignore[arg-type]
        else:
            extras, reading = Extras(groups, unlabelled), Reading(label, index_base)
            found = certified(loaded, data, None, request, extras, reading, for_sets=bool(output))
            certificate, overall = found.certificate, on_all_rows(found)
    # Abstention leaves out the rows that are not answered, and classes those with unseen labels.
    upper = overall.upper if abstain else max(overall.upper, certificate.upper)
    is_short = at_least is not None and (certificate.lower or 0) < at_least
    has_passed = (max_error is None or upper <= max_error) and not is_short
    if output and has_passed:
        save(carrying(loaded, found), output)
    summaries.show(certificate.to_dict(), summaries.certification, as_json)
    if is_check:
        print("Verified: the model and the data give the stored certificate.", file=sys.stderr)
    if not has_passed:
        unsaved = f" {output} was not written." if output else ""
        bound = "the bound"
        if overall != certificate and overall.upper == upper:
            bound = f"the bound on all rows, {percent_at_most(overall.upper)},"
        limit = f"below --at-least {at_least:g}" if is_short else f"above --max-error {max_error:g}"
        print(f"Failed: {bound} is {limit}.{unsaved}", file=sys.stderr)
        raise typer.Exit(GATE_FAILED)
