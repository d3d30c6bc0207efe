"""Readers of labelled datasets, one module for each layout, and the interface that they share."""

from pvcap.io.datasets.reader import DATASET_READERS, DatasetFolder, DatasetReader
from pvcap.io.datasets.scan_files import Assumption, ScanContents, ScanFiles, ScanInputs
from pvcap.io.datasets.thinning import Thinning

__all__ = [
    "DATASET_READERS",
    "Assumption",
    "DatasetFolder",
    "DatasetReader",
    "ScanContents",
    "ScanFiles",
    "ScanInputs",
    "Thinning",
]
