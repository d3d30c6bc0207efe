"""Results as text for a terminal."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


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


def print_scores(scores: Mapping[str, Any]) -> None:
    from pvcap.metrics import THRESHOLDS, TITLES

    keys = [key for key in TITLES if f"{key}@{THRESHOLDS[0]}" in scores]
    print(f"Scores on the {scores['split']} split, under the {scores['protocol']} protocol:")
    print("  IoU " + "".join(f"{TITLES[key]:>10}" for key in keys))
    for iou in THRESHOLDS:
        print(f"  {iou:<4}" + "".join(f"{scores[f'{key}@{iou}']:10.2f}" for key in keys))
