"""Procedural rooms, written in ScanNet's and ScanRefer's formats."""

from pvcap.synth.dataset import write_dataset
from pvcap.synth.sentences import phrases_in, subject_of

__all__ = ["phrases_in", "subject_of", "write_dataset"]
