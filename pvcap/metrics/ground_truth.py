"""The ground truth of a split, and the fingerprint that identifies it."""

from collections.abc import Sequence
from typing import NamedTuple

from pvcap.db.groups import checksum
from pvcap.metrics.records import described_objects
from pvcap.scene import Objects


class SplitGroundTruth(NamedTuple):
    """The objects and sentences that a split's predictions are scored against."""

    scans: Sequence[str]
    """The scans' names."""
    objects: Sequence[Objects]
    """Each scan's objects and sentences."""
    classes: Sequence[str]
    """The label set's class names."""
    corpus: str | None
    """The corpus whose sentences are scored, or None if there are no sentences."""
    split: str = "val"
    """The split's name."""
    aligned: bool = True
    """Whether all scans are axis-aligned, as the benchmarks' are."""
    label_set: str | None = None
    """The label set's name."""
    official_scans: int | None = None
    """How many scans the benchmark's own split has, if these are scans of a benchmark."""

    @property
    def fingerprint(self) -> str:
        """A checksum of the scans' names, boxes, classes and sentences.

        Everything is sorted first, so that it does not depend on how the database was built.
        """
        scans = []
        for name, objects in zip(self.scans, self.objects, strict=True):
            object_records = zip(
                objects.ids.tolist(), objects.classes.tolist(), objects.boxes.tolist(), strict=True
            )
            sentence_records = [
                (object_id, sorted(sentence.supplied or sentence.tokens for sentence in sentences))
                for object_id, _, sentences in described_objects(objects, self.corpus)
            ]
            scans.append((name, sorted(object_records), sentence_records))
        return checksum([self.classes, sorted(scans)])
