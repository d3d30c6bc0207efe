"""Grounding and captioning with photos."""

import csv
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pvcap
from pvcap import PvcapError
from pvcap.graph import SceneGraph
from pvcap.graph.storeys import StoreyGraphs
from pvcap.io.rgbd import Intrinsics, PosedFrames, project_points, write_frames
from pvcap.io.scans.formats import read_scan_file
from pvcap.photos import Photos, read_photos
from pvcap.photos.captions import refine_caption
from pvcap.photos.mesh_views import render_views
from pvcap.photos.photo import Photo, choose_photos
from pvcap.photos.phrases import find_phrases
from pvcap.text import tokenize

FAR_MUG = (-0.55, 0.1, 0.8)
NEAR_MUG = (0.6, -0.1, 0.8)  # by the magazine
FLOOR_MUG = (1.5, 1.1, 0.055)
MAGAZINE = (0.35, -0.1, 0.75)
CLOCK = (-1.0, 1.57, 1.5)
READ_OPTIONS = "--up y --units cm --checkpoint indoor"


@pytest.fixture(scope="module")
def model():
    return pvcap.load(device="cpu")


@pytest.fixture(scope="module")
def views_of(room_file, room):
    """The frames that have some points nearest the middle of their images, rendered once."""
    frames = render_views(room_file, read_scan_file(room_file, None), room)

    def rendered(frame):
        depth, colour = frame.load_depth(), frame.load_colour()
        return replace(frame, load_depth=lambda: depth, load_colour=lambda: colour)

    def choose(points, count):
        rays = np.array(points)[:, None] - frames.poses[:, :3, 3]
        distances = np.linalg.norm(rays, axis=2)
        cosines = (rays * frames.poses[:, :3, 2]).sum(axis=2) / distances
        rows = np.argsort(0.03 * abs(distances - 1.6) - cosines, axis=1)[:, :count]
        return PosedFrames(room_file, tuple(rendered(frames[row]) for row in np.unique(rows)))

    return choose


@pytest.fixture(scope="module")
def frames(views_of):
    return views_of([FAR_MUG, NEAR_MUG, FLOOR_MUG], 2)


@pytest.fixture
def photos(room, frames, colour_model):
    return Photos(room, frames)


def assert_at(boxes, *centres):
    assert len(boxes) == len(centres)
    distances = np.linalg.norm(boxes[:, None, :3] - np.array(centres), axis=2)
    assert (distances.min(axis=0) < 0.06).all(), boxes


def test_open_words_are_subjects_and_anchors(model, room, photos):
    places = {
        "all the mugs": [FAR_MUG, NEAR_MUG, FLOOR_MUG],
        "the mug next to the magazine": [NEAR_MUG],
        "the red mug on the floor": [FLOOR_MUG],
        "the mugs on the table": [FAR_MUG, NEAR_MUG],
        "the magazine on the table": [MAGAZINE],
    }
    results = model.ground(room, [*places, "the table under the magazine"], top=None, photos=photos)
    for result, centres in zip(results, places.values(), strict=False):
        assert_at(result.boxes, *centres)
    mugs, near_mug, _, _, magazine, table = results
    assert near_mug.rows[0] in mugs.rows  # one thing has one id
    assert (mugs.boxes[:, 3:] < 0.2).all()
    assert [*model.label_set.classes, *magazine.extra_classes][magazine.classes[0]] == "magazine"
    assert_at(room.xyz[table.candidates.instance == magazine.rows[0]].mean(0)[None], MAGAZINE)

    detected = model.caption(room)
    assert [detected.names[row] for row in table.rows] == ["table"]
    assert table.candidates.names[: len(detected.names)] == detected.names
    assert mugs.rows.min() >= len(detected.names)


def test_it_says_when_nothing_fits(model, room, photos):
    texts = ["the banana", "the mug next to the banana", "the glass table", "the wooden table"]
    banana, mug, glass, wooden = model.ground(room, texts, photos=photos)
    assert not len(banana.boxes)
    assert banana.reason == mug.reason == "Nothing in the photos looks like 'banana'."
    assert len(mug.boxes) and not mug.is_match.any()  # the mugs are guesses
    assert "'glass table'" in glass.reason and not glass.is_match.any()
    assert wooden.is_match[0] and model.label_set.classes[wooden.classes[0]] == "table"


def test_photos_are_encoded_once_and_only_if_a_sentence_needs_them(
    model, room, photos, frames, colour_model
):
    model.ground(room, "the table", photos=photos)
    assert not colour_model.calls
    first = photos.find("mug")
    calls = colour_model.calls.copy()
    assert calls.total() - calls["crops"] == len(frames)
    again = photos.find("red mug")
    assert colour_model.calls == calls
    assert [match.score for match in again] == [match.score for match in first]


