"""A hierarchy's levels, and what backing off promises, as tables for the terminal."""

from typing import Any

from manyclass._core.wording import counted

_Facts = dict[str, Any]


def outline(hierarchy: _Facts | None) -> list[tuple[str, str]]:
    if not hierarchy:
        return []
    sizes = [level["n_nodes"] for level in hierarchy["levels"]]
    mark = hierarchy["separator"]
    text = f"paths split at {mark!r}" if mark else "children and parents"
    text += f"; {counted(len(sizes), 'level')} of {' / '.join(f'{n:,}' for n in sizes)} nodes"
    if n_outside := hierarchy["n_classes_outside"]:
        text += f"; it lacks {counted(n_outside, 'class', 'classes')}, now under the root"
    return [("Hierarchy", text)]


def level_lines(levels: list[_Facts], *, is_multi_label: bool) -> list[tuple[str, str]]:
    def measured(level: _Facts) -> str:
        if not level["rows"]:
            return "no rows"
        rows = counted(level["rows"], "row")
        if not is_multi_label:
            return f"accuracy {level['accuracy']:.2%} on {rows}"
        precision = "none" if level["precision"] is None else f"{level['precision']:.2%}"
        pooled = f"precision {precision}, recall {level['recall']:.2%}"
        return f"micro-F1 {level['micro_f1']:.4f} ({pooled}) on {rows}"

    return [
        (f"Level {level['level']}", f"{measured(level)}; {counted(level['n_nodes'], 'node')}")
        for level in levels
    ]


def held_out_lines(hierarchy: _Facts) -> list[tuple[str, str]]:
    from manyclass._certificates.certificate import exact_percent

    lines = []
    for level in hierarchy["levels"]:
        nodes = counted(level["n_nodes"], "node")
        classes = counted(level["n_classes"], "class", "classes")
        lines.append((f"Level {level['level']}", f"{nodes}, with {classes}"))
    if not (guarantees := hierarchy["back_off"]):
        return lines
    row = "{:<15}{:<12}{}".format
    texts = [
        row("guaranteed", "seen on the held-out rows", ""),
        row("error at most", "best class", "root"),
        *(
            row(exact_percent(g["back_off"]), f"{g['class_share']:.1%}", f"{g['root_share']:.1%}")
            for g in guarantees
        ),
        f"Each line holds with {exact_percent(guarantees[0]['delta'], of_rest=True)} confidence, "
        "if you fix its limit beforehand. Give that limit to predict --back-off.",
    ]
    return lines + [("" if place else "Back-off", text) for place, text in enumerate(texts)]
