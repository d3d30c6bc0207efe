"""The step of a build that computes multiview features from each scan's posed RGB-D frames.

The projection is fitted once, on training scans, and kept in a receipt. A later build takes it from
there, so an interrupted build resumes, and adding scans changes no other scan's features.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.db.groups import Group, checksum
from pvcap.db.ingest import StoredScan
from pvcap.db.receipts import read_receipt, write_receipt
from pvcap.db.splits import point_signatures
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError, pluralise
from pvcap.io.datasets.multiview import MULTIVIEW_EXTRA
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs, WrappedScan
from pvcap.io.rgbd import open_frames
from pvcap.labels import LabelSet
from pvcap.runtime.progress import log, track
from pvcap.vision.features import find_photos, patch_moments, with_features
from pvcap.vision.projection import Moments, fit_projection
from pvcap.vision.recipe import FeatureRecipe, PinnedSettings

_MAX_FIT_SCANS = 32
_FIT_FRAMES_PER_SCAN = 4
_FIT_FRAMES_OF_FEW_SCANS = 24  # in all, so that even one scan gives many more patches than channels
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


class FittedRecipe(NamedTuple):
    """A recipe whose projection was fitted for this database."""

    recipe: FeatureRecipe
    """The recipe."""
    scans: list[str]
    """The `scan_key` of each scan that it was fitted on."""
    receipt: Group
    """The group that keeps both."""


def scan_key(scan: StoredScan) -> str:
    """Name a `scan`, with a signature of its points. Neither its labels nor its features count."""
    return f"{scan.name}:{point_signatures(scan.scenes)[0]}"


def fit_recipe(
    settings: PinnedSettings,
    training_scans: Sequence[StoredScan],
    photos: Mapping[str, Photos],
    storage: Storage,
) -> FittedRecipe:
    """Fit the projection, unless an earlier build's still serves.

    It does if all its scans are still for training, and are over half as many as would be used now.

    Args:
        settings: The image model.
        training_scans: The scans of the `train` split.
        photos: The frames of each, by its name.
        storage: The database, locked for writing.
    """
    receipt_name = checksum(settings.model_dump(exclude={"model", "revision"}))
    scan_by_key = {scan_key(scan): scan for scan in training_scans}
    keys = sorted(scan_by_key, key=checksum)[:_MAX_FIT_SCANS]
    earlier = read_receipt(storage, receipt_name)
    if earlier is not None:
        fitted_on = earlier.record["scans"]
        if scan_by_key.keys() >= set(fitted_on) and 2 * len(fitted_on) > len(keys):
            recipe = FeatureRecipe(settings=settings, projection=earlier.record["projection"])
            return FittedRecipe(recipe, fitted_on, earlier.group)
        log.warning("The training scans have changed, so every scan gets new features.")
    if not keys:
        raise PvcapError(
            "There are no training scans to fit the features' projection on. "
            "To compute the features that a model takes, pass --features-from and its checkpoint."
        )

    from pvcap.vision.patches import patch_encoder  # on use: it needs torch

    width = patch_encoder(settings).width
    if settings.channels > width:
        raise PvcapError(
            f"{settings.model}: gives {width} channels, so --feature-channels cannot be "
            f"{settings.channels}."
        )
    frames_per_scan = max(_FIT_FRAMES_PER_SCAN, _FIT_FRAMES_OF_FEW_SCANS // len(keys))
    moments = Moments(0, np.zeros(width), np.zeros((width, width)))
    fitted_on = []
    faults = []
    for key in track(keys, "Fitting the projection", len(keys)):
        scan = scan_by_key[key]
        try:
            frames = open_frames(photos[scan.name].path).transformed(scan.scenes.transform[0])
            moments += patch_moments(frames, settings, frames_per_scan)
            fitted_on.append(key)
        except PvcapError as error:  # computing its features will report it
            faults.append(str(error))
    if not fitted_on:
        raise PvcapError("\n".join(faults))
    log.info("Fitted the projection on %s.", pluralise(len(fitted_on), "training scan"))
    recipe = FeatureRecipe.of(settings, fit_projection(moments, settings.channels))
    record = {"scans": fitted_on, "projection": recipe.projection}
    return FittedRecipe(recipe, fitted_on, write_receipt(storage, receipt_name, record))
