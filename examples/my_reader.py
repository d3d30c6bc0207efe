"""A dataset reader for scans that are each one `.npz` file of xyz, rgb, semantic and instance.

Run it with: PYTHONPATH=examples pvcap-db build FOLDER --reader my_reader:NpzReader
"""

import numpy as np

from pvcap.io import make_scene
from pvcap.io.datasets import DatasetFolder, DatasetReader, ScanContents, ScanFiles
from pvcap.labels import LabelSet

LABELS = LabelSet.named(["floor", "wall", "chair", "other"])  # what `semantic` 0 to 3 mean


class NpzScan(ScanFiles):
    """One `.npz` file."""

    def read(self, label_set: LabelSet) -> ScanContents:
        """Load the points, in metres with z up, and make objects with the `label_set`."""
        with np.load(self.path) as file:
            arrays = {name: file[name] for name in ("xyz", "rgb", "semantic", "instance")}
        return ScanContents(make_scene(self.name, label_set=label_set, **arrays))


class NpzReader(DatasetReader):
    """Finds every `.npz` file."""

    def find_scans(self, folder: DatasetFolder) -> list[NpzScan]:
        """List the scans in `folder`, without reading them."""
        paths = [path for path in folder.files if path.suffix == ".npz"]
        return [NpzScan(path.stem, path, label_set=LABELS) for path in paths]
