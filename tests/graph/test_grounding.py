import subprocess
import sys

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.graph import MAX_OBJECTS, MAX_TOKENS, SceneGraph, SentenceEncoder, encoder

AT_THE_TABLE = {"left chair", "middle chair", "right chair"}


@pytest.mark.parametrize(
    ("sentence", "meant"),
    [
        ("the couch", {"sofa"}),
        ("The painting above the settee.", {"picture"}),
        ("the chairs", {*AT_THE_TABLE, "lone chair"}),
        ("all the chairs at the table", AT_THE_TABLE),
        ("the blue chairs", {"middle chair", "right chair", "lone chair"}),
        ("the red chair", {"left chair"}),
        ("the larger box", {"large box"}),
        ("of the two boxes, choose the smaller one", {"small box"}),
        ("the chair closest to the window", {"right chair"}),
        ("the chair farthest from the window", {"lone chair"}),
        ("the closest chair to the door", {"lone chair"}),
        ("the chair second closest to the window", {"middle chair"}),
        ("the chair closest to the widnow", {"right chair"}),
        ("the chair between two other chairs", {"middle chair"}),
        ("the lamp on the desk", {"desk lamp"}),
        ("the lamp that is not on the desk", {"table lamp"}),
        ("the chair that isn't at the table", {"lone chair"}),
        ("the chair nearest the lamp on the table", {"left chair"}),
        ("the box next to the sofa under the picture", {"small box"}),
        ("there are books next to this lamp", {"desk lamp"}),
        ("the chair that is red of the room", {"left chair"}),
        ("the box in the corner", {"large box"}),
        ("facing the window, the chair at the table on the right", {"right chair"}),
        ("facing the sofa, it is the lamp on the left", {"desk lamp"}),
        ("facing the window, it is the lamp on the left", {"table lamp"}),
    ],
)
def test_a_sentence_matches_what_it_means(room, sentence, meant):
    answer = room.graph.ground(sentence)
    assert {room.labels[row] for row in answer.matches} == meant
    assert room.labels[answer.rows[0]] in meant
    assert answer.reason == ""


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("the bathtub", "There is no bathtub here."),
        ("the bathtub next to the sofa", "There is no bathtub here."),
        ("the chair next to the bed", "There is no bed here."),
        ("the lamp on the sofa", "No lamp here fits 'on the sofa'."),
        ("the green chair", "No chair here fits 'green'."),
        ("", "The sentence names no object and no place."),
    ],
)
def test_it_says_why_nothing_fits(room, sentence, reason):
    answer = room.graph.ground(sentence)
    assert (len(answer.matches), answer.reason) == (0, reason)
    assert np.isfinite(answer.log_likelihoods).all()


def test_scores_are_probabilities_in_order(room):
    answer = room.graph.ground("the ergonomic chair by the door")
    assert sorted(answer.rows) == list(range(len(room.names)))
    assert answer.scores.sum() == pytest.approx(1) and (np.diff(answer.scores) <= 0).all()
    assert np.exp(answer.log_likelihoods[answer.rows]) == pytest.approx(answer.scores)
    assert answer.unknown_words == ("ergonomic",)


def test_candidates_restrict_the_answer_but_not_the_anchors(room):
    allowed = [room.row("left chair"), room.row("middle chair"), room.row("sofa")]
    answer = room.graph.ground("the chair closest to the window", candidates=allowed)
    assert answer.rows.tolist() == [allowed[1], allowed[0], allowed[2]]
    assert answer.matches.tolist() == [allowed[1]]
    assert np.flatnonzero(np.isfinite(answer.log_likelihoods)).tolist() == allowed


def test_uncertain_classes_and_confidences_are_weighed(room):
    boxes = room.boxes[:3]
    names = ["table", "chair", "chair"]
    doubts = [{"table": 0.6, "bathtub": 0.4}, {"chair": 0.5, "toilet": 0.1}, {}]
    graph = SceneGraph(names, boxes, class_probabilities=doubts)
    assert graph.ground("the bathtub").matches.tolist() == [0]
    assert graph.ground("the toilet").rows[0] == 1 and not len(graph.ground("the toilet").matches)
    for scores, likeliest in ([1, 0.9, 0.1], 1), ([1, 0.1, 0.9], 2):
        assert SceneGraph(names, boxes, scores=scores).ground("a chair").rows[0] == likeliest


