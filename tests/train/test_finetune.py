"""Fine-tuning the included model on a few scans that have their own classes and no sentences."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import pvcap
from pvcap import PvcapError
from pvcap.class_map import class_map
from pvcap.db import build_database
from pvcap.geometry import box_iou
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.model import Checkpoint, load_checkpoint, make_network
from pvcap.model.inputs import prepare_scene
from pvcap.model.losses import PartialLabels, compute_losses
from pvcap.model.new_classes import add_classes
from pvcap.synth.simulation import SimulationSettings, simulate_scene
from pvcap.text import Vocabulary
from pvcap.train.callbacks import Callback
from pvcap.train.evaluate import evaluate
from pvcap.train.finetune.classes import ClassCover
from pvcap.train.finetune.samples import FineTuningSamples
from pvcap.train.finetune.settings import finetune_config
from pvcap.train.presets import preset
from pvcap.train.run import train

INDOOR = LABEL_SETS["indoor"]
QUICK = {"max_voxels": 3000, "finetune": {"scored_rooms": 0}, "model": {"head": {"views": 1}}}


@pytest.fixture(scope="module")
def init():
    return load_checkpoint("indoor", "cpu")


@pytest.fixture(scope="module")
def scans():
    """Three coarse rooms without sentences. The last is for validation."""
    scenes = []
    for index, split in enumerate(["train", "train", "val"]):
        scene = simulate_scene(SimulationSettings(seed=39, spacing=0.05), index, split)
        scenes.append(replace(scene, objects=replace(scene.objects, caption_table=())))
    return scenes


def relabelled(scene, new_names):
    """The scan with only the classes that `new_names` has as keys, under its names for them."""
    scene = scene.with_label_set(LabelSet.named(["unannotated", *new_names]))
    label_set = LabelSet.named(["unannotated", *new_names.values()])
    names = tuple(label_set.classes[class_id] for class_id in scene.objects.classes)
    return replace(scene, label_set=label_set, objects=replace(scene.objects, names=names))


def largest_class(scene):
    return INDOOR.classes[scene.objects.classes[scene.objects.boxes[:, 3:].prod(1).argmax()]]


@pytest.fixture(scope="module")
def own_db(scans, tmp_path_factory):
    """Doors under their plural, and the first room's largest piece as the new class `plinth`."""
    names = {"door": "Doors", largest_class(scans[0]): "plinth"}
    path = tmp_path_factory.mktemp("own") / "db.zarr"
    return build_database([relabelled(scene, names) for scene in scans], path)


def test_the_command_adds_the_new_class_and_prints_the_scores_before_and_after(own_db, init, shell):
    options = f"--db {own_db.path} --max-steps 1 --set max_voxels=3000"
    result = shell(f"pvcap train --init indoor {options} --set finetune.scored_rooms=1")
    run = Path("pvcap-work/runs/finetune")
    model = pvcap.load(run, device="cpu")
    assert model.label_set.classes == (*INDOOR.classes, "plinth")
    assert "New to the model: plinth." in result.stderr and "simulated rooms" in result.stdout

    before = evaluate(init.model, own_db).scores["map@0.25"]
    after = json.loads((run / "metrics.json").read_text())["map@0.25"]
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["val", "scans", "mAP@0.25", f"{before:.2f}", f"{after:.2f}"] in [r[:5] for r in rows]
    [losses] = json.loads((run / "mle.json").read_text())["losses"]
    assert {"class", "caption", "place"} <= losses.keys()  # from the simulated room
    old = init.model.state_dict()
    for name, weight in model.backbone.state_dict().items():
        assert weight.equal(old[f"backbone.{name}"]) == ("running" in name or "batches" in name)

    second = shell(f"pvcap train --init {run} {options} --set finetune.scored_rooms=0")
    assert "New to the model" not in second.stderr
    assert pvcap.load(f"{run}-2", device="cpu").label_set == model.label_set


def test_a_new_class_is_learned_captioned_and_grounded(scans, own_db, init, tmp_path):
    db = build_database([own_db[0]], tmp_path / "db.zarr")
    changes = {"batch_size": 1, "max_voxels": 40_000, "finetune": {"simulated": 0, "pasted": 0}}
    config = finetune_config(db, init).updated(QUICK).updated(changes)
    config = config.updated({"finetune": {"head_rate": 50}})
    run = train(db, config, tmp_path / "run", init=init, max_steps=20, device="cpu")
    assert "cannot show that it is better" in str(run.comparison)

    scene = db[0]
    true_boxes = scene.objects.boxes[np.array(scene.objects.names) == "plinth"]
    found = run.model.caption(scene)
    row = found.names.index("plinth")
    assert box_iou(found.boxes[[row]], true_boxes).max() > 0.5
    assert "plinth" in found.captions[row]
    assert box_iou(run.model.ground(scene, "the plinth", top=1).boxes, true_boxes).max() > 0.5
    [answer] = run.model.ground(scene, ["the plinth"], min_score=0.999)  # which none has
    assert not answer.unknown_words
    unlabelled = set(init.model.caption(scene).names) - {"door", largest_class(scans[0])}
    assert len(unlabelled & set(found.names)) > len(unlabelled) / 2


def test_a_worse_model_is_announced_and_the_start_stays_best(scans, init, tmp_path, caplog):
    db = build_database(scans, tmp_path / "db.zarr")
    config = finetune_config(db, init).updated(QUICK).updated({"mle": {"learning_rate": 0.01}})
    run = train(db, config, tmp_path / "run", init=init, max_steps=2, device="cpu")
    assert "worse than the one that it started from" in caplog.text
    assert json.loads(run.folder.record("best").read_text())["stage"] == "start"
    best = load_checkpoint(run.folder.weights("best"), "cpu").model.state_dict()
    assert all(weight.equal(best[name]) for name, weight in init.model.state_dict().items())


