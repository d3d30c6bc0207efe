"""A run's model card: a README.md that the Hugging Face Hub shows, and that is safe to publish.

It names files and stores without their folders. Text that a user chose, such as a class's name,
stands only in code spans and code blocks, where no Markdown or HTML takes effect.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import orjson
import tomlkit
import xxhash

from pvcap import weights
from pvcap.db import Store
from pvcap.errors import pluralise
from pvcap.metrics.tables import column_title, format_rows
from pvcap.runtime.files import write_atomically
from pvcap.runtime.progress import log
from pvcap.train.config import MACHINE_SETTINGS
from pvcap.train.evaluate import Evaluation
from pvcap.train.plan import RunPlan
from pvcap.weights.hub import HubCheckpoint

# A card's last line. Its checksum shows whether anyone has edited the rest.
_STAMP = "<!-- Written by pvcap ({checksum}). Once edited, this file is never replaced. -->\n"
_TAGS = ("pvcap", "point-cloud", "3d-object-detection", "indoor-scenes")

_USAGE = """\
## How to load it

```python
import pvcap
from pvcap.io import read_scan

model = pvcap.load("hf://OWNER/NAME")  # this repository, or the path of this folder
found = model.caption(read_scan("room.ply"))
```

Or run `pvcap caption room.ply --checkpoint hf://OWNER/NAME`. Loading from the hub needs pvcap's
`hub` extra. The weights are a safetensors file, and loading them runs no code from it."""

_TERMS = """\
## The data's terms

No licence is declared here. The terms of the training data, and of any model that this one started
from, may apply to these weights too. ScanNet and the datasets that are built on it, for example,
are for non-commercial research. Check those terms before you publish or use the model.

