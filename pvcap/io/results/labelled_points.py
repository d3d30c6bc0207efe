"""Results as a PLY file of the scan's own points, each with a label and an instance id."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pvcap.geometry import transform_points
from pvcap.geometry.shell import OTHER
from pvcap.inventory import Inventory
from pvcap.io.datasets import prelabel_files
from pvcap.io.datasets.classes import extend_class_list
from pvcap.io.ply import ply_bytes
from pvcap.io.scans.reader import ScanFile
from pvcap.io.scans.surface import ScanSurface
from pvcap.labels import LabelSet
from pvcap.runtime.files import write_atomically

_SHELL_NAMES = ("floor", "wall", "ceiling")  # in the order of their codes


def write_labelled_points(
    path: Path,
    scan: ScanFile,
    inventory: Inventory,
    label_set: LabelSet,
    only_ids: Sequence[int] | None = None,
) -> None:
    """Write a scan's labelled points, and beside them the labels' names and the scan's frame.

    Args:
        path: The PLY file.
        scan: The scan, with its `source`.
        inventory: What was found in it.
        label_set: The model's. Its numbers are used, unless the folder has a list of classes.
        only_ids: The only objects to label. By default all, and the floors, walls and ceilings.
    """
    assert scan.source is not None
    names = [*_SHELL_NAMES, *(item.name for item in inventory.objects)]
    listed, labels = extend_class_list(path.parent, label_set, names)

    # A point's part is its code in the shell, or else its object's id after those.
    label_of_part = np.insert(labels, OTHER, listed.no_label).astype(np.int32)
    part = np.where(inventory.instance >= 0, inventory.instance + 1 + OTHER, inventory.shell)
    if only_ids is not None:
        part = np.where(np.isin(part - OTHER, only_ids), part, OTHER)
    part = _onto_file_vertices(scan, part)

    surface = scan.source.surface
    columns = _vertex_columns(surface)
    columns["label"] = label_of_part[part]
    columns["instance"] = np.where(part > OTHER, part - OTHER, -1).astype(np.int32)
    # Unasked, CloudCompare loads only properties that are named so. In an element of their own,
    # the copies are out of other programs' way.
    copies = {f"scalar_{name}": columns[name] for name in ("label", "instance")}
    content = ply_bytes(
        columns,
        prelabel_files.UNSIGNED_COMMENT,
        faces=surface.faces,
        elements={"cloudcompare": copies},
    )
    write_atomically(path, prelabel_files.sign(content))
    if only_ids is None:
        prelabel_files.write_frame(path, scan.scene)


def _vertex_columns(surface: ScanSurface) -> dict[str, np.ndarray]:
    columns = dict(zip("xyz", surface.xyz.T, strict=True))
    if surface.normal is not None:
        columns.update(zip(("nx", "ny", "nz"), surface.normal.astype(np.float32).T, strict=True))
    if surface.rgb is not None:
        columns.update(zip(("red", "green", "blue"), surface.rgb.T, strict=True))
    return columns


def _onto_file_vertices(scan: ScanFile, part: np.ndarray) -> np.ndarray:
    """From the (N,) part of each of the scene's points, that of each of the file's vertices."""
    assert scan.source is not None
    surface, rows, is_sampled = scan.source
    part_of_vertex = np.full(len(surface.xyz), OTHER)
    if not is_sampled:
        part_of_vertex[rows] = part
        return part_of_vertex

    from scipy.spatial import KDTree  # on use: it is slow to import

    # The points on a vertex's faces vote. A vertex without any goes by the nearest point.
    num_parts = int(part.max()) + 1
    ballots, votes = np.unique(rows.astype(np.int64) * num_parts + part, return_counts=True)
    vertices, parts = np.divmod(ballots[np.argsort(-votes, kind="stable")], num_parts)
    vertices, winners = np.unique(vertices, return_index=True)
    part_of_vertex[vertices] = parts[winners]
    needs_part = np.isfinite(surface.xyz).all(axis=1)
    needs_part[vertices] = False
    xyz = transform_points(surface.xyz[needs_part], scan.scene.transform)
    _, nearest = KDTree(scan.scene.xyz).query(xyz)
    part_of_vertex[needs_part] = part[nearest]
    return part_of_vertex
