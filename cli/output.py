"""Results as text for a terminal."""

import json
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pvcap import PvcapError

if TYPE_CHECKING:
    from pvcap.metrics import Scores

STYLES = ("table", "json", "markdown", "latex")


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2)


def print_json(content: Any) -> None:
    print(as_json(content))


def print_summary(summary: Mapping[str, Any]) -> None:
    """A store's counts, and the notes of its build."""

    def counts(values: Mapping[str, int]) -> str:
        pairs = (f"{name} {number:,}" for name, number in values.items() if number)
        return ", ".join(pair.replace(" ", "\N{NO-BREAK SPACE}") for pair in pairs) or "none"

    unit = "scans" if summary["kind"] == "database" else "frames"
    rows = {
        unit: f"{summary['scenes']:,} ({counts(summary['splits'])})",
        "points": f"{summary['points']:,}",
        "objects": f"{summary['objects']:,}",
        "classes": f"{summary['label_set']}: {counts(summary['classes'])}",
        "extras": ", ".join(summary["extras"]),
        "captions": counts(summary["captions"]),
        "size": f"{summary['bytes'] / 1e6:,.1f} MB",
        "fingerprint": summary["fingerprint"],
    }
    if "placed" in summary:  # the table below has the classes
        rows["classes"] = summary["label_set"]
    for name, value in rows.items():
        if not value:
            continue
        line = textwrap.fill(value, 100, initial_indent=f"  {name:13}", subsequent_indent=" " * 15)
        print(line.replace("\N{NO-BREAK SPACE}", " "))
    for note in summary["notes"]:
        print(note)
    if "placed" in summary:
        _print_placements(summary["placed"], summary["rejected"])


def _print_placements(placed: Mapping[str, int], rejected: Mapping[str, int] | None) -> None:
    """Format 1 did not record what was rejected."""
    rows = [(name, number, (rejected or {}).get(name, 0)) for name, number in placed.items()]
    rows = [row for row in rows if any(row[1:])]
    rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    width = max(12, *(len(row[0]) for row in rows))
    print(
        f"\n  {'class':{width}}{'placed':>12}" + ("" if rejected is None else f"{'rejected':>12}")
    )
    for name, yes, no in rows:
        print(f"  {name:{width}}{yes:12,}" + ("" if rejected is None else f"{no:12,}"))


def check_style(style: str) -> None:
    if style not in STYLES:
        raise PvcapError(f"There is no format '{style}'. Choose from {', '.join(STYLES)}.")


def print_scores(
    scores: "Scores",
    name: str = "",
    style: str = "table",
    per_class: bool = False,
    per_object: bool = False,
    baseline: "Scores | None" = None,
    grounding: "Scores | None" = None,
) -> None:
    from pvcap.metrics import compare, tables

    breakdowns = {"per_class": scores.per_class()} if per_class else {}
    breakdowns |= {"per_object": scores.per_object()} if per_object else {}
    gains = compare(scores, baseline) if baseline else {}
    if style == "json":
        content = scores.as_json(grounding) | breakdowns
        if baseline:
            content["baseline"] = baseline.as_json()
            content["gains"] = {key: gain._asdict() for key, gain in gains.items()}
        print_json(content)
        return
    print(tables.summary(scores, name, style))
    for records in breakdowns.values():
        print(f"\n{tables.rows(records, style)}")
    if grounding:
        print(f"\n{tables.summary(grounding, name, style)}")
    notes = list(scores.notes)
    if baseline:
        print(f"\n{tables.comparison(scores, baseline, gains, style)}")
        notes += [f"Baseline: {note}" for note in baseline.notes if note not in notes]
    for note in notes:
        print(tables.remark(note, style))
