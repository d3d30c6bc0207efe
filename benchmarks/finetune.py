"""What `pvcap train --init indoor` gains on five scans, and what it forgets.

python -m benchmarks.finetune real DB FOLDER [--choice odd] [--only chair,table]
python -m benchmarks.finetune new-class FOLDER [--name stepladder]

DB holds ScanNet's scans scene0000_00 to scene0010_01. FOLDER gets the databases and the runs.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer

import pvcap
from benchmarks.indoor import average_precisions, predicted
from pvcap.db import build_database, open_store
from pvcap.db.splits import room_of
from pvcap.geometry import box_iou
from pvcap.io import make_scene
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.metrics import Predictions
from pvcap.model import Network
from pvcap.scene import Scene
from pvcap.synth import materials, simulation
from pvcap.synth.asset import Asset
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.train.evaluate import evaluate
from pvcap.train.launch import RunRequest, launch

CHOICES = {
    "odd": ("0001_00", "0003_00", "0005_00", "0007_00", "0009_00"),
    "even": ("0000_01", "0002_01", "0006_01", "0008_00", "0010_01"),
    "mixed": ("0000_02", "0003_01", "0004_00", "0006_02", "0009_01"),
}
"""The five training scans of each choice. Every other scan is a test scan."""

_NUM_TRAINING_SCANS = 5
_NUM_TEST_ROOMS = 40
_IOU = 0.25

Settings = Annotated[list[str] | None, typer.Option("--set", help="A change to the defaults.")]
app = typer.Typer(help=__doc__)


def fine_tune(scenes: Sequence[Scene], folder: Path, settings: Sequence[str]) -> Network:
    """Run `pvcap train --init indoor` on a database of `scenes`, with none held out."""
    db = build_database(scenes, folder / "db.zarr", hold_out=0)
    start = time.process_time()
    request = RunRequest(init=Path("indoor"), overrides=settings, output=folder / "run")
    run = launch(request, str(db.path), folder)
    print(run.comparison)
    print(f"Fine-tuning took {time.process_time() - start:.0f} s of CPU time.")
    return run.model


def print_change(title: str, before: Sequence[float], after: Sequence[float]) -> None:
    """One line of a table."""
    pairs = (f"{old:5.1f} -> {new:5.1f}" for old, new in zip(before, after, strict=True))
    print(f"{title:44}" + "   ".join(pairs))


def class_precisions(predictions: Sequence[Predictions], scenes: Sequence[Scene]) -> np.ndarray:
    """(classes, 3) AP at an IoU of 0.25 and of 0.5, and the number of objects. NaN without any."""
    classes = np.concatenate([scene.objects.classes for scene in scenes])
    table = np.full((len(scenes[0].label_set.classes), 3), np.nan)
    for class_id, count in zip(*np.unique(classes, return_counts=True), strict=True):
        table[class_id] = *average_precisions(predictions, scenes, class_id), count
    return table


def summarise(table: np.ndarray) -> list[float]:
    """From `class_precisions`: mAP at both IoUs, and then AP weighted by objects at both."""
    table = table[~np.isnan(table[:, 2])]
    return [*table[:, :2].mean(axis=0), *np.average(table[:, :2], 0, weights=table[:, 2])]


def with_only(scene: Scene, names: Sequence[str]) -> Scene:
    """The scan as a user would have it who labelled only the classes `names`."""
    return scene.with_label_set(LabelSet.named(["unannotated", *names]))


@app.command()
def real(
    db: str,
    folder: Path,
    choice: Annotated[str, typer.Option(help="odd, even or mixed.")] = "odd",
    only: Annotated[str | None, typer.Option(help="Label only these classes.")] = None,
    settings: Settings = None,
) -> None:
    """Fine-tune on five real scans. Score the other scans of those rooms, and the other rooms."""
    store = open_store(db)
    training = [store[f"scene{number}"] for number in CHOICES[choice]]
    tests = [scene for scene in store if scene.name.removeprefix("scene") not in CHOICES[choice]]
    rooms = {room_of(scene.name) for scene in training}
    labelled = only.split(",") if only else []
    if labelled:
        training = [with_only(scene, labelled) for scene in training]
    models = pvcap.load(), fine_tune(training, folder, settings or ())
    predictions = [[predicted(model, scene) for scene in tests] for model in models]

    is_same_room = np.array([room_of(scene.name) in rooms for scene in tests])
    is_odd = np.array([int(room_of(scene.name)[-1]) % 2 == 1 for scene in tests])
    groups = {
        "Same rooms": is_same_room,
        "Same rooms, odd": is_same_room & is_odd,
        "Other rooms": ~is_same_room,
        "Other rooms, odd": ~is_same_room & is_odd,
    }
    is_labelled = np.isin(store.label_set.classes, labelled)
    print("mAP@0.25, mAP@0.5, and AP weighted by objects at 0.25 and at 0.5:")
    for title, is_member in groups.items():
        rows = np.flatnonzero(is_member)
        if not len(rows):
            continue
        scenes = [tests[row] for row in rows]
        tables = [class_precisions([found[row] for row in rows], scenes) for found in predictions]
        print_change(f"{title} ({len(rows)} scans)", *map(summarise, tables))
        if labelled:
            print_change("  labelled classes", *(summarise(t[is_labelled]) for t in tables))
            print_change("  the rest", *(summarise(t[~is_labelled]) for t in tables))


def stepladder(rng: ScalarRNG) -> Asset:
    """An A-frame with three to five steps."""
    half_width = rng.uniform(0.2, 0.3)
    depth = rng.uniform(0.6, 1.0)
    height = rng.uniform(1.0, 1.7)
    material = materials.sample_any(rng, materials.metal, materials.wood, materials.plastic)
    mesh = MeshBuilder()
    for x in (-half_width, half_width):
        for y in (0, depth):
            mesh.add_rod((x, y, 0), (x, depth / 2, height), 0.06, material)
    for share in np.linspace(0, 1, rng.randint(4, 6))[1:]:
        y = depth * (1 - share / 2)
        z = height * share
        mesh.add_box((-half_width, half_width), (y - 0.07, y + 0.07), (z - 0.04, z), material)
    return mesh.to_asset("stepladder")


def traffic_cone(rng: ScalarRNG) -> Asset:
    """A cone of any colour, on a square foot."""
    radius = rng.uniform(0.17, 0.25)
    height = rng.uniform(0.5, 0.9)
    material = materials.plastic(rng)
    mesh = MeshBuilder()
    mesh.add_box((-radius, radius), (0, 2 * radius), (0, 0.04), material)
    mesh.add_lathe((0, radius), [(0.8 * radius, 0), (0.03, height), (0, height)], material)
    return mesh.to_asset("traffic cone")


NEW_SHAPES = {"stepladder": stepladder, "traffic cone": traffic_cone}
"""Shapes that the simulator lacks. The defaults were chosen with the cone."""


def rooms_with(name: str, seed: int, count: int) -> list[Scene]:
    """The first `count` simulated scans that have room for one object of the new class `name`."""
    label_set = LabelSet.named([*LABEL_SETS["indoor"].labels, name])

    def furnish(rng: ScalarRNG, *arguments: object) -> list:
        rooms = generate_rooms(rng, *arguments)
        rooms[0].place_freestanding(NEW_SHAPES[name](rng), margin=0.1, yaw_std=0.3)
        return rooms

    scenes: list[Scene] = []
    index = 0
    while len(scenes) < count:
        with patch.object(simulation, "generate_rooms", furnish):
            scan = simulation.simulate_scan(simulation.SimulationSettings(seed), index)
        index += 1
        if name in scan.labels:
            labels = np.array([*map(label_set.labels.index, scan.labels), label_set.no_label])
            scene = make_scene(
                f"room-{seed}-{index}",
                scan.mesh.xyz,
                rgb=scan.mesh.rgb,
                semantic=labels[scan.mesh.instance],
                instance=scan.mesh.instance,
                label_set=label_set,
                strict=False,
            )
            scenes.append(scene)
    return scenes


def print_language_use(model: Network, scenes: Sequence[Scene], name: str) -> None:
    """How often the new object is captioned by its `name`, and is found by that."""
    num_named = 0
    num_grounded = 0
    for scene in scenes:
        true_box = scene.objects.boxes[scene.objects.classes == scene.label_set.classes.index(name)]
        found = model.caption(scene)
        captions = np.array(found.captions)[box_iou(found.boxes, true_box)[:, 0] > _IOU]
        num_named += any(name in caption for caption in captions)
        answer = model.ground(scene, f"the {name}", top=1)
        num_grounded += (box_iou(answer.boxes, true_box) > _IOU).any()
    print(f"Of {len(scenes)}, {num_named} are captioned by name, and {num_grounded} are grounded.")


@app.command()
def new_class(
    folder: Path,
    name: Annotated[str, typer.Option(help="stepladder or 'traffic cone'.")] = "stepladder",
    seed: int = 100,
    settings: Settings = None,
) -> None:
    """Fine-tune on five simulated scans without sentences, each with one object of a new class."""
    training = rooms_with(name, seed, _NUM_TRAINING_SCANS)
    tests = rooms_with(name, seed + 1, _NUM_TEST_ROOMS)
    models = pvcap.load(), fine_tune(training, folder, settings or ())
    tables = [
        class_precisions([predicted(model, scene) for scene in tests], tests) for model in models
    ]
    print("mAP@0.25, mAP@0.5, and AP weighted by objects at 0.25 and at 0.5:")
    print_change(name, *(summarise(table[-1:]) for table in tables))
    print_change("The old classes", *(summarise(table[:-1]) for table in tables))
    print_language_use(models[1], tests[: _NUM_TEST_ROOMS // 2], name)

    settings_of_plain_rooms = simulation.SimulationSettings(seed + 2)
    plain_rooms = (
        replace(simulation.simulate_scene(settings_of_plain_rooms, index, "val"), name=f"v{index}")
        for index in range(_NUM_TEST_ROOMS // 2)
    )
    db = build_database(plain_rooms, folder / "described.zarr")
    scores = [evaluate(model, db).scores for model in models]
    for key in ("cider@0.5", "acc@0.5"):
        print_change(f"{key}, in rooms without it", *([values[key]] for values in scores))


if __name__ == "__main__":
    app()
