import json

import numpy as np
import pytest

from pvcap.graph import SceneGraph
from pvcap.synth import phrases_in
from pvcap.text import detokenize


def test_every_object_is_singled_out(room):
    for row in range(len(room.names)):
        assert room.graph.ground(room.graph.describe(row)).matches.tolist() == [row]


@pytest.mark.parametrize(
    ("label", "sentence"),
    [
        ("desk lamp", "this is a white lamp. the lamp is on top of the desk."),
        ("books", "these are some red books. the books are on top of the desk."),
        ("left chair", "this is a red chair. the chair is at the table."),
    ],
)
def test_descriptions_are_plain(room, label, sentence):
    descriptions = room.graph.descriptions(room.row(label))
    assert descriptions[0] == room.graph.describe(room.row(label)) == sentence
    assert len(set(descriptions)) == len(descriptions) > 1


def test_a_doubtful_detection_is_no_anchor_and_an_unknown_colour_is_not_said(room):
    scores = np.ones(len(room.names))
    scores[room.row("desk")] = 0.1
    graph = SceneGraph(room.names, room.boxes, scores=scores)
    for sentence in graph.descriptions(room.row("desk lamp")):
        assert sentence.startswith("this is a lamp.") and "desk" not in sentence


def test_relations_are_few_and_true(room):
    triples = room.graph.relations
    assert (room.row("desk lamp"), "on top of", room.row("desk")) in triples
    assert (room.row("picture"), "above", room.row("sofa")) in triples
    assert len(triples) <= 3 * len(room.names)
    for row, relation, anchor in triples:
        article = "another" if room.names[row] == room.names[anchor] else "the"
        sentence = f"the {room.names[row]} {relation} {article} {room.names[anchor]}"
        assert room.graph.confirms(sentence, row)


@pytest.mark.parametrize(
    ("label", "sentence", "is_confirmed"),
    [
        ("sofa", "a gray couch under the painting.", True),
        ("sofa", "this is a sofa. there is a picture above it.", True),
        ("desk", "a desk with a lamp on it", True),
        ("desk", "a table", False),
        ("sofa", "a red sofa", False),
        ("sofa", "a leather sofa", False),
        ("sofa", "a sofa in the living room", False),
        ("sofa", "a sofa next to the didgeridoo", False),
        ("sofa", "a sofa next to the door", False),
        ("sofa", "a sofa under the red picture", False),
        ("sofa", "a sofa. there is a bed.", False),
        ("sofa", "it is under the picture", False),
        ("sofa", "", False),
        ("sofa", "this is a sofa. it is", False),
        ("sofa", "a sofa under the", False),
        ("right chair", "the chair closest to the window", True),
        ("middle chair", "the chair closest to the window", False),
        ("large box", "a large box in the corner", True),
        ("small box", "a large box", False),
    ],
)
def test_only_what_is_borne_out_is_confirmed(room, label, sentence, is_confirmed):
    assert room.graph.confirms(sentence, room.row(label)) is is_confirmed


@pytest.mark.parametrize(
    ("label", "sentence", "repaired"),
    [
        ("desk lamp", "a white lamp on the desk.", "a white lamp on the desk."),
        ("desk lamp", "a white trash can on the desk.", "a white lamp on the desk."),
        ("desk lamp", "an orange lamp on the bed.", "a white lamp on the desk."),
        ("desk lamp", "the lamp is under the desk.", "the lamp is on top of the desk."),
        ("desk lamp", "a lamp on the desk. it is next to the bed.", "a lamp on the desk."),
        ("desk lamp", "the lamp is in the kitchen and on the desk.", "the lamp is on the desk."),
        ("desk lamp", "a round metal lamp on the desk.", "a lamp on the desk."),
        (
            "books",
            "this is a box. it is on the desk.",
            "these are some books. they are on the desk.",
        ),
        ("desk lamp", "these are some shoes.", "this is a lamp."),
        ("desk lamp", "a very large red and white lamp.", "a white lamp."),
        ("desk lamp", "next to of the", None),
    ],
)
def test_a_repair_changes_little(room, label, sentence, repaired):
    tokens = room.graph.repair(sentence, room.row(label))
    assert (tokens and detokenize(tokens)) == repaired


def test_the_simulator_agrees(db, rooms):
    is_listed = []
    is_confirmed = []
    is_grounded = []
    for scene in db:
        objects = scene.objects
        rows = objects.rows_of(scene.instance)
        colours = [scene.rgb[rows == row].mean(axis=0) for row in range(len(objects))]
        graph = SceneGraph(objects.names, objects.boxes, colours)
        facts = json.loads((rooms / "scans" / scene.name / f"{scene.name}.facts.json").read_text())
        for row, sentences in enumerate(objects.captions):
            phrases = phrases_in(graph.describe(row).replace("another", "the other"))
            is_listed.append(set(phrases) <= set(facts[str(objects.ids[row])]))
            is_confirmed += [graph.confirms(sentence, row) for sentence in sentences]
            is_grounded += [graph.ground(sentence).rows[0] == row for sentence in sentences[5:]]
    assert np.mean(is_listed) > 0.8
    assert np.mean(is_confirmed) > 0.6
    assert np.mean(is_grounded) > 0.95


@pytest.mark.parametrize(
    ("sentence", "repaired"),
    [
        ("these are some clothes near the door.", "this is a picture near the door."),
        ("the box is red. it is near the door.", "this is a picture. it is near the door."),
    ],
)
def test_a_repair_is_grammatical(sentence, repaired):
    graph = SceneGraph(["picture", "door"], [[0, 0, 1.5, 0.5, 0.05, 0.5], [1, 0, 1, 0.9, 0.1, 2]])
    assert detokenize(graph.repair(sentence, 0)) == repaired
