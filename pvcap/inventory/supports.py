"""What each object stands on or hangs from."""

from collections.abc import Sequence

import numpy as np

from pvcap.graph.layout import SEATS, TABLES, BoxLayout
from pvcap.graph.naming import NameIndex
from pvcap.graph.relations import TRUE, RelationRules
from pvcap.room.poses import MAX_STANDING_ELEVATION

_MAX_FLOOR_GAP_METRES = 0.2


def find_supports(names: Sequence[str], boxes: np.ndarray, floor: float) -> list[int | str | None]:
    """Find the support of each of one storey's K objects, by the scene graph's rules.

    Args:
        names: Each object's class.
        boxes: (K, 6) centres and sizes in metres, with z up. There is at least one.
        floor: The height of the floor.

    Returns:
        For each object the row of another, or "floor" or "wall", or None if that is unclear.
    """
    layout = BoxLayout(boxes.astype(float), NameIndex(tuple(names), None))
    rules = RelationRules(layout)
    rests_on = (rules.holds("on") == TRUE) | (rules.holds("in") == TRUE)
    is_hung = rules.place("hung") == TRUE
    has_thin_legs = layout.names.has_head(SEATS | TABLES)  # which scanners often miss
    max_gaps = np.where(has_thin_legs, MAX_STANDING_ELEVATION, _MAX_FLOOR_GAP_METRES)
    is_standing = layout.low[:, 2] - floor < max_gaps

    supports: list[int | str | None] = []
    for row in range(len(boxes)):
        if rests_on[row].any():
            supports.append(int(rests_on[row].argmax()))
        elif is_hung[row]:
            supports.append("wall")
        else:
            supports.append("floor" if is_standing[row] else None)
    return supports
