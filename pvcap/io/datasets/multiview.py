"""Features projected from images: an HDF5 file with one (points, channels) dataset per scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.columns import checked_numbers
from pvcap.io.datasets.scan_files import ScanContents, ScanFiles, ScanInputs, WrappedScan
from pvcap.labels import LabelSet

MULTIVIEW_EXTRA = "multiview"
"""The name of the features among a scene's extras, which are its further per-point arrays."""

_FEATURE_FILE = re.compile(r"enet_feats(_maxpool)?\.(hdf5|h5)")
_SUBSAMPLE_POINTS = 50_000  # that the preprocessing scripts draw, unseeded, from a larger scan
_MAX_CHANNELS = 4096

# For telling whether features belong to another subsample.
_SAMPLE_STRIDE = 16  # rows between those that the principal components are fitted to
_MIN_VARIANCE_RATIO = 3  # of the first principal component to the mean, below which all is noise
_CELL_METRES = 0.1  # the side of the cubes within which points count as neighbours
_MIN_NEIGHBOUR_CORRELATION = 0.1  # of the first principal component, between successive points


def find_feature_file(files: Sequence[Path]) -> Path | None:
    """Return the file of multiview features among `files`, preferring max-pooled features."""
    candidates = [path for path in files if _FEATURE_FILE.fullmatch(path.name)]
    return max(candidates, key=lambda path: "maxpool" in path.name, default=None)


def attach_features(scans: Sequence[ScanFiles], path: Path) -> list[ScanFiles]:
    """Make each of `scans` read its multiview features from the HDF5 file at `path`.

    Raises:
        PvcapError: If the file has no features for a labelled scan.
    """
    import h5py  # on use: few builds need it

    with reading(path, "an HDF5 file"), h5py.File(path.resolve(strict=True), locking=False) as file:
        names_in_file = set(file)
    lacking = [scan.name for scan in scans if scan.labelled and scan.name not in names_in_file]
    if lacking:
        raise PvcapError(
            f"{path}: has no features for {first_few(lacking)}. To go without, pass --no-multiview."
        )
    return [
        MultiviewScan.wrap(scan, feature_file=path) if scan.name in names_in_file else scan
        for scan in scans
    ]


@dataclass(frozen=True, kw_only=True)
class MultiviewScan(WrappedScan):
    """A scan in any layout, with its features as the extra `multiview`.

    Attributes:
        feature_file: The HDF5 file.
    """

    feature_file: Path

    def inputs(self) -> ScanInputs:
        """Return the wrapped scan's inputs, and a checksum of its own features alone."""
        files, settings = self.inner.inputs()
        features = self._read_features()
        features_checksum = xxhash.xxh3_64_hexdigest(features.data)
        return ScanInputs(files, [settings, features.shape, features_checksum])

    def read(self, label_set: LabelSet) -> ScanContents:
        """Read the wrapped scan with `label_set`, and add the features if they fit its points."""
        contents = self.inner.read(label_set)
        scene = contents.scene
        features = self._read_features()
        source = f"{self.feature_file}: {self.name}"
        if len(features) != len(scene.xyz):
            raise PvcapError(
                f"{source} has {len(features):,} rows, and {self.path} has "
                f"{len(scene.xyz):,} points. Build from the arrays that the features were made for."
            )
        checked_numbers(source, features, features.shape)  # refuses NaN and infinity
        if len(features) == _SUBSAMPLE_POINTS and _is_shuffled(features, scene.xyz):
            raise PvcapError(
                f"{source} belongs to another subsample than {self.path}: points that are "
                "close together have no more in common than any two. Project the features again."
            )
        scene = replace(scene, extras={**scene.extras, MULTIVIEW_EXTRA: features})
        return replace(contents, scene=scene)

    def _read_features(self) -> np.ndarray:
        import h5py

        path = self.feature_file
        with reading(path, "an HDF5 file"), h5py.File(path, locking=False) as file:
            dataset = file[self.name]
            shape = list(getattr(dataset, "shape", None) or ())
            if len(shape) != 2 or not 0 < shape[1] <= _MAX_CHANNELS or dataset.dtype.kind != "f":
                raise ValueError(f"{self.name} is not floats of shape (points, channels)")
            return dataset[:].astype(dataset.dtype.newbyteorder("<"), copy=False)


def _is_shuffled(features: np.ndarray, xyz: np.ndarray) -> bool:
    """Whether the features seem to belong to other points than `xyz`.

    They do if their channels vary together, as images' do, and yet neither nearby points nor
    successive rows have similar features.
    """
    sample = features[::_SAMPLE_STRIDE].astype(np.float32)
    sample -= sample.mean(axis=0)
    variances, directions = np.linalg.eigh(sample.T @ sample)
    if variances[-1] <= _MIN_VARIANCE_RATIO * variances.mean():
        return False  # nothing can be told from noise
    in_row_order = features @ directions[:, -1]  # the first principal component
    # One integer for each cell, so that sorting brings a cell's points together.
    cell_keys = np.floor(xyz / _CELL_METRES).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    in_cell_order = in_row_order[np.argsort(cell_keys, kind="stable")]
    return all(
        np.corrcoef(values[1:], values[:-1])[0, 1] < _MIN_NEIGHBOUR_CORRELATION
        for values in (in_row_order, in_cell_order)
    )
