"""What mixing is worth with few labelled scans: none, Mix3D's scene mixing, and our pasting.

    python -m benchmarks.mixer_worth DB FOLDER

DB is a database of ScanNet scans. A scan's room is the first number in its name. A small network is
trained from scratch on the even rooms, and scored on the odd ones. To choose settings without
seeing an odd room, hold out some even rooms with `--tune-on`.

Each run's result is saved under FOLDER, so the same command goes on from where it was stopped.
"""

import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
import typer
from pydantic import BaseModel

from benchmarks.gains import Figure, gain
from benchmarks.mixer_worth_batches import Batches, Condition, Sample
from benchmarks.mixer_worth_network import SegmentingDetector, fit, training_config
from pvcap.augment import MixConfig
from pvcap.db import Store, open_store
from pvcap.label_names import NYU40, SCANNET20
from pvcap.metrics.accumulator import divide_or_nan
from pvcap.metrics.detection import DetectionAccumulator
from pvcap.metrics.tables import format_rows
from pvcap.runtime.files import digest, write_atomically

_PLAUSIBLE = MixConfig(mode="plausible")
_VARIED = MixConfig(mode="plausible", counts="balanced", yaw=180, scale=0.15)
CONDITIONS = {
    "none": Condition(),
    "mix3d": Condition(merge_probability=1),
    "paste": Condition(paste=_PLAUSIBLE),
    "both": Condition(merge_probability=1, paste=_PLAUSIBLE),
    "mix3d-0.8": Condition(merge_probability=0.8),
    "paste-half": Condition(paste=_PLAUSIBLE, paste_probability=0.5),
    "paste-varied": Condition(paste=_VARIED),
    "paste-paper": Condition(paste=MixConfig(mode="paper")),
}
"""The ways of mixing, by name. `paste` is what the adapters do by default."""

_NUM_RESAMPLES = 1000  # bootstrap draws of the held-out rooms


class Settings(BaseModel):
    """What the runs of one experiment share."""

    training_scans: list[str]
    held_out_scans: list[str]
    steps: int
    voxel_size: float
    learning_rate: float
    precision: str


class Result(BaseModel):
    """One run's scores on the held-out scans, in per cent."""

    settings: Settings
    figures: dict[str, Figure]
    """mIoU, and mAP at each threshold."""
    class_ious: dict[str, float]
    """The IoU of each label that the held-out scans have."""
    cpu_seconds: float
    """How long it trained."""


def room_of(scan: str) -> int:
    """The first number in the name of a `scan`, such as 7 for `scene0007_01`."""
    number = re.search(r"\d+", scan)
    if number is None:
        raise typer.BadParameter(f"{scan}: has no number in its name to say which room it is of.")
    return int(number[0])


def split_by_room(scans: Sequence[str], tune_on: Sequence[int]) -> tuple[list[str], list[str]]:
    """The scans to train on, and those to hold out. No room is in both.

    Args:
        scans: All the scans' names.
        tune_on: Even rooms to hold out, in which case no odd room is used. If there are none, the
            odd rooms are held out.
    """
    rooms = set(map(room_of, scans))
    even_rooms = {room for room in rooms if room % 2 == 0}
    if not even_rooms.issuperset(tune_on):
        raise typer.BadParameter(f"--tune-on takes even rooms: {sorted(even_rooms)}.")
    held_out_rooms = set(tune_on) or rooms - even_rooms
    training = [scan for scan in scans if room_of(scan) in even_rooms - held_out_rooms]
    held_out = [scan for scan in scans if room_of(scan) in held_out_rooms]
    if not training or not held_out:
        raise typer.BadParameter("It takes an even room to train on, and another room to score.")
    return training, held_out


def class_ious(confusion: np.ndarray) -> np.ndarray:
    """(..., C) IoUs from a (..., C, C) `confusion` of true by predicted. NaN for absent labels."""
    intersection = confusion.diagonal(axis1=-2, axis2=-1)
    num_true = confusion.sum(-1)
    union = num_true + confusion.sum(-2) - intersection
    return divide_or_nan(intersection, np.where(num_true > 0, union, 0))


def _scan_weights(scans: Sequence[str]) -> np.ndarray:
    """(scans, 1 + resamples) how often each counts: once, and then in draws of whole rooms."""
    rooms, room_of_scan = np.unique(list(map(room_of, scans)), return_inverse=True)
    chances = np.full(len(rooms), 1 / len(rooms))
    draws = np.random.default_rng(0).multinomial(len(rooms), chances, _NUM_RESAMPLES)
    return np.column_stack([np.ones(len(scans)), draws.T[room_of_scan]])


