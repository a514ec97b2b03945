"""The facts that ``--json`` prints, as a few lines for people."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable
from typing import Any, TypeAlias

from manyclass._core.wording import at_most, counted, listed, percent_at_most, quoted

Facts: TypeAlias = dict[str, Any]
Lines: TypeAlias = list[tuple[str, str]]
Summariser: TypeAlias = Callable[[Facts], Lines]


def show(facts: Facts, summarise: Summariser, as_json: bool) -> None:
    print(json.dumps(facts, allow_nan=False) if as_json else laid_out(summarise(facts)))


def laid_out(lines: Lines) -> str:
    """Two columns. Only a terminal gets wrapped lines, so that a pipe can search them."""
    indent = max(len(heading) for heading, _ in lines) + 2
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10**6
    return "\n".join(
        textwrap.fill(
            text,
            max(width, 40),
            initial_indent=heading.ljust(indent),
            subsequent_indent=" " * indent,
        )
        for heading, text in lines
    )


def training(facts: Facts) -> Lines:
    saved = ("Saved", f"{facts['model']}, after {facts['seconds']:.1f} s")
    return [*_data(facts), *_fit(facts), *_certificates(facts), saved]


def inspection(facts: Facts) -> Lines:
    if facts["objective"] is None:
        return _imported(facts)
    lines = [*_data(facts), ("Classes", listed(facts["classes"], 10)), *_fit(facts)]
    settings = facts["parameters"]
    option = {"logistic": "", "top_k": f" (k = {settings['k']})"}.get(
        settings["loss"], f" ({settings['base']})"
    )
    exponent = "" if settings["norm"] == "custom" else f" with p = {float(settings['p']):g}"
    problem = f"{settings['loss']} loss{option}, {settings['norm']} norm{exponent}"
    lines += [
        ("", f"{problem}, objective {facts['objective']:.7g}"),
        ("", f"{facts['solver']} solver, {counted(facts['n_iter'], 'iteration')}"),
        (
            "",
            f"temperature {facts['temperature']:.3g}"
            if facts["temperature"]
            else "no probabilities",
        ),
        *_certificates(facts),
    ]
    if stated := _stated(facts):
        lines += _details(stated[0])
    if provenance := facts["provenance"]:
        if provenance["sha256"]:
            lines.append(("File hash", f"SHA-256 {provenance['sha256']}"))
        versions = ", ".join(f"{name} {number}" for name, number in provenance["versions"].items())
        lines.append(("Made with", f"{versions}; seed {settings['random_state']}"))
    return lines


def certification(facts: Facts) -> Lines:
    lines = [("Certificate", facts["sentence"]), ("", facts["basis"])]
    if facts["threshold"] not in (None, 0, 1):
        lines.append(
            ("Threshold", f"answers where the top probability exceeds {facts['threshold']!r}")
        )
    by_class = [
        f"{percent_at_most(row['upper']):>6} for {quoted(row['label'])}, from "
        f"{counted(row['errors'], 'error')} in {counted(row['rows'], 'row')}"
        for row in sorted(facts["classes"], key=lambda row: -row["upper"])
    ]
    return [*lines, *_details(facts), *_under("At most", by_class)]


def plan(facts: Facts) -> Lines:
    error = "whatever it is" if facts["error"] is None else f"if that is {facts['error']:g}"
    return [
        ("Rows", f"{facts['rows']:,}, labelled, and unseen by the model"),
        ("Width", f"the bound is at most {facts['width']:g} above the error on them, {error}"),
        ("Delta", f"{facts['delta']:g}"),
    ]


def evaluation(facts: Facts) -> Lines:
    log_loss = "none" if facts["log_loss"] is None else f"{facts['log_loss']:.4f}"
    lines = [
        ("Rows", f"{facts['rows']:,}"),
        ("Accuracy", f"{facts['accuracy']:.2%}"),
        (f"Top-{facts['top_k']} accuracy", f"{facts['top_k_accuracy']:.2%}"),
        ("Macro-F1", f"{facts['macro_f1']:.4f}"),
        ("Log loss", log_loss),
    ]
    if facts["unseen_rows"]:
        rows = f"{counted(facts['unseen_rows'], 'row')} ({listed(facts['unseen_labels'])})"
        lines.append(("Unseen labels", f"{rows}: counted as misses, and left out of the log loss"))
    return lines


def _imported(facts: Facts) -> Lines:
    """A model of another tool's, of which only the weights are known."""
    stated = _stated(facts)
    return [
        ("Fit", f"{facts['solver']}; its data and settings are not known"),
        ("Features", facts["features"]),
        ("Classes", listed(facts["classes"], 10)),
        ("", "with probabilities" if facts["temperature"] else "no probabilities"),
        *([*_certificates(facts), *_details(stated[0])] if stated else [("Certificate", "none")]),
    ]


