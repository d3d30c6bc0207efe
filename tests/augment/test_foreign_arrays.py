"""Pasting into arrays that follow another program's conventions."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pvcap import PvcapError
from pvcap.adapters import pyg
from pvcap.augment import MixConfig, Mixer, paste_arrays
from pvcap.io.datasets.pointcept import to_segment
from pvcap.label_names import SCANNET20
from pvcap.text import contradicts


@pytest.fixture
def mixer(db):
    return Mixer(db, MixConfig(mode="plausible"))


@pytest.mark.parametrize("ignore", [-1, -100, 255])
@pytest.mark.parametrize("label_map", ["scannet20", SCANNET20, dict(enumerate(SCANNET20))])
def test_training_ids_come_back_as_training_ids(db, mixer, ignore, label_map):
    scene = db[0]
    ids = to_segment(scene.semantic, scene.label_set).astype(np.int64)
    ids[ids < 0] = ignore
    with pytest.raises(PvcapError, match="label_map"):
        paste_arrays(mixer, 7, scene.xyz, semantic=ids)
    new = paste_arrays(
        mixer, 7, scene.xyz, semantic=ids, instance=scene.instance, label_map=label_map
    )
    assert (new["semantic"][: len(ids)] == ids).all()
    assert set() < set(new["semantic"][len(ids) :]) <= {*range(2, 20), ignore}
    with pytest.raises(PvcapError, match="does not name: 31"):
        paste_arrays(mixer, 7, scene.xyz, semantic=np.where(ids == 0, 31, ids), label_map=label_map)


def test_an_adapter_takes_the_map_too(db):
    from torch_geometric.data import Data

    ids = to_segment(db[0].semantic, db.label_set).astype(np.int64)
    data = Data(pos=torch.tensor(db[0].xyz), y=torch.tensor(ids))
    pasted = pyg.PvcapPaste(db, label_map="scannet20", ignore_label=-100, objects=20)(data).y[
        len(ids) :
    ]
    assert len(pasted) and set(pasted.tolist()) <= {*range(2, 20), -100}


@pytest.mark.parametrize("labelled", [False, True])
def test_millimetres_and_y_up_are_refused(db, mixer, labelled):
    xyz = db[0].xyz
    semantic = db[0].semantic if labelled else None
    with pytest.raises(PvcapError, match="not in metres"):
        paste_arrays(mixer, 0, xyz * 1000, semantic=semantic)
    with pytest.raises(PvcapError, match="has y up"):
        paste_arrays(mixer, 0, xyz[:, [0, 2, 1]] * [1, 1, -1], semantic=semantic)


def test_tensors_come_back_as_tensors(db, mixer):
    new = paste_arrays(
        mixer, 0, torch.tensor(db[0].xyz), semantic=torch.tensor(db[0].semantic).long()
    )
    assert all(map(torch.is_tensor, new.values())) and new["semantic"].dtype == torch.int64


def test_sentences_that_pasting_makes_false_are_dropped(db):
    mixer = Mixer(db, MixConfig(mode="plausible", keep_objects=True))
    kept = 0
    total = 0
    for index in range(3):
        scan = db[mixer.plan(index).background]
        for frame in (mixer.frame(index), mixer.paste(scan, index)):
            before = scan.objects
            after = frame.objects
            total += len(before.caption_table)
            for row, sentences in enumerate(after.captions):
                kept += len(sentences)
                for text in sentences:
                    is_false = contradicts(text, row, after.names, after.boxes)
                    assert not is_false or contradicts(text, row, before.names, before.boxes)
                    if after.names[row] in after.names[len(before) :]:
                        assert "closest" not in text and "farthest" not in text
    assert 0.5 * total < kept < total


def test_a_stray_point_does_not_stretch_the_room(db, build):
    scene = db[0].with_points(np.append(np.arange(len(db[0].xyz)), np.argmax(db[0].semantic == 1)))
    scene.xyz[-1] += 30
    strayed = build([replace(scene, split="train")])
    for mode in ("paper", "plausible"):
        for frame in map(Mixer(strayed, MixConfig(mode=mode)).frame, range(5)):
            assert (
                len(frame.objects) and abs(frame.objects.boxes[:, :3]).max() <= abs(db[0].xyz).max()
            )