The weights' file records the names and sizes of the training rooms, and the words of their
sentences."""


def write_model_card(path: Path, card: str) -> None:
    """Write a card, unless that would replace a file that the user wrote or has edited.

    Args:
        path: The run's README.md.
        card: What `render_model_card` returned.
    """
    if path.exists():
        text = path.read_text(encoding="utf-8", errors="replace")
        if text != _stamped("".join(text.splitlines(keepends=True)[:-1])):
            log.warning("%s: is your own, so no new model card replaces it.", path)
            return
    write_atomically(path, _stamped(card).encode())


def render_model_card(
    name: str, plan: RunPlan, stages: Sequence[str], db: Store, evaluation: Evaluation
) -> str:
    """Describe a run's model in Markdown, below the hub's YAML header.

    Args:
        name: The name of the run's folder.
        plan: What the run was asked to do.
        stages: The stages that have finished.
        db: The database that was learned.
        evaluation: The model's scores.
    """
    classes = db.label_set.classes
    sections = [
        _header(name, plan, db, evaluation),
        f"# {_code(name)}",
        "A pvcap model, which finds the objects in a 3D scan of a room.",
        _USAGE,
        "## Training",
        "\n".join(f"- {fact}" for fact in _training_facts(plan, stages, db)),
        "## Classes",
        f"The label set is {_code(db.label_set.name)}: {', '.join(map(_code, classes))}.",
        "## Scores",
        *_score_paragraphs(evaluation),
        _TERMS,
        "## Settings",
        f"<details><summary>As TOML</summary>\n\n```toml\n{_settings(plan)}```\n\n</details>",
    ]
    return "\n\n".join(sections) + "\n\n"


def _stamped(card: str) -> str:
    return card + _STAMP.format(checksum=xxhash.xxh32_hexdigest(card.encode()))


def _header(name: str, plan: RunPlan, db: Store, evaluation: Evaluation) -> str:
    """Each value is written as JSON, which is also YAML, and in which any text stays a string."""
    db_name = _store_name(plan.db)
    result = {
        "task": {"type": "object-detection"},
        "dataset": {"name": db_name, "type": db.label_set.name, "split": evaluation.split},
        "metrics": [
            {"type": key, "name": _score_title(key), "value": round(score, 2)}
            for key, score in evaluation.scores.items()
        ],
    }
    fields = {"library_name": "pvcap", "pipeline_tag": "object-detection", "tags": _TAGS}
    base_model = HubCheckpoint.parse(plan.started_from or "")
    if base_model is not None:
        fields["base_model"] = base_model.repository
    index = {"model-index": [{"name": name, "results": [result]}]}
    lines = [f"{key}: {orjson.dumps(value).decode()}" for key, value in (fields | index).items()]
    return "\n".join(["---", *lines, "---"])


def _training_facts(plan: RunPlan, stages: Sequence[str], db: Store) -> list[str]:
    kind = "simulated room" if db.is_generated else "scan"
    facts = [
        f"**Data:** {pluralise(len(db.split('train')), kind)}, the `train` split of "
        f"{_code(_store_name(plan.db))}, whose fingerprint is {_code(db.fingerprint)}."
    ]
    if plan.corpus:
        facts.append(f"**Sentences:** {', '.join(map(_code, plan.corpus.split(',')))}.")
    else:
        facts.append("**Sentences:** none came with the data.")
    if db.manifest.features and "multiview" in plan.config.model.inputs:
        facts.append(
            f"**Multiview features:** {_code(db.manifest.features.describe())}. So the model needs "
            "a scan's posed RGB-D frames, and pvcap's `images` extra."
        )
    if plan.frames:
        facts.append(f"**Pseudo frames:** {_code(_store_name(plan.frames))}.")

    if plan.started_from == weights.NAME:
        origin = f"pvcap's included model, `{weights.NAME}`, which learned from simulated rooms"
    elif plan.started_from:
        origin = _code(plan.started_from)
    elif plan.config.pretrained:
        origin = f"the backbone in {_code(_file_name(plan.config.pretrained))}"
    else:
        origin = "random weights"
    facts.append(f"**Started from:** {origin}.")
    cap = f", of at most {pluralise(plan.max_steps, 'step')} each" if plan.max_steps else ""
    facts.append(f"**Stages:** {', '.join(map(_code, stages))}{cap}.")
    return facts


def _score_paragraphs(evaluation: Evaluation) -> list[str]:
    summary = (
        f"These are on the {_code(evaluation.split)} split, which has "
        f"{pluralise(len(evaluation.scans), 'scan')}, under the protocol "
        f"{_code(str(evaluation.result.metadata['protocol']))}."
    )
    if evaluation.split == "train":
        summary += " **The model learned these scans, so it will do worse on others.**"
    rows = []
    for key, score in evaluation.scores.items():
        ends = evaluation.intervals.get(key)
        interval = f"{ends[0]:.2f} to {ends[1]:.2f}" if ends else ""
        rows.append({"Score": _score_title(key), "Value": score, "95% interval": interval})
    return [summary, format_rows(rows, "markdown")]


def _score_title(key: str) -> str:
    is_grounding = key.startswith(("acc", "f1"))  # whose titles, such as "Overall", do not say so
    return f"Grounding, {column_title(key)}" if is_grounding else column_title(key)


def _settings(plan: RunPlan) -> str:
    """TOML keeps each text on one line, so none can end the code block."""
    values = plan.config.model_dump(mode="json", exclude=MACHINE_SETTINGS, exclude_none=True)
    return tomlkit.dumps(_without_folders(values))


def _without_folders(value: Any) -> Any:
    """Reduce each absolute path among nested settings to its last name."""
    if isinstance(value, Mapping):
        return {key: _without_folders(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    is_absolute = isinstance(value, str) and PureWindowsPath(value).anchor  # or starts with a slash
    return _file_name(value) if is_absolute else value


def _file_name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name


def _store_name(location: str) -> str:
    """A store's last name, without the query or the password that a URL may have."""
    return _file_name(location.partition("?")[0]).rpartition("@")[2]


def _code(text: str) -> str:
    """Put text in a code span, between more backticks than it has in a row."""
    text = " ".join(text.split())
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (1 + max(map(len, re.findall("`+", text))))
    return f"{fence} {text} {fence}"
