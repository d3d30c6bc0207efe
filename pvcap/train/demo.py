"""The included model on a simulated room; then the whole job, with checks that a model learned."""

import logging
import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pvcap
from pvcap import metrics
from pvcap.augment import Mixer
from pvcap.db import Store, build_database
from pvcap.db.manifest import read_header, read_manifest
from pvcap.db.storage import storage_at
from pvcap.errors import PvcapError
from pvcap.model import load_checkpoint
from pvcap.synth import subject_of, write_dataset
from pvcap.synth.simulation import SimulationSettings, simulate_scene
from pvcap.train.evaluate import Evaluation
from pvcap.train.presets import tiny
from pvcap.train.pseudocap.label import label_frames
from pvcap.train.run import Run, train
from pvcap.train.run_folder import ExtraFigure, RunFolder
from pvcap.viz import View, preview, save
from pvcap.viz.files import check_output_path

log = logging.getLogger("pvcap")

_POINT_SPACING = 0.04  # metres
# The included model's head and optimiser, which learn more in few steps.
_CHANGES_TO_TINY = {
    "model": {"head": {"kind": "faces"}},
    "optimiser": "muon",
    "mle": {"epochs": 10, "learning_rate": 6e-3},
    "pseudocap": {"epochs": 1},
    "scst": {"epochs": 1},
}
_SHOWN_ROOM = 4  # it is held out from all training, whatever the seed
_MAX_LOGGED_CAPTIONS = 8


def run_demo(
    folder: str | PathLike[str],
    *,
    seed: int = 0,
    scenes: int = 300,
    frames: int = 160,
    max_steps: int | None = None,
    device: str | None = None,
) -> tuple[Run, dict[str, ExtraFigure]]:
    """Do what `pvcap demo` does.

    Args:
        folder: Where everything goes. An earlier demo there is replaced, and nothing else.
        seed: For the rooms and the training.
        scenes: How many rooms to simulate.
        frames: How many pseudo frames to mix.
        max_steps: A cap on each stage.
        device: Such as `cpu` or `cuda`. By default the GPU, if there is one.

    Returns:
        The run, and two figures by key that show whether it learned.
    """
    root = Path(folder)
    db_path = root / "db.zarr"
    frames_path = root / "frames.zarr"
    stamp = root / "demo.txt"
    page = root / "room.html"
    run_folder = RunFolder(root / "runs" / "demo")
    _refuse_to_replace_work([db_path, frames_path], run_folder, stamp)
    check_output_path(page, 1, (".html",))
    config = tiny().updated(_CHANGES_TO_TINY).updated({"seed": seed})

    log.info("[1/7] pvcap caption: a simulated room, with the included model")
    _caption_a_room(page, seed, device)
    log.info("[2/7] pvcap synth: generating %d rooms", scenes)
    write_dataset(root / "rooms", scenes, seed, spacing=_POINT_SPACING)
    log.info("[3/7] pvcap-db build")
    db = build_database(root / "rooms", db_path)
    with stamp.open("a") as file:
        file.write(f"`pvcap demo` made the database {db.fingerprint}, and may replace it.\n")
    log.info("[4/7] pvcap train --stages mle")
    run_folder.clear()
    train(db, config, run_folder.path, stages=["mle"], max_steps=max_steps, device=device)
    log.info("[5/7] pvcap-mix build: mixing %d frames", frames)
    if frames_path.exists():  # an earlier demo's, whose labels a build would protect
        shutil.rmtree(frames_path)
    store = Mixer(db, config.mix.updated({"seed": seed})).write(frames_path, frames)
    preview(store).save(run_folder.path / "preview.png")
    log.info("[6/7] pvcap label")
    log.info("%s", label_frames(run_folder.model, store, device=device))
    log.info("[7/7] pvcap train --init --frames --stages pseudocap,scst")
    run = train(
        db,
        config,
        run_folder.path,
        stages=["pseudocap", "scst"],
        frames=store,
        init=load_checkpoint(run_folder.model, "cpu"),
        max_steps=max_steps,
        device=device,
    )
    checks = {
        "class_and_colour@0.25": ExtraFigure(
            "Matched captions that name the right class and colour (%)",
            _share_named_rightly(run.evaluation),
        ),
        "baseline_cider@0.5": ExtraFigure(
            "CIDEr@0.5 of the same boxes with their class's commonest training sentence",
            _baseline_cider(run.evaluation, db),
        ),
    }
    run_folder.write_results(run.evaluation, db, checks)
    return run, checks


def _caption_a_room(page: Path, seed: int, device: str | None) -> None:
    model = pvcap.load(device=device)
    scene = simulate_scene(SimulationSettings(seed), _SHOWN_ROOM)
    objects = model.caption(scene)
    for score, caption in zip(
        objects.scores, objects.captions[:_MAX_LOGGED_CAPTIONS], strict=False
    ):
        log.info("  %.2f  %s", score, caption)
    save(View.of(scene, objects, model.label_set.classes, title="A simulated room"), page)
    log.info(
        "Open %s to see all %d objects, while the demo trains its own.", page, len(objects.boxes)
    )


def _refuse_to_replace_work(stores: list[Path], run_folder: RunFolder, stamp: Path) -> None:
    """The demo uses the default paths, where a user's real data may lie."""
    stamp_text = stamp.read_text() if stamp.exists() else ""
    foreign = [run_folder.path] if run_folder.path.exists() and not stamp_text else []
    for path in stores:
        if path.exists() and "manifest" in read_header(storage_at(path)):
            manifest = read_manifest(storage_at(path))
            if (manifest.database or manifest).fingerprint not in stamp_text:
                foreign.append(path)
    if foreign:
        raise PvcapError(
            f"{foreign[0]}: is not from an earlier demo, and was left as it is. "
            "Give the demo a folder of its own, as in `pvcap demo pvcap-demo`."
        )


def _share_named_rightly(evaluation: Evaluation) -> float:
    """By raw name: a lamp is not right for a pillow, though both are of the class `others`."""
    is_right = []
    for predictions, truth in zip(evaluation.predictions, evaluation.truths, strict=True):
        matches = metrics.match_boxes(predictions.boxes, truth.boxes, 0.25)
        for row, references in zip(matches, truth.captions, strict=True):
            if row >= 0:
                is_right.append(subject_of(predictions.captions[row]) == subject_of(references[0]))
    return 100 * sum(is_right) / max(len(is_right), 1)


def _baseline_cider(evaluation: Evaluation, db: Store) -> float:
    """CIDEr@0.5 if each box said the commonest training sentence of its class."""
    sentences: dict[int, Counter[str]] = defaultdict(Counter)
    for objects in map(db.objects, db.split("train")):
        for category, rows in zip(objects.classes.tolist(), objects.caption_rows(), strict=True):
            sentences[category].update(" ".join(row.tokens) for row in rows)
    commonest = {category: counts.most_common(1)[0][0] for category, counts in sentences.items()}
    predictions = [
        replace(scan, captions=[commonest.get(category, "") for category in scan.classes.tolist()])
        for scan in evaluation.predictions
    ]
    scores = metrics.score_dense(predictions, evaluation.result.truth, evaluation.protocol)
    return scores.values["cider@0.5"] or 0.0
