import numpy as np
import pytest

from pvcap.text import detokenize
from pvcap.text.colour_names import object_colours
from pvcap.text.true_sentences import true_sentences

ROOM = {
    "desk": [0, 0, 0.37, 1.6, 0.8, 0.74],
    "monitor": [0.3, 0.2, 0.96, 0.5, 0.2, 0.44],
    "trash can": [-0.5, 0, 0.15, 0.3, 0.3, 0.3],
    "office chair": [0.2, -0.35, 0.45, 0.6, 0.6, 0.9],
    "picture": [0, 0.41, 1.7, 0.5, 0.03, 0.4],
    "shoes": [5, 5, 0.05, 0.3, 0.3, 0.1],
    "object": [5, 5.3, 0.1, 0.2, 0.2, 0.2],
}


@pytest.mark.parametrize(
    ("name", "colour", "first"),
    [
        ("monitor", "black", "a black monitor on the desk."),
        ("trash can", "orange", "an orange trash can under the desk."),
        ("office chair", None, "an office chair next to the desk."),
        ("shoes", "red", "some red shoes."),
    ],
)
def test_the_most_telling_true_sentence_comes_first(name, colour, first):
    boxes = np.array([*ROOM.values()])
    sentences = true_sentences([*ROOM], [colour] * len(ROOM), boxes, np.ones(len(ROOM)))
    assert detokenize(sentences[[*ROOM].index(name)][0]) == first


def test_an_object_has_a_colour_only_if_most_of_it_does():
    swatches = {
        "black": (20, 22, 25),
        "white": (230, 222, 205),
        "gray": (110, 110, 115),
        "brown": (120, 75, 40),
        "beige": (205, 180, 135),
        "red": (170, 40, 35),
        "yellow": (225, 205, 60),
        "green": (60, 125, 70),
        "blue": (50, 80, 165),
    }
    rgb = np.array([*swatches.values()] * 2, np.uint8)
    rows = np.array([*range(len(swatches)), *[len(swatches)] * len(swatches)])
    assert object_colours(rgb, rows, len(swatches) + 2) == [*swatches, None, None]
