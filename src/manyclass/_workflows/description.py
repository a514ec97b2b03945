"""The facts about a model, as ``train --json`` and ``inspect --json`` print them."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from manyclass._certificates.abstention import trade_offs
from manyclass._certificates.back_off import usual_guarantees
from manyclass._certificates.certificate import Certificate
from manyclass._core.wording import counted
from manyclass._features.table import TableEncoder
from manyclass._runtime.head import KernelMap
from manyclass._runtime.parts import Parts
from manyclass._runtime.weights import Weights


def describe(parts: Parts) -> dict[str, Any]:
    head, info = parts.fitted
    facts = {
        "label": parts.label_column,
        "n_classes": len(head.classes),
        **({"multi_label": _several_labels(parts)} if head.is_multi_label else {}),
        "hierarchy": _hierarchy(parts),
        "n_features": head.n_features,
        "features": parts.encoder.describe(),
        "columns": _columns(parts),
        "hints": parts.provenance.get("hints", []),
        "kernel": _kernel(head.kernel_map) if head.kernel_map else None,
        "rank": head.weights.rank,
        "sharing": _sharing(parts.head.weights),
        "compression": _compression(parts),
        "about_weights": about_weights(parts),
        "C": info.C,
        "temperature": head.temperature,
        "objective": info.objective,
        "gap": info.gap,
        "gap_scope": gap_scope(parts).strip() or None,
        "n_iter": info.n_iter,
        "solver": info.solver,
        "certificate": _statement(parts.certificates.get(1)),
        "top5_certificate": _statement(parts.certificates.get(5)),
        "other_certificates": [
            _statement(c) for k, c in parts.certificates.items() if k not in (1, 5)
        ],
        "has_label_sets": parts.evidence is not None,
        "abstention": [row._asdict() for row in trade_offs(parts.evidence)],
        "parameters": info.parameters,
        "path": info.path,
        "select": info.search_rule,
        "provenance": parts.provenance or None,
        "classes": head.classes.tolist(),
    }
    return {name: plain(value) for name, value in facts.items()}


def about_weights(parts: Parts) -> list[str]:
    """How the weights differ from a full matrix of floats, in words."""
    found = []
    if sharing := _sharing(parts.head.weights):
        shared, dropped = sharing["shared_features"], sharing["dropped_features"]
        found.append(
            f"{counted(sharing['weight_rows'], 'row')} for "
            f"{counted(parts.head.n_features, 'feature')}: {sharing['own_features']:,} with "
            f"their own, {shared:,} sharing, {dropped:,} empty and dropped"
        )
    if compression := _compression(parts):
        form = f"{compression['bits']}-bit whole numbers" if compression["bits"] else "floats"
        found.append(
            f"{compression['nonzero']:,} of {compression['weights']:,} not zero, as {form}"
        )
    elif (weights := parts.head.weights).is_indexed:
        found.append(f"{weights.nnz:,} of {weights.size:,} not zero")
    return found


def gap_scope(parts: Parts) -> str:
    """The words that must follow the gap, if it is not that of the whole problem."""
    n_shared = parts.head.weights.n_shared_features
    is_restricted = n_shared and parts.info.gap is not None
    return " among weights that share rows in this way" if is_restricted else ""


def _several_labels(parts: Parts) -> dict[str, Any]:
    known, tags = parts.info.targets, parts.evidence and parts.evidence.tags
    counts = (tags.n_right, tags.n_given, tags.n_true) if tags else ()
    right, given, true = [int(each.sum()) for each in counts] or [0, 0, 0]
    return {
        **parts.provenance.get("label_form", {}),
        "labels_per_row": int(known.counts.sum()) / known.n_rows if known else None,
        "threshold": parts.head.threshold,
        "held_out_precision": right / given if given else None,
        "held_out_recall": right / true if true else None,
    }


def _hierarchy(parts: Parts) -> dict[str, Any] | None:
    if not (tree := parts.head.tree):
        return None
    n_classes = np.bincount(tree.levels[np.unique(tree.class_nodes)]).tolist()
    return {
        "separator": tree.hierarchy.separator,
        "levels": [
            {"level": level, "n_nodes": n_nodes, "n_classes": n_classes[level]}
            for level, n_nodes in enumerate(tree.level_sizes, 1)
        ],
        "n_classes_outside": int(tree.hierarchy.lacks(parts.head.classes).sum()),
        "back_off": list(map(asdict, usual_guarantees(parts.evidence))),
    }


def _columns(parts: Parts) -> list[dict[str, Any]]:
    """Each block of a table's features, if tuning has weighed them."""
    encoder, importances = parts.encoder, parts.provenance.get("importances")
    if not (isinstance(encoder, TableEncoder) and importances):
        return []
    weights = encoder.weights or [1.0] * len(importances)
    return [
        {"name": " + ".join(each.sources), "type": each.role, "weight": weight, "importance": rise}
        for each, weight, rise in zip(encoder.columns, weights, importances, strict=False)
    ]


def _sharing(weights: Weights) -> dict[str, int] | None:
    if not weights.has_column_map:
        return None
    columns = weights.stored[0]
    n_used, n_shared = int(np.count_nonzero(columns.data)), weights.n_shared_features
    return {
        "weight_rows": columns.shape[1],
        "own_features": n_used - n_shared,
        "shared_features": n_shared,
        "dropped_features": columns.shape[0] - n_used,
    }


def _compression(parts: Parts) -> dict[str, Any] | None:
    if not (compression := parts.info.compression):
        return None
    weights = parts.head.weights
    return {**compression._asdict(), "weights": weights.size, "nonzero": weights.nnz}


def _kernel(mapping: KernelMap) -> dict[str, Any]:
    return {
        "name": mapping.kernel.function,
        "gamma": mapping.gamma,
        "approximation": mapping.approximation,
        "n_landmarks": mapping.stored_landmarks.shape[0],
    }


def _statement(certificate: Certificate | None) -> dict[str, Any] | None:
    return certificate.to_dict() if certificate else None


def plain(value: Any) -> Any:
    """What strict JSON can hold. It has no infinity, so that becomes the string "inf"."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    return value if value is None or isinstance(value, str | int) or is_finite_float else str(value)
