"""Features projected from images: an HDF5 file with one (points, channels) dataset per scan."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from pvcap.errors import PvcapError, reading
from pvcap.io.columns import numbers
from pvcap.io.datasets.reader import Reading, ScanFiles
from pvcap.labels import LabelSet

NAME = re.compile(r"enet_feats(_maxpool)?\.(hdf5|h5)")
EXTRA = "multiview"

_SUBSAMPLE = 50_000  # points that the preprocessing scripts draw, unseeded, from a larger scan
_MOST_CHANNELS = 4096


def scans_in(path: Path) -> set[str]:
    import h5py  # on use: few builds need it

    with reading(path, "an HDF5 file"), h5py.File(path.resolve(strict=True), locking=False) as file:
        return set(file)


@dataclass(frozen=True)
class WithMultiview:
    """A scan, with its rows of `file` as the extra `multiview`."""

    scan: ScanFiles
    file: Path

    def __getattr__(self, name: str) -> object:
        if name == "scan":  # while it is being unpickled
            raise AttributeError(name)
        return getattr(self.scan, name)

    def inputs(self) -> tuple[list[Path], object]:
        files, others = self.scan.inputs()
        features = self._features()
        return files, [others, features.shape, xxhash.xxh3_64_hexdigest(features.data)]

    def read(self, labels: LabelSet) -> Reading:
        read, features = self.scan.read(labels), self._features()
        scene, source = read.scene, f"{self.file}: {self.scan.name}"
        if len(features) != len(scene.xyz):
            raise PvcapError(
                f"{source} has {len(features):,} rows, and {self.scan.path} has "
                f"{len(scene.xyz):,} points. Build from the arrays that the features were made for."
            )
        numbers(source, features, features.shape)
        if len(features) == _SUBSAMPLE and _is_shuffled(features, scene.xyz):
            raise PvcapError(
                f"{source} belongs to another subsample than {self.scan.path}: points that are "
                "close together have no more in common than any two. Project the features again."
            )
        return replace(read, scene=replace(scene, extras={**scene.extras, EXTRA: features}))

    def _features(self) -> np.ndarray:
        import h5py

        with reading(self.file, "an HDF5 file"), h5py.File(self.file, locking=False) as file:
            found = file[self.scan.name]
            shape = list(getattr(found, "shape", None) or ())
            if len(shape) != 2 or not 0 < shape[1] <= _MOST_CHANNELS or found.dtype.kind != "f":
                raise ValueError(f"{self.scan.name} is not floats of shape (points, channels)")
            return found[:].astype(found.dtype.newbyteorder("<"), copy=False)


def _is_shuffled(features: np.ndarray, xyz: np.ndarray) -> bool:
    """Whether features that vary together, as images' do, follow neither place nor row."""
    sample = features[::16].astype(np.float32)
    sample -= sample.mean(axis=0)
    variances, directions = np.linalg.eigh(sample.T @ sample)
    if variances[-1] <= 3 * variances.mean():
        return False  # nothing can be told from noise
    main = features @ directions[:, -1]
    cells = np.floor(xyz / 0.1).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    orders = main, main[np.argsort(cells, kind="stable")]
    return all(np.corrcoef(values[1:], values[:-1])[0, 1] < 0.1 for values in orders)