def _data(facts: Facts) -> Lines:
    classes = counted(facts["n_classes"], "class", "classes")
    if not (provenance := facts["provenance"]):
        return [("Data", f"arrays in Python, {classes}"), ("Features", facts["features"])]
    source = quoted(provenance["file"]) if provenance["file"] else "a data frame"
    label = (
        "the start of each line" if facts["label"] is None else f"column {quoted(facts['label'])}"
    )
    return [
        ("Data", f"{counted(provenance['rows'], 'row')} from {source}"),
        ("Label", f"{label}, {classes}"),
        ("Features", facts["features"]),
    ]


def _fit(facts: Facts) -> Lines:
    settings = facts["parameters"]
    if facts["C"] is None:
        strength = f"radius {settings['radius']:g}"
    elif settings["C"] is not None:
        strength = f"C = {facts['C']:g}"
    else:
        how = "tuned" if facts["path"] else "a guess: no class has a row to spare for tuning"
        strength = f"C = {facts['C']:.3g} ({how})"
    rows = f" on {facts['provenance']['training_rows']:,} rows" if facts["provenance"] else ""
    rank = f", rank {facts['rank']}" if facts["rank"] else ""
    fit = ("Fit", f"{strength}{rows}{rank}, duality gap {at_most(float(facts['gap']))}")
    if not (kernel := facts["kernel"]):
        return [fit]
    gamma = f" with gamma = {kernel['gamma']:.3g}" if kernel["gamma"] else ""
    form = "exact" if kernel["approximation"] == "exact" else "Nystroem approximation"
    return [
        ("Kernel", f"{kernel['name']}{gamma}; {form}, {kernel['n_landmarks']:,} landmarks"),
        fit,
    ]


def _stated(facts: Facts) -> list[Facts]:
    # With five classes or fewer, every known label is among the best five.
    top5 = facts["top5_certificate"] if facts["n_classes"] > 5 or not facts["certificate"] else None
    return [found for found in (facts["certificate"], top5, *facts["other_certificates"]) if found]


def _certificates(facts: Facts) -> Lines:
    if not (stated := _stated(facts)):
        return [("Certificate", "none: no rows were held out")]
    counts = " and ".join(f"{certificate['errors']:,}" for certificate in stated)
    basis = stated[0]["basis"]
    if len(stated) > 1:  # They rest on the same rows.
        basis = f"from {counts} errors in {basis.partition(' in ')[2]}"
    return _under("Certificate", [*(certificate["sentence"] for certificate in stated), basis])


def _details(certificate: Facts) -> Lines:
    spent = "; ".join(f"{part:.3g} on {use}" for use, part in certificate["delta_spent"].items())
    return [
        ("Method", certificate["method"]),
        ("Delta", spent),
        *_under("Assumes", certificate["assumptions"]),
        ("Model hash", certificate["model_hash"]),
        ("Rows hash", certificate["data_hash"]),
    ]


def _under(heading: str, texts: list[str]) -> Lines:
    return [("" if place else heading, text) for place, text in enumerate(texts)]
