"""The generator, judged from the files that it writes."""

import json
import re

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.augment import transform_scene
from pvcap.db import build_database
from pvcap.synth import subject_of, write_dataset
from pvcap.synth.furniture import COLOURS, KINDS

NAME = "|".join(sorted(KINDS, key=len, reverse=True))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    write_dataset(folder / "rooms", 40, seed=1, spacing=0.06, workers=1)
    return list(build_database(folder / "rooms", folder / "db.zarr"))


def claims(scenes, relation):
    """For each sentence with `relation`: its object's box, and those that it could refer to."""
    for scene in scenes:
        objects = scene.objects
        for row, sentences in enumerate(objects.captions):
            for name in re.findall(
                rf"\b(?:{relation}) the (?:other )?({NAME})\b", " ".join(sentences)
            ):
                others = [i for i, n in enumerate(objects.names) if n == name and i != row]
                yield objects.boxes[row], objects.boxes[others]


def gaps(box, others):
    return np.abs(others[:, :3] - box[:3]) - (others[:, 3:] + box[3:]) / 2


def turn(box, others):
    """Positive where `box` is to the left, for someone at the origin."""
    return others[:, 0] * box[1] - others[:, 1] * box[0]


RELATIONS = {
    "left of|left side of": lambda box, others: turn(box, others) > 0,
    "right of|right side of": lambda box, others: turn(box, others) < 0,
    "next to|beside": lambda box, others: gaps(box, others).max(1) < 0.46,
    "near|close to": lambda box, others: gaps(box, others).max(1) < 1.01,
    "on|on top of|above|over": lambda box, others: (
        (gaps(box, others)[:, :2].max(1) < 0)
        & (box[2] - box[5] / 2 > others[:, 2] - others[:, 5] / 2)
    ),
    "under|below|beneath": lambda box, others: (
        (gaps(box, others)[:, :2].max(1) < 0)
        & (box[2] - box[5] / 2 < others[:, 2] - others[:, 5] / 2)
    ),
}


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("relation", RELATIONS)
def test_relations_are_true_of_the_boxes(scenes, relation, mirror):
    moved = [transform_scene(scene, mirror=mirror, yaw=90) for scene in scenes]
    verdicts = [RELATIONS[relation](*claim).any() for claim in claims(moved, relation)]
    assert len(verdicts) > 30 and all(verdicts)


def test_sentences_differ_and_name_the_objects_kind_and_colour(scenes):
    for scene in scenes:
        objects = scene.objects
        for id_, name, sentences in zip(objects.ids, objects.names, objects.captions, strict=True):
            assert len(set(sentences[:5])) == 5
            [(said_name, colour)] = set(map(subject_of, sentences[:5]))
            assert said_name == name
            distance = np.linalg.norm(
                scene.rgb[scene.instance == id_] - np.array(COLOURS[colour]), axis=1
            )
            assert (distance < 90).mean() > 0.15, (scene.name, name)


def test_a_relation_alone_singles_out_one_of_several_like_objects(scenes):
    verdicts = []
    for objects in (scene.objects for scene in scenes):
        names, centres = np.array(objects.names), objects.boxes[:, :3]
        for row, sentences in enumerate(objects.captions):
            alike = np.flatnonzero(names == names[row])
            for sentence in sentences[5:]:
                which, anchor = re.search(r"(closest|farthest) \w+ the (.*)\.", sentence).groups()
                [place] = centres[names == anchor]
                order = alike[np.linalg.norm(centres[alike] - place, axis=1).argsort()]
                colours = {subject_of(objects.captions[k][0]) for k in alike}
                assert len(alike) > 1 and (subject_of(sentence)[1] is None or len(colours) == 1)
                verdicts.append(order[0 if which == "closest" else -1] == row)
    assert len(verdicts) > 200 and all(verdicts)


def test_rooms_are_varied_and_imperfect(scenes):
    assert len({c for scene in scenes for c in scene.objects.classes}) >= 15
    assert max(scene.objects.names.count("chair") for scene in scenes) >= 4
    assert np.median([np.ptp(scene.xyz[scene.semantic == 2, 2]) for scene in scenes]) > 0.05
    assert np.median([abs(scene.transform[0, 1]) for scene in scenes]) > 0.3
    facing_down = [(scene.normal[scene.instance >= 0, 2] < -0.9).mean() for scene in scenes]
    assert np.mean(facing_down) < 0.02  # undersides go unseen


def test_a_room_depends_on_its_seed_and_number_alone(rooms, own_rooms):
    mesh = "scans/scene0001_00/scene0001_00_vh_clean_2.ply"
    write_dataset(own_rooms, 2, spacing=0.07, workers=2)
    assert (own_rooms / mesh).read_bytes() == (rooms / mesh).read_bytes()
    assert len(list((own_rooms / "scans").iterdir())) == 2
    write_dataset(own_rooms, 2, seed=1, spacing=0.07)
    assert (own_rooms / mesh).read_bytes() != (rooms / mesh).read_bytes()


@pytest.mark.parametrize("file", ["mine.ply", "scans/scene0000_00/scene0000_00_vh_clean_2.ply"])
def test_a_folder_with_a_users_file_is_refused(own_rooms, file):
    (own_rooms / file).write_text("keep")
    with pytest.raises(PvcapError, match=file):
        write_dataset(own_rooms, 1)
    assert len(list((own_rooms / "scans").iterdir())) == 10


def test_unusual_rooms_break_the_usual_company(tmp_path):
    def chairs_at_tables(folder, unusual):
        write_dataset(folder, 12, spacing=0.1, unusual=unusual)
        records = json.loads((folder / "ScanRefer_filtered_train.json").read_text())
        said = [own["description"] for own in records if own["object_name"] == "chair"]
        return np.mean(["next to the table" in text or "next to the desk" in text for text in said])

    assert chairs_at_tables(tmp_path / "a", True) < chairs_at_tables(tmp_path / "b", False) / 2
