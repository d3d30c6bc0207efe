"""Procedural rooms, written in ScanNet's and ScanRefer's formats."""

from pvcap.synth.dataset import write_dataset
from pvcap.synth.sentences import subject_of

__all__ = ["subject_of", "write_dataset"]
