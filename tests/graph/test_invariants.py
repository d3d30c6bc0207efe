import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pvcap.graph import SceneGraph
from pvcap.text import mirror_tokens, tokenize

NAMES = ["chair", "office chair", "table", "lamp", "door", "bed", "books", "others", "trash can"]
PHRASES = """the chair, a lamp, the table, the door, the bed, two chairs, another chair, one, it,
red, larger, second, on, under, next to, closest to, farthest from, between, and, not, is, with,
there is, to the left of, in front of, behind, on the right, leftmost, in the middle, in the
corner, facing, standing at, the wall, of, from the left, this, ."""

sentences = st.lists(st.sampled_from(PHRASES.split(",")), max_size=9).map(
    lambda phrases: tokenize("the chair " + " ".join(phrases))
)


@st.composite
def scenes(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    count = draw(st.integers(1, 14))
    names = ["chair", *random.choice(NAMES, count - 1).tolist()]
    sizes = random.uniform(0.2, 1.3, (count, 3))
    bottoms = random.choice([0, 0, 0.75], count) + random.uniform(0, 0.05, count)
    centres = np.column_stack([random.uniform(0, 4, (count, 2)), bottoms + sizes[:, 2] / 2])
    return names, np.hstack([centres, sizes]), random.uniform(0, 255, (count, 3))


def assert_same(answer, wanted, order=slice(None)):
    assert answer.log_likelihoods == pytest.approx(wanted.log_likelihoods[order], abs=1e-3)
    assert len(answer.matches) == len(wanted.matches)


@given(scenes(), sentences, st.integers(0, 3))
def test_moving_and_turning_the_room_changes_nothing(scene, sentence, quarter_turns):
    names, boxes, colours = scene
    moved = boxes + np.array([30, -7, 1, 0, 0, 0])
    for _ in range(quarter_turns):
        moved = moved[:, [1, 0, 2, 4, 3, 5]] * [-1, 1, 1, 1, 1, 1]
    graph = SceneGraph(names, boxes, colours)
    moved_graph = SceneGraph(names, moved, colours)
    assert_same(moved_graph.ground(sentence), graph.ground(sentence))
    assert moved_graph.objection(sentence, 0) == graph.objection(sentence, 0)
    assert moved_graph.describe(0) == graph.describe(0)


@given(scenes(), sentences, st.randoms())
def test_the_order_of_the_objects_changes_nothing(scene, sentence, random):
    names, boxes, colours = scene
    order = random.sample(range(len(names)), len(names))
    graph = SceneGraph(names, boxes, colours)
    shuffled = SceneGraph([names[row] for row in order], boxes[order], colours[order])
    assert_same(shuffled.ground(sentence), graph.ground(sentence), order)
    assert shuffled.confirms(sentence, order.index(0)) == graph.confirms(sentence, 0)


@given(scenes(), sentences)
def test_a_mirrored_sentence_fits_the_mirrored_room(scene, sentence):
    names, boxes, colours = scene
    mirrored = mirror_tokens(sentence)
    assume(mirrored is not None)
    graph = SceneGraph(names, boxes, colours)
    mirrored_graph = SceneGraph(names, boxes * [-1, 1, 1, 1, 1, 1], colours)
    assert_same(mirrored_graph.ground(mirrored), graph.ground(sentence))
    assert mirrored_graph.confirms(mirrored, 0) == graph.confirms(sentence, 0)


@given(scenes())
def test_every_description_is_confirmed(scene):
    graph = SceneGraph(*scene)
    for row in range(len(graph)):
        assert all(graph.confirms(sentence, row) for sentence in graph.descriptions(row, 3))


@given(scenes(), sentences)
def test_a_repaired_sentence_is_confirmed_and_then_left_alone(scene, sentence):
    graph = SceneGraph(*scene)
    row = len(graph) - 1
    repaired = graph.repair(sentence, row)
    if repaired is None:
        assert not graph.confirms(sentence, row)
    else:
        assert graph.confirms(repaired, row) and graph.repair(repaired, row) == repaired
