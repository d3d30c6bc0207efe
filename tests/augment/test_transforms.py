from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pvcap.augment import transform_scene
from pvcap.scene import Caption
from pvcap.text import tokenize


@given(st.booleans(), st.sampled_from([0, 90, 180, -3.5, 47]), st.floats(0.8, 1.2))
def test_boxes_normals_and_the_transform_follow_the_points(db, mirror, yaw, scale):
    scene = db[0]
    moved = transform_scene(scene, mirror=mirror, yaw=yaw, scale=scale)
    for id_, box in zip(moved.objects.ids, moved.objects.boxes, strict=True):
        points = moved.xyz[moved.instance == id_]
        wanted = [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
        np.testing.assert_allclose(box, wanted, atol=1e-5)
    step = moved.transform @ np.linalg.inv(scene.transform)
    np.testing.assert_allclose(moved.xyz, scene.xyz @ step[:3, :3].T, atol=1e-5)
    np.testing.assert_allclose(moved.normal, scene.normal @ step[:3, :3].T / scale, atol=1e-5)
    assert (np.linalg.det(step) < 0) == mirror


def test_a_mirror_swaps_sides_and_drops_what_it_cannot_rewrite(db):
    texts = ["It is left of the bed.", "Right next to the bed.", "It was left open."]
    id_ = int(db[0].objects.ids[0])
    table = tuple(Caption("s", id_, "c", "0", text, tokenize(text)) for text in texts)
    scene = replace(db[0], objects=replace(db[0].objects, caption_table=table))
    mirrored = transform_scene(scene, mirror=True).objects.captions[0]
    assert mirrored == ["it is right of the bed.", "Right next to the bed."]
    assert transform_scene(scene, yaw=180).objects.captions[0] == texts
