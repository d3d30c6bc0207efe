"""Scores as a terminal table, or as rows for a Markdown or LaTeX one.

Every `style` is `table`, for a terminal, or `markdown` or `latex`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pvcap.metrics.comparison import ScoreDifference
from pvcap.metrics.protocols import THRESHOLDS
from pvcap.metrics.scores import LOWER_IS_BETTER, SplitScores, score_name

TITLES = {
    "cider": "CIDEr",
    "bleu1": "BLEU-1",
    "bleu2": "BLEU-2",
    "bleu3": "BLEU-3",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "contradicted": "Contradicted",
    "leads_back": "Leads back",
    "map": "mAP",
    "ar": "AR",
    "acc_unique": "Unique",
    "acc_multiple": "Multiple",
    "acc_easy": "Easy",
    "acc_hard": "Hard",
    "acc_view_dependent": "View-dependent",
    "acc_view_independent": "View-independent",
    "acc": "Overall",
    # Multi3DRefer's groups: zero, single or multiple targets, without or with distractors.
    "f1_zt_wo_d": "ZT w/o D",
    "f1_zt_w_d": "ZT w/ D",
    "f1_st_wo_d": "ST w/o D",
    "f1_st_w_d": "ST w/ D",
    "f1_mt": "MT",
    "f1": "F1",
}
"""The heading for each built-in score's name."""

_SUFFIX_TITLES = {"precision": "precision", "recall": "recall", "f1": "F1"}  # as in `cider_f1`
_TEXT_COLUMNS = ("caption", "text")  # the widest, which go last
_JSON_ONLY_COLUMNS = ("chosen_box",)
_NOT_COMPUTED = "not computed"
_NUMERIC_CELL = re.compile(rf"[-+\d]|{_NOT_COMPUTED}|$")  # matched at the start of a cell
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    **{character: "\\" + character for character in "&%$#_{}"},
}


def column_title(key: str) -> str:
    """Turn a score's key into a heading.

    Args:
        key: Such as `cider_f1@0.5`, which gives `CIDEr F1@0.5`, or `my_package:MyMetric@0.5`,
            which gives `MyMetric@0.5`. A key that is no score's stays as it is.
    """
    name, at_sign, threshold = key.partition("@")
    if name == "interval":
        return "95% interval"
    if not at_sign:
        return TITLES.get(name, name)
    return f"{score_title(name)}@{threshold}"


def score_title(name: str) -> str:
    """Get the heading for a score's `name`, which is its key without the threshold."""
    name = name.rpartition(":")[2]  # a metric from another package goes by its class
    metric, _, suffix = name.rpartition("_")
    if metric and suffix in _SUFFIX_TITLES:
        return f"{TITLES.get(metric, metric)} {_SUFFIX_TITLES[suffix]}"
    return TITLES.get(name, name)


def format_heading(scores: SplitScores) -> str:
    """Write one sentence that names the protocol, the data and the counts behind `scores`."""
    metadata = scores.metadata
    counts = [
        f"{value:,} {noun.removesuffix('s') if value == 1 else noun}"
        for noun, value in metadata.items()
        if isinstance(value, int)
    ]
    dataset = " ".join(str(metadata[key]) for key in ("corpus", "split") if key in metadata)
    version = f"data {metadata['data']}"
    if scores.truth.label_set:
        version = f"{scores.truth.label_set}, {version}"
    return f"Protocol {metadata['protocol']}, on {dataset} ({version}): {', '.join(counts)}."


def format_summary(scores: SplitScores, method_name: str, style: str = "table") -> str:
    """Lay out a split's scores: a line for each metric in a terminal, or one row for a paper.

    Args:
        scores: The scores to show. A terminal also gets their intervals.
        method_name: What to call the method in a paper's row.
        style: `table`, `markdown` or `latex`.
    """
    heading = format_heading(scores)
    if style != "table":
        row = {"Method": method_name, **scores.values}
        return f"{format_rows([row], style)}\n{format_remark(heading, style)}"
    if not any("@" in key for key in scores.values):
        return f"{heading}\n{format_rows(_lines_without_thresholds(scores), style)}"
    lines = []
    for name in dict.fromkeys(map(score_name, scores.values)):
        # METEOR and outside metrics can fail to run. The others lack a value only for want of data.
        can_fail = name.startswith("meteor") or ":" in name
        placeholder = _NOT_COMPUTED if can_fail else "-"
        line = {"": score_title(name)}
        for threshold in THRESHOLDS:
            key = f"{name}@{threshold}"
            value = scores.values[key]
            line[f"IoU {threshold}"] = placeholder if value is None else _format_cell(value)
            if scores.intervals:
                line[f"interval@{threshold}"] = _format_interval(scores.intervals.get(key, ()))
        lines.append(line)
    return f"{heading}\n{format_rows(lines, style)}"