def test_any_detectors_names_are_understood(room):
    graph = SceneGraph(["Flux_capacitor", "others", "table"], room.boxes[[10, 11, 0]])
    assert graph.ground("the flux capacitor").matches.tolist() == [0]
    assert graph.ground("the lamp on the table").rows[0] == 1
    assert graph.describe(1) == "this is an object. the object is on top of the table."


def test_a_wall_with_a_box_is_an_object(room):
    graph = SceneGraph(["wall", "sofa"], room.boxes[[8, 7]])
    assert graph.ground("the wall").matches.tolist() == [0]


def test_an_empty_scene_has_no_answers():
    graph = SceneGraph([], [])
    assert len(graph.ground("the chair").rows) == 0 and graph.ground("the chair").reason
    assert graph.relations == []


def test_the_largest_scene_and_sentence_are_answered():
    boxes = np.array([[row % 40, row // 40, 0.5, 0.5, 0.5, 1] for row in range(MAX_OBJECTS)])
    graph = SceneGraph(["door", *["chair"] * 99, *["box"] * (MAX_OBJECTS - 100)], boxes)
    assert graph.ground("the chair closest to the door").rows[0] in (1, 40)
    assert graph.ground("the door" + " by the door" * (MAX_TOKENS // 3 - 1)).rows[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": "chair"}, "list of strings"),
        ({"boxes": [[0, 0, 0, 1, 1]]}, "one for each name"),
        ({"boxes": [[0, 0, np.nan, 1, 1, 1]]}, "finite boxes"),
        ({"boxes": [[0, 0, 0, -1, 1, 1]]}, "sizes of 0 or more"),
        ({"colours": [[300, 0, 0]]}, "from 0 to 255"),
        ({"scores": [2]}, "from 0 to 1"),
        ({"class_probabilities": [[0.5]]}, "one mapping for each name"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(PvcapError, match=message):
        SceneGraph(**{"names": ["chair"], "boxes": [[0, 0, 0, 1, 1, 1]]} | arguments)


def test_bad_questions_are_named(room):
    with pytest.raises(PvcapError, match="200 tokens"):
        room.graph.ground("chair " * 201)
    with pytest.raises(PvcapError, match="no object 99"):
        room.graph.ground("the chair", candidates=[99])


def test_it_imports_neither_torch_nor_the_encoder():
    code = (
        "import sys; from pvcap.graph import SceneGraph;"
        "SceneGraph(['bed'], [[0, 0, 0, 1, 1, 1]]).ground('the bed');"
        "sys.exit(bool({'torch', 'onnxruntime'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_the_extra_the_reason_says_what_to_install(room, monkeypatch, request):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    encoder.default_encoder.cache_clear()
    request.addfinalizer(encoder.default_encoder.cache_clear)
    answer = room.graph.ground("something to sit on")
    assert len(answer.matches) == 0 and '".[language]"' in answer.reason


def test_a_folder_without_a_model_is_named(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(PvcapError, match="could not be loaded"):
        SentenceEncoder(tmp_path)


@pytest.fixture(scope="module")
def with_encoder(room):
    try:
        return SceneGraph(room.names, room.boxes, encoder=SentenceEncoder())
    except PvcapError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("sentence", "meant"),
    [
        ("something to sit on", {"chair", "sofa"}),
        ("something to sit on under the picture", {"sofa"}),
        ("something to read", {"books"}),
        ("somewhere to wash my hands", set()),
        ("the giraffe", set()),
    ],
)
def test_the_encoder_finds_things_by_their_use(room, with_encoder, sentence, meant):
    answer = with_encoder.ground(sentence)
    assert {room.names[row] for row in answer.matches} == meant
    assert bool(answer.reason) != bool(meant)
