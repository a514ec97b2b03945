"""The facts that ``--json`` prints, as a few lines for people."""

import json
from collections.abc import Sequence

from manyclass._cli import hierarchies
from manyclass._cli.layout import Facts, Lines, Summariser, laid_out, under
from manyclass._core.wording import at_most, counted, listed, percent_at_most, quoted

_MANY_CLASSES = 100
_MOST_NAMED, _LEAST_SHARE, _LEAST_WEIGHT = 6, 0.01, 0.01
_BLOCKS = {"letters": " across words", "sentence": " by the encoder"}
_AT_K = {
    "Precision": "precision_at",
    "Recall": "recall_at",
    "nDCG": "ndcg_at",
    "Propensity-scored precision": "propensity_precision_at",
}
_MEASURE_IT = "measure the model on labelled rows that it has not seen, with evaluate or certify"
_CERTIFICATE_LOST = (
    "none: the original's does not hold for it",
    "to get one, run certify on labelled rows that it has not seen",
)
_RULES = {
    "structural_risk": "structural risk",
    "validation": "validation",
    "leave_one_out": "approximate leave-one-out",
}


def show(facts: Facts, summarise: Summariser, as_json: bool) -> None:
    print(json.dumps(facts, allow_nan=False) if as_json else laid_out(summarise(facts)))


def training(facts: Facts) -> Lines:
    """What a user asks first comes first, and what only a specialist reads comes last."""
    return [
        *_data(facts),
        *_form(facts),
        *_results(facts),
        *under("Hint", [hint["sentence"] for hint in facts["hints"]]),
        _saved(facts),
        ("Fit", _loss(facts) + _fit(facts)),
    ]


def updating(facts: Facts) -> Lines:
    return [*_data(facts), *_form(facts), *_results(facts), _saved(facts)]


def _saved(facts: Facts) -> tuple[str, str]:
    return "Saved", f"{facts['output']}, after {facts['seconds']:.1f} s"


def compression(facts: Facts) -> Lines:
    size, before = facts["bytes"], facts["original_bytes"]
    change = "hardly smaller than" if size < before else "no smaller than"
    if (ratio := round(before / size, 1)) > 1:
        change = f"{ratio} times smaller than"
    return [
        *under("Weights", facts["about_weights"]),
        *_results(facts),
        ("Saved", f"{facts['output']}: {size:,} bytes, {change} the original's {before:,}"),
    ]


def inspection(facts: Facts) -> Lines:
    if facts["objective"] is None and not facts["provenance"]:
        return _imported(facts)
    lines = [*_data(facts), ("Classes", listed(facts["classes"], 10)), *_form(facts)]
    lines.append(("Fit", _fit(facts)))
    settings, temperature = facts["parameters"], facts["temperature"]
    lines += [] if facts["objective"] is None else _solution(facts)
    if several := facts.get("multi_label"):
        lines += [
            ("", f"a row gets every label whose probability is {several['threshold']:.3g} or more")
        ]
    else:
        lines += [("", f"temperature {temperature:.3g}" if temperature else "no probabilities")]
    lines += _results(facts)
    if stated := _stated(facts):
        lines += _details(stated[0])
    if provenance := facts["provenance"]:
        if provenance["sha256"]:
            lines.append(("File hash", f"SHA-256 {provenance['sha256']}"))
        versions = ", ".join(f"{name} {number}" for name, number in provenance["versions"].items())
        seed = "" if facts["objective"] is None else f"; seed {settings['random_state']}"
        lines.append(("Made with", versions + seed))
    return lines


def _solution(facts: Facts) -> Lines:
    settings = facts["parameters"]
    option = {"logistic": "", "sparse_hinge": "", "top_k": f" (k = {settings['k']})"}.get(
        settings["loss"], f" ({settings['base']})"
    )
    exponent = "" if settings["norm"] == "custom" else f" with p = {float(settings['p']):g}"
    norm = "weighted" if settings["loss"] == "sparse_hinge" else settings["norm"]
    problem = f"{settings['loss']} loss{option}, {norm} norm{exponent}"
    return [
        ("", f"{problem}, objective {float(facts['objective']):.7g}"),
        ("", f"{facts['solver']} solver, {counted(facts['n_iter'], 'iteration')}"),
    ]


