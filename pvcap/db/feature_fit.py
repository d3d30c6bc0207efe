"""Fitting the projection of a database's multiview features, on its training scans.

The result is kept in a receipt. So an interrupted build resumes with the same projection, and
adding a scan changes no other scan's features.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pvcap.db.groups import Group, checksum
from pvcap.db.ingest import StoredScan
from pvcap.db.photographed_scans import Photos
from pvcap.db.receipts import read_receipt, write_receipt
from pvcap.db.splits import point_signatures
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError, pluralise
from pvcap.io.rgbd import open_frames
from pvcap.runtime.progress import log, track
from pvcap.vision.features import patch_moments
from pvcap.vision.projection import Moments, fit_projection
from pvcap.vision.recipe import FeatureRecipe, PinnedSettings

_MAX_SCANS = 32
_MIN_FRAMES_PER_SCAN = 4
_MIN_FRAMES = 24  # in all, so that even one scan gives many more patches than channels
_RECEIPT_NAMES = 16  # a new fit takes a free one, since the store's manifest may list the old fit


class Fit(NamedTuple):
    """A recipe whose projection was fitted for this database."""

    recipe: FeatureRecipe
    """The recipe."""
    scans: dict[str, str]
    """The scans that it was fitted on: from each one's name to the signature of its points."""
    receipt: Group
    """The group that keeps both."""

    def has_seen_held_out(self, splits: Mapping[str, str]) -> bool:
        """Whether it was fitted on a scan that is not for training, by the scans' `splits`."""
        return any(splits.get(name, "train") != "train" for name in self.scans)


def fit_recipe(
    settings: PinnedSettings,
    scans: Sequence[StoredScan],
    splits: Mapping[str, str],
    photos: Mapping[str, Photos],
    storage: Storage,
) -> Fit:
    """Fit the projection, unless an earlier build's still serves.

    It serves if none of its scans is held out now, and if those of them that are still here are at
    least half as many as a new fit would use.

    Args:
        settings: The image model.
        scans: The database's scans.
        splits: The split of each, by its name.
        photos: The frames of each training scan, by its name.
        storage: The database, locked for writing.
    """
    training = {scan.name: scan for scan in scans if splits[scan.name] == "train"}
    if not training:
        raise PvcapError(
            "There are no training scans to fit the features' projection on. "
            "To compute the features that a model takes, pass --features-from and its checkpoint."
        )
    signatures = {name: point_signatures(scan.scenes)[0] for name, scan in training.items()}
    chosen = sorted(training, key=checksum)[:_MAX_SCANS]

    content = settings.model_dump(exclude={"model", "revision"})
    names = [checksum([content, number]) for number in range(_RECEIPT_NAMES)]
    receipts = {name: read_receipt(storage, name) for name in names}
    for record, group in filter(None, receipts.values()):
        recipe = FeatureRecipe(settings=settings, projection=record["projection"])
        earlier = Fit(recipe, record["scans"], group)
        num_remaining = len(earlier.scans.items() & signatures.items())
        if not earlier.has_seen_held_out(splits) and 2 * num_remaining >= len(chosen):
            return earlier
    if any(receipts.values()):
        log.warning("The training scans have changed, so every scan gets new features.")

    moments, fitted_on = _sample_patches(settings, [training[name] for name in chosen], photos)
    log.info("Fitted the projection on %s.", pluralise(len(fitted_on), "training scan"))
    recipe = FeatureRecipe.of(settings, fit_projection(moments, settings.channels))
    fitted_scans = {name: signatures[name] for name in fitted_on}
    free_name = next((name for name in names if receipts[name] is None), names[-1])
    record = {"scans": fitted_scans, "projection": recipe.projection}
    return Fit(recipe, fitted_scans, write_receipt(storage, free_name, record))


def _sample_patches(
    settings: PinnedSettings, scans: Sequence[StoredScan], photos: Mapping[str, Photos]
) -> tuple[Moments, list[str]]:
    """The moments of a few photos of each scan, and the names of the scans that could be read."""
    from pvcap.vision.patches import patch_encoder  # on use: it needs torch

    width = patch_encoder(settings).width
    if settings.channels > width:
        raise PvcapError(
            f"{settings.model}: gives {width} channels, so --feature-channels cannot be "
            f"{settings.channels}."
        )
    frames_per_scan = max(_MIN_FRAMES_PER_SCAN, _MIN_FRAMES // len(scans))
    moments = Moments(0, np.zeros(width), np.zeros((width, width)))
    names = []
    faults = []
    for scan in track(scans, "Fitting the projection", len(scans)):
        try:
            frames = open_frames(photos[scan.name].path).transformed(scan.scenes.transform[0])
            moments += patch_moments(frames, settings, frames_per_scan)
            names.append(scan.name)
        except PvcapError as error:  # it is reported, or left out, when its features are computed
            faults.append(str(error))
    if not names:
        raise PvcapError("\n".join(faults))
    return moments, names
