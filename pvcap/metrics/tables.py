"""Scores as a terminal table, or as rows for a Markdown or LaTeX one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pvcap.metrics.protocols import THRESHOLDS
from pvcap.metrics.scores import Difference, Scores

TITLES = {"cider": "CIDEr", "bleu4": "BLEU-4", "meteor": "METEOR", "rouge_l": "ROUGE-L"}
TITLES |= {"map": "mAP", "ar": "AR", "acc_unique": "Unique", "acc_multiple": "Multiple"}
TITLES |= {"acc": "Overall"}

_PARTS = {"precision": "precision", "recall": "recall", "f1": "F1"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def title(key: str) -> str:
    """`cider_f1@0.5` is 'CIDEr F1@0.5'."""
    name, at, threshold = key.partition("@")
    if name == "interval":
        return "95% interval"
    base, _, part = name.rpartition("_")
    name = f"{TITLES[base]} {_PARTS[part]}" if part in _PARTS else TITLES.get(name, name)
    return name + at + threshold


def heading(scores: Scores) -> str:
    about = scores.about
    counts = [
        f"{value:,} {name.removesuffix('s') if value == 1 else name}"
        for name, value in about.items()
        if isinstance(value, int)
    ]
    data = " ".join(str(about[key]) for key in ("corpus", "split") if key in about)
    which = ", ".join(filter(None, [scores.truth.label_set, f"data {about['data']}"]))
    return f"Protocol {about['protocol']}, on {data} ({which}): {', '.join(counts)}."


def summary(scores: Scores, name: str, style: str = "table") -> str:
    """For a terminal, a line for each metric. For a paper, one row."""
    if style != "table":
        row = {"Method": name, **scores.values}
        return "\n".join([rows([row], style), remark(heading(scores), style)])
    lines = []
    for metric in dict.fromkeys(key.partition("@")[0] for key in scores.values):
        line = {"": title(metric)}
        for threshold in THRESHOLDS:
            value = scores.values[key := f"{metric}@{threshold}"]
            absent = "not computed" if metric.startswith("meteor") else "-"
            line[f"IoU {threshold}"] = absent if value is None else _cell(value)
            if scores.intervals:
                line[f"interval@{threshold}"] = _span(*scores.intervals.get(key, ()))
        lines.append(line)
    return f"{heading(scores)}\n{rows(lines, style)}"


def comparison(
    scores: Scores, baseline: Scores, gains: Mapping[str, Difference], style: str = "table"
) -> str:
    return rows(
        [
            {
                "": title(key),
                "This": scores.values[key],
                "Baseline": baseline.values[key],
                "Gain": f"{gain:+.2f}",
                "interval": _span(low, high),
                "p": f"{p:.3f}",
                "Verdict": "better" if low > 0 else "worse" if high < 0 else "within noise",
            }
            for key, (gain, low, high, p) in gains.items()
        ],
        style,
    )


def rows(records: Sequence[Mapping[str, Any]], style: str) -> str:
    """A header, and a line for each record. Whatever they hold stays text."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    keys.sort(key=lambda key: key.startswith("caption"))  # the widest go last
    grid = [
        list(map(title, keys)),
        *([_cell(record.get(key)) for key in keys] for record in records),
    ]
    if style == "latex":
        lines = [
            " & ".join("".join(_LATEX.get(c, c) for c in cell) for cell in row) for row in grid
        ]
        return "\n".join(line + r" \\" for line in lines)
    right = [
        all(re.match(r"[-+\d]|not computed|$", cell) for cell in column[1:])
        for column in zip(*grid, strict=True)
    ]
    if style == "markdown":
        grid = [[_markdown(cell) for cell in row] for row in grid]
        grid.insert(1, ["---:" if numeric else "---" for numeric in right])
        return "\n".join(f"| {' | '.join(row)} |" for row in grid)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    formats = [
        f"{{:{'>' if numeric else '<'}{width}}}"
        for numeric, width in zip(right, widths, strict=True)
    ]
    return "\n".join(("  " + "  ".join(formats)).format(*row).rstrip() for row in grid)


def remark(text: str, style: str) -> str:
    """A line that can be pasted along with the table."""
    text = _cell(text)
    return (
        f"% {text}" if style == "latex" else f"\n{_markdown(text)}" if style == "markdown" else text
    )


def _span(*ends: float) -> str:
    return " to ".join(map(_cell, ends))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text)
