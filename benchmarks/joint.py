"""Train for both tasks or for one, and score on the held-out rooms beside a random choice.

python -m benchmarks.joint DB RUN --preset tiny --task both
"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from pvcap.db import open_store
from pvcap.geometry import box_iou
from pvcap.metrics.records import sentences_by_key
from pvcap.train.evaluate import Evaluation
from pvcap.train.presets import preset
from pvcap.train.run import train

_WITHOUT = {"both": [], "caption": ["grounding"], "ground": ["caption"]}
_THRESHOLDS = (0.05, 0.1, 0.25, 0.4, 0.5, 0.7)


def beside_chance(done: Evaluation) -> dict[str, float]:
    """Acc@0.25 on "multiple", and on its sentences in which only a relation tells.

    Chance picks among the model's boxes of the right class, above whichever score suits it best.
    """
    assert done.grounding is not None
    rows = {(r["scene"], r["object"], r["sentence"]): r for r in done.grounding.per_object()}
    found = []
    for said, truth in zip(done.predictions, done.truths, strict=True):
        for key, sentence in sentences_by_key(truth, done.grounding.truth.corpus).items():
            if rows[key]["subset"] == "multiple":
                [row] = np.flatnonzero(truth.ids == key[1])
                hits = box_iou(said.boxes, truth.boxes[[row]])[:, 0] >= 0.25
                pools = [
                    (said.classes == truth.classes[row]) & (said.scores > t) for t in _THRESHOLDS
                ]
                relation = bool({"closest", "farthest"} & set(sentence.tokens))
                chances = [hits[pool].sum() / max(pool.sum(), 1) for pool in pools]
                found.append((relation, rows[key]["iou"] >= 0.25, *chances))
    table, figures = np.array(found), {}
    for name, part in (("multiple", table), ("relation", table[table[:, 0] > 0])):
        _, right, *chances = 100 * part.mean(axis=0)
        figures |= {name: right, f"{name}_by_chance": max(chances), f"{name}_count": len(part)}
    return figures


def main(
    db: str,
    run: Annotated[Path, typer.Argument(help="A run that is there is resumed, or only scored.")],
    name: Annotated[str, typer.Option("--preset")] = "tiny",
    task: Annotated[str, typer.Option(help="both, caption or ground.")] = "both",
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    off = [f"model.{head}.enabled=false" for head in _WITHOUT[task]]
    config = preset(name).overridden(None, [*off, *(settings or ())])
    done = train(open_store(db), config, run, stages="mle", resume=True).evaluation
    figures = done.scores | (beside_chance(done) if done.grounding else {})
    print(json.dumps({key: round(value, 1) for key, value in figures.items()}))


if __name__ == "__main__":
    typer.run(main)
