"""A database's split as ground truth, and the coordinate frame that submitted boxes are in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pvcap.db import Store
from pvcap.errors import PvcapError
from pvcap.geometry import bounding_box
from pvcap.io.captions import scanrefer
from pvcap.io.datasets.scan_names import SCANNET_NAME
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.records import has_sentences

FRAMES = ("aligned", "mesh")
"""The frames that a submission may use: the axis-aligned scan's, or that of the scan's file."""

_NUM_SCANNET_VAL_SCANS = 312
_NUM_SCANREFER_VAL_SCANS = 141  # those of ScanNet's that ScanRefer describes
_MAX_COLOUR_POINTS = 1000  # an object's mean colour is taken from at most this many of its points


def choose_corpus(db: Store, name: str | None, preferred: Sequence[str] = ()) -> str | None:
    """Choose the one corpus to train on or to score against.

    Args:
        db: The database.
        name: The user's choice. By default ScanRefer, or else the database's only corpus.
        preferred: Corpora that come before that default, such as a grounding protocol's `corpora`.

    Returns:
        The corpus's name in lower case, or None if the database has no captions.

    Raises:
        PvcapError: If the database lacks that corpus, or has several and none is the default.
    """
    corpora = db.manifest.corpora
    if name is None:
        corpora = {key: corpora[key] for key in preferred if key in corpora} or corpora
        if scanrefer.CORPUS in corpora:
            return scanrefer.CORPUS
        if len(corpora) > 1:
            raise PvcapError(f"{db.path}: has {' and '.join(corpora)}. Choose one with --corpus.")
        return min(corpora, default=None)
    if name.lower() not in corpora:
        available = f"It has {', '.join(corpora)}." if corpora else "It has no captions."
        raise PvcapError(f"{db.path}: has no corpus '{name}'. {available}")
    return name.lower()


def labelled_scans(db: Store, split: str) -> list[int]:
    """List the rows of the scans in `db` that belong to `split` and have object labels."""
    db.require_database()
    return [row for row in db.split(split) if db.scene_table.labelled[row]]


def described_scans(db: Store, rows: Sequence[int], corpus: str | None) -> list[int]:
    """Keep the `rows` of `db` whose scans have a sentence in `corpus`."""
    return [row for row in rows if has_sentences(db.objects(row), corpus)]


def load_ground_truth(
    db: Store, rows: Sequence[int], split: str, corpus: str | None, *, colours: bool = True
) -> SplitGroundTruth:
    """Read the objects and sentences of some scans.

    Args:
        db: The database.
        rows: The scans' rows in it.
        split: The name of the split that they are from.
        corpus: The corpus to score against. The result has None if the scans have no sentence in
            that corpus.
        colours: Whether to measure the objects' mean colours, where there are points. Only the
            check of captions' truth uses them.

    Raises:
        PvcapError: If `rows` is empty.
    """
    if not rows:
        raise PvcapError(f"{db.path}: has no labelled scans to score in its {split} split")
    scene_objects = [db.objects(row) for row in rows]
    if not any(has_sentences(objects, corpus) for objects in scene_objects):
        corpus = None
    names = db.scene_table.name[rows].tolist()

    is_scannet = not db.is_generated and all(map(SCANNET_NAME.fullmatch, names))
    official_scans = None
    if is_scannet and split == "val":
        official_scans = _NUM_SCANNET_VAL_SCANS if corpus is None else _NUM_SCANREFER_VAL_SCANS
    object_names = {name for objects in scene_objects for name in objects.names}
    return SplitGroundTruth(
        scans=names,
        objects=scene_objects,
        classes=db.label_set.classes,
        corpus=corpus,
        split=split,
        aligned=bool(db.scene_table.aligned[rows].all()),
        label_set=db.label_set.name,
        official_scans=official_scans,
        colours=_mean_colours(db, rows) if colours and corpus else (),
        has_raw_names=not object_names.issubset(db.label_set.labels),
    )


def _mean_colours(db: Store, rows: Sequence[int]) -> list[np.ndarray]:
    """For each scan, its objects' (K, 3) mean RGB, or NaN. Empty if no scan has colours."""
    table = db.object_table
    colours = []
    for row in rows:
        object_rows = range(db.first_object[row], db.first_object[row + 1])
        means = np.full((len(object_rows), 3), np.nan)
        # A part is a set of array files that holds the points of several scans, end to end.
        part = int(db.scene_table.part[row])
        if "rgb" in db.manifest.parts[part].arrays and db.scene_table.points[row]:
            rgb = db.cache.array(part, "rgb")
            for mean, object_row in zip(means, object_rows, strict=True):
                start = table.first_point[object_row]
                num_points = table.points[object_row]
                if num_points:
                    stride = 1 + num_points // _MAX_COLOUR_POINTS
                    mean[:] = rgb[start : start + num_points : stride].mean(axis=0)
            db.cache.release_pages()
        colours.append(means)
    return [] if all(np.isnan(means).all() for means in colours) else colours


def refit_in_mesh_frame(db: Store, truth: SplitGroundTruth) -> SplitGroundTruth:
    """Fit each object's box afresh to its points, along the axes of its scan's file.

    Args:
        db: The database, which must have the scans' points.
        truth: Ground truth from that database.

    Returns:
        The same objects with boxes in the mesh frame, marked as unaligned.
    """
    refitted = []
    for name, objects in zip(truth.scans, truth.objects, strict=True):
        scene = db[name]
        scene_to_mesh = np.linalg.inv(scene.transform)
        xyz = (scene.xyz @ scene_to_mesh[:3, :3].T + scene_to_mesh[:3, 3]).astype(np.float32)
        boxes = np.zeros_like(objects.boxes)
        for row, object_id in enumerate(objects.ids):
            object_points = xyz[scene.instance == object_id]
            if len(object_points):
                boxes[row] = bounding_box(object_points)
        refitted.append(replace(objects, boxes=boxes))
    return truth._replace(objects=refitted, aligned=False)


def choose_frame(frame: str | None, split: str) -> str:
    """Choose the frame of a submission's boxes.

    Args:
        frame: The user's choice, one of `FRAMES`, or None for the split's default.
        split: The split's name. The default is `aligned`, but for `test` it is `mesh`, since the
            benchmarks do not publish their test scans' alignment.

    Raises:
        PvcapError: If there is no such frame.
    """
    if frame is None:
        return "mesh" if split == "test" else "aligned"
    if frame not in FRAMES:
        raise PvcapError(f"There is no frame '{frame}'. Choose from {', '.join(FRAMES)}.")
    return frame


def frame_to_scene_matrix(db: Store, scan_name: str, frame: str) -> np.ndarray:
    """Get the (4, 4) matrix from a submission's frame to that of the stored scan.

    Args:
        db: The database.
        scan_name: A scan in it.
        frame: The submission's frame, one of `FRAMES`.
    """
    return db.scene_table.transform[db.row(scan_name)] if frame == "mesh" else np.eye(4)
