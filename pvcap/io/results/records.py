"""A scan's results as plain records, for JSON and for the other exports.

Boxes are in the frame and units of the scan's file.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pvcap.inventory import FittedBox, Inventory, InventoryItem
from pvcap.inventory.fitting import fit_box
from pvcap.io.results.boxes import boxes_in_file
from pvcap.io.scans.reader import ScanFile
from pvcap.results import CaptionResult, GroundingResult
from pvcap.scene import Scene

Record = dict[str, Any]
"""What JSON holds of a scan, a sentence or an object."""

_DETECTED_BOX_METRES = 1e-5  # to which lengths are rounded
_FITTED_BOX_METRES = 1e-3
_CONTAINER_KEYS = ("scans", "sentences", "objects", "storeys")  # whose items get a line each


def decimals_for(step_metres: float, transform: Any) -> int:
    """Return the decimals that show `step_metres` in a file with this (4, 4) `transform`."""
    return max(round(math.log10(metres_per_unit(transform) / step_metres)), 0)


def metres_per_unit(transform: Any) -> float:
    """Return the length of a file's unit, from the (4, 4) `transform` to its scene."""
    return math.hypot(*transform[0][:3])


def scan_record(scan: ScanFile, inventory: Inventory | None) -> Record:
    """Describe how a `scan` was read, and the storeys of its `inventory` if it has one."""
    transform = scan.scene.transform.tolist()
    record: Record = {"file": str(scan.path), "assumed": scan.assumptions, "transform": transform}
    if inventory is not None:
        record["storeys"] = [
            {
                "storey": storey.number,
                "elevation_m": _rounded(storey.elevation, 2),
                "size_m": _rounded(storey.size, 2),
                "floor_area_m2": _rounded(storey.floor_area, 1),
            }
            for storey in inventory.storeys
        ]
    return record


def object_records(
    scene: Scene,
    result: CaptionResult | GroundingResult,
    class_names: Sequence[str],
    inventory: Inventory | None,
) -> list[Record]:
    """Describe each object of a result.

    Args:
        scene: The scene that they are in.
        result: The objects.
        class_names: What the result's classes index.
        inventory: Of all the scene's objects. None for boxes that have no points of their own.
    """
    rows = np.arange(len(result.boxes)) if isinstance(result, CaptionResult) else result.rows
    if isinstance(result, GroundingResult):
        class_names = [*class_names, *result.extra_classes]
    file_boxes = boxes_in_file(scene, result.boxes)
    decimals = decimals_for(_DETECTED_BOX_METRES, scene.transform)
    records = []
    for place, row in enumerate(rows.tolist()):
        record: Record = {
            "id": row + 1,
            "class": class_names[result.classes[place]],
            "score": _rounded(result.scores[place], 4),
        }
        if isinstance(result, CaptionResult):
            record["caption"] = result.captions[place]
        else:
            record["fits"] = bool(result.is_match[place])
        if inventory is None:
            fitted = fit_box(scene.xyz[:0], result.boxes[place], scene.transform)
        else:
            record |= _attributes(inventory.objects[row])
            fitted = inventory.objects[row].box
        record["fitted"] = _box_record(fitted, scene.transform)
        for name, column in file_boxes._asdict().items():
            record[name] = _rounded(column[place], 6 if name == "axes" else decimals)
        records.append(record)
    return records


def answers_to(sentence: Record) -> list[Record]:
    """Return the objects that answer a `sentence`, without those that are only guesses."""
    return [
        entry
        for place, entry in enumerate(sentence.get("objects", ()))
        if entry["fits"] or (place == 0 and not sentence["reason"])
    ]


def to_json(record: Record, indent: str = "") -> str:
    """Lay out a `record` as JSON with each object on one line, after the first line's `indent`."""
    if not any(key in record for key in _CONTAINER_KEYS):
        return json.dumps(record, separators=(",", ":"))
    inner = indent + "  "
    lines = []
    for key, value in record.items():
        text = json.dumps(value, separators=(",", ":"))
        if key in _CONTAINER_KEYS and value:
            items = ",\n".join(f"{inner}  {to_json(item, inner + '  ')}" for item in value)
            text = f"[\n{items}\n{inner}]"
        lines.append(f'{inner}"{key}": {text}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _attributes(item: InventoryItem) -> Record:
    return {"storey": item.storey, "colour_name": item.colour, "colour": item.rgb, "on": item.on}


def _box_record(box: FittedBox, transform: np.ndarray) -> Record:
    decimals = decimals_for(_FITTED_BOX_METRES, transform)
    return {
        "centre": _rounded(box.centre, decimals),
        "size": _rounded(box.size, decimals),
        "axes": _rounded(box.axes, 4),
    }


def _rounded(values: Any, decimals: int) -> Any:
    return (np.round(np.asarray(values, float), decimals) + 0).tolist()  # adding 0 mends -0.0
