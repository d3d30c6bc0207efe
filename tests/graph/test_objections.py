import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap import PvcapError
from pvcap.graph import SceneGraph
from pvcap.synth import phrases_in
from pvcap.text import contradicts, tokenize

ROOM = {
    "dining table": [1, 1, 0.4, 1.4, 0.8, 0.8],
    "chair": [1, 0.3, 0.45, 0.5, 0.5, 0.9],
    "lamp": [1.2, 1, 1.0, 0.2, 0.2, 0.4],
    "couch": [6, 4.5, 0.4, 2, 0.9, 0.8],
    "picture": [6, 4.98, 1.6, 0.8, 0.04, 0.5],
    "trash can": [4.6, 4.7, 0.2, 0.3, 0.3, 0.4],
    "bookshelves": [3.8, 4.8, 0.9, 1, 0.3, 1.8],
    "office chair": [7.4, 4.5, 0.45, 0.5, 0.5, 0.9],
}
NAMES, BOXES = list(ROOM), np.array(list(ROOM.values()))


@pytest.mark.parametrize(
    ("name", "sentence", "fault"),
    [
        ("chair", "This is a brown chair. It is at the table.", None),
        ("chair", "A light brown seat, tucked under one of the tables", None),
        ("office chair", "The chair is at the table.", "neighbour"),
        ("chair", "the chair is next to the bed", "neighbour"),
        ("chair", "this is a white armchair .", None),
        ("chair", "this is a white sofa .", "subject"),
        ("chair", "a wooden table", "subject"),
        ("chair", "this is a toilet . it is next to the table", "subject"),
        ("lamp", "a lamp on top of the desk", None),
        ("lamp", "the lamp is under the table", "relation"),
        ("dining table", "a table with a lamp on it", None),
        ("dining table", "the table is on the lamp", "relation"),
        ("picture", "a painting hangs above the sofa", None),
        ("picture", "a painting hangs above the table", "relation"),
        ("couch", "a sofa. above it is a picture.", None),
        ("couch", "the sofa is above the picture", "relation"),
        ("trash can", "the bin is between the bookcase and the sofa", None),
        ("office chair", "the chair is between the bookcase and the table", "relation"),
        ("bookshelves", "a bookcase between the bin and the sofa", "relation"),
        ("bookshelves", "a bookcase between the bin and the wall", None),
        ("couch", "the sofa is next to the lamp", "neighbour"),
        ("couch", "if you stand at the table, it is the sofa under the picture", None),
        ("couch", "there is a picture on the wall. the sofa is under it.", None),
        ("picture", "a picture above the red and white sofa", None),
        ("picture", "a picture above the red and white table", "relation"),
        ("chair", "the chair is not near the sofa", None),
        ("chair", "the chair is far from the couch, and faces away from the picture", None),
        ("chair", "a purple chair beside a didgeridoo", None),
        ("chair", "der Stuhl neben dem Bett", None),
        ("chair", "", None),
    ],
)
def test_peoples_wording(name, sentence, fault):
    assert SceneGraph(NAMES, BOXES).objection(tokenize(sentence), NAMES.index(name)) == fault
    assert contradicts(sentence, NAMES.index(name), NAMES, BOXES.tolist()) is bool(fault)


def test_of_like_objects_a_sentence_means_the_one_that_it_fits():
    names = [*NAMES[:-1], "chair"]
    for sentence in ("the chair closest to the sofa", "the chair farthest from the lamp"):
        assert [contradicts(sentence, k, names, BOXES) for k in (1, 7)] == [True, False]


ROW = {
    "table": [3, 4, 0.4, 3, 0.8, 0.8],
    "door": [0, 2, 1, 0.1, 0.9, 2],
    "window": [6, 3, 1.5, 0.1, 1, 1],
    "bed": [3, 0, 0.3, 2, 1.5, 0.6],
    "toaster": [4.2, 4, 0.9, 0.3, 0.2, 0.2],
    "didgeridoo": [1.4, 3.3, 0.6, 0.1, 0.1, 1.2],
}


