"""What lets a pre-labelled PLY file survive an editor, which may drop its header's comments.

A pre-label is a model's label, for a person to correct. Beside each such file lies its frame file,
which says how the scan was stood upright.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from pvcap.errors import PvcapError, reading
from pvcap.geometry import transform_points
from pvcap.geometry.storeys import find_storeys
from pvcap.runtime.files import digest, write_atomically
from pvcap.scene import Scene

FRAME_SUFFIX = ".frame.json"
"""Takes the place of `.ply` in the name of a frame file."""

_SIGNATURE_START = "Labelled by pvcap, with the checksum "
_CHECKSUM_DIGITS = 16
UNSIGNED_COMMENT = _SIGNATURE_START + "0" * _CHECKSUM_DIGITS
"""The comment that `sign` completes."""

_HEADER_BYTES = 512  # in which the comment is looked for
_MAX_SAMPLE_POINTS = 20_000
_BOUNDS_PERCENTILES = (2, 98)
_BOUNDS_MARGIN_METRES = 0.3
_MIN_EXTENT_SHARE = 0.2  # that a cropped scan keeps. With less, its units were changed.


def sign(content: bytes) -> bytes:
    """Fill in the `UNSIGNED_COMMENT` of a PLY file's `content` with the checksum of the rest."""
    start = content.index(_SIGNATURE_START.encode()) + len(_SIGNATURE_START)
    rest = memoryview(content)[start + _CHECKSUM_DIGITS :]
    _, checksum = digest(rest)
    return b"".join([content[:start], checksum.encode(), rest])


def is_unedited(path: Path) -> bool:
    """Return whether the PLY file at `path` is exactly as `sign` left it."""
    with path.open("rb") as file:
        _, signature_start, after = file.read(_HEADER_BYTES).partition(_SIGNATURE_START.encode())
        if not signature_start:
            return False
        _, checksum = digest(after[_CHECKSUM_DIGITS:] + file.read())
    return checksum.encode() == after[:_CHECKSUM_DIGITS]


class SavedFrame(NamedTuple):
    """How a scan was read when it was pre-labelled."""

    transform: np.ndarray
    """(4, 4) from the file's frame to the scene's."""
    bounds: np.ndarray
    """(2, 3) the low and the high corner of most of its points, in the scene's frame."""
    storey_cuts: np.ndarray
    """(S - 1,) the heights in the scene's frame at which one storey ends and the next begins."""

    def fits(self, xyz: np.ndarray) -> bool:
        """Return whether a file's (N, 3) `xyz` have not been moved, turned or scaled since."""
        low, high = _robust_bounds(transform_points(np.ascontiguousarray(xyz), self.transform))
        saved_low, saved_high = self.bounds
        overshoot = max((saved_low - low).max(), (high - saved_high).max())
        extent_share = (high - low).max() / (saved_high - saved_low).max()
        return overshoot < _BOUNDS_MARGIN_METRES and extent_share > _MIN_EXTENT_SHARE


def frame_path(ply_path: Path) -> Path:
    """Return the frame file that belongs to the PLY file at `ply_path`."""
    return ply_path.with_suffix(FRAME_SUFFIX)


def write_frame(ply_path: Path, scene: Scene) -> None:
    """Write the frame file of the PLY file at `ply_path`, which was read as `scene`."""
    frame = SavedFrame(scene.transform, _robust_bounds(scene.xyz), find_storeys(scene.xyz).cuts)
    content = {name: array.tolist() for name, array in frame._asdict().items()}
    write_atomically(frame_path(ply_path), orjson.dumps(content) + b"\n")


def read_frame(ply_path: Path) -> SavedFrame | None:
    """Read the frame file of the PLY file at `ply_path`, or return None if it has none.

    Raises:
        PvcapError: If it is damaged.
    """
    path = frame_path(ply_path)
    if not path.exists():
        return None
    try:
        with reading(path, "a frame file"):
            content = orjson.loads(path.read_text("utf-8-sig"))
            transform, bounds, cuts = (np.array(content[key], float) for key in SavedFrame._fields)
            return SavedFrame(transform.reshape(4, 4), bounds.reshape(2, 3), cuts.ravel())
    except PvcapError as error:
        raise PvcapError(f"{error}. Delete it, and the frame will be worked out.") from error


def _robust_bounds(xyz: np.ndarray) -> np.ndarray:
    return np.percentile(xyz[:: 1 + len(xyz) // _MAX_SAMPLE_POINTS], _BOUNDS_PERCENTILES, axis=0)
