"""What a report says of the model itself: its tuning, its telling features and its origin."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.version import __version__
from manyclass._core.wording import at_most, counted
from manyclass._estimators.base import Classifier
from manyclass._estimators.compacting import COMPRESSED
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.model import Parts
from manyclass._exchange.folding import linear_factors
from manyclass._features.plain import PlainEncoder
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._prediction.factors import dense, product
from manyclass._report.records import Trial, Tuning
from manyclass._workflows.description import about_weights, gap_scope

_MOST_FEATURES = 8
_BLOCK_CELLS = 2**22
_SCORES = {
    "structural_risk": "structural risk",
    "log_loss": "validation log loss",
    "accuracy": "validation accuracy",
}


def is_imported(classifier: Classifier) -> bool:
    return classifier.objective_ is None and classifier.solver_ != COMPRESSED


def tuning(classifier: Classifier) -> Tuning | str:
    """The path, or why there is none."""
    path = classifier.path_
    if is_imported(classifier):
        return f"The model was {classifier.solver_}, and how it was tuned is not known."
    if classifier.objective_ is None:
        return "The model was compressed after its fit. The tuning's scores are the original's."
    if not path:
        if classifier._is_self_tuning:
            return f"No tuning took place, so {_strength(classifier)} is a guess."
        return f"No tuning took place: {_strength(classifier)} was given."
    setting = "C" if "C" in path[0] else "radius"
    scores = [step.get("score", step.get("log_loss", math.nan)) for step in path]
    trials = [
        Trial(
            f"p = {step['p']:g}".replace("inf", "∞") if "p" in step else "",
            step[setting],
            score,
            bool(step.get("chosen", setting == "C" and step["C"] == classifier.C_)),
        )
        for step, score in zip(path, scores, strict=True)
        if math.isfinite(score)
    ]
    if not trials:
        return "No step of the tuning has a score."
    # A search's rule is not stored, so its score is known by the column that it repeats.
    column = next((key for key in _SCORES if [step.get(key) for step in path] == scores), None)
    aim = {"top_k": f"top-{classifier.k} accuracy", "macro_f1": "macro-F1"}.get(classifier.aim)
    score_name = f"validation {aim or 'score'}" if column is None else _SCORES[column]
    return Tuning(setting, score_name, column not in ("structural_risk", "log_loss"), trials)


def telling_features(parts: Parts, rows: Matrix) -> tuple[list[list[tuple[str, float]]], str]:
    """Each class's largest weights, and the sentence that says what they are."""
    n_classes, factors = len(parts.classifier.classes_), linear_factors(parts.classifier)
    if factors is None:
        about = "This model has a kernel, so no feature has a weight of its own to show."
        return [[] for _ in range(n_classes)], about
    about = (
        "A feature's number is its weight for the class, less its mean weight over all classes: "
        "above zero it speaks for the class, and below zero against it."
    )
    names, spreads = _short_names(parts.encoder.feature_names()), np.ones(rows.shape[1])
    if isinstance(parts.encoder, PlainEncoder):  # Any other encoder has scaled its features.
        spreads = _standard_deviations(rows)
        about += " It is given per standard deviation of the feature on these rows."
        about += " Features are numbered from 0." * (parts.encoder.names is None)
    elif isinstance(parts.encoder, TableEncoder) and (is_run := _letter_runs(parts.encoder)).any():
        spreads[is_run] = 0  # They would fill the list with pieces of one word.
        about += " Of a text, words and pairs of words are listed, and not character n-grams."
    *front, last = factors
    centre = np.ravel(last.mean(axis=1, dtype=np.float64))
    size = max(1, _BLOCK_CELLS // len(names))
    found = []
    for start in range(0, n_classes, size):
        block = dense(last[:, start : start + size]) - centre[:, None]
        for weights in product([*front, block]).T * spreads:
            found.append([(names[place], float(weights[place])) for place in _largest(weights)])
    return found, about


def _letter_runs(encoder: TableEncoder) -> Array:
    """Which features are character n-grams, in a column that has words too."""
    return np.concatenate(
        [
            np.arange(column.n_features) >= len(column.terms)
            if isinstance(column, TextColumn) and column.terms
            else np.zeros(column.n_features, bool)
            for column in encoder.columns
        ]
    )


def _short_names(names: list[str]) -> list[str]:
    """Without the column's name, if all are terms of one column."""
    column, separator, _ = names[0].partition(": ")
    is_shared = separator and all(name.startswith(column + separator) for name in names)
    return [name.removeprefix(column + separator) for name in names] if is_shared else names


def _largest(weights: Floats) -> list[int]:
    sizes, count = np.abs(weights), min(_MOST_FEATURES, len(weights))
    places = np.argpartition(sizes, -count)[-count:].tolist()
    return sorted((place for place in places if sizes[place]), key=lambda p: (-sizes[p], p))


def _standard_deviations(rows: Matrix) -> Floats:
    if not sparse.issparse(rows):
        return rows.std(axis=0, dtype=np.float64)
    rows = rows.astype(np.float64)
    means, squares = (np.ravel(each.mean(axis=0)) for each in (rows, rows.multiply(rows)))
    return np.sqrt((squares - means**2).clip(min=0))


def facts(parts: Parts, model_hash: str, rows_hash: str) -> list[tuple[str, str]]:
    classifier, origin = parts.classifier, parts.provenance
    lines = [("Features", parts.encoder.describe())]
    if isinstance(classifier, KernelClassifier):
        gamma = f" with gamma = {classifier.gamma_:.3g}" if classifier.gamma_ else ""
        name = classifier.kernel if isinstance(classifier.kernel, str) else "a function"
        form = "exact" if classifier.approximation_ == "exact" else "Nystroem approximation"
        landmarks = counted(classifier.landmarks_.shape[0], "landmark")
        lines.append(("Kernel", f"{name}{gamma}; {form}, {landmarks}"))
    lines.append(("Fit", _fit(classifier)))
    lines += [("Weights", text) for text in about_weights(classifier)]
    if origin:
        lines.append(("Trained on", _training(origin)))
        lines += [("Its SHA-256", origin["sha256"])] if origin["sha256"] else []
        versions = ", ".join(f"{name} {number}" for name, number in origin["versions"].items())
        lines.append(("Trained with", versions))
    lines += [("Model hash", model_hash), ("These rows' hash", rows_hash)]
    return [*lines, ("Report by", f"manyclass {__version__}")]


def _training(origin: Mapping[str, Any]) -> str:
    source = origin["file"] or "a data frame"
    if origin["training_rows"] == origin["rows"]:
        return f"all {origin['rows']:,} rows of {source}"
    return f"{origin['training_rows']:,} of the {origin['rows']:,} rows of {source}"


def _fit(classifier: Classifier) -> str:
    if is_imported(classifier):
        return f"{classifier.solver_}; its settings are not known"
    if classifier.gap_ is None:
        return "compressed after its fit, so it has no objective or duality gap"
    option = {"logistic": "", "top_k": f" (k = {classifier.k})"}.get(
        classifier.loss, f" ({classifier.base})"
    )
    is_named = isinstance(classifier.norm, str) and classifier.norm != "custom"
    norm = f"{classifier.norm} norm with p = {float(classifier.p):g}" if is_named else "custom norm"
    return (
        f"{classifier.loss} loss{option}, {norm}, {_strength(classifier)}; "
        f"duality gap {at_most(classifier.gap_)}{gap_scope(classifier)}"
    )


def _strength(classifier: Classifier) -> str:
    if classifier.C_ is not None:
        return f"C = {classifier.C_:.3g}"
    return f"radius {classifier.radius:g}" if classifier.radius else "the radius"
