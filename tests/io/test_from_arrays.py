"""Scenes from arrays in memory, and scenes that were put together by hand."""

from dataclasses import replace

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.io import make_scene
from pvcap.scene import Objects, Scene


def test_scenes_from_python_are_stored_whole_with_their_splits_and_captions(
    db, build, assert_same_scene
):
    built = build(iter(db))
    assert built.fingerprint == db.fingerprint
    for stored, scene in zip(built, db, strict=True):
        assert_same_scene(stored, scene)


def test_a_scene_put_together_by_hand_gets_our_types_and_is_cropped_by_box(db, build):
    scene = db[1]
    objects = Objects(
        scene.objects.ids.tolist(), scene.objects.boxes.tolist(), scene.objects.classes.tolist()
    )
    hand_made = Scene(
        "mine",
        scene.xyz.astype(float),
        scene.rgb / 255,
        None,
        np.full(len(scene.xyz), -1),
        scene.semantic.tolist(),
        objects,
    )
    stored = build([hand_made])[0]
    assert (
        stored.xyz.dtype == np.float32 and (stored.rgb == scene.rgb).all() and stored.normal is None
    )
    assert (stored.instance == scene.instance).mean() > 0.995
    assert (stored.objects.classes == scene.objects.classes).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: {"xyz": s.xyz[:, :2]}, "xyz: holds"),
        (lambda s: {"xyz": s.xyz * np.nan}, "NaN"),
        (lambda s: {"rgb": s.rgb[1:]}, "rgb: holds"),
        (lambda s: {"semantic": s.semantic + 50}, "has the label"),
        (lambda s: {"extras": {"a/b": s.xyz}}, "cannot be named"),
        (lambda s: {"extras": {"short": s.xyz[1:]}}, "extra short"),
        (lambda s: {"extras": {"home": s.xyz[:, 0]}}, "Make them alike"),
        (lambda s: {"name": "../up"}, "fit for a file"),
        (lambda s: {"name": "scene0000_00"}, "a name of its own"),
        (lambda s: {"split": "dev"}, "its split"),
        (lambda s: {"objects": replace(s.objects, ids=s.objects.ids * 0)}, "an id of its own"),
        (lambda s: {"objects": replace(s.objects, classes=s.objects.classes + 30)}, "no class"),
    ],
)
def test_a_bad_scene_is_explained(tagged, build, change, cause):
    with pytest.raises(PvcapError, match=cause):
        build([tagged[0], replace(tagged[1], **change(tagged[1]))], hold_out=0)


def test_classes_may_be_names_and_labels_must_say_what_objects_are(db):
    scene = db[0]
    names = [db.label_set.classes[c] for c in scene.objects.classes]
    made = make_scene("a", scene.xyz, boxes=scene.objects.boxes, classes=names)
    assert (made.objects.classes == scene.objects.classes).all() and not made.aligned
    with pytest.raises(PvcapError, match="points of several classes"):
        make_scene("a", scene.xyz, semantic=scene.semantic, instance=scene.instance * 0)
    with pytest.raises(PvcapError, match="instance needs semantic"):
        make_scene("a", scene.xyz, instance=scene.instance)
