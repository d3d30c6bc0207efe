"""3RScan v2: a folder for each scan, and `3RScan.json`, which groups the scans into rooms.

A room has one reference scan, and rescans that were made after things had moved. A scan's
annotated mesh has labels and object ids, but its colours only show those ids. The true colours are
in the texture of its other mesh.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from pvcap.errors import reading
from pvcap.io import masks, point_labels
from pvcap.io.columns import checked_integers
from pvcap.io.datasets.ply_points import read_surface, scene_from_surface
from pvcap.io.datasets.reader import DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.wall_alignment import align_with_walls
from pvcap.io.scans.formats import read_scan_file
from pvcap.io.scans.surface import ScanSurface
from pvcap.labels import LabelSet
from pvcap.scene import Scene

ANNOTATED_MESH = "labels.instances.annotated.v2.ply"
"""The name of a scan's mesh with labels. The test split's rescans have none."""
TEXTURED_MESH = "mesh.refined.v2.obj"
"""The name of a scan's mesh with a texture."""

_TEXTURE_FILES = ("mesh.refined.mtl", "mesh.refined_0.png")
_OBJECT_LIST = "semseg.v2.json"
_ROOM_LIST = "3RScan.json"
_SPLIT_OF_TYPE = {"train": "train", "validation": "val", "test": "test"}
_MAX_VERTEX_GAP_METRES = 0.02  # the median between the two meshes, if they show the same scan
_NO_COLOUR_NOTE = f"there is no colour, for want of a matching {TEXTURED_MESH} and its texture"


class _Listing(NamedTuple):
    room: str  # the name of the reference scan
    split: str


class RScanReader(DatasetReader):
    """Finds the scans of 3RScan."""

    looks_for = f"<scan>/{ANNOTATED_MESH} (3RScan)"

    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List the scans in `folder`. One that is for training or validation must have labels."""
        meshes = [path for path in folder.files if path.name in (ANNOTATED_MESH, TEXTURED_MESH)]
        if not meshes:
            return []
        listing_by_scan: dict[str, _Listing] = {}
        for room_list in folder.find_files(_ROOM_LIST):
            listing_by_scan |= _read_room_list(room_list)

        scans = []
        for scan_folder in dict.fromkeys(path.parent for path in meshes):
            listing = listing_by_scan.get(scan_folder.name)
            requires_labels = listing is not None and listing.split != "test"
            labelled = requires_labels or (scan_folder / ANNOTATED_MESH).exists()
            scan = RScanScan(
                scan_folder.name,
                scan_folder / (ANNOTATED_MESH if labelled else TEXTURED_MESH),
                labelled,
                label_set="scanrefer18",
                split=listing.split if listing else None,
                room=listing.room if listing else None,
                missing_room_list=None if listing_by_scan else _ROOM_LIST,
            )
            scans.append(scan)
        return scans


def _read_room_list(path: Path) -> dict[str, _Listing]:
    listing_by_scan = {}
    with reading(path, "3RScan's list of rooms"):
        for room in orjson.loads(path.read_text("utf-8-sig")):
            if room["type"] not in _SPLIT_OF_TYPE:
                raise ValueError(f"the type {room['type']!r} is not train, validation or test")
            listing = _Listing(str(room["reference"]), _SPLIT_OF_TYPE[room["type"]])
            for scan in (room, *room["scans"]):  # a rescan's own name is its `reference` too
                listing_by_scan[scan["reference"]] = listing
    return listing_by_scan


class RScanScan(ScanFiles):
    """A scan of 3RScan. Its `path` is its annotated mesh, or without labels its textured one."""

    def inputs(self) -> ScanInputs:
        """Return both meshes, the texture and the list of objects."""
        names = (ANNOTATED_MESH, TEXTURED_MESH, *_TEXTURE_FILES, _OBJECT_LIST)
        return ScanInputs([self.path.with_name(name) for name in names])

    def accepts_class_list(self, path: Path) -> bool:
        """Return False for any `path`. A `classes.txt` here is 3DSSG's, and not of NYU40."""
        return False

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the aligned mesh and its objects. `label_set` must be one over NYU40's labels."""
        label_set.require_nyu40(self.path)
        if not self.labelled:
            return ScanContents(self._make_scene(read_scan_file(self.path, None), label_set))

        surface, properties = read_surface(self.path)
        num_points = len(surface.xyz)
        with reading(self.path, "3RScan's annotated mesh"):
            object_ids = checked_integers(self.path, properties["objectId"], num_points)
            semantic, num_invalid = point_labels.clean_labels(
                self.path, properties["NYU40"], num_points, label_set
            )
        if surface.rgb is None or _only_shows_ids(surface.rgb, object_ids):
            surface = surface._replace(rgb=self._read_texture_colours(surface.xyz))

        instance = np.where(object_ids > 0, object_ids, -1)  # the file has 0 for none
        scene = self._make_scene(surface, label_set)
        scene = masks.objects_from_instances(self.path, scene, semantic, instance)
        has_unlabelled = ((instance >= 0) & (semantic == label_set.no_label)).any()
        return ScanContents(
            self._with_raw_names(scene),
            assumption=Assumption.UNLABELLED_INSTANCES_DROPPED if has_unlabelled else None,
            num_invalid_labels=num_invalid,
            notes=[_NO_COLOUR_NOTE] if scene.rgb is None else [],
        )

    def _make_scene(self, surface: ScanSurface, label_set: LabelSet) -> Scene:
        scene = align_with_walls(scene_from_surface(self.name, surface, np.eye(4)))
        return replace(scene, label_set=label_set)

    def _read_texture_colours(self, xyz: np.ndarray) -> np.ndarray | None:
        """(N, 3) the colour of the textured mesh's nearest vertex, if it has one near."""
        from scipy.spatial import KDTree  # on use: it is slow to import

        path = self.path.with_name(TEXTURED_MESH)
        if not path.exists():
            return None
        textured = read_scan_file(path, None)  # which splits vertices at the texture's seams
        gaps, nearest = KDTree(textured.xyz).query(xyz)
        if textured.rgb is None or np.median(gaps) > _MAX_VERTEX_GAP_METRES:
            return None
        return textured.rgb[nearest]

    def _with_raw_names(self, scene: Scene) -> Scene:
        """Give the objects the annotators' names, such as `armchair`, in place of NYU40's."""
        path = self.path.with_name(_OBJECT_LIST)
        if not path.exists():
            return scene
        with reading(path, "3RScan's list of a scan's objects"):
            groups = orjson.loads(path.read_text("utf-8-sig"))["segGroups"]
            name_of_id = {int(group["objectId"]): str(group["label"]).strip() for group in groups}
        objects = scene.objects
        names = tuple(map(name_of_id.get, objects.ids.tolist(), objects.names))
        return replace(scene, objects=replace(objects, names=names))


def _only_shows_ids(rgb: np.ndarray, object_ids: np.ndarray) -> bool:
    """Whether each object is of one flat colour. Some people save true colours in the file."""
    _, first_points, object_of_point = np.unique(object_ids, return_index=True, return_inverse=True)
    has_object = object_ids > 0
    return bool((rgb == rgb[first_points[object_of_point]])[has_object].all())
