"""The ground truth of a split, and the fingerprint that identifies it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
    colours: Sequence[np.ndarray] = ()
    """For each scan, its objects' (K, 3) mean RGB from 0 to 255, or NaN. Empty without points."""
    has_raw_names: bool = False
    """Whether the objects' names are finer than the label set's labels, as 'office chair' is."""

    def object_names(self, scene: int) -> Sequence[str]:
        """Get the raw names of the objects of the scan at index `scene`, or else their classes."""
        objects = self.objects[scene]
        return objects.names or [self.classes[class_id] for class_id in objects.classes]

    @property
    def evidence(self) -> str:
        """What captions are checked against. The fingerprint covers neither names nor colours."""
        names = "raw names" if self.has_raw_names else "labels"
        return f"boxes, {names} and colours" if self.colours else f"boxes and {names}"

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
            # `supplied` is the tokens as the corpus's file has them, if that differs from `tokens`.
            sentence_records = [
                (object_id, sorted(sentence.supplied or sentence.tokens for sentence in sentences))
                for object_id, _, sentences in described_objects(objects, self.corpus)
            ]
            sentence_records += sorted(
                (caption.object_id, [caption.tokens, tuple(map(str, caption.several_ids))])
                for caption in objects.caption_table
                if caption.corpus == self.corpus and not caption.has_single_target
            )
            scans.append((name, sorted(object_records), sentence_records))
        return checksum([self.classes, sorted(scans)])
