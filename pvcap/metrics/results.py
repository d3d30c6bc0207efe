"""The scores of several submissions and training runs, side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import reading
from pvcap.metrics.files import score_files
from pvcap.metrics.scores import score_name
from pvcap.metrics.tables import TITLES, explain_truth, format_remark, format_rows

RUN_SCORES_FILE = "metrics.json"
"""The file in which a run folder keeps its scores."""

# The metadata that must agree for two results to be compared, and how to say that it does not.
# Contradicted and Leads back are the titles of the two scores of whether captions are true.
_MISMATCH_WORDING = {
    "protocol": "These rows cannot be compared, since their protocols differ",
    "data": "These rows cannot be compared, since their data fingerprints differ",
    "checked_against": "Contradicted and Leads back cannot be compared, as their evidence differs",
}


class MethodResult(NamedTuple):
    """The scores of one submission or run."""

    name: str
    """What to call its row."""
    content: Mapping[str, Any]
    """Its scores, intervals and metadata, flat, as `SplitScores.as_json` gives them."""

    @property
    def values(self) -> dict[str, float | None]:
        """Each score, under a key such as `cider@0.5`. None if it was not computed."""
        return {
            key: None if value is None else float(value)
            for key, value in self.content.items()
            if ("@" in key or key in TITLES) and not key.endswith(("_low", "_high"))
        }


def is_run(path: Path) -> bool:
    """Tell whether `path` is a run's folder, or the file of scores in one."""
    return path.name.lower() == RUN_SCORES_FILE or (path / RUN_SCORES_FILE).is_file()


def gather_results(
    paths: Sequence[str | PathLike[str]], db: Store | Location, **options: Any
) -> list[MethodResult]:
    """Score submissions, and read the scores that runs have saved.

    Args:
        paths: Any mix of submissions and run folders.
        db: The database with the ground truth, or its path. It is opened only for submissions.
        **options: Any keyword of `score_files`. A run's scores stay as they were saved.

    Returns:
        A result for each path, in order.

    Raises:
        PvcapError: If a run's scores or a submission cannot be read.
    """
    given = [Path(path) for path in paths]
    contents = {path: _read_run(path) for path in given if is_run(path)}
    submissions = [path for path in given if path not in contents]
    if submissions:
        scores = score_files(submissions, db, same_task=False, **options)
        for path, split_scores in zip(submissions, scores, strict=True):
            contents[path] = split_scores.as_json()

    names = [_short_name(path) for path in given]
    name_counts = Counter(names)
    return [
        MethodResult(name if name_counts[name] == 1 else str(path), contents[path])
        for name, path in zip(names, given, strict=True)
    ]


def find_mismatches(results: Sequence[MethodResult]) -> list[str]:
    """Write a sentence for each reason why `results` cannot be compared with each other."""
    sentences = []
    for key, wording in _MISMATCH_WORDING.items():
        names_by_value = _group_names(results, key)
        if len(names_by_value) > 1:
            groups = [f"{value} ({', '.join(names)})" for value, names in names_by_value.items()]
            sentences.append(f"{wording}: {'; '.join(groups)}.")
    return sentences


def format_results(results: Sequence[MethodResult], style: str = "table") -> str:
    """Lay out a row for each result, and then the remarks that a reader needs.

    Args:
        results: At least one result. Protocols and fingerprints get a column if they differ.
        style: `table`, `markdown` or `latex`.
    """
    differing = [key for key in ("protocol", "data") if len(_group_names(results, key)) > 1]
    # Every score that any result has: the built-in ones in the order of `TITLES`, then the rest.
    keys = list(dict.fromkeys(key for result in results for key in result.values))
    name_order = list(dict.fromkeys([*TITLES, *map(score_name, keys)]))
    keys.sort(key=lambda key: (name_order.index(score_name(key)), key))
    rows = []
    for result in results:
        row: dict[str, Any] = {"Method": result.name}
        row |= {key.capitalize(): result.content[key] for key in differing}
        rows.append(row | dict.fromkeys(keys) | result.values)

    remarks = find_mismatches(results)
    if not differing:
        content = results[0].content
        dataset = " ".join(str(content[key]) for key in ("corpus", "split") if key in content)
        remarks.insert(0, f"Protocol {content['protocol']}, on {dataset} (data {content['data']}).")
    if evidence := _group_names(results, "checked_against"):
        remarks.append(explain_truth(", or ".join(evidence)))
    for notes, names in _group_names(results, "notes").items():
        remarks.append(f"{', '.join(names)}: {notes}")
    return "\n".join([format_rows(rows, style), *(format_remark(text, style) for text in remarks)])


def _group_names(results: Sequence[MethodResult], key: str) -> dict[str, list[str]]:
    """The names of the results that have each value of one piece of metadata."""
    names: dict[str, list[str]] = {}
    for result in results:
        if key in result.content:
            names.setdefault(str(result.content[key]), []).append(result.name)
    return names


def _read_run(path: Path) -> dict[str, Any]:
    file = path / RUN_SCORES_FILE if path.is_dir() else path
    with reading(file, "a run's scores in UTF-8"):
        content = orjson.loads(file.read_text("utf-8-sig"))
        if not isinstance(content, dict) or not {"protocol", "data"} <= content.keys():
            raise ValueError("it should name its protocol and data, as `pvcap train` writes them")
        if not MethodResult("", content).values:
            raise ValueError("it has no score, such as map@0.5")
    return content


def _short_name(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    return path.resolve().parent.name if is_run(path) else path.stem
