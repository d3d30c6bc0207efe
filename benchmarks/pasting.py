"""Does pasting help detection on few scans? Each room is held out once, in one of three folds.

python -m benchmarks.pasting DB FOLDER

What FOLDER has is not run again, so folds can run side by side and be tabled together afterwards.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.gains import Figure, table
from pvcap import metrics
from pvcap.db import build_database, open_store
from pvcap.db.splits import room_of
from pvcap.scene import Scene
from pvcap.train.presets import tiny
from pvcap.train.run import train

_FOLDS = 3
ARMS = {
    "0. No pasting": {"pseudocap": {"probability": 0}},
    "1. Plausible pasting": {},
}


def main(
    db: str,
    folder: Path,
    fold: Annotated[list[int] | None, typer.Option(help="By default 0, 1 and 2.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="By default 1.")] = None,
    epochs: float = 200,
) -> None:
    """Both arms start from random weights. The second pastes as `tiny` does in PseudoCap."""
    source = open_store(db)
    rooms = sorted({room_of(name) for name in source.names})
    base = tiny().updated({"pseudocap": {"epochs": epochs, "learning_rate": 4e-3}})
    base = base.updated({"mle": {"epochs": 1e-3}})

    def unworded(scan: Scene, held_out: list[str]) -> Scene:
        split = "val" if room_of(scan.name) in held_out else "train"
        return replace(scan, split=split, objects=replace(scan.objects, caption_table=()))

    stores = {
        k: build_database((unworded(s, rooms[k::_FOLDS]) for s in source), folder / f"{k}.zarr")
        for k in fold or range(_FOLDS)
    }
    arms: dict[str, list[dict[str, Figure]]] = {title: [] for title in ARMS}
    for number in seed or [1]:
        for title, changes in ARMS.items():
            config = base.updated(changes).updated({"seed": number})
            folds = [
                train(store, config, folder / f"{number}-{title[0]}-{k}", resume=True).evaluation
                for k, store in stores.items()
            ]
            truth = folds[0].result.truth._replace(
                scans=[name for own in folds for name in own.result.truth.scans],
                objects=[objects for own in folds for objects in own.truths],
            )
            said = [found for own in folds for found in own.predictions]
            scores = metrics.score_dense(said, truth, folds[0].protocol)
            keys = {"mAP@0.25": "map@0.25", "mAP@0.5": "map@0.5", "AR@0.25": "ar@0.25"}
            arms[title].append({name: Figure.of(scores, key) for name, key in keys.items()})
    print(table(arms))


if __name__ == "__main__":
    typer.run(main)
