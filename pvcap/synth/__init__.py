"""Simulated scans of furnished rooms, with sentences that are true by construction."""

from pvcap.synth.dataset import write_database, write_dataset
from pvcap.synth.sentences import phrases_in, subject_of

__all__ = ["phrases_in", "subject_of", "write_database", "write_dataset"]