def test_a_thing_that_returns_no_depth_is_placed_by_its_surroundings(room, frames, colour_model):
    def with_holes(frame):
        depth = frame.load_depth().copy()
        rows, columns = (np.indices(depth.shape) * 2.5).astype(int)
        depth[(frame.read_colour()[rows, columns] == (20, 20, 230)).all(axis=2)] = 0
        return replace(frame, load_depth=lambda: depth)

    frames = replace(frames, frames=tuple(map(with_holes, frames)))
    match, *_ = Photos(room, frames).find("magazine")
    assert_at(match.box[None], MAGAZINE)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_photo_that_is_stored_on_its_side_is_set_upright(frames, turns):
    def turned(frame):  # a quarter clockwise
        cameras = [
            Intrinsics(fy, fx, height - 1 - cy, cx, height, width)
            for fx, fy, cx, cy, width, height in (frame.depth_camera, frame.colour_camera)
        ]
        return replace(
            frame,
            camera_to_world=frame.camera_to_world[:, [1, 0, 2, 3]] * [-1, 1, 1, 1],
            depth_camera=cameras[0],
            colour_camera=cameras[1],
            load_depth=lambda: np.rot90(frame.load_depth(), -1),
            load_colour=lambda: np.rot90(frame.load_colour(), -1),
        )

    frame = frames[0]
    for _ in range(turns):
        frame = turned(frame)
    photo, upright = Photo.of(frame), Photo.of(frames[0])
    assert (photo.image == upright.image).all() and photo.camera == upright.camera
    np.testing.assert_allclose(photo.pose, upright.pose)
    np.testing.assert_allclose(photo.depth, upright.depth, atol=1e-5)


def test_a_blurred_frame_gives_way_to_its_sharp_neighbour(frames):
    sharp = frames[0]
    smeared = np.mean([np.roll(sharp.read_colour(), shift, 1) for shift in (-6, -3, 0, 3, 6)], 0)
    blurred = replace(sharp, load_colour=lambda: smeared.astype(np.uint8))
    [photo] = choose_photos(replace(frames, frames=(blurred, sharp, replace(blurred))), 1)
    assert (photo.image == sharp.read_colour()).all()


def test_rendered_views_agree_with_the_scans_points(room, frames):
    seen = project_points(frames[0], room.xyz, tolerance=0.003, relative_tolerance=0)
    columns, rows = np.rint(seen.pixels[seen.visible]).astype(int).T
    is_same = (frames[0].read_colour()[rows, columns] == room.rgb[seen.visible]).all(axis=1)
    assert len(is_same) > 1000 and is_same.mean() > 0.97


@pytest.mark.parametrize(
    ("sentence", "texts"),
    [
        ("the largest light blue books on the left", ["light blue book"]),
        ("find the laptop charger near a wine glass", ["laptop charger", "wine glass"]),
        ("the glass on the wall", ["glass"]),
        ("two t-shirts", ["t shirt"]),
        ("the mug with stars on it", ["mug with stars", "stars"]),
        ("a vase of flowers left of the tv", ["vase of flowers", "flower", "tv"]),
        ("something to sit on", []),
        ("the red one in the corner of the room", []),
    ],
)
def test_the_models_are_asked_only_how_a_thing_looks(sentence, texts):
    assert [(longer or phrase).text for phrase, longer in find_phrases(tokenize(sentence))] == texts


class FixedLogits:
    """Photos whose views give some phrases these logits, and all others -9."""

    def __init__(self, *views):
        self.views = views

    def judge(self, _, phrases):
        return np.array([[view.get(phrase, -9) for phrase in phrases] for view in self.views])


@pytest.mark.parametrize(
    ("name", "views", "expected"),
    [
        ("chair", [{"dining chair": 0, "wooden chair": 0}] * 2, "a wooden dining chair"),
        ("object", [{"book": 0}] * 2, "a book"),
        ("object", [{"umbrella": 0}] * 2, "an umbrella"),
        ("chair", [{"dining chair": 0}], "a chair"),  # one view is too few
        ("chair", [{"dining chair": 9}, {"chair": -3, "dining chair": -4}], "a chair"),
        ("chair", [{"dining chair": 0, "folding chair": -1}] * 2, "a chair"),
        ("chair", [{"dining chair": 0, "chair": -0.3}] * 2, "a chair"),
        ("chair", [{"dining chair": -5}] * 2, "a chair"),  # the best of a poor lot
        ("chair", [{"armchair": 0, "cardboard chair": 0}] * 2, "a chair"),
        ("object", [{"sofa": 0}] * 2, "an object"),  # which would overrule the detector
    ],
)
def test_a_caption_gains_only_what_is_clear(name, views, expected):
    caption = f"this is {'an' if name == 'object' else 'a'} {name}. it is next to another chair."
    refined = refine_caption(FixedLogits(*views), np.arange(9), name, caption)
    assert refined == f"this is {expected}. it is next to another chair."