def certification(facts: Facts, table: Sequence[tuple[str, str]] = ()) -> Lines:
    if facts["answered"] is not None:
        from manyclass._cli.abstention import guarantee_lines

        return [*guarantee_lines(facts), *table, *_details(facts)]
    lines = [("Certificate", facts["sentence"]), ("", facts["basis"])]
    by_class = [
        f"{percent_at_most(row['upper']):>6} for {quoted(row['label'])}, from "
        f"{counted(row['errors'], 'error')} in {counted(row['rows'], 'row')}"
        for row in sorted(facts["per_class"], key=lambda row: -row["upper"])
    ]
    return [*lines, *under("At most", by_class), *_details(facts)]


def plan(facts: Facts) -> Lines:
    error = "whatever it is" if facts["error"] is None else f"if that is {facts['error']:g}"
    return [
        ("Rows", f"{facts['rows_needed']:,}, labelled, and unseen by the model"),
        ("Width", f"the bound is at most {facts['width']:g} above the error on them, {error}"),
        ("Delta", f"{facts['delta']:g}, the chance that the bound is wrong"),
    ]


def evaluation(facts: Facts) -> Lines:
    if "precision_at" in facts:
        return _evaluation_of_tags(facts)
    log_loss = "none" if facts["log_loss"] is None else f"{facts['log_loss']:.4f}"
    lines = [
        ("Rows", f"{facts['rows']:,}"),
        ("Accuracy", f"{facts['accuracy']:.2%}"),
        (f"Top-{facts['top_k']} accuracy", f"{facts['top_k_accuracy']:.2%}"),
        ("Macro-F1", f"{facts['macro_f1']:.4f}"),
        ("Log loss", log_loss),
    ]
    if (stated := facts["mean_probability"]) is not None:
        lines.append(
            (
                "Mean probability",
                f"{stated:.2%} for the first answer, which should be near the accuracy",
            )
        )
    lines += hierarchies.level_lines(facts["levels"], is_multi_label=False)
    if facts["unseen_rows"]:
        rows = f"{counted(facts['unseen_rows'], 'row')} ({listed(facts['unseen_labels'])})"
        lines.append(("Unseen labels", f"{rows}: counted as misses, and left out of the log loss"))
    if facts["rows_without_label"]:
        lines.append(
            ("Without a label", f"{counted(facts['rows_without_label'], 'row')}: left out")
        )
    return lines


def _evaluation_of_tags(facts: Facts) -> Lines:
    lines = [("Rows", f"{facts['rows']:,}")]
    for name, key in _AT_K.items():
        if shares := facts[key]:
            at_k = (f"{share:.2%} at {k}" for k, share in shares.items())
            lines.append((f"{name} at k", ", ".join(at_k)))
    pooled = f"precision {facts['precision']:.2%}, recall {facts['recall']:.2%}"
    lines += [
        ("Micro-F1", f"{facts['micro_f1']:.4f} ({pooled})"),
        ("Macro-F1", f"{facts['macro_f1']:.4f}"),
        ("Hamming loss", f"{facts['hamming_loss']:.4g}"),
        ("Whole set right", f"{facts['accuracy']:.2%}"),
        *hierarchies.level_lines(facts["levels"], is_multi_label=True),
    ]
    if facts["unseen_rows"]:
        rows = f"{counted(facts['unseen_rows'], 'row')} ({listed(facts['unseen_labels'])})"
        lines.append(("Unseen labels", f"on {rows}: counted as missed"))
    if n_rows := facts["rows_without_label"]:
        lines.append(("Without a label", f"{counted(n_rows, 'row')}: any label there is wrong"))
    return lines