@pytest.mark.parametrize(
    ("sentence", "meant"),
    [
        ("the chair is at the table", [0, 1, 2, 3]),
        ("the leftmost chair", [0]),
        ("facing the table, it is the chair on the right", [3]),
        ("it is the second chair from the end", [1, 2]),
        ("the chair is between two other chairs", [1, 2]),
        ("the last chair in the row", [0, 3]),
        ("the chair at the table closest to the window", [3]),
        ("the second closest chair to the door", [1]),
        ("a chair with a didgeridoo beside it", [0, 1]),
        ("the chair is not closest to the door", [1, 2, 3]),
    ],
)
def test_a_sentence_picks_from_a_row(sentence, meant):
    names = ["chair"] * 4 + list(ROW)
    boxes = [[1.8 + 0.8 * k, 3.4, 0.45, 0.5, 0.5, 0.9] for k in range(4)] + list(ROW.values())
    assert [k for k in range(4) if not contradicts(sentence, k, names, boxes)] == meant


def test_in_a_frame_nothing_is_unmarked_unless_its_name_tells_nothing():
    tokens, vague = tokenize("a table under the cup"), [*NAMES[:2], "otherprop", *NAMES[3:]]
    assert SceneGraph(NAMES, BOXES).objection(tokens, 0) is None
    assert SceneGraph(NAMES, BOXES, complete=True).objection(tokens, 0) == "relation"
    assert SceneGraph(vague, BOXES, complete=True).objection(tokens, 0) is None


def test_generated_sentences_are_true_and_seldom_rejected(db, rooms):
    rejected = []
    for scene in db:
        graph = SceneGraph(scene.objects.names, scene.objects.boxes, complete=True)
        true = json.loads((rooms / "scans" / scene.name / f"{scene.name}.facts.json").read_text())
        for row, captions in enumerate(scene.objects.caption_rows()):
            for caption in captions:
                assert set(phrases_in(caption.text)) <= set(true[str(caption.object_id)])
                rejected.append(graph.objection(caption.tokens, row) is not None)
    assert np.mean(rejected) < 0.03


WORDS = """the a it is chair table sofa lamp on under between and left of next to closest , . not
there with that second two chairs wall corner middle other one large if this from its row far"""


@given(
    st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join),
    st.integers(0, 7),
    st.permutations(range(8)),
)
def test_the_order_of_objects_and_the_rooms_place_do_not_matter(sentence, index, order):
    names, moved = [NAMES[k] for k in order], BOXES[order] + [32, -8, 0, 0, 0, 0]
    wanted = contradicts(sentence, index, NAMES, BOXES)
    assert contradicts(sentence, order.index(index), names, moved) == wanted


def test_bad_arguments_are_named():
    with pytest.raises(PvcapError, match="one for each name"):
        contradicts("a chair", 0, NAMES, BOXES[:3])
    with pytest.raises(PvcapError, match="1,000 objects"):
        contradicts("a chair", 0, NAMES * 300, np.tile(BOXES, (300, 1)))
    with pytest.raises(PvcapError, match="no object 8"):
        contradicts("a chair", 8, NAMES, BOXES)


def test_one_wrong_claim_is_forgiven_among_several_that_fit():
    graph = SceneGraph(NAMES, BOXES)
    row = NAMES.index("trash can")
    wrong = "the trash can is next to the table."
    right = "it is between the bookcase and the sofa. it is near the picture."
    assert graph.objection(wrong, row) == "neighbour"
    assert graph.objection(f"{wrong} {right}", row) is None
    assert SceneGraph(NAMES, BOXES, complete=True).objection(f"{wrong} {right}", row) == "neighbour"


def test_among_coarse_names_any_of_the_others_may_be_the_anchor():
    names = ["table", "chair", "others", "sofa", "picture", "others", "bookshelf", "chair"]
    assert not contradicts("the bookshelf is to the left of a radiator", 6, names, BOXES)
    assert contradicts("the bookshelf is to the left of a radiator", 6, NAMES, BOXES)


@pytest.mark.parametrize(
    ("sentence", "holds"),
    [
        ("a brown chair in the office", True),
        ("the chair is at the table", True),
        ("the chair is next to the sofa", False),
        ("the large chair at the table", False),
        ("the chair at the table on the left", False),
        ("the chair at the table, with no lamp on it", False),
    ],
)
def test_only_a_sentence_that_compares_nothing_holds_despite_namesakes(sentence, holds):
    assert SceneGraph(NAMES, BOXES).holds_despite_namesakes(sentence, 1) is holds
