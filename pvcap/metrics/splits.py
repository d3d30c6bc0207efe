"""A database's split as the truth, and the frame that submitted boxes are in."""

from collections.abc import Sequence

import numpy as np

from pvcap.db import Store
from pvcap.errors import PvcapError
from pvcap.geometry import bounds
from pvcap.io.captions import scanrefer
from pvcap.io.datasets.reader import SCANNET_NAME
from pvcap.metrics.scores import Truth
from pvcap.scene import Objects

FRAMES = ("aligned", "mesh")

_OFFICIAL_SCANS = {("val", False): 312, ("val", True): 141}  # ScanNet's, and ScanRefer's of those


def choose_corpus(db: Store, name: str | None) -> str | None:
    """The one corpus to train on or score against. None if the database has no captions."""
    corpora = db.manifest.corpora
    if name is None and scanrefer.CORPUS in corpora:
        return scanrefer.CORPUS
    if name is None and len(corpora) > 1:
        raise PvcapError(f"{db.path}: has {' and '.join(corpora)}. Choose one with --corpus.")
    if name is None:
        return min(corpora, default=None)
    if name.lower() not in corpora:
        has = f"It has {', '.join(corpora)}." if corpora else "It has no captions."
        raise PvcapError(f"{db.path}: has no corpus '{name}'. {has}")
    return name.lower()


def labelled_scans(db: Store, split: str) -> list[int]:
    db.require_database()
    return [row for row in db.split(split) if db.scene_table.labelled[row]]


def described_scans(db: Store, rows: Sequence[int], corpus: str | None) -> list[int]:
    return [row for row in rows if any(c.corpus == corpus for c in db.objects(row).caption_table)]


def truth_of(db: Store, rows: Sequence[int], split: str, corpus: str | None) -> Truth:
    """Its corpus is None if these scans have no sentence of `corpus`."""
    if not rows:
        raise PvcapError(f"{db.path}: has no labelled scans to score in its {split} split")
    objects = [db.objects(row) for row in rows]
    if not any(caption.corpus == corpus for own in objects for caption in own.caption_table):
        corpus = None
    names, aligned = db.scene_table.name[rows].tolist(), bool(db.scene_table.aligned[rows].all())
    is_scannet = not db.is_generated and all(map(SCANNET_NAME.fullmatch, names))
    official = _OFFICIAL_SCANS.get((split, corpus is not None)) if is_scannet else None
    labels = db.label_set
    return Truth(names, objects, labels.classes, corpus, split, aligned, labels.name, official)


def in_mesh_frame(db: Store, truth: Truth) -> Truth:
    """With each object's box drawn afresh round its points, along the axes of its scan's file."""
    objects = []
    for name, own in zip(truth.scans, truth.objects, strict=True):
        scene = db[name]
        back, boxes = np.linalg.inv(scene.transform), np.zeros_like(own.boxes)
        xyz = (scene.xyz @ back[:3, :3].T + back[:3, 3]).astype(np.float32)
        for row, id_ in enumerate(own.ids):
            if len(points := xyz[scene.instance == id_]):
                boxes[row] = bounds(points)
        objects.append(Objects(own.ids, boxes, own.classes, (), (), own.caption_table))
    return truth._replace(objects=objects, aligned=False)


def choose_frame(frame: str | None, split: str) -> str:
    """The benchmarks keep their test scans' alignment to themselves."""
    if frame not in (None, *FRAMES):
        raise PvcapError(f"There is no frame '{frame}'. Choose from {', '.join(FRAMES)}.")
    return frame or ("mesh" if split == "test" else "aligned")


def into_scene(db: Store, name: str, frame: str) -> np.ndarray:
    """The 4×4 matrix from a submission's `frame` to the scan's own."""
    return db.scene_table.transform[db.row(name)] if frame == "mesh" else np.eye(4)
