"""The included model, on simulated rooms that it never saw."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import pvcap
from benchmarks.storeys import on_origin, stacked
from pvcap import weights
from pvcap.class_map import best_classes, class_map
from pvcap.geometry import box_iou
from pvcap.labels import LABEL_SETS, LabelSet
from pvcap.model import devices
from pvcap.model.heads.captioning.compiled import CompiledDecoding
from pvcap.scene import Scene
from pvcap.synth import subject_of
from pvcap.synth.simulation import SimulationSettings, simulate_scene


@pytest.fixture(scope="module")
def model():
    return pvcap.load(device="cpu")


@pytest.fixture(scope="module")
def scenes():
    return [simulate_scene(SimulationSettings(seed=77), index) for index in range(4)]


def share_found(found, scene):
    """Of the objects with a side over 0.5 m, those that have a box."""
    boxes = scene.objects.boxes[scene.objects.boxes[:, 3:].max(axis=1) > 0.5]
    return (box_iou(found.boxes, boxes).max(axis=0) > 0.25).mean()


def test_it_fits_in_the_package_and_names_many_classes(model):
    assert weights.PATH.stat().st_size <= 20e6
    assert len(model.label_set.classes) >= 40


def test_it_finds_names_and_outlines_the_objects(model, scenes):
    shares, agreements = [], []
    for scene in scenes:
        found = model.caption(scene)
        boxes, classes, scores, captions = found
        assert found.names == [model.label_set.classes[category] for category in classes]
        assert [subject_of(caption)[0] for caption in captions] == found.names
        assert (np.diff(scores) <= 0).all() and scores.min() > model.config.head.min_score
        shares.append(share_found(found, scene))
        true_rows = scene.objects.rows_of(scene.instance)
        for row, iou in enumerate(box_iou(boxes, scene.objects.boxes)):
            ours, theirs = found.instance == row, true_rows == iou.argmax()
            agreements.append((ours & theirs).sum() / (ours | theirs).sum())
    assert np.mean(shares) > 0.65 and np.median(agreements) > 0.6


def test_its_small_caption_head_waits_for_no_compiler(model):
    head = model.captioner
    features = torch.zeros(1, head.prefix[0].in_features)
    with torch.no_grad():
        decoder = head.start(features, torch.zeros(1, 1, head.context[0].in_features))
    assert not isinstance(decoder, CompiledDecoding)


def test_bf16_is_close_where_the_cpu_has_it_and_else_float32(model, scenes, monkeypatch):
    halved = pvcap.load(device="cpu", precision="bf16")
    wanted = model.encode(scenes[0]).features
    error = (halved.encode(scenes[0]).features - wanted).norm() / wanted.norm()
    assert 0 < error < 0.02 if devices.HAS_BF16_DOT else error == 0

    monkeypatch.setattr(devices, "HAS_BF16_DOT", False)
    assert halved.encode(scenes[0]).features.equal(wanted)
    with pytest.raises(pvcap.PvcapError, match="Use float32 or bf16"):
        pvcap.load(precision="half")


def test_a_scan_without_colour_gets_no_colour_words(model, scenes):
    assert any(subject_of(caption)[1] for caption in model.caption(scenes[0]).captions)
    found = model.caption(replace(scenes[0], rgb=None))
    assert share_found(found, scenes[0]) > 0.5
    assert not any(subject_of(caption)[1] for caption in found.captions)


def test_normals_do_not_matter_and_density_hardly(model, scenes):
    scene, random = scenes[1], np.random.default_rng(0)
    wrong = np.tile(np.float32([0, 0, -1]), (len(scene.xyz), 1))
    assert model.caption(replace(scene, normal=wrong)).captions == model.caption(scene).captions
    dense = scene.with_points(np.arange(len(scene.xyz)).repeat(8))
    dense = replace(dense, xyz=dense.xyz + random.normal(0, 0.004, dense.xyz.shape).astype("f4"))
    sparse = scene.with_points(random.random(len(scene.xyz)) < 0.3)
    for other in (dense, sparse):
        assert (
            share_found(model.caption(other), scene)
            > share_found(model.caption(scene), scene) - 0.25
        )


def test_it_grounds_an_object_that_is_alone_of_its_kind(model, scenes):
    hits = []
    for scene in scenes:
        names, boxes = scene.objects.names, scene.objects.boxes
        rows = [
            k for k, name in enumerate(names) if names.count(name) == 1 and max(boxes[k, 3:]) > 0.6
        ]
        answers = model.ground(scene, [f"the {names[row]}" for row in rows], top=1)
        hits += [
            box_iou(a.boxes, boxes[[k]])[0, 0] > 0.25 for a, k in zip(answers, rows, strict=True)
        ]
    assert len(hits) > 8 and np.mean(hits) > 0.6


def test_masks_follow_their_objects_through_tiles(model, scenes):
    scene = scenes[0]
    floor = scene.with_points(np.tile(np.arange(len(scene.xyz)), 2))
    floor.xyz[len(scene.xyz) :, 0] += 17
    found = model.caption(floor)
    marked = found.instance >= 0
    boxes = found.boxes[found.instance[marked]]
    assert (abs(floor.xyz[marked] - boxes[:, :3]) < boxes[:, 3:] / 2 + 0.5).all()
    first, second = marked.reshape(2, -1).mean(axis=1)
    assert first > 0.1 and second == pytest.approx(first, rel=0.25)


def test_what_is_upstairs_does_not_change_the_captions_downstairs(model, scenes):
    def captions_downstairs(upstairs):
        floors = stacked([on_origin(scenes[0]), on_origin(upstairs)], slab=0.3)
        xyz = np.vstack(floors).astype(np.float32)
        rgb = np.vstack([scenes[0].rgb, upstairs.rgb])
        found = model.caption(Scene.unlabelled("house", xyz, rgb, None))
        assert found.storeys.max() == 1
        return [found.captions[row] for row in np.flatnonzero(found.storeys == 0)]

    first, *others = (captions_downstairs(upstairs) for upstairs in scenes)
    assert len(first) > 5
    assert all(captions == first for captions in others)


def test_it_is_scored_under_a_databases_own_classes(shell, one_room):
    scores = json.loads(
        shell(f"pvcap eval indoor --db {one_room.path} --split train --json --no-meteor").stdout
    )
    assert scores["map@0.25"] > 40


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        (LABEL_SETS["scanrefer18"], ["chair", "sofa", "others", "others"]),
        (LABEL_SETS["scannet18"], ["chair", "sofa", "otherfurniture", None]),
        (LABEL_SETS["scannet200"], ["office chair", "couch", "trash can", "monitor"]),
        (LABEL_SETS["s3dis"], ["chair", "sofa", "clutter", "clutter"]),
        (LabelSet.named(["floor", "Chair", "Trash_can"]), ["Chair", None, "Trash_can", None]),
    ],
)
def test_its_classes_map_to_other_label_sets(target, wanted):
    indoor = LABEL_SETS["indoor"]
    rows = [indoor.classes.index(name) for name in ("office chair", "sofa", "trash can", "monitor")]
    assert [(*target.classes, None)[k] for k in class_map(indoor, target)[rows]] == wanted
    assert class_map(target, indoor) is None


def test_doubt_between_kinds_of_chair_does_not_hide_a_chair():
    indoor = LABEL_SETS["indoor"]
    given = {"chair": 0.25, "armchair": 0.3, "sofa": 0.35}
    scores = np.array([[given.get(name, 0) for name in indoor.classes]])
    [category], [score] = best_classes(scores, indoor)
    assert (indoor.classes[category], score) == ("armchair", pytest.approx(0.55))


def test_mirrored_views_vote_for_the_same_objects(model, scenes):
    single = pvcap.load(device="cpu")
    single.head.num_views = 1
    alone, together = single.caption(scenes[0]), model.caption(scenes[0])
    assert model.config.head.views > 1 and (alone.scores[:5] != together.scores[:5]).all()
    assert np.median(box_iou(alone.boxes[:10], together.boxes).max(axis=1)) > 0.8
