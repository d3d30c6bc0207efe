"""The simulator, judged from what it writes."""

import json
import re

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.augment import transform_scene
from pvcap.db import build_database
from pvcap.geometry import box_iou
from pvcap.label_names import INDOOR
from pvcap.synth import phrases_in, subject_of, write_database, write_dataset
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG
from pvcap.text import detokenize


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many") / "rooms"
    write_dataset(folder, 40, seed=1, spacing=0.045, workers=1)
    return folder


@pytest.fixture(scope="module")
def scenes(folder):
    return list(build_database(folder, folder.with_name("db.zarr")))


def rooms_of_scan(index):
    rng = ScalarRNG.from_seeds(1, index)
    return generate_rooms(rng, AssetCatalogue(rng, {}))


def relation_claims(scenes, relation):
    """For each phrase with `relation`: its object's box, and those that it could refer to."""
    for objects in (scene.objects for scene in scenes):
        for row, captions in enumerate(objects.caption_rows()):
            for phrase in phrases_in(" ".join(detokenize(caption.tokens) for caption in captions)):
                match = re.fullmatch(rf"(?:{relation}) the (?:other )?(.*)", phrase)
                if match and match[1] in INDOOR:
                    others = [
                        k for k, name in enumerate(objects.names) if name == match[1] and k != row
                    ]
                    yield objects.boxes[row], objects.boxes[others]


def gaps(box, others):
    return np.abs(others[:, :3] - box[:3]) - (others[:, 3:] + box[3:]) / 2


def leftward_offset(box, others):
    """Positive where `box` is to the left, for someone at the origin."""
    return others[:, 0] * box[1] - others[:, 1] * box[0]


def height_advantage(box, others):
    """How far its top is over theirs, or its underside over theirs, whichever is more."""
    return box[2] - others[:, 2] + abs(box[5] - others[:, 5]) / 2


SIDES = {
    "to the left of|on the left side of": lambda box, others: leftward_offset(box, others) > 0,
    "to the right of|on the right side of": lambda box, others: leftward_offset(box, others) < 0,
}
RELATIONS = {
    "next to|beside|by": lambda box, others: gaps(box, others).max(1) < 0.46,
    "near|close to": lambda box, others: gaps(box, others).max(1) < 1.01,
    "on|on top of|above|over": lambda box, others: (
        (gaps(box, others)[:, :2].max(1) < 0.05) & (height_advantage(box, others) > 0)
    ),
    "under|below|beneath": lambda box, others: (
        (gaps(box, others)[:, :2].max(1) < 0.05) & (height_advantage(-box, -others) > 0)
    ),
}


@pytest.mark.parametrize("relation", RELATIONS)
def test_relations_are_true_of_the_boxes(scenes, relation):
    verdicts = [RELATIONS[relation](*claim).any() for claim in relation_claims(scenes, relation)]
    assert len(verdicts) > 30 and all(verdicts)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("side", SIDES)
def test_sides_are_as_seen_from_the_middle_of_the_room(scenes, side, mirror):
    lone_rooms = [scene for k, scene in enumerate(scenes) if len(rooms_of_scan(k)) == 1]
    moved = [transform_scene(scene, mirror=mirror, yaw=90) for scene in lone_rooms]
    verdicts = [SIDES[side](*claim).any() for claim in relation_claims(moved, side)]
    assert len(verdicts) > 30 and all(verdicts)


COLOUR_TESTS = {
    "black": lambda rgb: rgb.max(axis=1) < 65,
    "white": lambda rgb: rgb.min(axis=1) > 115,
    "blue": lambda rgb: rgb[:, 2] > rgb[:, 0],
    "brown": lambda rgb: rgb[:, 0] > rgb[:, 2],
    "green": lambda rgb: rgb.argmax(axis=1) == 1,
}


def test_sentences_differ_and_name_the_objects_kind_and_colour(scenes):
    checked = set()
    for scene in scenes:
        objects = scene.objects
        for id_, name, sentences in zip(objects.ids, objects.names, objects.captions, strict=True):
            assert len(set(sentences[:5])) == 5
            names, colours = zip(*map(subject_of, sentences), strict=True)
            assert set(names) == {name} and set(colours) <= {colours[0], None}
            if colours[0] in COLOUR_TESTS:
                assert COLOUR_TESTS[colours[0]](scene.rgb[scene.instance == id_]).mean() >= 0.5
                checked.add(colours[0])
    assert checked == set(COLOUR_TESTS)


