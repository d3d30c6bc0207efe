"""Writing a store of pseudo frames.

A pseudo frame is a training scene that is mixed from a database: one scan's room, with objects
pasted in. Its layout says which objects go where. A part is the stored per-point arrays of a run of
frames. A teacher is a trained model that captions the frames afterwards.
"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from pvcap.config import Config
from pvcap.db.assembly import AssembledFrame, assemble_frame
from pvcap.db.groups import Group, write_group
from pvcap.db.manifest import Manifest, SourceDatabase, read_manifest
from pvcap.db.placements import FrameLayout, frame_name
from pvcap.db.storage import Location, Storage, is_url, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.tables import ObjectTable, SceneTable, TableWriter, text_column, write_captions
from pvcap.db.writer import commit, lock_for_writing
from pvcap.errors import PvcapError
from pvcap.runtime.parallel import run_tasks

# Reading one frame checks its whole part once, and a worker holds a part in memory twice.
_MAX_FRAMES_PER_PART = 16
_TARGET_PART_BYTES = 128 << 20

# The fewest parts that repay starting a worker process.
_PARTS_PER_WORKER = 32
_LAYOUT_PARTS_PER_WORKER = 256  # when no points are stored


class FramePlanner(Protocol):
    """Chooses the placements of each frame. `pvcap.augment.Mixer` is one."""

    @property
    def db(self) -> Store:
        """The database that its frames are made of."""

    @property
    def config(self) -> Config:
        """The planner's settings, which with the database determine every frame."""

    def plan(self, index: int) -> FrameLayout:
        """Return the placements of the frame with this `index`."""


class _WrittenPart(NamedTuple):
    """What a worker reports of one part.

    Attributes:
        group: The manifest's entry for the part's per-point arrays.
        scenes: Its frames' rows of the scene table.
        objects: Their rows of the object table.
        captions: The manifest's entry for their captions, if they have any.
        corpus_sizes: How many of those captions are from each corpus.
        rejected_by_class: How many objects found no place, by the name of their class.
    """

    group: Group
    scenes: SceneTable
    objects: ObjectTable
    captions: Group | None
    corpus_sizes: Counter[str]
    rejected_by_class: Counter[str]


def write_frames(
    planner: FramePlanner,
    count: int,
    path: Location,
    layouts_only: bool,
    workers: int | None,
    ray: str | None,
) -> Store:
    """Write a frame store, replacing any at that path atomically.

    Args:
        planner: Gives each frame's placements.
        count: The number of frames, which are those from index 0.
        path: The store's folder or URL.
        layouts_only: Whether to store the placements without the points.
        workers: The number of processes. By default all cores, if the job gains from them.
        ray: The address of a Ray cluster to run on.

    Raises:
        PvcapError: If the path holds other frames that a teacher has captioned. Captioning is the
            costly step, so a build keeps those captions or else refuses.
    """
    db = planner.db
    storage = storage_at(path)
    with lock_for_writing(storage, kind="frames"):
        caption_fields, frames_per_part = _reconcile_with_earlier(storage, planner, count)
        tasks = [
            (
                planner,
                range(first, min(first + frames_per_part, count)),
                part,
                storage,
                layouts_only,
            )
            for part, first in enumerate(range(0, count, frames_per_part))
        ]
        parts_per_worker = _LAYOUT_PARTS_PER_WORKER if layouts_only else _PARTS_PER_WORKER

        scenes = TableWriter()
        objects = TableWriter()
        parts: list[Group] = []
        captions: dict[int, Group] = {}
        corpora: Counter[str] = Counter()
        rejected: Counter[str] = Counter()
        results = run_tasks(_write_part, tasks, "Writing parts", workers, parts_per_worker, ray)
        for part, written in enumerate(results):
            parts.append(written.group)
            if written.captions is not None:
                captions[part] = written.captions
            scenes.append(written.scenes)
            objects.append(written.objects)
            corpora.update(written.corpus_sizes)
            rejected.update(written.rejected_by_class)

        source = SourceDatabase(
            path=_database_path(storage, db.storage),
            fingerprint=db.fingerprint,
            mix=planner.config.model_dump(mode="json"),
            rejected={name: rejected[name] for name in db.label_set.classes if rejected[name]},
        )
        manifest = Manifest(
            kind="frames",
            label_set=db.label_set,
            scenes=scenes.write(storage),
            objects=objects.write(storage),
            parts=tuple(parts),
            database=source,
            captions=captions,
            corpora=corpora,
            features=db.manifest.features,
        )
        if caption_fields and read_manifest(storage).objects != manifest.objects:
            raise _captions_would_be_lost(storage)  # another release placed the objects otherwise
        commit(storage, manifest.model_copy(update=caption_fields))
    return open_store(path, database=str(db.storage))


