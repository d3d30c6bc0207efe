"""Giving a frame store a teacher's pseudo captions.

A frame is a training scene that is mixed from several scans. The teacher is a trained captioner,
and pseudo captions are the sentences that it writes. Frames and their captions are stored in runs,
called parts.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain, groupby
from typing import Any

import numpy as np

from pvcap.db.groups import Group
from pvcap.db.manifest import TeacherRecord
from pvcap.db.store import Store
from pvcap.db.tables import write_captions
from pvcap.db.writer import commit, lock_for_writing
from pvcap.errors import PvcapError
from pvcap.runtime.progress import track
from pvcap.scene import Caption, Scene

TEACHER_CORPUS = "teacher"
"""The corpus of every pseudo caption."""


def caption_frames(
    frames: Store,
    describe: Callable[[Scene], Iterable[Caption]],
    teacher: TeacherRecord,
    shard: tuple[int, int] = (0, 1),
    gather: Callable[[Any], list[Any]] = lambda value: [value],
) -> None:
    """Replace a frame store's pseudo captions, atomically. Its other captions stay.

    Args:
        frames: The frame store.
        describe: Gives the pseudo captions of one frame.
        teacher: What to record of the model that wrote them.
        shard: This process's rank, and the number of processes that share the parts. Rank 0
            takes the lock and writes the new manifest.
        gather: An all-gather: returns to each process what all of them have passed to it.
    """
    if frames.manifest.kind != "frames":
        raise PvcapError(f"{frames.path}: is a database. Only a frame store takes pseudo captions.")
    rank, world_size = shard
    storage = frames.storage
    with lock_for_writing(storage, kind="frames") if rank == 0 else nullcontext():
        frames = frames.reopen()
        part_of_frame = frames.scene_table.part
        rows = np.flatnonzero(part_of_frame % world_size == rank).tolist()
        tracked_rows = track(rows, "Labelling frames", len(rows))
        written = []  # (part, its captions' group, corpus sizes): plain values, for `gather`
        for part, part_rows in groupby(tracked_rows, lambda row: int(part_of_frame[row])):
            captions: list[Caption] = []
            for row in part_rows:
                frame = frames[row]
                earlier = frame.objects.caption_table
                captions += [caption for caption in earlier if caption.corpus != TEACHER_CORPUS]
                captions += describe(frame)
            if captions:
                corpus_sizes = dict(Counter(caption.corpus for caption in captions))
                written.append((part, write_captions(storage, captions).model_dump(), corpus_sizes))

        written_by_all = sorted(chain(*gather(written)))
        if rank != 0:
            return
        groups = {}
        corpora: Counter[str] = Counter()
        for part, group, corpus_sizes in written_by_all:
            groups[part] = Group.model_validate(group)
            corpora.update(corpus_sizes)
        changes = {"captions": groups, "corpora": dict(corpora), "teacher": teacher}
        commit(storage, frames.manifest.model_copy(update=changes))
