"""An L-shaped room whose every surface is known, at any angle."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pvcap.io import make_scene
from pvcap.labels import LabelSet

# The names say nothing of what holds an object up.
LABELS = LabelSet.named(["floor", "wall", "a", "b", "c", "d", "e"])
OUTLINE = np.array([[0, 0], [7, 0], [7, 3], [3.5, 3], [3.5, 6], [0, 6], [0, 0]], float)
OBJECT_CORNERS = {
    "a": [[0.02, 1.0, 0], [0.62, 2.6, 0.8]],  # a sideboard, against a wall
    "b": [[2.0, 1.2, 0], [3.2, 2.0, 0.7]],  # a block in the open
    "c": [[2.3, 1.5, 0.7], [2.6, 1.7, 0.95]],  # on that block
    "d": [[4.5, 0.01, 1.2], [5.3, 0.05, 1.8]],  # hanging
    "e": [[5.0, 1.5, 0.3], [5.5, 2.0, 0.8]],  # a chair without its legs
}


def sheet(corner, u, v, random):
    count = int(1200 * np.linalg.norm(np.cross(u, v))) + 1
    return corner + random.random((count, 2)) @ np.array([u, v], float)


def slope(xyz):
    return 0.02 * xyz[:, 0]


def l_room(yaw, name="room"):
    random = np.random.default_rng(0)
    floor = sheet([0, 0, 0], [7, 0, 0], [0, 6, 0], random)
    pieces = [floor[(floor[:, 0] < 3.5) | (floor[:, 1] < 3)]]
    walls = [
        sheet([*start, 0], [*step, 0], [0, 0, 2.4], random)
        for start, step in zip(OUTLINE, np.diff(OUTLINE, axis=0), strict=False)
    ]
    pieces.append(np.concatenate(walls))
    for low, high in map(np.array, OBJECT_CORNERS.values()):
        hidden = [((p > low - 0.1) & (p < high + 0.1)).all(axis=1) for p in pieces[:2]]
        pieces[:2] = [p[~h] for p, h in zip(pieces, hidden, strict=False)]
        x, y, z = np.diag(high - low)
        sides = (low, x, z), (low + y, x, z), (low, y, z), (low + x, y, z), (low + z, x, y)
        pieces.append(np.concatenate([sheet(*side, random) for side in sides]))
    xyz = np.concatenate(pieces)
    xyz[:, 2] += slope(xyz)
    semantic = np.repeat(np.arange(len(pieces)), list(map(len, pieces)))
    turn = Rotation.from_euler("z", yaw, degrees=True)
    scene = make_scene(
        name,
        turn.apply(xyz) + np.array([20, -30, 1]),
        rgb=np.repeat(40 + 30 * semantic[:, None], 3, axis=1),
        semantic=semantic,
        instance=semantic,
        label_set=LABELS,
    )

    def straighten(points):
        """Back to the outline's frame, with a level floor."""
        points = turn.inv().apply(points - np.array([20, -30, 1]))
        points[:, 2] -= slope(points)
        return points

    return scene, straighten


@pytest.fixture(scope="session", params=[0, 37])
def known_room(request):
    return l_room(request.param)
