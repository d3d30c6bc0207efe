"""Short sentences that are plainly true of a scene's boxes, for a caption head to choose among."""

from collections.abc import Sequence

import numpy as np


from pvcap.text.tokens import tokenize

# Things rest on the top of the first kind, and anywhere on the second.
_FLAT_TOPPED = {"table", "desk", "counter", "cabinet", "dresser", "nightstand", "stand", "box"}
_FLAT_TOPPED |= {"refrigerator", "ottoman", "bench", "stool", "wardrobe", "stove", "machine"}
_STEPPED = {"bed", "sofa", "chair", "armchair", "shelf", "bookshelf"}
_ON_LEGS = {"table", "desk"}
_FIXED = {"door", "frame", "window", "curtain", "counter", "whiteboard", "mirror", "picture"}
_FIXED |= {"chair", "armchair", "table", "desk", "cabinet"}
"""These never rest on anything, however their boxes lie."""

_MOSTLY = 0.6  # of a footprint
_NEXT_TO = 0.3  # metres between boxes
_NEAR = 0.9
_ANCHORS = 3  # the most that are tried for one object


def true_sentences(
    names: Sequence[str], colours: Sequence[str | None], boxes: np.ndarray, scores: np.ndarray
) -> list[list[tuple[str, ...]]]:
    """For each of K objects, the tokens of one or more sentences about it.

    Args:
        names: Each one's class, such as 'office chair'.
        colours: Each one's colour, or None to say nothing of it.
        boxes: (K, 6), in metres with z up.
        scores: (K,) how sure each is. Sure objects are preferred as neighbours.
    """
    sentences = []
    for row, (name, colour) in enumerate(zip(names, colours, strict=True)):
        thing = f"{colour} {name}" if colour else name
        article = "some" if name in PLURAL_NAMES else "an" if thing[0] in "aeiou" else "a"
        phrases = _phrases(row, names, boxes, scores) or [""]
        sentences.append([tokenize(f"{article} {thing} {phrase}.") for phrase in phrases])
    return sentences


def _phrases(row: int, names: Sequence[str], boxes: np.ndarray, scores: np.ndarray) -> list[str]:
    """What it rests on, if anything; or else where it is among its most telling neighbours."""
    gaps = abs(boxes[:, :3] - boxes[row, :3]) - (boxes[:, 3:] + boxes[row, 3:]) / 2
    distances = np.linalg.norm(gaps.clip(0), axis=1)
    # Large and sure neighbours of another kind tell most.
    remoteness = distances - 0.4 * boxes[:, 3:].max(axis=1).clip(max=1.2) - 0.8 * scores
    remoteness += [0.4 * (name == names[row]) for name in names]
    resting, around = [], []
    for other in np.argsort(remoteness, kind="stable"):
        if other == row or distances[other] > _NEAR or untold(names[other]):
            continue
        relation = _relation(names[row], boxes[row], names[other], boxes[other], gaps[other])
        anchor = f"other {names[other]}" if names[other] == names[row] else names[other]
        if relation in ("on", "set in"):
            resting.append(f"{relation} the {anchor}")
        elif relation:
            around.append(f"{relation} the {anchor}")
    return resting[:1] or list(dict.fromkeys(around))[:_ANCHORS]


def _relation(
    name: str, box: np.ndarray, anchor: str, anchor_box: np.ndarray, gaps: np.ndarray
) -> str | None:
    """None where their boxes lie so that no word is safe."""
    bottom, top = box[2] - box[5] / 2, box[2] + box[5] / 2
    anchor_bottom, anchor_top = anchor_box[2] - anchor_box[5] / 2, anchor_box[2] + anchor_box[5] / 2
    shared = np.minimum(-gaps[:2], np.minimum(box[3:5], anchor_box[3:5])).clip(0).prod()
    is_within = shared > _MOSTLY * box[3:5].prod()
    holds_anchor = shared > _MOSTLY * anchor_box[3:5].prod()
    kind, anchor_kind = heads(name), heads(anchor)

    if is_within and name == "sink" and anchor in ("counter", "cabinet") and gaps[2] < 0:
        return "set in"
    if is_within and not kind & _FIXED and bottom > anchor_bottom + min(0.25, anchor_box[5] / 10):
        on_top = anchor_kind & _FLAT_TOPPED and -0.25 < bottom - anchor_top < 0.12
        within = anchor_kind & _STEPPED and anchor_bottom + 0.25 < bottom < anchor_top + 0.1
        if on_top or within:
            return "on"
    if (
        is_within
        and anchor_kind & _ON_LEGS
        and top < anchor_top - 0.05
        and bottom < anchor_top - 0.4
    ):
        return "under"
    if gaps[:2].max() < 0.05 and (is_within or holds_anchor) and gaps[2] > 0.15:
        return "above" if bottom > anchor_top else "below"
    is_tucked_in = bool(kind & {"chair", "stool"} and anchor_kind & _ON_LEGS)
    is_tucked_in |= bool(anchor_kind & {"chair", "stool"} and kind & _ON_LEGS)
    if (is_within or holds_anchor) and not is_tucked_in:
        return None
    return "next to" if gaps[:2].max() < _NEXT_TO and gaps[2] < 0 else "near"