def test_without_a_new_class_a_few_scans_leave_the_detection_head_alone(scans, init, tmp_path):
    db = build_database([scans[0]], tmp_path / "db.zarr")
    config = finetune_config(db, init).updated(QUICK)
    tuned = train(db, config, tmp_path / "run", init=init, max_steps=1, device="cpu").model
    torch.testing.assert_close(
        tuned.head.state_dict(), init.model.head.state_dict(), rtol=0, atol=0
    )
    assert not tuned.backbone.stem.weight.equal(init.model.backbone.stem.weight)


def test_a_resumed_run_ends_as_one_left_alone(own_db, init, tmp_path, one_thread):
    class Crash(Callback):
        def on_step(self, stage, step, metrics):
            if step == 2:
                raise KeyboardInterrupt

    config = finetune_config(own_db, init).updated(QUICK | {"save_minutes": 0})
    options = {"max_steps": 2, "device": "cpu"}
    whole = train(own_db, config, tmp_path / "a", init=init, **options)
    with pytest.raises(KeyboardInterrupt):
        train(own_db, config, tmp_path / "b", init=init, callbacks=[Crash()], **options)
    resumed = train(own_db, config, tmp_path / "b", resume=True, **options)
    assert resumed.folder.model.read_bytes() == whole.folder.model.read_bytes()
    assert resumed.comparison == whole.comparison

    # The detector is halfway back to its start, but for the new class.
    last = load_checkpoint(whole.folder.weights("last"), "cpu").model
    halfway = (last.backbone.stem.weight + init.model.backbone.stem.weight) / 2
    torch.testing.assert_close(whole.model.backbone.stem.weight, halfway)
    assert not whole.model.backbone.stem.weight.equal(last.backbone.stem.weight)
    new_class = len(INDOOR.classes)
    assert whole.model.head.out.weight[new_class].equal(last.head.out.weight[new_class])


def test_validation_scans_are_neither_trained_on_nor_pasted_from(db, init):
    config = finetune_config(db, init).updated({"finetune": {"simulated": 0, "pasted": 1}})
    samples = FineTuningSamples(db, config, (), "mle", 16, label_set=INDOOR)
    sources = [{scan for scan, _ in samples[index].sources} for index in range(16)]
    assert max(map(len, sources)) > 1
    assert set.union(*sources) == {db.names[row] for row in db.split("train")}


def test_a_coarse_class_covers_several_and_unlabelled_classes_stay_open(db, own_db):
    def names(is_member):
        return {name for name, member in zip(INDOOR.classes, is_member, strict=True) if member}

    cover = ClassCover(INDOOR, db)
    chair = db.label_set.classes.index("chair")
    labels = cover.partial_labels(np.array([chair]))
    assert names(labels.objects[0]) == {"chair", "office chair", "armchair"}
    assert not names(labels.background) & {"chair", "armchair", "pillow"} and not cover.new_classes
    assert INDOOR.classes[cover.model_class(chair, "swivel chair")] == "office chair"
    assert INDOOR.classes[cover.model_class(chair, "pillow")] == "chair"
    assert names(~ClassCover(INDOOR, own_db).is_unlabelled) == {"door", "door frame"}


def test_plurals_synonyms_and_added_classes_map_to_other_label_sets(init):
    source = add_classes(init.model, ["traffic cone"], template="object").label_set
    rows = [source.classes.index(name) for name in ("refrigerator", "armchair", "traffic cone")]
    own = LabelSet.named(["Fridge", "chairs", "Traffic_Cones"])
    assert class_map(source, own)[rows].tolist() == [0, 1, 2]
    assert class_map(source, LABEL_SETS["scanrefer18"])[rows].tolist() == [12, 2, 17]


@torch.no_grad()
def test_partial_labels_cost_the_log_of_the_allowed_classes_probability(scans, init):
    model = init.model
    scene = prepare_scene(scans[0], model.config)
    one_hot = scene.classes.numpy()[:, None] == np.arange(len(INDOOR.classes))
    none = np.zeros(len(INDOOR.classes), bool)

    def class_loss(*labels):
        return compute_losses(model, [scene], [[()] * len(one_hot)], (), labels)["class"].item()

    plain = class_loss()
    assert class_loss(PartialLabels(one_hot, none)) == pytest.approx(plain, rel=1e-4)
    assert class_loss(PartialLabels(one_hot, ~none)) < plain
    assert class_loss(PartialLabels(one_hot | True, ~none)) < class_loss(
        PartialLabels(one_hot, ~none)
    )


@torch.no_grad()
def test_adding_classes_leaves_the_old_outputs_alone(scans, init):
    grown = add_classes(init.model, ["plinth", "easel"], template="object")
    scene = prepare_scene(scans[0], grown.config)
    old = init.model([scene]).proposals
    new = grown([scene]).proposals
    torch.testing.assert_close(new.class_logits[:, :-2], old.class_logits)
    torch.testing.assert_close(new.boxes, old.boxes)
    torch.testing.assert_close(new.quality_logits, old.quality_logits)
    assert not {"plinth", "easel"} & set(grown.caption(scans[0]).names)


def test_fine_tuning_needs_a_model_like_the_included_one(db, tmp_path):
    with pytest.raises(PvcapError, match="Pass --init indoor"):
        train(db, preset("finetune"), tmp_path)
    other = make_network(preset("tiny").model, db.label_set, Vocabulary([]))
    with pytest.raises(PvcapError, match="without --preset"):
        finetune_config(db, Checkpoint(other, None, {}))
    with pytest.raises(PvcapError, match="would have no effect"):
        preset("tiny").overridden(None, ["finetune.simulated=0.2"])
