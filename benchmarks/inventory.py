"""How right the inventory and the pre-labels are: `python -m benchmarks.inventory [--db DB]`.

A database gives the truth for boxes, floors and walls. Simulated rooms give it for the rest.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.spatial import ConvexHull

import pvcap
from pvcap.db import open_store
from pvcap.geometry import box_iou, group_boxes
from pvcap.inventory import take_inventory
from pvcap.model import Network
from pvcap.scene import Scene
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.scanner import scan_rooms

_MATCH_IOU = 0.25
_SEED = 4321
_SPACING_METRES = 0.04


def smallest_rectangle(xy: np.ndarray) -> np.ndarray:
    """Return the (2,) length and width of the rectangle of least area round (N, 2) `xy`."""
    hull = ConvexHull(xy, qhull_options="QJ")
    normals = hull.equations[:, :2]
    corners = xy[hull.vertices]
    sides = np.ptp([corners @ normals.T, corners @ (normals[:, ::-1] * [-1, 1]).T], axis=1)
    return np.sort(sides[:, sides.prod(axis=0).argmin()])[::-1]


def matches(boxes: np.ndarray, true_boxes: np.ndarray) -> dict[int, int]:
    """Return, by row of (K, 6) `boxes`, the row of `true_boxes` that it overlaps enough."""
    ious = box_iou(boxes, true_boxes)
    return {row: int(iou.argmax()) for row, iou in enumerate(ious) if iou.max() > _MATCH_IOU}


def measure_database(model: Network, path: str) -> None:
    """Print the errors of `model`'s boxes, floors and walls on the database at `path`."""
    fitted_errors = []
    detected_errors = []
    tallies = np.zeros((3, 3))  # for each part of the shell: right, labelled so, and true
    for scene in open_store(path):
        scene_frame = Scene.unlabelled(scene.name, scene.xyz, scene.rgb, scene.normal)
        result = model.caption(scene_frame, checked=False, beams=1)
        inventory = take_inventory(scene_frame, result)
        for row, true_row in matches(result.boxes, scene.objects.boxes).items():
            points = scene.xyz[scene.instance == scene.objects.ids[true_row]]
            size = np.append(smallest_rectangle(points[:, :2]), np.ptp(points[:, 2]))
            fitted_errors.append(abs(inventory.objects[row].box.size - size))
            detected = np.append(np.sort(result.boxes[row, 3:5])[::-1], result.boxes[row, 5])
            detected_errors.append(abs(detected - size))
        labels = scene.label_set
        is_annotated = scene.semantic != labels.no_label
        for code, part in enumerate((labels.floor, labels.walls, labels.ceiling)):
            is_true = np.isin(scene.semantic, part)
            is_said = (inventory.shell == code) & is_annotated
            tallies[code] += (is_true & is_said).sum(), is_said.sum(), is_true.sum()
    for name, errors in (("fitted", fitted_errors), ("detected", detected_errors)):
        centimetres = 100 * np.percentile(errors, (50, 90), axis=0).round(3)
        print(f"{len(errors)} {name} boxes, median and 90th percentile error in cm:", *centimetres)
    for name, (right, said, true) in zip(("floor", "wall", "ceiling"), tallies, strict=True):
        print(f"{name}: precision {right / said:.0%}, recall {right / true:.0%}")


def measure_simulated(model: Network, num_scans: int) -> None:
    """Print the errors of `model`'s supports and of floor areas, on `num_scans` simulated scans."""
    supports: Counter[str] = Counter()
    area_ratios = []
    for index in range(num_scans):
        rng = ScalarRNG.from_seeds(_SEED, index)
        rooms = generate_rooms(rng, AssetCatalogue(rng, {}), False)
        mesh = scan_rooms(rooms, _SPACING_METRES, rng)
        scene = Scene.unlabelled("room", mesh.xyz, mesh.rgb, None)
        result = model.caption(scene, checked=False, beams=1)
        inventory = take_inventory(scene, result)
        if len(rooms) == 1:
            x, y = np.array([wall.pose[:2] for wall in rooms[0].walls]).T
            true_area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            area_ratios.append(inventory.storeys[0].floor_area / true_area)
        items = [item for room in rooms for item in room.items]
        true_boxes = group_boxes(mesh.xyz, mesh.instance.astype(np.int32), len(items))
        item_of_row = {row: items[k] for row, k in matches(result.boxes, true_boxes).items()}
        for row, item in item_of_row.items():
            on = inventory.objects[row].on
            if on is None:
                supports["unclear"] += 1
            elif "door" not in item.name:  # which both hangs and stands
                truth = item.support or ("wall" if item.wall_mounted else "floor")
                said = item_of_row.get(on - 1) if isinstance(on, int) else on
                supports["right" if said == truth else "wrong"] += 1
    print(f"supports: {dict(supports)}")
    print(f"floor area over the room's, in single rooms: {np.sort(area_ratios).round(2)}")


def main() -> None:
    """Measure on a database if one is named, and else on simulated rooms."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db")
    parser.add_argument("--scans", type=int, default=25)
    options = parser.parse_args()
    model = pvcap.load(device="cpu")
    if options.db:
        measure_database(model, options.db)
    else:
        measure_simulated(model, options.scans)


if __name__ == "__main__":
    main()
