"""A hierarchy's levels, and what backing off promises, as tables for the terminal."""

from manyclass._cli.layout import Facts, Lines, under
from manyclass._core.wording import counted


def outline(hierarchy: Facts | None) -> Lines:
    if not hierarchy:
        return []
    sizes = [level["n_nodes"] for level in hierarchy["levels"]]
    mark = hierarchy["separator"]
    text = f"paths split at {mark!r}" if mark else "children and parents"
    text += f"; {counted(len(sizes), 'level')} of {' / '.join(f'{n:,}' for n in sizes)} nodes"
    if n_outside := hierarchy["n_classes_outside"]:
        text += f"; it lacks {counted(n_outside, 'class', 'classes')}, now under the root"
    return [("Hierarchy", text)]


def level_lines(levels: list[Facts], *, is_multi_label: bool) -> Lines:
    def measured(level: Facts) -> str:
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


def held_out_lines(hierarchy: Facts) -> Lines:
    from manyclass._certificates.certificate import exact_percent

    lines = []
    for level in hierarchy["levels"]:
        nodes = counted(level["n_nodes"], "node")
        classes = counted(level["n_classes"], "class", "classes")
        lines.append((f"Level {level['level']}", f"{nodes}, with {classes}"))
    if not (guarantees := hierarchy["back_off"]):
        return lines
    row, first = "{:<15}{:<12}{}".format, guarantees[0]
    texts = [
        row("guaranteed", "seen on the held-out rows", ""),
        row("error at most", "best class", "root"),
        *(
            row(exact_percent(g["back_off"]), f"{g['class_share']:.1%}", f"{g['root_share']:.1%}")
            for g in guarantees
        ),
        f"The guarantees have {exact_percent(first['delta'], of_rest=True)} confidence, if you "
        "chose your limit before reading them.",
        f"For a limit of {exact_percent(first['back_off'])}, use predict --back-off "
        f"{first['back_off']}.",
    ]
    return lines + under("Back-off", texts)
