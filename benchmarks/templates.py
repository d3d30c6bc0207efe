"""CIDEr beside the truth scores, for captions that a template writes from the true boxes.

python -m benchmarks.templates ROOMS scanrefer_val_sampled1000.json

`benchmarks/language_data.py` describes the folder of rooms.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from benchmarks.language_data import Room, read_room
from pvcap.io.captions.scanrefer import read_captions
from pvcap.metrics import Predictions, SplitGroundTruth, get_protocol, score_dense
from pvcap.scene import Objects

_MAX_RESTING_GAP_METRES = 0.1


def computed_relation(room: Room, row: int, anchor: int) -> str:
    """Left and right are as seen from the middle of the room."""
    box, anchor_box = room.boxes[row], room.boxes[anchor]
    offset = box[:3] - anchor_box[:3]
    heights = box[5] + anchor_box[5]
    shares_footprint = (abs(offset[:2]) < np.maximum(box[3:5], anchor_box[3:5]) / 2).all()
    if shares_footprint and offset[2] < -heights / 4:
        return "under"
    if shares_footprint and offset[2] > heights / 4:
        return "on" if offset[2] - heights / 2 < _MAX_RESTING_GAP_METRES else "above"
    view = anchor_box[:2] - room.boxes[:, :2].mean(axis=0)
    rightward = offset[0] * view[1] - offset[1] * view[0]
    if abs(rightward) > abs(offset[:2] @ view):
        return "to the right of" if rightward > 0 else "to the left of"
    return "next to"


def caption(room: Room, row: int, relation: str | None) -> str:
    """Relate an object to its nearest neighbour, by the `relation` or else by the computed one."""
    distances = np.linalg.norm(room.boxes[:, :3] - room.boxes[row, :3], axis=1)
    distances[row] = np.inf
    anchor = int(distances.argmin())
    relation = relation or computed_relation(room, row, anchor)
    return f"this is a {room.names[row]} . it is {relation} the {room.names[anchor]} ."


def main(rooms: Path, sentences: Path) -> None:
    captions_by_scan = defaultdict(list)
    for sentence in read_captions(sentences):
        captions_by_scan[sentence.scene].append(sentence)
    all_rooms = [read_room(rooms, scan) for scan in captions_by_scan]
    objects = [
        Objects(
            np.array(room.ids),
            room.boxes.astype(np.float32),
            np.zeros(len(room.ids), int),
            tuple(room.names),
            (),
            tuple(captions_by_scan[room.scan]),
        )
        for room in all_rooms
    ]
    truth = SplitGroundTruth(list(captions_by_scan), objects, ["object"], "scanrefer")
    for relation in ("to the right of", None):
        predictions = []
        for room in all_rooms:
            described = {sentence.object_id for sentence in captions_by_scan[room.scan]}
            rows = [row for row, object_id in enumerate(room.ids) if object_id in described]
            texts = [caption(room, row, relation) for row in rows]
            predictions.append(Predictions(room.boxes[rows], np.ones((len(rows), 1)), texts))
        scores = score_dense(predictions, truth, get_protocol(), detection=False)
        print(f"{relation or 'the computed relation'}: {scores.counts}")
        for name in scores.values:
            if name.endswith("@0.5"):
                low, high = scores.intervals[name]
                print(f"  {name}: {scores.values[name]:.1f} ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    typer.run(main)
