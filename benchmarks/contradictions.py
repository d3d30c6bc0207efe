"""How often `contradicts` rejects people's sentences: on their own object, and on another.

python -m benchmarks.contradictions ScanRefer_filtered_val.json BOXES NAMES
"""

import json
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from pvcap.text import tokenize
from pvcap.text.facts import Facts


def main(
    sentences: Annotated[Path, typer.Argument(help="In ScanRefer's format.")],
    boxes: Annotated[Path, typer.Argument(help="The folder of its *_aligned_bbox.npy.")],
    names: Annotated[Path, typer.Argument(help="A folder of SCAN.json: raw names, by object id.")],
) -> None:
    """A moved sentence goes to each other object of its name in its scan, with equal weight."""

    @cache
    def scan(name: str) -> tuple[dict[int, str], Facts]:
        table = np.load(boxes / f"{name}_aligned_bbox.npy")
        raw = json.loads((names / f"{name}.json").read_bytes())
        named = {id_: raw[id_] for id_ in table[:, 7].astype(int).tolist()}
        return named, Facts(list(named.values()), table[:, :6])

    own, moved = [], []
    for record in json.loads(sentences.read_bytes()):
        (named, facts), target = scan(record["scene_id"]), int(record["object_id"])
        tokens = tokenize(record["description"])
        rejected = {
            id_: facts.objection(tokens, row) is not None
            for row, (id_, name) in enumerate(named.items())
            if name == named[target]
        }
        own.append(rejected.pop(target))
        moved += [np.mean(list(rejected.values()))] if rejected else []
    for title, values in (("On their own object", own), ("Moved to another of its name", moved)):
        mean, error = 100 * np.mean(values), 196 * np.std(values) / np.sqrt(len(values))
        print(f"{title}: {mean:.1f}% ± {error:.1f} of {len(values):,} are rejected.")


if __name__ == "__main__":
    typer.run(main)
