import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap.text import Vocabulary, detokenize, mirror_tokens, tokenize, without_colours


def test_tokens_follow_scanrefer():
    tokens = tokenize("It's an L-shaped sofa, and isn't red.")
    assert " ".join(tokens) == "it 's an l - shaped sofa , and is n't red ."
    assert detokenize(tokens) == "it's an l-shaped sofa, and isn't red."


@pytest.mark.parametrize(
    ("sentence", "mirrored"),
    [
        ("it is left of the bed", "it is right of the bed"),
        ("the leftmost chair", "the rightmost chair"),
        ("on the right-hand side", "on the left-hand side"),
        ("the second going clockwise", "the second going counterclockwise"),
        ("it is right next to the left door", "it is right next to the right door"),
        ("on the right next to the bed", "on the left next to the bed"),
        ("at the top left, right side up", "at the top right, right side up"),
        ("a bright upright piano at a right angle", "a bright upright piano at a right angle"),
    ],
)
def test_mirroring_swaps_sides_both_ways(sentence, mirrored):
    assert mirror_tokens(tokenize(sentence)) == tokenize(mirrored)
    assert mirror_tokens(tokenize(mirrored)) == tokenize(sentence)


@pytest.mark.parametrize("spelling", ["counter-clockwise", "anti clockwise", "anticlockwise"])
def test_every_spelling_of_counterclockwise(spelling):
    assert mirror_tokens(tokenize(f"go {spelling} from it")) == tokenize("go clockwise from it")


@pytest.mark.parametrize(
    "sentence",
    [
        "the door was left open",
        "at two o'clock",
        "front right by the door",
        "on theleft",
        "in the middle right next to the sofa",
    ],
)
def test_a_doubtful_sentence_sits_out(sentence):
    assert mirror_tokens(tokenize(sentence)) is None


@given(st.lists(st.sampled_from(["pad", "eos", "unk", "a", "é"]), min_size=1), st.integers(2, 8))
def test_the_vocabulary_keeps_words_and_the_end_marker(tokens, length):
    vocabulary = Vocabulary.from_sentences([tokens])
    ids = vocabulary.encode(tokens, length)
    assert ids[-1] == Vocabulary.END
    assert vocabulary.decode(ids) == tuple(tokens[: length - 1])


@pytest.mark.parametrize(
    ("sentence", "wanted"),
    [
        ("this is a dark brown chair.", "this is a chair."),
        ("an orange lamp by a white armchair.", "a lamp by an armchair."),
        ("the black and white picture", "the picture"),
        ("a tall light blue shelf", "a tall shelf"),
        ("the light is on the desk", "the light is on the desk"),
        ("the chair is brown.", None),
        ("choose the red one", None),
        ("it has the same color as the bed", None),
    ],
)
def test_colours_are_taken_out_or_the_sentence_sits_out(sentence, wanted):
    assert without_colours(tokenize(sentence)) == (wanted and tokenize(wanted))
