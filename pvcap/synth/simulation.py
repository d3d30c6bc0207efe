"""One simulated scan, from an empty floor plan to its annotations and sentences.

An item is anything that was placed in a room, walls and floors included. The objects are the items
that get sentences: those that are named, are no wall, floor or ceiling, and were scanned well
enough.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.geometry import group_boxes
from pvcap.io import make_scene
from pvcap.io.rgbd import PosedFrames
from pvcap.labels import LABEL_SETS
from pvcap.scene import Caption, Scene
from pvcap.synth.asset import PlacedAsset
from pvcap.synth.facts import GroundTruthFacts
from pvcap.synth.frames import render_frames
from pvcap.synth.furniture import AssetCatalogue
from pvcap.synth.furniture.model_files import unpack_models
from pvcap.synth.layouts import generate_rooms
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import NON_OBJECT_NAMES, STRUCTURE_NAMES
from pvcap.synth.scanner import ScanMesh, scan_rooms
from pvcap.synth.sentences import describe_object
from pvcap.text import tokenize
from pvcap.text.colour_names import object_colours

# An object is annotated only if its scanned part reaches all of these limits.
_MIN_VERTICES = 4
_MIN_AREA_SQUARE_METRES = 0.015
_MIN_LONGEST_SIDE_METRES = 0.1
_MIN_LONGEST_SIDE_FRACTION = 0.25  # of the whole object's longest side


class SimulationSettings(NamedTuple):
    """The settings that all the scans of a dataset share.

    Attributes:
        seed: The dataset's random seed.
        spacing: The rough distance between vertices, in metres.
        unusual: Whether any furniture may stand anywhere.
        furniture: A file of further furniture from `pack_models`, or None.
        frames: The number of posed RGB-D frames of each scan. A scan with frames is not bent by
            drift, so that its mesh agrees with them.
    """

    seed: int = 0
    spacing: float = 0.025
    unusual: bool = False
    furniture: Path | None = None
    frames: int = 0


class SimulatedScan(NamedTuple):
    """An annotated scan of K objects. The middle of the first room's floor is at the origin.

    Attributes:
        room_kind: The kind of the first room, such as "bedroom".
        mesh: The scanned surface. Its `instance` indexes `labels`, and is -1 where nothing is
            annotated.
        labels: The K objects' class names, then those of the walls, floors and ceilings.
        facts: What is true of the K objects.
        captions: The sentences about the K objects.
        frames: Posed RGB-D frames in the mesh's coordinates, if the settings ask for any.
    """

    room_kind: str
    mesh: ScanMesh
    labels: list[str]
    facts: GroundTruthFacts
    captions: list[Caption]
    frames: PosedFrames | None = None


def scan_name(index: int) -> str:
    """Return a scan's name in ScanNet's style, such as "scene0007_00".

    Args:
        index: The scan's number in its dataset.
    """
    return f"scene{index:04d}_00"


def simulate_scan(settings: SimulationSettings, index: int) -> SimulatedScan:
    """Furnish, scan, annotate and describe rooms. The result depends on the arguments alone.

    Args:
        settings: The dataset's settings.
        index: The scan's number in its dataset.
    """
    rng = ScalarRNG.from_seeds(settings.seed, index)
    catalogue = AssetCatalogue(rng, unpack_models(settings.furniture))
    rooms = generate_rooms(rng, catalogue, settings.unusual)
    mesh = scan_rooms(rooms, settings.spacing, rng, drift=not settings.frames)
    items = [item for room in rooms for item in room.items]
    room_of_item = [room for room in rooms for _ in room.items]

    # Here `mesh.instance` indexes `items`. Each item's box is a centre and a size.
    boxes = group_boxes(mesh.xyz, mesh.instance.astype(np.int32), len(items))
    vertex_counts = np.bincount(mesh.instance, minlength=len(items))
    is_visible = _is_visible(items, boxes, vertex_counts, settings.spacing)
    object_indices = [
        k for k in np.flatnonzero(is_visible) if items[k].name not in NON_OBJECT_NAMES
    ]
    rng.shuffle(object_indices)
    structure_indices = [
        k for k in np.flatnonzero(vertex_counts) if items[k].name in STRUCTURE_NAMES
    ]
    annotated_indices = object_indices + structure_indices
    instance_of_item = np.full(len(items), -1, np.int32)
    instance_of_item[annotated_indices] = np.arange(len(annotated_indices))
    instance = instance_of_item.take(mesh.instance)

    objects = [items[k] for k in object_indices]
    object_rooms = [room_of_item[k] for k in object_indices]
    facts = GroundTruthFacts(objects, object_rooms, boxes[object_indices])
    colours = object_colours(mesh.rgb, instance, len(annotated_indices))
    name = scan_name(index)
    captions = []
    for row, item in enumerate(objects):
        sentences = describe_object(facts, row, colours[row], item.asset.adjective, rng)
        for number, text in enumerate(sentences):
            captions.append(Caption(name, row, "scanrefer", str(number), text, tokenize(text)))

    width, depth, _ = rooms[0].size
    floor_centre = np.array([width / 2, depth / 2, 0], np.float32)
    frames = None
    if settings.frames:
        centring = np.eye(4)
        centring[:3, 3] = -floor_centre
        frames = render_frames(rooms, settings.frames, rng.spawn_numpy()).transformed(centring)
    return SimulatedScan(
        room_kind=rooms[0].kind,
        mesh=mesh._replace(xyz=mesh.xyz - floor_centre, instance=instance),
        labels=facts.names + [items[k].name for k in structure_indices],
        facts=facts,
        captions=captions,
        frames=frames,
    )


def simulate_scene(settings: SimulationSettings, index: int, split: str = "test") -> Scene:
    """Simulate a scan as a scene, with the label set `indoor` and no normals.

    Args:
        settings: The dataset's settings.
        index: The scan's number in its dataset.
        split: The name of the split that the scene belongs to.
    """
    scan = simulate_scan(settings, index)
    label_set = LABEL_SETS["indoor"]
    label_ids = [label_set.labels.index(label) for label in scan.labels]
    label_of_instance = np.array([*label_ids, label_set.no_label])  # the last is for instance -1
    scene = make_scene(
        scan_name(index),
        scan.mesh.xyz,
        rgb=scan.mesh.rgb,
        semantic=label_of_instance[scan.mesh.instance],
        instance=scan.mesh.instance,
        label_set=label_set,
        split=split,
        aligned=True,
        strict=False,
    )
    return replace(scene, objects=replace(scene.objects, caption_table=tuple(scan.captions)))


def _is_visible(
    items: Sequence[PlacedAsset], boxes: np.ndarray, vertex_counts: np.ndarray, spacing: float
) -> np.ndarray:
    """Return an (items,) mask of the items of which enough was scanned to annotate them."""
    min_vertices = max(_MIN_AREA_SQUARE_METRES / spacing**2, _MIN_VERTICES)
    true_longest_side = np.ptp([item.bounds for item in items], axis=1).max(axis=1)
    min_side = np.maximum(_MIN_LONGEST_SIDE_METRES, _MIN_LONGEST_SIDE_FRACTION * true_longest_side)
    return (vertex_counts >= min_vertices) & (boxes[:, 3:].max(axis=1) > min_side)
