"""What users get by default: captions and groundings that the scene graph has checked."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import pvcap
from pvcap import PvcapError
from pvcap.geometry import box_iou
from pvcap.model.inference.caption_choice import CaptionChooser
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.ops.pair_geometry import pair_geometry
from pvcap.synth import subject_of
from pvcap.synth.simulation import SimulationSettings, simulate_scene
from pvcap.text import tokenize
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import PRESETS, preset

NAMES = ["chair", "table", "bed"]
OBJECTS = FoundObjects(
    boxes=np.array(
        [[1, 0.2, 0.45, 0.5, 0.5, 0.9], [1, 1.1, 0.4, 1.4, 0.8, 0.8], [8, 6, 0.4, 2, 1.6, 0.8]]
    ),
    classes=np.arange(3),
    scores=np.full(3, 0.9),
    names=np.array(NAMES, object),
    class_probabilities=np.array([{name: 1.0} for name in NAMES]),
    colours=np.array([[30, 60, 160.0]] * 3),
    colour_names=np.array(["blue"] * 3, object),
)
FLOOR = np.mgrid[0:9:0.03, -1:7:0.03, 0:1].reshape(3, -1).T


@pytest.fixture(scope="module")
def model():
    return pvcap.load(device="cpu")


@pytest.fixture(scope="module")
def room():
    return simulate_scene(SimulationSettings(0), 4)


@pytest.fixture(scope="module")
def found(model, room):
    return model.caption(room)


def chosen(*candidates, objects=OBJECTS, xyz=FLOOR):
    chooser = CaptionChooser(objects, xyz, min_score=0.3)
    return " ".join(chooser.choose(0, [tuple(tokenize(text)) for text in candidates]))


def test_the_first_true_caption_is_taken_else_one_is_repaired_else_the_graph_describes():
    false, true = "a chair near the bed .", "there is a chair near the table ."
    assert chosen(false, "a chair .", "find the chair near the table .", true) == true
    assert chosen("there is a sink near the bed .").startswith("there is a chair")
    assert "table" in chosen(false) and "bed" not in chosen(false)
    assert chosen() == chosen("a chair .") == " ".join(tokenize(OBJECTS.graph().describe(0)))


def test_a_caption_names_no_anchor_that_is_doubtful_or_behind_a_wall():
    sentence = "a chair near the table ."
    assert chosen(sentence) == sentence
    doubtful = replace(OBJECTS, scores=np.array([0.9, 0.4, 0.9]))
    assert "table" not in chosen(sentence, objects=doubtful)
    wall = np.mgrid[-1:4:0.025, 0.58:0.59, 0:2:0.025].reshape(3, -1).T
    assert "table" not in chosen(sentence, xyz=np.vstack([FLOOR, wall]))


def test_a_caption_says_the_other_chair_only_if_there_are_two():
    sentence = "a chair near the other chair ."
    two, three = (
        replace(OBJECTS.take(np.zeros(count, int)), boxes=OBJECTS.boxes[:count]) for count in (2, 3)
    )
    assert chosen(sentence, objects=two) == sentence
    assert chosen(sentence, objects=three) == "a chair near another chair ."


def test_a_caption_gives_a_colour_only_if_most_points_have_it():
    sentence = "a blue chair near the table ."
    assert chosen(sentence) == chosen("a red chair near the table .") == sentence
    striped = replace(OBJECTS, colour_names=np.array([""] * 3, object))
    assert chosen(sentence, objects=striped) == "a chair near the table ."


def test_every_caption_agrees_with_its_class_and_with_the_graph(found):
    assert len(found.graph) == len(found.boxes) > 8
    for row, (name, caption) in enumerate(zip(found.names, found.captions, strict=True)):
        assert found.graph.confirms(caption, row), caption
        assert subject_of(caption)[0] in (
            name,
            name.split()[-1],
            "chair" if "chair" in name else name,
        )


def test_no_caption_rests_on_a_faint_box(model, room, found):
    everything = model.caption(room, min_score=0.05)
    assert len(everything.boxes) > len(found.boxes)
    sure = replace(everything, boxes=everything.boxes[: len(found.boxes)])
    np.testing.assert_array_equal(sure.boxes, found.boxes)
    absent = set(everything.names) - set(found.names)
    for name, caption in zip(everything.names, everything.captions, strict=True):
        assert not any(f"the {other}." in caption for other in absent - {name}), caption


def test_ground_gives_captions_rows_and_says_when_nothing_fits(model, room, found):
    name = max(set(found.names) - {"object"}, key=found.names.count)
    absent = next(name for name in ("bathtub", "toilet", "bed") if name not in found.names)
    one, nothing = model.ground(room, [f"the {name}", f"the {absent}"])
    np.testing.assert_array_equal(one.boxes, found.boxes[one.rows])
    assert found.names[one.rows[0]] == name and one.is_match[0] and not one.reason
    assert len(nothing.boxes) == 0 and absent in nothing.reason
    every = model.ground(room, f"the {name}", top=None)
    assert {row for row, other in enumerate(found.names) if other == name} <= set(every.rows)
    assert len(model.ground(room, f"the {absent}", checked=False).boxes) == 5
    with pytest.raises(PvcapError, match="limit"):
        model.ground(room, "the chair " * 200)


@pytest.mark.parametrize("checked", [True, False], ids=["with the graph", "the head alone"])
def test_closest_and_farthest_find_their_own_objects(model, checked):
    hits = []
    for index in (4, 9, 14):
        scene = simulate_scene(SimulationSettings(0), index)
        queries = [
            (row, text)
            for row, texts in enumerate(scene.objects.captions)
            for text in texts
            if "closest" in text or "farthest" in text
        ]
        results = model.ground(scene, [text for _, text in queries], top=1, checked=checked)
        for (row, _), result in zip(queries, results, strict=True):
            hits.append(box_iou(result.boxes, scene.objects.boxes[[row]]).max(initial=0) > 0.25)
    assert len(hits) > 20 and np.mean(hits) > 0.55


def test_a_model_that_only_detects_captions_and_grounds_by_its_graph(room):
    detector = pvcap.load(device="cpu")
    detector.captioner = detector.grounder = None
    found = detector.caption(room)
    assert found.graph.confirms(found.captions[0], 0) and found.captions[0].count(".") > 1
    assert 0 in detector.ground(room, f"the {found.names[0]}", top=None).rows
    with pytest.raises(PvcapError, match="only detects"):
        detector.ground(room, "the chair", checked=False)


def test_only_the_papers_presets_are_scored_unchecked(learned, one_room):
    unchecked = {name for name in PRESETS if not preset(name).model.score_checked}
    assert unchecked == {name for name in PRESETS if name.startswith(("pvcap-", "3djcg"))}
    run = learned("tiny")
    assert evaluate(run.model, one_room, "train", checked=True).scores == run.evaluation.scores
    assert evaluate(run.model, one_room, "train", checked=False).scores != run.evaluation.scores


def test_pair_geometry_survives_a_turn_and_a_mirror_swaps_only_left_and_right():
    boxes, anchors = torch.rand(2, 50, 6, generator=torch.manual_seed(0)) * 3
    viewer = torch.tensor([1.0, 2])
    features = pair_geometry(boxes, anchors, viewer)

    def moved(order, signs):
        columns = [*order, 2, *(3 + axis for axis in order), 5]
        factors = torch.tensor([*signs, 1, 1, 1, 1])
        new_viewer = viewer[order] * factors[:2]
        return pair_geometry(boxes[:, columns] * factors, anchors[:, columns] * factors, new_viewer)

    torch.testing.assert_close(moved([1, 0], [-1, 1]), features)
    features[:, 11] *= -1
    torch.testing.assert_close(moved([0, 1], [-1, 1]), features)


BOXES = [
    {"class": "chair", "centre": [1, 0, 0.45], "size": [0.5, 0.5, 0.9]},
    {"class": "chair", "centre": [4, 0, 0.45], "size": [0.5, 0.5, 0.9], "score": 0.9},
    {"class": "door", "centre": [5, 0, 1], "size": [0.1, 0.9, 2]},
]
AS_CSV = "Class;X;Y;Z;DX;DY;DZ\nchair;1;0;0,45;0,5;0,5;0,9\nchair;4;0;0,45;0,5;0,5;0,9\n"
AS_CSV += "door;5;0;1;0,1;0,9;2\n"
IN_MM_Y_UP = "class,x,y,z,dx,dy,dz\nchair,1000,450,0,500,900,500\nchair,4000,450,0,500,900,500\n"
IN_MM_Y_UP += "door,5000,1000,0,100,2000,900\n"


@pytest.mark.parametrize(
    ("name", "content", "options", "x"),
    [
        ("a.json", json.dumps(BOXES), "", 4),
        ("a.csv", AS_CSV, "", 4),
        ("a.csv", IN_MM_Y_UP, "--up y --units mm", 4000),
    ],
)
def test_anyones_boxes_are_grounded_in_their_own_frame(shell, tmp_path, name, content, options, x):
    (tmp_path / name).write_text(content)
    texts = "'the chair closest to the door' 'the chairs' 'the bathtub'"
    printed = shell(f"pvcap ground --boxes {name} {texts} --all --json {options}").stdout
    one, both, none = json.loads(printed)["scans"][0]["sentences"]
    assert [(entry["id"], entry["centre"][0]) for entry in one["objects"]] == [(2, x)]
    assert {entry["id"] for entry in both["objects"]} == {1, 2}
    assert none["objects"] == [] and "bathtub" in none["reason"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (IN_MM_Y_UP, "Pass --units"),
        ("class,x,y\nchair,1,2\n", "'z' is missing"),
        ("class,x,y,z,dx,dy,dz\n3,1,2,3,1,1,1\n", "box 1: its class must be a name"),
        ("class,x,y,z,dx,dy,dz\nchair,1,nan,3,1,1,1\n", "box 1: its centre must be 3 finite"),
    ],
)
def test_a_bad_file_of_boxes_is_named(shell, tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    printed = shell("pvcap ground --boxes a.csv 'the chair'", 1).stderr
    assert "a.csv" in printed and cause in printed


def test_captions_own_file_serves_as_boxes_with_the_same_ids(shell, rooms, tmp_path):
    scan = rooms / "scans" / "scene0004_00"
    shell(f"pvcap caption {scan} -o a.json")
    first = json.loads((tmp_path / "a.json").read_text())["scans"][0]["objects"][0]
    for source in (scan, "--boxes a.json", f"{scan} --boxes a.json -o a.html"):
        printed = shell(f"pvcap ground {source} 'the {first['class']}' --all --json").stdout
        objects = json.loads(printed)["scans"][0]["sentences"][0]["objects"]
        [same] = [entry for entry in objects if entry["id"] == 1]
        assert same["centre"] == pytest.approx(first["centre"], abs=1e-4)
