"""The results as Markdown."""

import math


def best_of(record: dict, *libraries: str) -> tuple[str, dict] | None:
    """The entry that arrived first, or else the one that came closest."""

    def rank(named: tuple[str, dict]) -> tuple:
        entry = named[1]
        return (0, entry["seconds"]) if entry["arrived"] else (1, entry["excess"] or math.inf)

    entries = [named for named in record["entries"].items() if named[1]["library"] in libraries]
    return min(entries, key=rank, default=None)


def lead(record: dict) -> str:
    """The fastest peer's time over manyclass's; a lower limit, if no peer arrived."""
    ours = record["entries"].get("manyclass")
    peer = best_of(record, "Cyanure", "scikit-learn", "LIBLINEAR", "Frank-Wolfe")
    if not (ours and ours["arrived"] and peer and peer[1]["seconds"]):
        return ""
    ratio = figure(peer[1]["seconds"] / ours["seconds"])
    return f"{ratio}x" if peer[1]["arrived"] else f"> {ratio}x"


def figure(value: float) -> str:
    """Two digits, or all before the point."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def power(value: float) -> str:
    return figure(value) if value >= 0.095 else f"{value:.0e}".replace("e-0", "e-")


def outcome(entry: dict) -> str:
    if entry["arrived"]:
        return figure(entry["seconds"])
    notes = [f"{power(entry['excess'])} off"] if entry["excess"] else []
    notes = [*notes, *filter(None, [entry["failure"]])] or ["no iterate yet"]
    if not entry["seconds"]:
        return ", ".join(notes)
    return f"> {figure(entry['seconds'])} ({', '.join(notes)})"


def _best_outcome(record: dict, library: str) -> str:
    if not (best := best_of(record, library)):
        return ""
    return ", ".join(filter(None, [outcome(best[1]), best[0].removeprefix(library).strip()]))


def _ours(record: dict) -> list[str]:
    certified = record["entries"].get("manyclass", {}).get("certified")
    return [_best_outcome(record, "manyclass"), figure(certified) if certified else ""]


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if rows else ""


def _penalised(records: list[dict], *peers: str) -> str:
    rows = [
        [
            *(record["data"], f"{record['shape'][2]:,}", f"{record['C']:g}"),
            *(power(record["target"]), *_ours(record)),
            *(_best_outcome(record, peer) for peer in peers),
            lead(record),
        ]
        for record in records
    ]
    head = ["Data", "Classes", "C", "Target", "manyclass", "with proof", *peers, "Lead"]
    return _table(head, rows)


def _balls(records: list[dict]) -> str:
    def seconds(record: dict) -> float:
        entry = record["entries"].get("manyclass")
        return entry["seconds"] if entry and entry["arrived"] else math.nan

    plain = {record["data"]: seconds(record) for record in records if record["p"] == "2"}
    rows = []
    for record in records:
        ratio = seconds(record) / plain.get(record["data"], math.nan)
        radius = f"{record['radius']:g}" + ("" if record["optimum"]["binds"] else " (slack)")
        posed = [record["data"], record["p"], radius, *_ours(record)]
        against = ["" if math.isnan(ratio) else f"{figure(ratio)}x"]
        rows.append([*posed, *against, _best_outcome(record, "Frank-Wolfe"), lead(record)])
    head = ["Data", "p", "Radius", "manyclass", "with proof", "Over p = 2", "Frank-Wolfe", "Lead"]
    return _table(head, rows)


def _memory(records: list[dict]) -> str:
    libraries = ["manyclass", "Cyanure", "scikit-learn", "LIBLINEAR"]

    def megabytes(record: dict, library: str) -> str:
        peak = (best := best_of(record, library)) and best[1]["megabytes"]
        return "" if peak is None else figure(max(peak, 0.1))

    rows = [
        [
            *(record["data"], record["loss"], figure(4e-6 * math.prod(record["shape"][1:]))),
            *(megabytes(record, library) for library in libraries),
        ]
        for record in records
    ]
    return _table(["Data", "Loss", "Weights", *libraries], rows)


def _optima(records: list[dict]) -> str:
    rows = []
    for record in records:
        optimum = record["optimum"]
        problem = f"p = {record['p']}" if record["radius"] else record["loss"]
        slack, own = (
            "" if optimum[name] is None else power(max(optimum[name], 1e-15))
            for name in ("slack", "referee_slack")
        )
        rows.append([record["data"], problem, f"{optimum['value']:.8g}", slack, own])
    return _table(["Data", "Problem", "Optimum", "Known within", "By the referee alone"], rows)


def markdown(results: dict) -> str:
    records = [record for record in results["rows"].values() if "optimum" in record]
    logistic, hinge, balls = (
        [record for record in records if record["kind"] == kind]
        for kind in ("logistic", "crammer_singer", "block")
    )
    startup = [[task, figure(seconds)] for task, seconds in results.get("startup", {}).items()]
    sections = {
        "Logistic regression, in seconds": _penalised(logistic, "Cyanure", "scikit-learn"),
        "Crammer-Singer, in seconds": _penalised(hinge, "LIBLINEAR"),
        "Block norms, in seconds": _balls(balls),
        "Peak memory over the loaded data, in MB": _memory(logistic + hinge),
        "Start-up": _table(["Task", "Seconds"], startup),
        "The optima": _optima(records),
        "Machine": ", ".join(f"{name} {value}" for name, value in results["machine"].items()),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text) + "\n"
