"""How plausible frames are, measured from their points with none of the mixer's code.

python -m benchmarks.plausibility DB [--frames 1000] [--set key=value]
"""

from collections import Counter
from functools import cache
from typing import Annotated

import numpy as np
import typer
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from pvcap.augment import MixConfig, Mixer
from pvcap.db import Store
from pvcap.scene import Scene

VOXEL, TOLERANCE = 0.02, 0.05
_PLAN = 0.05


class Measured:
    """A scan or a frame, with search trees."""

    def __init__(self, scene: Scene) -> None:
        self.scene, labels = scene, scene.label_set
        self.points = {id_: scene.xyz[scene.instance == id_] for id_ in scene.objects.ids.tolist()}
        self._limits = {id_: (p.min(axis=0), p.max(axis=0)) for id_, p in self.points.items()}
        self._floor = scene.xyz[np.isin(scene.semantic, labels.floor)]
        self._floor_tree = KDTree(self._floor[:, :2], balanced_tree=False)
        self.walls = scene.xyz[np.isin(scene.semantic, labels.walls)]
        self._wall_tree = KDTree(self.walls, balanced_tree=False)

    def gap(self, id_: int, support: str) -> float:
        """From an object to the floor under it, the nearest wall, or the objects under it."""
        points, (low, high) = self.points[id_], self._limits[id_]
        if support == "floor":
            nearest = self._floor_tree.query((low + high)[:2] / 2, 20)[1]
            return low[2] - np.median(self._floor[nearest, 2])
        if support == "wall":
            return self._wall_tree.query(points, distance_upper_bound=0.3)[0].min()
        corner, far = low - [0.05, 0.05, 0.3], np.append(high[:2], low[2]) + 0.05
        under = [
            other[((other > corner) & (other < far)).all(axis=1)]
            for key, other in self.points.items()
            if self._limits[key][0][2] < low[2] - 0.1 and (self._limits[key][0] < far).all()
        ]
        under = np.concatenate([np.empty((0, 3)), *under])
        # A surface, and not the edge of a neighbour: it lies to both sides of the object's middle.
        if (
            len(under) < 3
            or not ((under.min(0) < (low + high) / 2) & (under.max(0) > (low + high) / 2))[:2].all()
        ):
            return np.inf
        return KDTree(under).query(points[points[:, 2] < low[2] + 0.1])[0].min()

    @cache  # noqa: B019
    def support(self, id_: int) -> tuple[str, float]:
        """The first of floor, object and wall that it touches; else the floor, at a distance."""
        gaps = {support: self.gap(id_, support) for support in ("floor", "object", "wall")}
        support = next((support for support, gap in gaps.items() if gap < 0.1), "floor")
        return support, gaps[support]

    @cache  # noqa: B019
    def footprint(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells that the scan's points cover or enclose, and the corner of that grid."""
        corner = self.scene.xyz[:, :2].min(axis=0) - 1
        cells = ((self.scene.xyz[:, :2] - corner) / _PLAN).astype(int)
        grid = np.zeros(cells.max(axis=0) + 20, bool)
        grid[tuple(cells.T)] = True
        return ndimage.binary_fill_holes(ndimage.binary_closing(grid, np.ones((9, 9)))), corner

    def holds(self, points: np.ndarray) -> bool:
        """Whether 99% of `points` are over the footprint, and no wall runs through them."""
        grid, corner = self.footprint()
        cells = ((points[:, :2] - corner) / _PLAN).astype(int).clip(0, np.array(grid.shape) - 1)
        if grid[tuple(cells.T)].mean() < 0.99:
            return False
        near = self.walls[((self.walls > points.min(0)) & (self.walls < points.max(0))).all(axis=1)]
        if len(near) < 5 or len(points) < 4:
            return True
        planes = ConvexHull(points, qhull_options="QJ").equations
        return ((near @ planes[:, :3].T + planes[:, 3]).max(axis=1) < -0.03).sum() < 5


def clashes(frame: Measured, pasted: list[int]) -> int:
    """Pairs that share a voxel, other than at the underside of one that rests on the other."""
    scene, found = frame.scene, set()
    xyz, ids = scene.xyz[scene.instance >= 0], scene.instance[scene.instance >= 0]
    keys = np.floor(xyz / VOXEL).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    order = np.lexsort((ids, keys))
    xyz, ids, keys = xyz[order], ids[order], keys[order]
    lowest = {id_: points[:, 2].min() for id_, points in frame.points.items()}
    for k in np.flatnonzero((keys[1:] == keys[:-1]) & (ids[1:] != ids[:-1])):
        lower, upper = sorted(ids[k : k + 2].tolist(), key=lowest.get)
        middle, (low, high) = frame.points[upper].mean(axis=0), frame._limits[lower]
        rests = xyz[k, 2] < lowest[upper] + 0.08 and ((low < middle) & (middle < high))[:2].all()
        if not rests and (upper in pasted or lower in pasted):
            found.add((lower, upper))
    return len(found)


def measure(db: Store, config: MixConfig, frames: int) -> Counter[str]:
    """Counts, over the pasted objects of that many frames."""
    mixer, counts = Mixer(db, config), Counter({"frames": frames})
    scan = cache(lambda key: Measured(db[key]))
    for index in range(frames):
        layout, frame = mixer.plan(index), Measured(mixer.frame(index))
        objects, room = frame.scene.objects, scan(db.names[layout.background])
        first = len(objects) - len(layout.rows)
        pasted = objects.ids[first:].tolist()
        counts.update(
            clashes=clashes(frame, pasted), objects=len(pasted), rejected=len(layout.rejected)
        )
        for id_, box, (name, source_id) in zip(
            pasted, objects.boxes[first:], objects.source[first:], strict=True
        ):
            support, gap = scan(name).support(source_id)
            kept = abs(frame.gap(id_, support) - gap) <= TOLERANCE
            is_furniture = (
                np.sort(box[3:5])[0] > 0.3 and box[5] > 0.3 and frame.gap(id_, "floor") < 0.1
            )
            counts.update(
                {support: 1, f"{support} kept": int(kept), "gap kept": int(kept)},
                inside=int(room.holds(frame.points[id_])),
                furniture=int(is_furniture),
            )
    return counts


def main(
    db: str,
    frames: int = 1000,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    config = MixConfig(mode="plausible").overridden(None, settings or ())
    counts = measure(Store(db), config, frames)
    print(f"Objects in a frame: {counts['objects'] / frames:.1f}")
    print(f"Of those, furniture on the floor: {counts['furniture'] / frames:.1f}")
    print(f"Rejected in a frame: {counts['rejected'] / frames:.1f}")
    print(f"Pairs that share a voxel, in all frames: {counts['clashes']}")
    print(f"Inside the room: {counts['inside'] / counts['objects']:.2%}")
    print(f"Gap to the support kept: {counts['gap kept'] / counts['objects']:.2%}")
    for support in ("floor", "wall", "object"):
        print(f"  {support}: {counts[f'{support} kept']:,} of {counts[support]:,}")


if __name__ == "__main__":
    typer.run(main)
