"""How often scans are stood upright and split into storeys: `python -m benchmarks.storeys DB`."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from pvcap import PvcapError
from pvcap.db import open_store
from pvcap.geometry import transform_points
from pvcap.geometry.storeys import find_storeys
from pvcap.io.scans.frame_finding import find_frame
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.surface import ScanSurface
from pvcap.scene import Scene

_SPACING_METRES = 0.04  # of the surfaces that are added to a scan
_MIN_UP_COSINE = np.cos(np.radians(21))
_MIN_RIGHT_POINTS = 0.97  # that are in their true storey
_FOOT_METRES = 0.3048

USUAL_FRAME = "z or y up, in m, cm or mm, at any yaw"


def plane(corner: Sequence[float], u: Sequence[float], v: Sequence[float]) -> np.ndarray:
    """Return (N, 3) points on the parallelogram with a `corner` and the sides `u` and `v`."""
    steps = [np.linspace(0, 1, int(np.linalg.norm(side) / _SPACING_METRES) + 2) for side in (u, v)]
    a, b = (grid.reshape(-1, 1) for grid in np.meshgrid(*steps))
    return corner + a * u + b * v


def on_origin(scene: Scene) -> np.ndarray:
    """Return the (N, 3) points of `scene`, with the middle of its floor at the origin."""
    floor = np.median(scene.xyz[np.isin(scene.semantic, scene.label_set.floor), 2])
    x, y, _ = (scene.xyz.min(axis=0) + scene.xyz.max(axis=0)) / 2
    return scene.xyz - [x, y, floor]


def enclosed(xyz: np.ndarray, height: float) -> np.ndarray:
    """Return a room's (N, 3) `xyz` with walls from 2 m up to a whole ceiling at `height`."""
    (x, y, _), (far_x, far_y, _) = np.percentile(xyz, (1, 99), axis=0)
    u, v, w = np.diag([far_x - x, far_y - y, height - 2])
    corner = np.array([x, y, 2])
    walls = [plane(corner, u, w), plane(corner + v, u, w), plane(corner, v, w)]
    walls.append(plane(corner + u, v, w))
    return np.vstack([xyz[xyz[:, 2] < 2], *walls, plane(corner + w, u, v)])


def with_bunks(xyz: np.ndarray) -> np.ndarray:
    """Return a room's (N, 3) `xyz` with a bed in a corner that has three bunks, up to 2.3 m."""
    x, y, _ = np.percentile(xyz, 1, axis=0)
    return np.vstack([xyz, *(plane((x, y, z), (2, 0, 0), (0, 1, 0)) for z in (0.4, 1.4, 2.3))])


def stacked(rooms: Sequence[np.ndarray], slab: float) -> list[np.ndarray]:
    """Return the (N, 3) points of `rooms`, with each floor `slab` metres over the room below."""
    storeys = [rooms[0]]
    floor = 0.0
    for below, room in zip(rooms, rooms[1:], strict=False):  # noqa: RUF007
        floor += max(np.percentile(below[:, 2], 99.9), 2.3) + slab
        storeys.append(room + np.array([0, 0, floor]))
    return storeys


def cases(rooms: Sequence[np.ndarray], index: int) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield kinds of scan that start with `rooms[index]`, each as the points of its storeys."""
    rng = np.random.default_rng(index)
    chosen = [rooms[index], *(rooms[k] for k in rng.choice(len(rooms), 3))]
    room = chosen[0]
    slab = rng.uniform(0.15, 0.5)
    yield "One room", [room]
    yield "One room, 4 to 8 m high", [enclosed(room, rng.uniform(4, 8))]
    yield "One room, 4.5 m high, with three bunks", [with_bunks(enclosed(room, 4.5))]
    axis = np.eye(3)[index % 2]
    ends = np.cumsum([np.ptp(xyz @ axis) + 0.1 for xyz in chosen])
    row = [xyz + (end - (xyz @ axis).max()) * axis for xyz, end in zip(chosen, ends, strict=True)]
    yield "Four rooms in a row", [np.vstack(row)]
    yield "Two storeys", stacked(chosen[:2], slab)
    yield "Two storeys, with whole ceilings", stacked([enclosed(room, 2.6)] * 2, slab)
    yield "Four storeys", stacked(chosen, slab)


def judge_split(storeys: Sequence[np.ndarray]) -> str:
    """Return whether the (N, 3) points of `storeys`, in metres with z up, are told apart."""
    xyz = np.vstack(storeys).astype(np.float32)
    truth = np.repeat(np.arange(len(storeys)), [len(storey) for storey in storeys])
    found = find_storeys(xyz)
    right_share = (found.storey_of(xyz[:, 2]) == truth).mean()
    is_right = len(found.floors) == len(storeys) and right_share > _MIN_RIGHT_POINTS
    return "split rightly" if is_right else "split wrongly"


def file_frames(index: int) -> dict[str, np.ndarray]:
    """Return (3, 3) ways to turn and scale a scan before it is read, which vary with `index`."""
    y_or_z_up = Rotation.from_euler("zx", [37 * index, -90 * (index % 2)], degrees=True).as_matrix()
    metric_scale = (1, 100, 1000)[index % 3]
    return {
        USUAL_FRAME: metric_scale * y_or_z_up,
        "At a random orientation": metric_scale * Rotation.random(random_state=index).as_matrix(),
        "In feet": y_or_z_up / _FOOT_METRES,
    }


def judge_frame(storeys: Sequence[np.ndarray], file_frame: np.ndarray) -> str:
    """Return whether `storeys` are stood upright and in metres, from a (3, 3) `file_frame`."""
    matrix = np.eye(4)
    matrix[:3, :3] = file_frame
    surface = ScanSurface(transform_points(np.vstack(storeys), matrix))
    try:
        frame = find_frame(
            surface, ScanHints(), align=True, require_room=True, max_offset_metres=100
        )
    except PvcapError:
        return "asked"
    return "upright" if _MIN_UP_COSINE < (frame.matrix @ matrix)[2, 2] < 1.01 else "wrong"


def main() -> None:
    """Print the outcomes for each kind of scan."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--rooms", type=int, default=30)
    options = parser.parse_args()
    db = open_store(options.db)
    rooms = [on_origin(db[k]) for k in range(len(db))[options.first :][: options.rooms]]
    outcomes: dict[str, Counter[str]] = {}
    for index in range(len(rooms)):
        frames = file_frames(index)
        for kind, frame in frames.items():
            outcomes.setdefault(kind, Counter()).update([judge_frame([rooms[index]], frame)])
        for kind, storeys in cases(rooms, index):
            verdicts = [judge_split(storeys), judge_frame(storeys, frames[USUAL_FRAME])]
            outcomes.setdefault(kind, Counter()).update(verdicts)
    for kind, counts in outcomes.items():
        print(f"{kind}: {dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