def _imported(facts: Facts) -> Lines:
    """A model of another tool's or a compressed classifier, of which only the weights are known."""
    stated = _stated(facts)
    return [
        *_form(facts),
        ("Fit", _fit(facts)),
        ("Features", facts["features"]),
        ("Classes", listed(facts["classes"], 10)),
        ("", "with probabilities" if facts["temperature"] else "no probabilities"),
        *([*_results(facts), *_details(stated[0])] if stated else [("Certificate", "none")]),
    ]


def _data(facts: Facts) -> Lines:
    classes = counted(facts["n_classes"], "class", "classes")
    if (several := facts.get("multi_label", {})).get("labels_per_row"):
        classes = f"{counted(facts['n_classes'], 'label')}, {several['labels_per_row']:.3g} a row"
    if not (provenance := facts["provenance"]):
        return [("Data", f"arrays in Python, {classes}"), ("Features", facts["features"])]
    source = quoted(provenance["file"]) if provenance["file"] else "a data frame"
    if facts["label"] is not None:
        label = f"column {quoted(facts['label'])}"
        if mark := several.get("separator"):
            label += " as lists" if mark == "[]" else f" split at {mark!r}"
    elif columns := several.get("columns"):
        label = f"the columns {listed(columns)}"
    elif provenance["format"] == "npy":
        label = "an array of labels"
    elif provenance["format"] == "table":
        label = "the folders' names or a label file"
    else:
        label = "the start of each line"
    if (held_out := provenance.get("held_out_rows")) and not _is_updated(facts):
        source += f", with {held_out:,} held out to test the model"
    if skipped := provenance.get("rows_without_label"):
        source += f"; left out {counted(skipped, 'more row')} without a label"
    return [
        ("Data", f"{counted(provenance['rows'], 'row')} from {source}"),
        *under("Updated with", list(map(_update, provenance.get("updates", ())))),
        ("Label", f"{label}, {classes}"),
        *hierarchies.outline(facts["hierarchy"]),
        ("Features", facts["features"]),
        *_columns(facts["columns"]),
    ]


def _columns(blocks: list[Facts]) -> Lines:
    """Each one's part of what all add. A column that several blocks read is named once for each."""
    if not (total := sum(max(block["importance"], 0) for block in blocks)):
        return []
    shares = {
        quoted(block["name"]) + _BLOCKS.get(block["type"], ""): block["importance"] / total
        for block in sorted(blocks, key=lambda block: -block["importance"])
    }
    most = [f"{name} {share:.0%}" for name, share in shares.items() if share >= _LEAST_SHARE]
    texts = ["mattered most: " + ", ".join(most[:_MOST_NAMED])] if most else []
    used = {
        name
        for block in blocks
        if block["weight"] > _LEAST_WEIGHT
        for name in (block["name"], *block["name"].split(" + "))
    }
    if unused := [*dict.fromkeys(b["name"] for b in blocks if b["name"] not in used)]:
        texts.append(f"of no use, and weighted down to almost nothing: {listed(unused, 10)}")
    return under("Columns", texts)


def _update(facts: Facts) -> str:
    source = quoted(facts["file"]) if facts["file"] else "a data frame"
    new = facts["new_classes"]
    classes = counted(len(new), "new class", "new classes") + (f" ({listed(new)})" if new else "")
    features = counted(facts["new_features"], "new feature")
    return f"{counted(facts['rows'], 'row')} from {source}: {classes}, {features}"


def _is_updated(facts: Facts) -> bool:
    return "updated" in facts["solver"]


def _loss(facts: Facts) -> str:
    """Only where there is a choice to speak of."""
    if (loss := facts["parameters"]["loss"]) == "sparse_hinge":
        return "sparse hinge loss, "
    has_choice = facts["n_classes"] >= _MANY_CLASSES or "multi_label" in facts
    return f"{loss} loss, " * has_choice


