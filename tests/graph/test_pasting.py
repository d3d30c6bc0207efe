import numpy as np

from pvcap.graph.pasting import still_true
from pvcap.scene import Caption
from pvcap.text import tokenize


def test_a_pasted_namesake_falsifies_only_the_sentences_that_compare(room):
    pasted_box = [1.5, 3.3, 0.45, 0.5, 0.5, 0.9]  # to the left of the left chair
    names = [*room.names, "chair"]
    boxes = np.vstack([room.boxes, pasted_box])
    sentences = [
        "the red chair is at the table",
        "the chair closest to the large box",
        "facing the table, it is the chair on the left",
    ]
    row = room.row("left chair")
    captions = [Caption("room", row, "people", "0", text, tokenize(text)) for text in sentences]
    kept = still_true(captions, np.arange(len(names)), names, boxes, len(room.names))
    assert [caption.text for caption in kept] == sentences[:1]