def test_wording_runs_from_bare_phrases_to_two_relations(scenes, folder):
    counts = set()
    for scene in scenes:
        facts = json.loads((folder / "scans" / scene.name / f"{scene.name}.facts.json").read_text())
        for caption in scene.objects.caption_table:
            phrases = phrases_in(caption.text)
            assert set(phrases) <= set(facts[str(caption.object_id)]), caption
            counts.add(len(phrases))
    assert counts == {0, 1, 2}


def test_a_relation_alone_singles_out_one_of_several_like_objects(scenes):
    verdicts = []
    for objects in (scene.objects for scene in scenes):
        names = np.array(objects.names)
        centres = objects.boxes[:, :3]
        for row, sentences in enumerate(objects.captions):
            same_class = np.flatnonzero(names == names[row])
            for sentence in sentences[5:]:
                [phrase] = phrases_in(sentence)
                preposition, anchor = re.fullmatch(r"\w+ (to|from) the (.*)", phrase).groups()
                [anchor_centre] = centres[names == anchor]
                order = same_class[
                    np.linalg.norm(centres[same_class] - anchor_centre, axis=1).argsort()
                ]
                assert len(same_class) > 1 and subject_of(sentence)[1] is None
                verdicts.append(order[0 if preposition == "to" else -1] == row)
    assert len(verdicts) > 200 and all(verdicts)


def test_rooms_are_as_crowded_and_imperfect_as_real_ones(scenes):
    assert len({name for scene in scenes for name in scene.objects.names}) >= 50
    assert len({category for scene in scenes for category in scene.objects.classes}) == 18
    assert 16 < np.mean([len(scene.objects) for scene in scenes]) < 30
    overlaps = [(box_iou(s.objects.boxes, s.objects.boxes) > 0).sum(axis=1) > 1 for s in scenes]
    assert np.concatenate(overlaps).mean() > 0.55
    assert np.median([np.ptp(scene.xyz[scene.semantic == 2, 2]) for scene in scenes]) > 0.05
    assert np.median([abs(scene.transform[0, 1]) for scene in scenes]) > 0.3
    assert (
        0.1 < np.mean([(scene.semantic == 22).mean() > 0.02 for scene in scenes]) < 0.7
    )  # ceilings
    for scene in scenes:
        assert np.median(scene.normal[scene.semantic == 2, 2]) > 0.9


def test_a_room_depends_on_its_seed_and_number_alone(rooms, own_rooms):
    mesh = "scans/scene0001_00/scene0001_00_vh_clean_2.ply"
    write_dataset(own_rooms, 2, spacing=0.07, workers=2)
    assert (own_rooms / mesh).read_bytes() == (rooms / mesh).read_bytes()
    assert len(list((own_rooms / "scans").iterdir())) == 2
    write_dataset(own_rooms, 2, seed=1, spacing=0.07)
    assert (own_rooms / mesh).read_bytes() != (rooms / mesh).read_bytes()


def test_a_database_holds_the_same_rooms_under_their_own_names(db, tmp_path):
    direct = write_database(tmp_path / "rooms.zarr", 5, spacing=0.07)
    assert direct.label_set.name == "indoor" and direct.split("val") == [4]
    for scene in direct:
        from_files = db[scene.name].objects
        assert tuple(direct.label_set.classes[k] for k in scene.objects.classes) == from_files.names
        assert scene.objects.captions == from_files.captions
        np.testing.assert_allclose(scene.objects.boxes, from_files.boxes, atol=1e-4)
    with pytest.raises(PvcapError, match="holds a store already"):
        write_database(tmp_path / "rooms.zarr", 1)


@pytest.mark.parametrize("file", ["mine.ply", "scans/scene0000_00/scene0000_00_vh_clean_2.ply"])
def test_a_folder_with_a_users_file_is_refused(own_rooms, file):
    (own_rooms / file).write_text("keep")
    with pytest.raises(PvcapError, match=file):
        write_dataset(own_rooms, 1)
    assert len(list((own_rooms / "scans").iterdir())) == 10


def test_unusual_rooms_break_the_usual_company(scenes, tmp_path):
    def chairs_at_tables(scenes):
        near = []
        for objects in (scene.objects for scene in scenes):
            tables = objects.boxes[np.isin(objects.names, ["table", "desk"])]
            chairs = objects.boxes[np.isin(objects.names, ["chair", "office chair"])]
            near += [(gaps(chair, tables).max(axis=1) < 0.2).any() for chair in chairs]
        return np.mean(near)

    unusual = write_database(tmp_path / "unusual.zarr", 12, spacing=0.08, unusual=True)
    assert chairs_at_tables(unusual) < chairs_at_tables(scenes) / 2
