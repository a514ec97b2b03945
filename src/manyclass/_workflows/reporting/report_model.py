"""What a report says of the model itself: its tuning, its telling features and its origin."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.version import __version__
from manyclass._core.wording import at_most, counted
from manyclass._features.plain import PlainEncoder
from manyclass._report.records import Trial, Tuning
from manyclass._runtime.fit_info import FitInfo
from manyclass._runtime.parts import Parts
from manyclass._workflows.description import about_weights, gap_scope
from manyclass._workflows.explain.strongest import are_readable, is_centred, largest_weights

_MOST_FEATURES = 8
_SCORES = {
    "structural_risk": "structural risk",
    "log_loss": "validation log loss",
    "accuracy": "validation accuracy",
}


def tuning(info: FitInfo) -> Tuning | str:
    """The path, or why there is none."""
    path = info.path
    if info.is_imported:
        return f"The model was {info.solver}, and how it was tuned is not known."
    if info.updates:
        return "The model was updated after its fit, and an update is not tuned."
    if info.objective is None:
        return "The model was compressed after its fit. The tuning's scores are the original's."
    if not path:
        if info.is_self_tuning:
            return f"No tuning took place, so {_strength(info)} is a guess."
        return f"No tuning took place: {_strength(info)} was given."
    setting = "C" if "C" in path[0] else "radius"
    scores = [step.get("score", step.get("log_loss", math.nan)) for step in path]
    trials = [
        Trial(
            f"p = {step['p']:g}".replace("inf", "∞") if "p" in step else "",
            step[setting],
            score,
            bool(step.get("chosen", setting == "C" and step["C"] == info.C)),
        )
        for step, score in zip(path, scores, strict=True)
        if math.isfinite(score)
    ]
    if not trials:
        return "No step of the tuning has a score."
    # A search's rule is not stored, so its score is known by the column that it repeats.
    column = next((key for key in _SCORES if [step.get(key) for step in path] == scores), None)
    aim = {"top_k": f"top-{info.parameters['k']} accuracy", "macro_f1": "macro-F1"}.get(
        info.parameters["aim"]
    )
    score_name = f"validation {aim or 'score'}" if column is None else _SCORES[column]
    return Tuning(setting, score_name, column not in ("structural_risk", "log_loss"), trials)


def telling_features(parts: Parts, rows: Matrix) -> tuple[list[list[tuple[str, float]]], str]:
    """Each class's largest weights, and the sentence that says what they are."""
    n_classes = len(parts.head.classes)
    if parts.head.linear_weights is None:
        about = "This model has a kernel, so no feature has a weight of its own to show."
        return [[] for _ in range(n_classes)], about
    centring = ", less its mean weight over all classes" * is_centred(parts.head)
    about = (
        f"A feature's number is its weight for the class{centring}: "
        "above zero it speaks for the class, and below zero against it."
    )
    names, spreads = _short_names(parts.encoder.feature_names()), np.ones(rows.shape[1])
    if isinstance(parts.encoder, PlainEncoder):  # Any other encoder has scaled its features.
        spreads = _standard_deviations(rows)
        about += " It is given per standard deviation of the feature on these rows."
        about += " Features are numbered from 0." * (parts.encoder.names is None)
    elif not (is_shown := are_readable(parts.encoder)).all():
        spreads = is_shown
        about += " Of a text, words and pairs of words are listed, and not character n-grams."
    found = largest_weights(parts.head, spreads, _MOST_FEATURES, slice(0, n_classes))
    return [[(names[place], weight) for place, weight in pairs] for pairs in found], about


def _short_names(names: list[str]) -> list[str]:
    """Without the column's name, if all are terms of one column."""
    column, separator, _ = names[0].partition(": ")
    is_shared = separator and all(name.startswith(column + separator) for name in names)
    return [name.removeprefix(column + separator) for name in names] if is_shared else names


def _standard_deviations(rows: Matrix) -> Floats:
    if not sparse.issparse(rows):
        return rows.std(axis=0, dtype=np.float64)
    rows = rows.astype(np.float64)
    means, squares = (np.ravel(each.mean(axis=0)) for each in (rows, rows.multiply(rows)))
    return np.sqrt((squares - means**2).clip(min=0))


def facts(parts: Parts, model_hash: str, rows_hash: str) -> list[tuple[str, str]]:
    origin = parts.provenance
    lines = [("Features", parts.encoder.describe())]
    if mapping := parts.head.kernel_map:
        gamma = f" with gamma = {mapping.gamma:.3g}" if mapping.gamma else ""
        name = mapping.kernel.function if isinstance(mapping.kernel.function, str) else "a function"
        form = "exact" if mapping.approximation == "exact" else "Nystroem approximation"
        landmarks = counted(mapping.landmarks.shape[0], "landmark")
        lines.append(("Kernel", f"{name}{gamma}; {form}, {landmarks}"))
    lines.append(("Fit", _fit(parts.info, gap_scope(parts))))
    lines += [("Weights", text) for text in about_weights(parts)]
    if origin:
        lines.append(("Trained on", _training(origin)))
        lines += [("Its SHA-256", origin["sha256"])] if origin["sha256"] else []
        lines += [("Updated with", _update(each)) for each in origin.get("updates", ())]
        versions = ", ".join(f"{name} {number}" for name, number in origin["versions"].items())
        lines.append(("Trained with", versions))
    lines += [("Model hash", model_hash), ("These rows' hash", rows_hash)]
    return [*lines, ("Report by", f"manyclass {__version__}")]


def _training(origin: Mapping[str, Any]) -> str:
    source = origin["file"] or "a data frame"
    if origin["training_rows"] == origin["rows"]:
        return f"all {origin['rows']:,} rows of {source}"
    return f"{origin['training_rows']:,} of the {origin['rows']:,} rows of {source}"


def _update(facts: Mapping[str, Any]) -> str:
    return f"{counted(facts['rows'], 'row')} of {facts['file'] or 'a data frame'}"


def _fit(info: FitInfo, scope: str) -> str:
    if info.is_imported:
        return f"{info.solver}; its settings are not known"
    if info.gap is None:
        return f"{info.solver} after its fit, so it has no objective or duality gap"
    option = {"logistic": "", "sparse_hinge": "", "top_k": f" (k = {info.parameters['k']})"}.get(
        info.parameters["loss"], f" ({info.parameters['base']})"
    )
    is_named = isinstance(info.parameters["norm"], str) and info.parameters["norm"] != "custom"
    norm = (
        f"{info.parameters['norm']} norm with p = {float(info.parameters['p']):g}"
        if is_named
        else "custom norm"
    )
    norm = "weighted norm" if info.scales else norm
    return (
        f"{info.parameters['loss']} loss{option}, {norm}, {_strength(info)}; "
        f"duality gap {at_most(info.gap)}{scope}"
    )


def _strength(info: FitInfo) -> str:
    if info.C is not None:
        return f"C = {info.C:.3g}"
    return f"radius {info.parameters['radius']:g}" if info.parameters["radius"] else "the radius"