def _lines_without_thresholds(scores: SplitScores) -> list[dict[str, Any]]:
    """A line for each score of a protocol that has no IoU threshold, such as `referit3d`."""
    lines = []
    for key, value in scores.values.items():
        line: dict[str, Any] = {"": score_title(key), "Accuracy": value}
        if scores.intervals:
            line["interval"] = _format_interval(scores.intervals.get(key, ()))
        lines.append(line)
    return lines


def explain_truth(checked_against: str) -> str:
    """Write the remark that goes with the scores of captions' truth.

    Args:
        checked_against: What they were checked against, such as `boxes and labels`.
    """
    return (
        f"Contradicted (lower is better) and Leads back are shares of the matched captions, "
        f"checked against the true {checked_against}."
    )


def format_comparison(
    scores: SplitScores,
    baseline: SplitScores,
    differences: Mapping[str, ScoreDifference],
    style: str = "table",
) -> str:
    """Lay out two sets of scores side by side, with each gain, its interval and a verdict.

    Args:
        scores: The scores of the new predictions.
        baseline: The scores that they are compared with.
        differences: The result of `compare(scores, baseline)`.
        style: `table`, `markdown` or `latex`.
    """
    records = [
        {
            "": column_title(key) + _direction(key),
            "This": scores.values[key],
            "Baseline": baseline.values[key],
            "Gain": f"{difference.gain:+.2f}",
            "interval": _format_interval((difference.low, difference.high)),
            "p": f"{difference.p:.3f}",
            "Verdict": _verdict(difference),
        }
        for key, difference in differences.items()
    ]
    return format_rows(records, style)


def _direction(key: str) -> str:
    return " (lower is better)" if score_name(key) in LOWER_IS_BETTER else ""


def _verdict(difference: ScoreDifference) -> str:
    if difference.low > 0:
        return "better"
    if difference.high < 0:
        return "worse"
    return "within noise"


def format_rows(records: Sequence[Mapping[str, Any]], style: str) -> str:
    """Lay out a header and a line for each record. No cell can act as markup or control a terminal.

    Args:
        records: The rows, as mappings from a column's key to a value. Floats get two decimals, and
            None or a missing key gives a dash.
        style: `table`, `markdown` or `latex`.
    """
    keys = list(dict.fromkeys(key for record in records for key in record))
    keys = [key for key in keys if key not in _JSON_ONLY_COLUMNS]
    keys.sort(key=lambda key: score_name(key) in _TEXT_COLUMNS)
    header = [column_title(key) for key in keys]
    body = [[_format_cell(record.get(key)) for key in keys] for record in records]
    if style == "latex":
        return "\n".join(" & ".join(map(_escape_latex, row)) + r" \\" for row in [header, *body])
    is_numeric = [
        all(_NUMERIC_CELL.match(row[column]) for row in body) for column in range(len(keys))
    ]
    if style == "markdown":
        return _markdown_table([header, *body], is_numeric)
    return _terminal_table([header, *body], is_numeric)


def _markdown_table(grid: list[list[str]], is_numeric: list[bool]) -> str:
    header, *body = ([_escape_markdown(cell) for cell in row] for row in grid)
    alignments = ["---:" if numeric else "---" for numeric in is_numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *body])


def _terminal_table(grid: list[list[str]], is_numeric: list[bool]) -> str:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = []
    for row in grid:
        cells = [
            cell.rjust(width) if numeric else cell.ljust(width)
            for cell, width, numeric in zip(row, widths, is_numeric, strict=True)
        ]
        lines.append(("  " + "  ".join(cells)).rstrip())
    return "\n".join(lines)


def format_remark(text: str, style: str) -> str:
    """Turn `text` into a line that can be pasted along with a table of that `style`."""
    text = _format_cell(text)
    if style == "latex":
        return f"% {text}"
    if style == "markdown":
        return f"\n{_escape_markdown(text)}"  # without the blank line it would join the table
    return text


def _format_interval(ends: Sequence[float]) -> str:
    """Such as `1.00 to 2.00`, or nothing if there are no ends."""
    return " to ".join(map(_format_cell, ends))


def _format_cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_format_cell, value)) or "none"
    if isinstance(value, float):
        return f"{value:.2f}"
    return "".join(character if character.isprintable() else " " for character in str(value))


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in text)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text)
