"""Does PseudoCap help? From one checkpoint for each seed, every arm takes as many more steps.

python -m benchmarks.pseudocap FOLDER --seed 1 --seed 2 --seed 3

What FOLDER has is not run again, so seeds can run side by side and be tabled together afterwards.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from filelock import FileLock

from benchmarks.gains import Figure, table
from pvcap.db import Store, build_database, open_store
from pvcap.metrics import match_boxes
from pvcap.model import Network, load_checkpoint
from pvcap.synth import phrases_in, write_dataset
from pvcap.synth.scannet_files import FACTS_SUFFIX
from pvcap.text import detokenize
from pvcap.train.config import TrainConfig
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import OUR_PSEUDOCAP, tiny
from pvcap.train.run import train

_PLAUSIBLE, _CHECKED = {"mode": "plausible"}, {"check": True, "known_boxes": True, "beams": 8}
ARMS: dict[str, dict[str, Any]] = {
    "0. The starting checkpoint": {},
    "1. Real frames only": {"pseudocap": {"probability": 0}},
    "2. The paper's PseudoCap": {"mix": {"mode": "paper"}},
    "3. Plausible frames": {"mix": _PLAUSIBLE},
    "4a. The paper's frames, checked": {"teacher": _CHECKED},
    "4b. Plausible frames, checked": {"mix": _PLAUSIBLE, "teacher": _CHECKED},
    "5. Ours": OUR_PSEUDOCAP,
}

_SPACING, _TRAINING_ROOMS, _TEST_ROOMS = 0.05, 30, 100
_TEST_SEEDS, _TUNING_SEEDS = (1000, 1001), (2000, 2001)  # for usual and unusual layouts
_START = {"epochs": 200, "learning_rate": 4e-3}
_SCST = {"epochs": 15, "learning_rate": 2e-4}
_MORE = {"epochs": 40, "learning_rate": 2e-3}


def rooms(folder: Path, count: int, seed: int, test: bool = False, unusual: bool = False) -> Store:
    path = folder / f"rooms-{seed}.zarr"
    with FileLock(f"{path}.making"), tempfile.TemporaryDirectory() as scratch:
        if not path.exists():
            write_dataset(path.with_suffix(""), count, seed, spacing=_SPACING, unusual=unusual)
            made = build_database(path.with_suffix(""), scratch)
            build_database((replace(s, split="val") if test else s for s in made), path)
    return open_store(path)


def scored(model: Network, db: Store) -> dict[str, Figure]:
    """A relation is true if the generator lists it for the object that the box is on."""
    done, counts = evaluate(model, db), []
    for row, said, truth in zip(done.scans, done.predictions, done.truths, strict=True):
        name, verdicts = db.names[row], []
        path = Path(db.path).with_suffix("") / "scans" / name / (name + FACTS_SUFFIX)
        facts = json.loads(path.read_bytes())
        for id_, match in zip(truth.ids, match_boxes(said.boxes, truth.boxes, 0.25), strict=True):
            if match >= 0:
                phrases = set(phrases_in(detokenize(said.captions[match].split())))
                verdicts.append(bool(phrases) and phrases <= set(facts[str(id_)]))
        counts.append((sum(verdicts), len(verdicts)))
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    true, total = np.array(counts).T
    shares = 100 * true[draws].sum(axis=1) / total[draws].sum(axis=1).clip(1)
    return {
        "CIDEr@0.5": Figure.of(done.result, "cider@0.5"),
        "mAP@0.5": Figure.of(done.result, "map@0.5"),
        "True relations, %": Figure(100 * true.sum() / max(total.sum(), 1), shares.tolist()),
    }


def trained(db: Store, config: TrainConfig, stage: str, run: Path, start: Path) -> Network:
    init = None if stage == "mle" else load_checkpoint(start)
    return train(db, config, run, stages=stage, init=init, resume=True).model


def main(
    folder: Path,
    seed: Annotated[list[int] | None, typer.Option(help="By default 1, 2 and 3.")] = None,
    arm: Annotated[list[str] | None, typer.Option(help="Such as 4b. By default all.")] = None,
    tuning: Annotated[bool, typer.Option(help="Score on other rooms than the test's.")] = False,
    scst: Annotated[bool, typer.Option(help="Follow each arm with SCST.")] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", help="For all but arm 0.")] = None,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tests = {
        layout: rooms(folder, _TEST_ROOMS, own, test=True, unusual=layout == "unusual")
        for layout, own in zip(
            ("usual", "unusual"), _TUNING_SEEDS if tuning else _TEST_SEEDS, strict=True
        )
    }
    papers = TrainConfig().model_dump(include=set(OUR_PSEUDOCAP))
    base = tiny().updated(papers | {"model": {"grounding": {"enabled": False}}})
    results: dict[str, dict[str, list[dict[str, Figure]]]] = {layout: {} for layout in tests}
    for number in seed or (1, 2, 3):
        db, start = rooms(folder, _TRAINING_ROOMS, number), folder / f"{number}-0"
        config = base.updated({"seed": number, "mle": _START, "pseudocap": _MORE})
        for title, changes in ARMS.items():
            short = title.partition(".")[0]
            if changes and arm and short not in arm:
                continue
            extra = (settings or []) if changes else []
            run = folder / "-".join([str(number), short, *extra])
            last = run.with_name(f"{run.name}-scst") if scst else run
            if not (saved := last / f"{'tuning' if tuning else 'test'}.json").exists():
                own = config.updated(changes).overridden(None, extra)
                if not (run / "metrics.json").exists() or not scst:
                    model = trained(db, own, "pseudocap" if changes else "mle", run, start)
                if scst:
                    model = trained(db, own.updated({"scst": _SCST}), "scst", last, run)
                saved.write_text(json.dumps({k: scored(model, v) for k, v in tests.items()}))
            for layout, figures in json.loads(saved.read_text()).items():
                figures = {key: Figure(*value) for key, value in figures.items()}
                results[layout].setdefault(title, []).append(figures)
    for layout, arms in results.items():
        print(f"\nRooms with {layout} layouts\n\n{table(arms, against=2)}")


if __name__ == "__main__":
    typer.run(main)