def test_captions_get_a_material_from_the_photos(model, room, photos):
    plain, refined = model.caption(room), model.caption(room, photos=photos)
    table = plain.names.index("table")
    assert refined.captions[table] == plain.captions[table].replace("table", "wooden table", 1)
    assert (refined.boxes == plain.boxes).all()


def test_only_the_candidates_answer_on_any_storey():
    boxes = np.array([[0, 0, 0.5, 1, 1, 1], [0, 0, 3.5, 1, 1, 1], [3, 0, 3.5, 1, 1, 1]])
    graphs = StoreyGraphs(
        np.array([0, 1, 1]), lambda rows: SceneGraph(["mug"] * len(rows), boxes[rows])
    )
    answer = graphs.ground("the mug", [2])
    assert answer.rows.tolist() == answer.matches.tolist() == [2]
    assert "no sofa" in graphs.ground("the sofa", [2]).reason


def test_the_command_exports_a_meshs_things_in_its_files_frame(shell, room_file, colour_model):
    outputs = " ".join(f"-o found.{kind}" for kind in ("json", "csv", "glb", "ply", "html"))
    shell(f"pvcap ground {room_file} 'the magazine' 'the banana' {READ_OPTIONS} {outputs}")
    magazine, banana = json.loads(Path("found.json").read_text())["scans"][0]["sentences"]
    [found] = magazine["objects"]
    assert (found["class"], found["fits"]) == ("magazine", True)
    np.testing.assert_allclose(found["fitted"]["centre"], [35, 75, 10], atol=5)
    assert "banana" in banana["reason"]
    row = next(csv.DictReader(Path("found.csv").read_text("utf-8-sig").splitlines()))
    assert (row["id"], row["class"]) == (str(found["id"]), "magazine")
    assert f"magazine {found['id']}".encode() in Path("found.glb").read_bytes()
    assert "magazine" in Path("classes.txt").read_text()


def test_frames_beside_a_scan_are_its_photos(room, frames, colour_model, tmp_path):
    to_scene = np.array([[0, 1, 0, 5], [0, 0, 1, 6], [1, 0, 0, 7], [0, 0, 0, 1]], float)
    write_frames(tmp_path / "room", frames.transformed(np.linalg.inv(to_scene)))
    (tmp_path / "room.ply").touch()
    encode = colour_model.encode_photo
    colour_model.encode_photo = lambda image: encode(pure(image))
    photos = read_photos(tmp_path / "room.ply", replace(room, transform=to_scene))
    assert_at(photos.find("magazine")[0].box[None], MAGAZINE)


def test_other_scans_sens_files_are_not_a_scans_photos(room, room_file, tmp_path):
    shutil.copytree(room_file.parent, tmp_path, dirs_exist_ok=True)
    for name in ("kitchen.sens", "office.sens"):
        (tmp_path / name).touch()
    assert isinstance(read_photos(tmp_path / room_file.name, room), Photos)  # from its texture


def pure(image):
    """Undo what JPEG did to the magazine's colour."""
    is_blue = (abs(image.astype(np.int16) - (20, 20, 230)) < 60).all(axis=2, keepdims=True)
    return np.where(is_blue, np.uint8([20, 20, 230]), image)


def test_without_the_extra_the_rest_works(shell, room_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    command = f"pvcap ground {room_file} 'the mug' 'the table' {READ_OPTIONS}"
    output = shell(command).output
    assert 'pip install ".[images]"' in output and '"the mug": nothing fits' in output
    assert "[images]" in shell(f"{command} --photos", status=1).output


def test_misuse_is_refused(shell, model, room, frames, photos, room_file, palette_room_file):
    with pytest.raises(PvcapError, match=r"palette\.obj: has no photos"):
        read_photos(palette_room_file, room)
    with pytest.raises(PvcapError, match="another scene"):
        model.caption(replace(room, xyz=room.xyz + 1), photos=photos)
    with pytest.raises(PvcapError, match="do not show the scan's points"):
        Photos(replace(room, xyz=room.xyz + 9), frames).find("mug")
    assert "--unchecked" in shell(f"pvcap ground {room_file} mug --photos --unchecked", 1).output
    assert "--photos" in shell(f"pvcap caption {room_file} --image-text-model a/b", 1).output


def test_the_default_models_find_a_clock_and_no_banana(room, views_of, monkeypatch):
    # Fewer nouns and crops than a real room needs.
    monkeypatch.setattr("pvcap.photos.scan_photos.KNOWN_NOUNS", ["picture", "table", "sign"])
    monkeypatch.setattr("pvcap.photos.scan_photos._SHORTLIST", 3)
    photos = Photos(room, views_of([CLOCK], 2), device="cpu")
    clock, *_ = photos.find("clock")
    assert clock.fits
    assert_at(clock.box[None], CLOCK)
    assert not any(match.fits for match in photos.find("banana"))
