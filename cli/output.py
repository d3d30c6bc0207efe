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
        "captions": counts(summary["captions"]),
        "size": f"{summary['bytes'] / 1e6:,.1f} MB",
        "fingerprint": summary["fingerprint"],
    }
    for name, value in rows.items():
        line = textwrap.fill(value, 100, initial_indent=f"  {name:13}", subsequent_indent=" " * 15)
        print(line.replace("\N{NO-BREAK SPACE}", " "))
    for note in summary["notes"]:
        print(note)


def print_scores(scores: Mapping[str, Any]) -> None:
    from pvcap.metrics import THRESHOLDS, TITLES

    keys = [key for key in TITLES if f"{key}@{THRESHOLDS[0]}" in scores]
    print(f"Scores on the {scores['split']} split, under the {scores['protocol']} protocol:")
    print("  IoU " + "".join(f"{TITLES[key]:>10}" for key in keys))
    for iou in THRESHOLDS:
        print(f"  {iou:<4}" + "".join(f"{scores[f'{key}@{iou}']:10.2f}" for key in keys))
