"""The steps of a build that computes multiview features.

The projection may be fitted only on training scans, and the splits depend on the scans' points. So
the scans are first stored without features, which is quick, and then again with them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pvcap.db.database_manifest import decide_splits, make_database_manifest
from pvcap.db.feature_fit import fit_recipe
from pvcap.db.ingest import StoredScan, ingest_scans
from pvcap.db.manifest import Manifest
from pvcap.db.photographed_scans import Photos, attach_photos, folders_by_name, locate_photos
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.datasets.folder import DatasetIndex
from pvcap.runtime.parallel import run_tasks
from pvcap.vision.recipe import FeatureRecipe, PinnedSettings

_SCANS_PER_WORKER = 16  # the fewest whose frames repay starting a process
_MAX_FAULTS_LISTED = 5


def find_dataset_photos(
    root: Path, index: DatasetIndex, skip_bad: bool, workers: int | None
) -> tuple[DatasetIndex, dict[str, Photos]]:
    """Find the frames of every scan. A scan without labels may go without.

    Args:
        root: The dataset's folder.
        index: Its scans.
        skip_bad: Whether to leave out the labelled scans that have no usable frames.
        workers: The number of processes, or None to choose.

    Returns:
        The index of the scans that stay, and their frames by the scans' names.

    Raises:
        PvcapError: If a labelled scan has no frames and not `skip_bad`, or if no scan has any.
    """
    folders = folders_by_name(root)
    tasks = [(scan.path, folders.get(scan.name, [])) for scan in index.scans]
    results = run_tasks(locate_photos, tasks, "Finding photos", workers, _SCANS_PER_WORKER)
    found = {scan.name: result for result, scan in zip(results, index.scans, strict=True)}
    photos = {name: result for name, result in found.items() if isinstance(result, Photos)}
    lacking = [scan for scan in index.scans if scan.name not in photos]
    faults = [str(found[scan.name]) for scan in lacking if scan.labelled or not photos]
    if faults and not (skip_bad and photos):
        summary = f"Without usable photos: {pluralise(len(faults), 'scan')}."
        remedy = " To build without those, pass --skip-bad." if photos else ""
        raise PvcapError("\n".join([*faults[:_MAX_FAULTS_LISTED], summary + remedy]))

    notes = [f"Left out {fault}" for fault in faults]
    if featureless := [scan.name for scan in lacking if not scan.labelled]:
        notes.append(f"Without usable photos, and so without features: {first_few(featureless)}.")
    scans = [scan for scan in index.scans if scan.name in photos or not scan.labelled]
    return replace(index, scans=scans, notes=index.notes + notes), photos


def store_with_features(
    storage: Storage,
    index: DatasetIndex,
    photos: Mapping[str, Photos],
    features: PinnedSettings | FeatureRecipe,
    *,
    hold_out: float,
    skip_bad: bool,
    workers: int | None,
    ray: str | None,
) -> Manifest:
    """Store a folder's scans with their features, and return the manifest to commit.

    Args:
        storage: The database, locked for writing.
        index: The scans.
        photos: Their frames.
        features: A finished recipe, or the settings for which to fit one.
        hold_out: As in `build_database`, and so are the rest.
        skip_bad: Whether to finish without the scans that cannot be read.
        workers: The number of processes. By default one computes the features, on all its cores.
        ray: The address of a Ray cluster to run on.
    """
    feature_workers = workers if ray else workers or 1

    def store(index: DatasetIndex, recipe: FeatureRecipe) -> tuple[DatasetIndex, list[StoredScan]]:
        scans = [
            attach_photos(scan, photos[scan.name], recipe) if scan.name in photos else scan
            for scan in index.scans
        ]
        with_photos = replace(index, scans=scans)
        title = "Computing features"
        noted, stored = ingest_scans(with_photos, storage, skip_bad, feature_workers, ray, title)
        return _only(replace(index, notes=noted.notes), stored), stored

    if isinstance(features, FeatureRecipe):
        from pvcap.vision.patches import patch_encoder  # on use: it needs torch

        patch_encoder(features.settings)  # a missing model is one error, and not one for each scan
        index, scans = store(index, features)
        manifest = make_database_manifest(storage, index, scans, hold_out)
        return manifest.model_copy(update={"features": features})

    index, scans = ingest_scans(index, storage, skip_bad, workers, ray)
    index = _only(index, scans)
    fit = None
    splits, _ = decide_splits(index, scans, hold_out)
    while fit is None or fit.has_seen_held_out(splits):  # leaving a scan out can change the splits
        fit = fit_recipe(features, scans, splits, photos, storage)
        index, scans = store(index, fit.recipe)
        splits, _ = decide_splits(index, scans, hold_out)
    manifest = make_database_manifest(storage, index, scans, hold_out)
    receipts = (*manifest.receipts, fit.receipt)
    return manifest.model_copy(update={"features": fit.recipe, "receipts": receipts})


def _only(index: DatasetIndex, stored: Sequence[StoredScan]) -> DatasetIndex:
    """The index without the scans that could not be stored."""
    names = {scan.name for scan in stored}
    return replace(index, scans=[scan for scan in index.scans if scan.name in names])
