"""Checks that a submission is for the scans, the frame and the corpus that it is scored on.

A frame here is a coordinate frame: `aligned`, the axis-aligned scan's, or `mesh`, its file's.
"""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from pvcap.db import Store
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.geometry import box_iou
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.grounding_protocols import GroundingProtocol
from pvcap.metrics.grounding_submissions import GroundingSubmission
from pvcap.metrics.splits import FRAMES, frame_to_scene_matrix
from pvcap.metrics.submission_reader import DenseSubmission, Submission

_MIN_PARALLEL_COSINE = 0.9999  # between an axis of a mesh and one of its aligned scan
_MAX_CORNER_OFFSET_METRES = 1e-3  # from a face of the enclosing box, in an axis-aligned box
_MIN_SHARE_OF_KNOWN_SENTENCES = 0.9  # below it, the answers are taken to be for another corpus

_FRAME_CHECK_SCANS = 20  # how many scans each frame is tried on
_FRAME_CHECK_IOU = 0.25  # a box finds an object if their IoU is above this
# Another frame is suggested if it finds this many times more objects, and this many on top.
_BETTER_FRAME_FACTOR = 3
_BETTER_FRAME_MARGIN = 3


def enclosing_boxes(corners: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Transform submitted boxes, and fit axis-aligned boxes round them.

    Args:
        corners: (K, 8, 3) corners, in any order.
        matrix: (4, 4) transform to apply first.

    Returns:
        (K, 6) centres and full sizes.
    """
    corners = corners @ matrix[:3, :3].T + matrix[:3, 3]
    low = corners.min(axis=1)
    high = corners.max(axis=1)
    return np.hstack([(low + high) / 2, high - low])


def lie_along_mesh_axes(
    submissions: Sequence[Submission], db: Store, truth: SplitGroundTruth
) -> bool:
    """Tell whether boxes in the mesh frame lie along the mesh's axes, not the aligned scan's.

    Such a box swells when it is rotated and boxed again, so that even a perfect one would miss.

    Args:
        submissions: Files whose boxes are in the mesh frame.
        db: The database, which knows each scan's alignment.
        truth: The scans that are scored.

    Raises:
        PvcapError: If the database does not know the meshes' frames.
    """
    if not any(len(file.corners_in(name)) for file in submissions for name in truth.scans):
        return False  # ids need no frame
    matrices = {name: frame_to_scene_matrix(db, name, "mesh") for name in truth.scans}
    if truth.aligned and all(np.array_equal(matrix, np.eye(4)) for matrix in matrices.values()):
        raise PvcapError(
            f"{db.path}: was built from aligned files, and does not know the meshes' frames. "
            "Build it from the raw scans."
        )
    rotated_scans = [name for name, matrix in matrices.items() if _tilts_an_axis(matrix)]
    corner_sets = [
        submission.corners_in(name) for submission in submissions for name in rotated_scans
    ]
    return any(map(len, corner_sets)) and all(map(_are_axis_aligned, corner_sets))


def _tilts_an_axis(matrix: np.ndarray) -> bool:
    """Whether a (4, 4) transform rotates by anything but quarter turns."""
    cosines_to_nearest_axis = np.abs(matrix[:3, :3]).max(axis=1)
    return bool(cosines_to_nearest_axis.min() < _MIN_PARALLEL_COSINE)


def _are_axis_aligned(corners: np.ndarray) -> bool:
    """Whether all (K, 8, 3) corners are those of boxes along the axes."""
    low = corners.min(axis=1, keepdims=True)
    high = corners.max(axis=1, keepdims=True)
    return bool((np.minimum(corners - low, high - corners) < _MAX_CORNER_OFFSET_METRES).all())


def check_scans(
    path: str | PathLike[str], submission: Submission, db: Store, truth: SplitGroundTruth
) -> list[str]:
    """Compare a submission's scans with those that are scored.

    Args:
        path: The submission's file, for messages.
        submission: Its contents.
        db: The database.
        truth: The scans that are scored.

    Returns:
        Notes on the scans that a dense submission omits, or has in excess.

    Raises:
        PvcapError: If the submission has scans, but none that is scored.
    """
    submitted = submission.scan_names
    if submitted and submitted.isdisjoint(truth.scans):
        example = min(submitted)
        whereabouts = "is not in it"
        if example in db:
            whereabouts = f"is in its {db.scene_table.split[db.row(example)]} split"
        raise PvcapError(
            f"{path}: has no scan of the {truth.split} split of {db.path}. {example} {whereabouts}."
        )
    if not isinstance(submission, DenseSubmission):
        return []  # grounding's notes count sentences instead

    notes = []
    omitted = [name for name in truth.scans if name not in submitted]
    if omitted:
        notes.append(
            f"Counted as missed, for want of predictions: "
            f"{pluralise(len(omitted), 'scan')} ({first_few(omitted, 3)}). "
            "--scans described leaves out those without sentences."
        )
    unscored = sorted(submitted - set(truth.scans))
    if unscored:
        notes.append(
            f"Not scored: the predictions for {pluralise(len(unscored), 'other scan')} "
            f"({first_few(unscored, 3)})."
        )
    return notes


def check_frame(
    submission: Submission, db: Store, truth: SplitGroundTruth, frame: str
) -> list[str]:
    """Try the boxes in every frame. In the wrong one they score near 0, and look like a bad model.

    Args:
        submission: The file's contents.
        db: The database, which knows each scan's alignment.
        truth: The scans that are scored. The first few are tried.
        frame: The frame that the boxes are taken to be in.

    Returns:
        A note if another frame fits far better.
    """
    num_recalled = dict.fromkeys(FRAMES, 0)
    scans = list(zip(truth.scans, truth.objects, strict=True))
    for name, objects in scans[:_FRAME_CHECK_SCANS]:
        corners = submission.corners_in(name)
        for trial_frame in FRAMES:
            boxes = enclosing_boxes(corners, frame_to_scene_matrix(db, name, trial_frame))
            is_recalled = (box_iou(boxes, objects.boxes) > _FRAME_CHECK_IOU).any(axis=0)
            num_recalled[trial_frame] += int(is_recalled.sum())
    best = max(FRAMES, key=num_recalled.__getitem__)
    if num_recalled[best] > _BETTER_FRAME_FACTOR * num_recalled[frame] + _BETTER_FRAME_MARGIN:
        return [f"These boxes fit the scans far better in the {best} frame. Pass --frame {best}."]
    return []


def check_corpus(
    path: str | PathLike[str],
    submission: GroundingSubmission,
    db: Store,
    truth: SplitGroundTruth,
    protocol: GroundingProtocol,
) -> None:
    """Check that a grounding submission answers the sentences of the corpus that is scored.

    Args:
        path: The submission's file, for messages.
        submission: Its contents.
        db: The database.
        truth: The scans and the corpus that are scored.
        protocol: The rules that give each sentence its key.

    Raises:
        PvcapError: If the database has other corpora, and many answers are to unknown sentences.
    """
    corpora = list(db.manifest.corpora)
    if len(corpora) <= 1:
        return
    scan_names = set(truth.scans)
    known_keys = {
        key for objects in truth.objects for key in protocol.sentences(objects, truth.corpus)
    }
    # A key starts with the name of its scan.
    is_known = [key in known_keys for key in submission.keys if key[0] in scan_names]
    if sum(is_known) < _MIN_SHARE_OF_KNOWN_SENTENCES * len(is_known):
        raise PvcapError(
            f"{path}: {is_known.count(False):,} of its answers are to no sentence of "
            f"{truth.corpus}. Is it for another --corpus? There are {first_few(corpora)}."
        )
