from dataclasses import replace

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer, paste_arrays
from pvcap.io import make_scene
from pvcap.scene import Caption


@pytest.fixture(scope="module", params=["paper", "plausible"])
def mixer(request, tagged):
    return Mixer(tagged, MixConfig(mode=request.param, yaw=10))


def test_a_scene_keeps_all_that_it_had_and_gains_aligned_rows(mixer, tagged, assert_same_scene):
    scene = tagged[4]
    extras = {
        "weight": np.ones(len(scene.xyz), np.float16),
        "part": np.zeros(len(scene.xyz), np.int8),
    }
    scene = replace(scene, extras={**scene.extras, **extras})
    pasted = mixer.paste(scene, 3)
    points = len(scene.xyz)
    assert len(pasted.objects) > len(scene.objects)
    still_true = pasted.objects.caption_table
    assert set(still_true) <= set(scene.objects.caption_table) and still_true
    before = replace(scene, objects=replace(scene.objects, caption_table=still_true))
    assert_same_scene(pasted.first_objects(len(scene.objects)), before)
    assert_same_scene(pasted, mixer.paste(scene, 3))
    assert set(pasted.instance[points:]) == set(pasted.objects.ids[len(scene.objects) :])
    assert (pasted.extras["colour"] == pasted.rgb).all()
    assert set(pasted.extras["weight"][points:]) == {0} and set(pasted.extras["part"][points:]) == {
        -1
    }
    assert mixer.paste(scene, 4).objects.source != pasted.objects.source


def test_a_pasted_object_inherits_no_caption(mixer, db):
    scene = db[0]
    stray = [
        Caption(scene.name, id_, "scanrefer", "0", "a wall", ("a", "wall")) for id_ in range(60)
    ]
    scene = replace(scene, objects=replace(scene.objects, caption_table=tuple(stray)))
    captions = mixer.paste(scene, 0).objects.captions[len(scene.objects) :]
    assert captions and not any(captions)


def test_what_does_not_go_with_the_database_is_refused(mixer, db):
    scene = db[0]
    with pytest.raises(PvcapError, match="label set s3dis"):
        mixer.paste(make_scene("office", scene.xyz, label_set="s3dis"), 0)
    with pytest.raises(PvcapError, match=r"home has the shape \(2,\)"):
        mixer.paste(replace(scene, extras={"home": scene.xyz[:, :2]}), 0)
    with pytest.raises(PvcapError, match="before they are normalised"):
        paste_arrays(mixer, 0, scene.xyz, rgb=scene.rgb / 128 - 1)
    with pytest.raises(PvcapError, match="boxes: holds"):
        paste_arrays(
            mixer,
            0,
            scene.xyz,
            semantic=scene.semantic,
            instance=scene.instance,
            boxes=np.ones((6, 7)),
            classes=[0] * 6,
        )
    with pytest.raises(PvcapError, match="semantic has no row"):
        paste_arrays(mixer, 0, scene.xyz, semantic=scene.semantic[1:])


@pytest.mark.parametrize(
    "names",
    [
        (),
        ("semantic",),
        ("semantic", "instance"),
        ("boxes", "classes"),
        ("semantic", "boxes", "classes"),
    ],
)
def test_plain_arrays_keep_their_types_and_their_own_rows(mixer, db, names):
    scene = db[1]
    walls_too = np.where(scene.semantic == 1, 500, scene.instance)
    labels = {"semantic": scene.semantic.astype(np.uint8), "instance": walls_too.astype(np.int64)}
    labels |= {"boxes": scene.objects.boxes, "classes": scene.objects.classes.astype(np.int64)}
    given = {"xyz": scene.xyz.astype(float), "rgb": scene.rgb / 255, "colour": scene.rgb}
    given |= {name: labels[name] for name in names}
    got = paste_arrays(mixer, 0, **given)
    assert len(got["xyz"]) > len(scene.xyz) and len(got["boxes"]) == len(got["classes"])
    for name, array in given.items():
        assert got[name].dtype == array.dtype and (got[name][: len(array)] == array).all()
        assert name in ("boxes", "classes") or len(got[name]) == len(got["xyz"])
    np.testing.assert_allclose(got["rgb"] * 255, got["colour"], atol=1e-3)
    if "instance" in names:
        assert got["instance"][len(scene.xyz) :].min() == 501
