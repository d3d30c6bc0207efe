"""A model's predictions for a split, written in the benchmarks' formats."""

from pathlib import Path

import numpy as np

from pvcap.db import Store
from pvcap.errors import pluralise
from pvcap.geometry import box_corners
from pvcap.metrics import submission_writer
from pvcap.metrics.grounding import referred_objects
from pvcap.metrics.grounding_protocols import GroundingProtocol
from pvcap.metrics.splits import frame_to_scene_matrix
from pvcap.runtime.progress import log
from pvcap.train.predictions import ScanPredictions, grounding_answers


def write_dense_submission(
    path: Path, db: Store, by_scan: dict[int, ScanPredictions], frame: str
) -> None:
    """Write boxes and captions in Scan2Cap's format.

    Args:
        path: A `.json` or `.zip`.
        db: The database.
        by_scan: The predictions, by the scans' rows in it.
        frame: The boxes' frame: `aligned` or `mesh`.
    """
    records = {
        db.scene_table.name[row]: submission_writer.dense_records(
            scan.predictions, _scene_to_frame(db, row, frame)
        )
        for row, scan in by_scan.items()
    }
    submission_writer.write_submission(path, records)
    _log_written(path, len(by_scan), frame)


def write_grounding_submission(
    path: Path,
    db: Store,
    by_scan: dict[int, ScanPredictions],
    frame: str,
    corpus: str | None,
    protocol: GroundingProtocol,
) -> None:
    """Write the answer to each sentence, in a grounding benchmark's format.

    Args:
        path: A `.json` or `.zip`.
        db: The database.
        by_scan: The predictions, by the scans' rows in it.
        frame: The boxes' frame: `aligned` or `mesh`.
        corpus: Whose sentences they are.
        protocol: The benchmark.
    """
    records = []
    others_class = len(db.label_set.classes) - 1  # the catch-all class comes last
    for row, scan in by_scan.items():
        to_frame = _scene_to_frame(db, row, frame)
        objects = db.objects(row)
        referred = referred_objects(objects, corpus, db.label_set.classes)
        for key, answer in grounding_answers(scan, objects, protocol).items():
            if isinstance(answer, int):
                records.append(submission_writer.referit3d_record(key, answer))
            elif protocol.takes_several_boxes:
                corners = box_corners(answer, to_frame)
                records.append(submission_writer.multi3drefer_record(key, corners))
            else:
                _, object_id, _ = key
                _, class_id, is_multiple = referred[object_id]
                [corners] = box_corners(answer[None], to_frame)
                is_others = class_id == others_class
                records.append(
                    submission_writer.grounding_record(key, corners, is_multiple, is_others)
                )
    submission_writer.write_submission(path, records)
    _log_written(path, len(by_scan), frame)


def _scene_to_frame(db: Store, row: int, frame: str) -> np.ndarray:
    return np.linalg.inv(frame_to_scene_matrix(db, db.scene_table.name[row], frame))


def _log_written(path: Path, num_scans: int, frame: str) -> None:
    log.info("Wrote %s, for %s in the %s frame.", path, pluralise(num_scans, "scan"), frame)
