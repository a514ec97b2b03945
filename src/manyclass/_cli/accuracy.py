"""How a model did on its held-out rows, in plain words."""

from manyclass._cli.layout import Facts, Lines, under
from manyclass._core.wording import counted
from manyclass._report.markup import percent


def is_measured(certificate: Facts) -> bool:
    """Whether its counts are the model's own hits on all the held-out rows.

    Other methods count a reference model's errors or the training rows', and abstention counts
    only the rows that are answered.
    """
    is_plain = certificate["method"] == "holdout" and certificate["threshold"] is None
    counts_hits = certificate.get("measure") in (None, "precision_at_k")
    return is_plain and counts_hits and certificate["rows"] > 0


def accuracy_lines(certificates: list[Facts], multi_label: Facts | None) -> Lines:
    measured = sorted(filter(is_measured, certificates), key=lambda each: each["top_k"])
    if not measured:
        return []
    first, texts = measured[0], []
    for each in measured:
        is_known = each is not first and each["data_hash"] == first["data_hash"]
        rows = "them" if is_known else _rows(each)
        texts.append(_of_tags(each, rows) if each.get("measure") else _of_one_label(each, rows))
    if multi_label and multi_label["held_out_recall"] is not None:
        texts.append(_of_sets(multi_label["held_out_precision"], multi_label["held_out_recall"]))
    if n_rows := first["unseen_rows"]:
        texts.append(
            f"the errors include {counted(n_rows, 'row')} with "
            f"{'only labels' if multi_label else 'a label'} that no training row has"
        )
    return under("Accuracy", texts)


def _rows(certificate: Facts) -> str:
    grouping = " (one of each group)" * (certificate["unit"] == "group")
    return counted(certificate["rows"], "held-out row") + grouping


def _of_one_label(certificate: Facts, rows: str) -> str:
    share, k = percent(1 - certificate["errors"] / certificate["rows"]), certificate["top_k"]
    if k == 1:
        return f"{share} of {rows} got the right label"
    return f"{share} of {rows} had the right label among the best {k} answers"


def _of_tags(certificate: Facts, rows: str) -> str:
    share, k = percent(certificate["terms"]["observed"]), certificate["top_k"]
    if k == 1:
        return f"{share} of {rows} got a right first tag"
    return f"{share} of the first {k} tags were right" + f" on {rows}" * (rows != "them")


def _of_sets(precision: float | None, recall: float) -> str:
    if precision is None:
        return "no tag was likely enough for predict to give it; predict --top lists the best ones"
    return (
        f"{percent(precision)} of the tags that predict gives were right, and they covered "
        f"{percent(recall)} of the true labels"
    )
