"""Finding each scan's posed RGB-D frames, and reading a scan with the features that they give."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pvcap.db.groups import checksum
from pvcap.errors import PvcapError
from pvcap.io.datasets.multiview import MULTIVIEW_EXTRA
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs, WrappedScan
from pvcap.io.rgbd import open_frames
from pvcap.labels import LabelSet
from pvcap.vision.features import find_photos, with_features
from pvcap.vision.recipe import FeatureRecipe

_MIN_SEEN_SHARE = 0.5  # of a scan's points, below which the build says so
_FRAME_SUFFIXES = {".jpeg", ".jpg", ".json", ".npy", ".pgm", ".png", ".sens", ".txt"}


class Photos(NamedTuple):
    """Where a scan's frames are."""

    path: Path
    """Their folder or file."""
    stamp: str
    """A checksum of their files' names, sizes and times. Their contents would take too long."""


@dataclass(frozen=True, kw_only=True)
class PhotographedScan(WrappedScan):
    """A scan in any layout, with features of its photos as the extra `multiview`.

    Attributes:
        photos: Its frames.
        recipe: How the features are computed.
    """

    photos: Photos
    recipe: FeatureRecipe

    def inputs(self) -> ScanInputs:
        """Return the wrapped scan's inputs, and checksums of the frames and of the recipe."""
        files, settings = self.inner.inputs()
        thinning = self.inner.thinning
        return ScanInputs(files, [settings, thinning, self.photos.stamp, self.recipe.fingerprint])

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the wrapped scan with `label_set`, thin it, and add its features."""
        contents = self.inner.read(label_set)
        thinning = self.inner.thinning
        scene = thinning.apply(contents.scene) if thinning else contents.scene
        scene = with_features(scene, open_frames(self.photos.path), self.recipe)
        notes = list(contents.notes)
        if scene.extras[MULTIVIEW_EXTRA].any(axis=1).mean() < _MIN_SEEN_SHARE:
            notes.append("most points are in no chosen frame, and so have zeros for features")
        return replace(contents, scene=scene, notes=notes)


def attach_photos(scan: ScanFiles, photos: Photos, recipe: FeatureRecipe) -> ScanFiles:
    """Make a `scan` compute features from its `photos`, by a `recipe`, once it is thinned."""
    return replace(PhotographedScan.wrap(scan, photos=photos, recipe=recipe), thinning=None)


def folders_by_name(root: Path) -> Mapping[str, list[Path]]:
    """Index the folders one and two levels under `root`, such as `frames/scene0000_00`."""
    folders = defaultdict(list)
    for path in (*sorted(root.absolute().glob("*/")), *sorted(root.absolute().glob("*/*/"))):
        folders[path.name].append(path)
    return folders


def locate_photos(scan_path: Path, other_places: Sequence[Path]) -> Photos | PvcapError:
    """Find the frames of the scan at `scan_path`, by it or in `other_places`, or say why not."""
    try:
        path = find_photos(scan_path, other_places).path
    except PvcapError as error:
        return PvcapError(str(error))
    folder = path.parent if path.suffix == ".json" else path
    files = [path]
    if folder.is_dir():
        files = [*folder.glob("*"), *folder.glob("*/*")]
    statuses = {
        file.relative_to(folder).as_posix(): file.stat()
        for file in files
        if file.suffix.lower() in _FRAME_SUFFIXES and file.parent.suffix != ".zarr"
    }
    stamps = {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}
    return Photos(path, checksum(stamps))
