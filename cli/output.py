"""Results as text for a terminal."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pvcap import PvcapError

if TYPE_CHECKING:
    from pvcap.metrics import MethodResult, SplitScores
    from pvcap.train.run import Run

_TABLE_STYLES = ("table", "json", "markdown", "latex")
_UNBREAKABLE_SPACE = "\N{NO-BREAK SPACE}"


def as_json(content: Any) -> str:
    """`content` as indented JSON."""
    return json.dumps(content, indent=2)


def print_json(content: Any) -> None:
    """Print `content` as indented JSON."""
    print(as_json(content))


def print_summary(summary: Mapping[str, Any]) -> None:
    """Print a store's counts and the notes of its build, from its `summary`."""
    has_placements = "placed" in summary
    classes = summary["label_set"]
    if not has_placements:  # whose table has the counts
        classes += f": {_listed_counts(summary['classes'])}"
    unit = "scans" if summary["kind"] == "database" else "frames"
    rows = {
        unit: f"{summary['scenes']:,} ({_listed_counts(summary['splits'])})",
        "points": f"{summary['points']:,}",
        "objects": f"{summary['objects']:,}",
        "classes": classes,
        "extras": ", ".join(summary["extras"]),
        "features": summary.get("features"),
        "captions": _listed_counts(summary["captions"]),
        "size": f"{summary['bytes'] / 1e6:,.1f} MB",
        "fingerprint": summary["fingerprint"],
    }
    for name, value in rows.items():
        if value:
            text = textwrap.fill(
                value, 100, initial_indent=f"  {name:13}", subsequent_indent=" " * 15
            )
            print(text.replace(_UNBREAKABLE_SPACE, " "))
    for note in summary["notes"]:
        print(note)
    if has_placements:
        _print_placements(summary["placed"], summary["rejected"])


def _listed_counts(counts: Mapping[str, int]) -> str:
    """Such as 'chair 12, table 3'. A line is never broken within one pair."""
    pairs = (f"{name} {count:,}" for name, count in counts.items() if count)
    return ", ".join(pair.replace(" ", _UNBREAKABLE_SPACE) for pair in pairs) or "none"


def _print_placements(placed: Mapping[str, int], rejected: Mapping[str, int] | None) -> None:
    columns = {"placed": placed}
    if rejected is not None:  # format 1 did not record it
        columns["rejected"] = rejected
    rows = [(name, [counts.get(name, 0) for counts in columns.values()]) for name in placed]
    rows = [(name, counts) for name, counts in rows if any(counts)]
    rows.append(("all", [sum(counts.values()) for counts in columns.values()]))
    width = max(12, *(len(name) for name, _ in rows))
    print(f"\n  {'class':{width}}" + "".join(f"{title:>12}" for title in columns))
    for name, counts in rows:
        print(f"  {name:{width}}" + "".join(f"{count:12,}" for count in counts))


def check_style(style: str) -> None:
    """Refuse a `style` that `print_scores` does not have."""
    if style not in _TABLE_STYLES:
        raise PvcapError(f"There is no format '{style}'. Choose from {', '.join(_TABLE_STYLES)}.")


def print_run(run: "Run", extra_lines: Sequence[str] = ()) -> None:
    """Print the scores of a `run`, any `extra_lines`, and where its files are."""
    print_scores(run.evaluation.result, grounding=run.evaluation.grounding)
    for line in extra_lines:
        print(line)
    print(f"Model:  {run.folder.model}\nReport: {run.folder.report}")


def print_scores(
    scores: "SplitScores",
    *,
    name: str = "",
    style: str = "table",
    per_class: bool = False,
    per_object: bool = False,
    baseline: "SplitScores | None" = None,
    grounding: "SplitScores | None" = None,
) -> None:
    """Print a split's scores, and their notes.

    Args:
        scores: The scores.
        name: What to call their row in a paper's table.
        style: `table`, `json`, `markdown` or `latex`.
        per_class: Whether to list each class too.
        per_object: Whether to list each object or sentence too.
        baseline: Other scores to compare them with.
        grounding: The same model's grounding scores. With `per_object`, its sentences are listed.
    """
    from pvcap.metrics import compare, tables

    breakdowns = {}
    if per_class:
        breakdowns["per_class"] = scores.per_class()
    if per_object:
        breakdowns["per_object"] = scores.per_object()
    per_sentence = grounding.per_object() if grounding and per_object else []
    gains = compare(scores, baseline) if baseline else {}
    if style == "json":
        content = scores.as_json(grounding) | breakdowns
        if per_sentence:
            content["per_sentence"] = per_sentence
        if baseline:
            content["baseline"] = baseline.as_json()
            content["gains"] = {key: gain._asdict() for key, gain in gains.items()}
        print_json(content)
        return
    print(tables.format_summary(scores, name, style))
    for records in breakdowns.values():
        print(f"\n{tables.format_rows(records, style)}")
    if grounding:
        print(f"\n{tables.format_summary(grounding, name, style)}")
    if per_sentence:
        print(f"\n{tables.format_rows(per_sentence, style)}")
    notes = list(scores.notes)
    if "checked_against" in scores.metadata:
        notes.insert(0, tables.explain_truth(str(scores.metadata["checked_against"])))
    if grounding:
        notes += [note for note in grounding.notes if note not in notes]
    if baseline:
        print(f"\n{tables.format_comparison(scores, baseline, gains, style)}")
        notes += [f"Baseline: {note}" for note in baseline.notes if note not in notes]
    for note in notes:
        print(tables.format_remark(note, style))


def print_results(results: Sequence["MethodResult"], style: str = "table") -> None:
    """Print one table with a row for each method, and say if the rows cannot be compared.

    Args:
        results: The scores of submissions and of runs.
        style: `table`, `json`, `markdown` or `latex`.
    """
    from pvcap.metrics.results import find_mismatches, format_results

    if style == "json":
        rows = [{"name": result.name} | dict(result.content) for result in results]
        print_json({"results": rows, "warnings": find_mismatches(results)})
    else:
        print(format_results(results, style))
