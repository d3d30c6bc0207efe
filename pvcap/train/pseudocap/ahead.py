"""Running the teacher ahead of the student, so that no training step waits for its checks.

The teacher is frozen, and seeds its draws by the frame. So a batch gets the same labels whenever
and wherever they are made, and a resumed run needs nothing of the batches that were under way.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from pvcap.model.ops.download import download
from pvcap.model.ops.tf32 import tf32_products
from pvcap.text import without_colours
from pvcap.train.loading import start_worker
from pvcap.train.pseudocap.choice import DraftChooser, FrameDrafts, FrameLabels
from pvcap.train.pseudocap.teacher import KnownFrame, Teacher
from pvcap.train.samples import Sample


def label_ahead(
    teacher: Teacher, batches: Iterable[list[Sample]], workers: int, dtype: torch.dtype | None
) -> Generator[list[Sample], None, None]:
    """The batches in order, with the teacher's captions in their pseudo frames.

    The teacher's network runs in this process, a batch ahead for each worker. The workers check
    its drafts, which is pure Python and would hold the interpreter's lock in a thread.
    Close the generator to end them.

    Args:
        teacher: Its `outcomes` count a batch when that is yielded.
        batches: On any device.
        workers: How many processes check drafts. With 0, this one does when a batch is asked for.
        dtype: The half precision that the network runs in, or None.
    """
    device = teacher.model.device
    under_way: deque[list[Sample]] = deque()

    def draft(batch: list[Sample]) -> list[FrameDrafts]:
        samples = [sample for sample in batch if sample.is_pseudo]
        all_boxes = download(*(sample.scene.boxes for sample in samples))
        frames = [
            KnownFrame(sample.scene, sample.names, boxes)
            for sample, boxes in zip(samples, all_boxes, strict=True)
        ]
        under_way.append(batch)
        # The first batches are drafted outside any step, and must be rounded as the others are.
        with torch.autocast(device.type, dtype, enabled=dtype is not None), tf32_products(device):
            return teacher.draft(frames)

    # A loader serves as the pool: it takes its keys only as it needs them, and keeps their order.
    pool = DataLoader(
        _LabelsByDrafts(teacher.chooser),
        sampler=map(draft, batches),
        batch_size=None,
        collate_fn=list,
        num_workers=workers,
        prefetch_factor=1 if workers else None,
        generator=torch.Generator(),
        worker_init_fn=start_worker,
    )
    return _with_labels(teacher, under_way, iter(pool))


class _LabelsByDrafts(Dataset[list[FrameLabels]]):
    def __init__(self, chooser: DraftChooser) -> None:
        self._chooser = chooser

    def __getitem__(self, batch_drafts: Any) -> list[FrameLabels]:
        return [self._chooser.choose(drafts) for drafts in batch_drafts]


def _with_labels(
    teacher: Teacher, under_way: deque[list[Sample]], all_labels: Iterator[list[FrameLabels]]
) -> Generator[list[Sample], None, None]:
    for batch_labels in all_labels:
        batch = under_way.popleft()
        frames = [sample for sample in batch if sample.is_pseudo]
        for frame, labels in zip(frames, batch_labels, strict=True):
            teacher.outcomes.update(labels.outcomes)
            for row, (tokens, _) in labels.captions.items():
                frame.captions[row] = tokens
                if frame.is_colourless:
                    frame.captions[row] = without_colours(tokens) or ()
        yield batch