def _form(facts: Facts) -> Lines:
    """How the model differs from a full matrix of linear weights."""
    weights = under("Weights", facts["about_weights"])
    if kernel := facts["kernel"]:
        gamma = f" with gamma = {kernel['gamma']:.3g}" if kernel["gamma"] else ""
        form = "exact" if kernel["approximation"] == "exact" else "Nystroem approximation"
        landmarks = counted(kernel["n_landmarks"], "landmark")
        return [("Kernel", f"{kernel['name']}{gamma}; {form}, {landmarks}"), *weights]
    if facts["objective"] is not None and facts["parameters"].get("kernel"):
        return [("Kernel", "none: rbf did no better on validation rows"), *weights]
    return weights


def _fit(facts: Facts) -> str:
    settings = facts["parameters"]
    if facts["objective"] is None:
        is_known = facts["about_weights"] or _is_updated(facts)
        lack = "it has no objective or gap" if is_known else "its data and settings are not known"
        return f"{facts['solver']}; {lack}"
    if chosen := [step for step in facts["path"] if step.get("chosen") and "radius" in step]:
        strength = (
            f"p = {float(chosen[0]['p']):g} and radius {chosen[0]['radius']:g} (the best of "
            f"{len(facts['path']):,} by {_RULES.get(facts['select'], 'an unnamed rule')})"
        )
    elif facts["C"] is None:
        strength = f"radius {settings['radius']:g}" if settings["radius"] else "a given radius"
    elif settings["C"] is not None:
        strength = f"C = {facts['C']:g}"
    else:
        how = "tuned" if facts["path"] else "a guess: no class has a row to spare for tuning"
        if facts["path"] and (given := (facts["provenance"] or {}).get("validation")):
            how = f"tuned on {counted(given['rows'], 'validation row')}"
        strength = f"C = {facts['C']:.3g} ({how})"
    rows = f" on {facts['provenance']['training_rows']:,} rows" if facts["provenance"] else ""
    rank = f", rank {facts['rank']}" if facts["rank"] else ""
    scope = f" {facts['gap_scope']}" if facts["gap_scope"] else ""
    return f"{strength}{rows}{rank}, duality gap {at_most(float(facts['gap']))}{scope}"


def _stated(facts: Facts) -> list[Facts]:
    # With five classes or fewer, every known label is among the best five.
    top5 = facts["top5_certificate"] if facts["n_classes"] > 5 or not facts["certificate"] else None
    return [found for found in (facts["certificate"], top5, *facts["other_certificates"]) if found]


def _results(facts: Facts) -> Lines:
    """What the held-out rows showed, and then what that promises."""
    from manyclass._cli.accuracy import accuracy_lines, is_measured

    if not (stated := _stated(facts)):
        if facts["compression"] or _is_updated(facts):
            return under("Certificate", _CERTIFICATE_LOST)
        return [("Certificate", "none: no rows were held out"), ("Next", _MEASURE_IT)]
    texts = ["for new rows from the same source:"]
    for certificate in sorted(stated, key=lambda each: each["top_k"]):
        texts += [certificate["sentence"], certificate["basis"]][: 2 - is_measured(certificate)]
    if stated[0]["upper"] >= 1 and stated[0]["method"] != "holdout":
        texts.append("this method is too loose for this model; holdout is tighter on most data")
    return [*accuracy_lines(stated, facts.get("multi_label")), *under("Certificate", texts)]


def _details(certificate: Facts) -> Lines:
    spent = "; ".join(f"{part:.3g} on {use}" for use, part in certificate["delta_spent"].items())
    return [
        ("Method", certificate["method"]),
        ("Delta", f"{certificate['delta']:g}, the chance that the certificate is wrong ({spent})"),
        *under("Assumes", certificate["assumptions"]),
        ("Model hash", certificate["model_hash"]),
        ("Rows hash", certificate["data_hash"]),
    ]
