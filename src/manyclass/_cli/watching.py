"""What ``compare`` and ``monitor`` print for people."""

from manyclass._cli.layout import Facts, Lines, under
from manyclass._core.wording import counted, percent_at_most, quoted


def comparison(facts: Facts) -> Lines:
    from manyclass._certificates.certificate import exact_percent

    rows = f"{facts['rows']:,}; the models differ on {facts['differing_rows']:,}"
    if facts["p_value"] is None:
        rows += f", of which {facts['labelled_rows']:,} are labelled"
    lines = [("Rows", rows)]
    if facts["labelled_rows"]:
        lines += [
            ("Fixed", f"{facts['fixed']:,}, on which only the new model is right"),
            ("Broken", f"{facts['broken']:,}, on which only the old model is right"),
        ]
    moved = [
        f"{each['fixed'] - each['broken']:+,} for {quoted(each['label'])}: {each['fixed']:,} fixed "
        f"and {each['broken']:,} broken, of {counted(each['rows'], 'row')}"
        for each in facts["moved_classes"]
    ]
    lines += [*under("Moved most", moved), ("Bound", facts["sentence"])]
    if facts["new_upper"] is not None:
        confidence = exact_percent(round(facts["new_delta"], 15), of_rest=True)
        bound = f"at most {percent_at_most(facts['new_upper'])}, with {confidence} confidence"
        lines.append(("", f"if the old certificate holds for such rows, the new error is {bound}"))
    if facts["output"]:
        lines.append(
            (
                "Next",
                f"fill in labels from the top of {facts['output']}, then give it as --labelled",
            )
        )
    elif facts["differing_rows"] and not facts["labelled_rows"]:
        lines.append(
            ("Next", "a few labels narrow the bound: write the rows to label with -o FILE")
        )
    return lines + under("Assumes", list(facts["assumptions"]))


def monitoring(facts: Facts) -> Lines:
    from manyclass._certificates.certificate import exact_percent

    added = f"{facts['new_rows']:,} rows and {counted(facts['new_labelled_rows'], 'label')} are new"
    added = "these rows were counted before" if facts["is_repeat"] else added
    lines = [("Rows", f"{facts['rows']:,} so far, {facts['labelled_rows']:,} with labels; {added}")]
    if facts["unsure_rows"] is not None:
        share = facts["unsure_rows"] / max(facts["rows"], 1)
        lines.append(
            ("Inputs", f"the model is unsure of {share:.1%} of the rows; up to 10% is usual")
        )
    if facts["labelled_rows"]:
        seen = f"{facts['errors'] / facts['labelled_rows']:.1%} of the labelled rows so far"
        confidence = exact_percent(facts["delta"], of_rest=True)
        upper = percent_at_most(facts["upper"])
        bound = f"the true error is at most {upper}, with {confidence} confidence"
        bound = "after an alarm, today's error may be far from that" if facts["alarm"] else bound
        lines.append(("Error", f"{seen}; {bound}"))
    return [*lines, ("Status", facts["sentence"])]