def run(db: Store, settings: Settings, condition: Condition, seed: int) -> Result:
    """Train one network from scratch, and score its last weights.

    Args:
        db: The database.
        settings: The scans and the schedule.
        condition: How the training scans are mixed.
        seed: Seeds the first weights and the batches.
    """
    config = training_config(settings.voxel_size, settings.learning_rate, settings.precision)
    torch.manual_seed(seed)
    model = SegmentingDetector(config.model, db.label_set)
    batches = Batches(db, settings.training_scans, condition, config.model, seed)
    began = time.process_time()
    fit(model, batches, config, settings.steps)
    cpu_seconds = time.process_time() - began

    scenes = [db[name] for name in settings.held_out_scans]
    outcomes = [model.predict(Sample.of(scene, config.model)) for scene in scenes]
    predictions, confusions = zip(*outcomes, strict=True)
    weights = _scan_weights(settings.held_out_scans)
    ious = class_ious(np.tensordot(weights.T, confusions, 1))
    detection = DetectionAccumulator(predictions, [scene.objects for scene in scenes])
    detection_scores = detection.values(weights)
    scores = {
        "mIoU": np.nanmean(ious, axis=1),
        "mAP@0.25": detection_scores["map@0.25"],
        "mAP@0.5": detection_scores["map@0.5"],
    }
    figures = {
        key: Figure(100 * values[0], (100 * values[1:]).round(3).tolist())
        for key, values in scores.items()
    }
    iou_of_label = {
        label: 100 * iou for label, iou in zip(SCANNET20, ious[0], strict=True) if not np.isnan(iou)
    }
    return Result(
        settings=settings, figures=figures, class_ious=iou_of_label, cpu_seconds=cpu_seconds
    )


def report(results: Mapping[str, Sequence[Result]]) -> str:
    """Markdown tables of `results`, which has each condition's runs in the order of their seeds."""
    means = []
    differences = []
    by_label = []
    earlier: dict[str, Sequence[Result]] = {}
    for name, runs in results.items():
        row = {key: _spread([run.figures[key].value for run in runs]) for key in runs[0].figures}
        row["CPU seconds"] = f"{np.mean([run.cpu_seconds for run in runs]):.0f}"
        means.append({"Condition": name} | row)
        for baseline, baseline_runs in earlier.items():
            row = {key: _difference(runs, baseline_runs, key) for key in runs[0].figures}
            differences.append({"Difference": f"{name} less {baseline}"} | row)
        earlier[name] = runs
    for label in runs[0].class_ious:
        row = {
            name: _spread([run.class_ious[label] for run in runs]) for name, runs in results.items()
        }
        by_label.append({"IoU": label} | row)
    tables = [means, differences, by_label]
    return "\n\n".join(format_rows(rows, "markdown") for rows in tables if rows)


def _spread(values: Sequence[float]) -> str:
    """The mean, and the standard deviation if there are several."""
    deviation = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{deviation}"


def _difference(runs: Sequence[Result], baseline_runs: Sequence[Result], key: str) -> str:
    """The mean paired difference with its 95% interval, and then each seed's."""
    ours = [run.figures[key] for run in runs]
    theirs = [run.figures[key] for run in baseline_runs]
    by_seed = [f"{a.value - b.value:+.1f}" for a, b in zip(ours, theirs, strict=True)]
    return f"{gain(ours, theirs)} ({', '.join(by_seed)})"


def main(
    db: Annotated[Path, typer.Argument(help="A database of ScanNet scans.")],
    folder: Annotated[Path, typer.Argument(help="Where each run's result is saved.")],
    conditions: Annotated[
        str, typer.Option(help=f"Any of {', '.join(CONDITIONS)}.")
    ] = "none,mix3d,paste,both",
    seeds: Annotated[int, typer.Option(min=1, help="The runs of each condition.")] = 3,
    steps: Annotated[int, typer.Option(min=1, help="The steps of each run.")] = 1200,
    voxel_size: Annotated[float, typer.Option(help="An input voxel's side, in metres.")] = 0.07,
    learning_rate: Annotated[float, typer.Option(help="The peak rate.")] = 6e-3,
    precision: Annotated[
        Literal["bf16", "float32"], typer.Option(help="A CPU that lacks bf16 uses float32.")
    ] = "bf16",
    tune_on: Annotated[
        list[int] | None, typer.Option(help="An even room to score on, in place of the odd ones.")
    ] = None,
) -> None:
    """Train and score whichever runs are not saved yet, and print the tables."""
    results: dict[str, list[Result]] = {name: [] for name in conditions.split(",")}
    if not results.keys() <= CONDITIONS.keys():
        raise typer.BadParameter(f"--conditions takes any of {', '.join(CONDITIONS)}.")
    store = open_store(db)
    if store.label_set.labels != NYU40:
        raise typer.BadParameter(f"{db}: needs ScanNet's NYU40 labels.")
    scans = [store.names[row] for row in store.split("train")]
    training_scans, held_out_scans = split_by_room(scans, tune_on or [])
    settings = Settings(
        training_scans=training_scans,
        held_out_scans=held_out_scans,
        steps=steps,
        voxel_size=voxel_size,
        learning_rate=learning_rate,
        precision=precision,
    )

    for seed in range(seeds):
        for name, runs in results.items():
            # With the checksum in its name, a result is never taken for that of other settings.
            _, checksum = digest(f"{settings!r} {CONDITIONS[name]!r}".encode())
            path = folder / f"{name}-seed{seed}-{checksum}.json"
            if not path.exists():
                result = run(store, settings, CONDITIONS[name], seed)
                write_atomically(path, result.model_dump_json().encode())
            runs.append(Result.model_validate_json(path.read_bytes()))
            scores = [f"{key} {figure.value:.1f}" for key, figure in runs[-1].figures.items()]
            typer.echo(f"{name}, seed {seed}: {', '.join(scores)}", err=True)
    typer.echo(report(results))


if __name__ == "__main__":
    typer.run(main)