def _database_path(frames: Storage, db: Storage) -> str:
    """How a frame store refers to its database: by a relative path, if both are folders."""
    if is_url(str(frames)) or is_url(str(db)):
        return str(db)
    return Path(os.path.relpath(str(db), str(frames))).as_posix()


def _reconcile_with_earlier(
    storage: Storage, planner: FramePlanner, count: int
) -> tuple[dict[str, Any], int]:
    """The manifest's fields that keep an earlier teacher's captions, and the frames in a part.

    Captions are stored by part, so a captioned store keeps its size of part too.
    """
    db = planner.db
    mean_scan_bytes = sum(part.size for part in db.manifest.parts) // len(db.manifest.parts)
    frames_per_part = min(max(_TARGET_PART_BYTES // mean_scan_bytes, 1), _MAX_FRAMES_PER_PART)
    try:
        earlier = read_manifest(storage)
    except PvcapError:
        return {}, frames_per_part
    if earlier.teacher is None or earlier.database is None:
        return {}, frames_per_part

    part_of_frame = SceneTable.read(storage, earlier.scenes).part
    if (
        earlier.database.fingerprint != db.fingerprint
        or type(planner.config).model_validate(earlier.database.mix) != planner.config
        or len(part_of_frame) != count
    ):
        raise _captions_would_be_lost(storage)
    frames_per_part = int((part_of_frame == 0).sum())
    if any(group.find_faults(storage) for group in earlier.captions.values()):
        return {}, frames_per_part
    fields = {"captions": earlier.captions, "corpora": earlier.corpora, "teacher": earlier.teacher}
    return fields, frames_per_part


def _captions_would_be_lost(storage: Storage) -> PvcapError:
    return PvcapError(
        f"{storage}: holds other frames, which a teacher has labelled. "
        "Delete it, or choose another path."
    )


def _write_part(
    planner: FramePlanner, indices: range, part: int, storage: Storage, layouts_only: bool
) -> _WrittenPart:
    db = planner.db
    names = [frame_name(index) for index in indices]
    layouts = [planner.plan(index) for index in indices]
    array_names = ["xyz"] if layouts_only else db.pasteable_arrays
    frames = []
    for layout, name in zip(layouts, names, strict=True):
        frames.append(assemble_frame(db, layout, name, array_names))
        db.cache.release_pages()
    scenes, objects = _make_part_tables(db, layouts, frames, names, part)

    arrays = {}
    if not layouts_only:
        for array_name in list(frames[0].arrays):
            # Popping frees each frame's copy as the part's is made.
            arrays[array_name] = np.concatenate([frame.arrays.pop(array_name) for frame in frames])
    captions = [caption for frame in frames for caption in frame.true_captions()]
    rejected_classes = [category for layout in layouts for category in layout.rejected]
    return _WrittenPart(
        group=write_group(storage, "parts", arrays, attributes={"scenes": names}),
        scenes=scenes,
        objects=objects,
        captions=write_captions(storage, captions) if captions else None,
        corpus_sizes=Counter(caption.corpus for caption in captions),
        rejected_by_class=Counter(db.label_set.classes[category] for category in rejected_classes),
    )


def _make_part_tables(
    db: Store,
    layouts: Sequence[FrameLayout],
    frames: Sequence[AssembledFrame],
    names: Sequence[str],
    part: int,
) -> tuple[SceneTable, ObjectTable]:
    """The table rows for one part, which holds `frames` one after another."""
    num_frames = len(frames)
    background_scans = np.array([layout.background for layout in layouts])
    num_points = np.array([len(frame.arrays["xyz"]) for frame in frames])
    first_point = num_points.cumsum() - num_points
    scenes = SceneTable(
        name=text_column(names),
        split=text_column(["train"] * num_frames),
        labelled=np.ones(num_frames, bool),
        aligned=db.scene_table.aligned[background_scans],
        transform=np.tile(np.eye(4), (num_frames, 1, 1)),
        part=np.full(num_frames, part),
        first_point=first_point,
        points=num_points,
        background_points=np.array([frame.num_background_points for frame in frames]),
        objects=np.array([len(frame.objects.id) for frame in frames]),
        background=background_scans,
        patched=np.ones(num_frames, bool) if layouts[0].patched else None,
        kept=db.scene_table.objects[background_scans] if layouts[0].furnished else None,
    )
    objects = ObjectTable.concatenate([frame.objects for frame in frames])
    # Each object's start is counted from its frame's first point, and must be from the part's.
    objects.first_point[:] += first_point.repeat(scenes.objects)
    return scenes, objects
