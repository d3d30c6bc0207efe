"""Writing a frame store, and giving it a teacher's captions."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from pvcap.config import Config
from pvcap.db.groups import Group, write_group
from pvcap.db.manifest import Manifest, Source, Teacher, read_manifest
from pvcap.db.placements import Layout, assemble, frame_name, part_tables
from pvcap.db.storage import Location, Storage, is_url, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.tables import ObjectTable, SceneTable, TableWriter, write_captions
from pvcap.db.writer import commit, writing
from pvcap.errors import PvcapError
from pvcap.runtime.parallel import run_tasks
from pvcap.runtime.progress import track
from pvcap.scene import Caption, Scene

TEACHER_CORPUS = "teacher"

# Reading one frame checks its whole part once, and a worker holds a part in memory twice.
_MOST_FRAMES_PER_PART, _BYTES_PER_PART = 16, 128 << 20


class Planner(Protocol):
    @property
    def db(self) -> Store: ...

    @property
    def config(self) -> Config: ...

    def plan(self, index: int) -> Layout: ...


class _Written(NamedTuple):
    part: Group
    scenes: SceneTable
    objects: ObjectTable
    captions: Group | None
    corpora: Counter[str]
    rejected: Counter[str]


def write_frames(
    planner: Planner,
    count: int,
    path: Location,
    layouts_only: bool,
    workers: int | None,
    ray: str | None,
) -> Store:
    """Replace the store at `path` with the first `count` frames of `planner`."""
    db, root = planner.db, storage_at(path)
    scenes, objects = TableWriter(), TableWriter()
    with writing(root, "frames"):
        labels, step = _labels_to_keep(root, planner, count)
        tasks = [
            (planner, range(first, min(first + step, count)), part, root, layouts_only)
            for part, first in enumerate(range(0, count, step))
        ]
        parts, captions = list[Group](), dict[int, Group]()
        corpora, rejected = Counter[str](), Counter[str]()
        worth_a_process = 256 if layouts_only else 32
        for done in run_tasks(_write_part, tasks, "Writing parts", workers, worth_a_process, ray):
            if done.captions is not None:
                captions[len(parts)] = done.captions
            parts.append(done.part)
            scenes.append(done.scenes)
            objects.append(done.objects)
            corpora.update(done.corpora)
            rejected.update(done.rejected)
        source = Source(
            path=_path_from(root, db.storage),
            fingerprint=db.fingerprint,
            mix=planner.config.model_dump(mode="json"),
            rejected={name: rejected[name] for name in db.label_set.classes if rejected[name]},
        )
        manifest = Manifest(
            kind="frames",
            label_set=db.label_set,
            scenes=scenes.write(root),
            objects=objects.write(root),
            parts=tuple(parts),
            database=source,
            captions=captions,
            corpora=corpora,
        )
        if labels and read_manifest(root).objects != manifest.objects:
            raise _labelled(root)  # another release placed them otherwise
        commit(root, manifest.model_copy(update=labels))
    return open_store(path, str(db.storage))


def _path_from(root: Storage, db: Storage) -> str:
    if is_url(str(root)) or is_url(str(db)):
        return str(db)
    return Path(os.path.relpath(str(db), str(root))).as_posix()


def _labels_to_keep(root: Storage, planner: Planner, count: int) -> tuple[dict[str, Any], int]:
    """A teacher's captions, and the frames in a part.

    Labelling is the costly step, so a build keeps those captions or else refuses.
    """
    db, config = planner.db, planner.config
    mean_scan = sum(part.size for part in db.manifest.parts) // len(db.manifest.parts)
    step = min(max(_BYTES_PER_PART // mean_scan, 1), _MOST_FRAMES_PER_PART)
    try:
        earlier = read_manifest(root)
    except PvcapError:
        return {}, step
    if earlier.teacher is None or earlier.database is None:
        return {}, step
    part_of_frame = SceneTable.read(root, earlier.scenes).part
    if (
        earlier.database.fingerprint != db.fingerprint
        or type(config).model_validate(earlier.database.mix) != config
        or len(part_of_frame) != count
    ):
        raise _labelled(root)
    whole = not any(group.faults(root) for group in earlier.captions.values())
    labels = {key: getattr(earlier, key) for key in ("captions", "corpora", "teacher") if whole}
    return labels, int((part_of_frame == 0).sum())


def _labelled(root: Storage) -> PvcapError:
    return PvcapError(
        f"{root}: holds other frames, which a teacher has labelled. "
        "Delete it, or choose another path."
    )


def _write_part(
    planner: Planner, indices: range, part: int, root: Storage, layouts_only: bool
) -> _Written:
    db, names = planner.db, list(map(frame_name, indices))
    layouts, frames = list(map(planner.plan, indices)), []
    for layout, name in zip(layouts, names, strict=True):
        frames.append(assemble(db, layout, name, ["xyz"] if layouts_only else db.pasteable_arrays))
        db.release_pages()
    scenes, objects = part_tables(db, layouts, frames, names, part)
    keys = [] if layouts_only else list(frames[0].arrays)
    arrays = {key: np.concatenate([frame.arrays.pop(key) for frame in frames]) for key in keys}
    captions = [caption for frame in frames for caption in frame.true_captions()]
    return _Written(
        write_group(root, "parts", arrays, {"scenes": names}),
        scenes,
        objects,
        write_captions(root, captions) if captions else None,
        Counter(caption.corpus for caption in captions),
        Counter(db.label_set.classes[c] for layout in layouts for c in layout.rejected),
    )


def caption_frames(
    frames: Store,
    describe: Callable[[Scene], Iterable[Caption]],
    teacher: Teacher,
    shard: tuple[int, int] = (0, 1),
    gather: Callable[[Any], list[Any]] = lambda own: [own],
) -> None:
    """Replace any teacher's captions, atomically, with what `describe` says of each frame.

    Several processes may share the parts, each as one `shard` of so many. `gather` gives each what
    all have passed to it, and the first commits.
    """
    if frames.manifest.kind != "frames":
        raise PvcapError(f"{frames.path}: is a database. Only a frame store takes pseudo captions.")
    (number, shards), root = shard, frames.storage
    with writing(root, "frames") if number == 0 else nullcontext():
        frames, written = frames.refreshed(), []
        rows = np.flatnonzero(frames.scene_table.part % shards == number).tolist()
        tracked = track(rows, "Labelling frames", len(rows))
        for part, own in groupby(tracked, lambda row: int(frames.scene_table.part[row])):
            captions: list[Caption] = []
            for frame in map(frames.__getitem__, own):
                captions += [c for c in frame.objects.caption_table if c.corpus != TEACHER_CORPUS]
                captions += describe(frame)
            if captions:
                counts = dict(Counter(caption.corpus for caption in captions))
                written.append((part, write_captions(root, captions).model_dump(), counts))
        parts = sorted(chain(*gather(written)))
        if number == 0:
            groups = {part: Group.model_validate(group) for part, group, _ in parts}
            corpora = sum((Counter(counts) for *_, counts in parts), Counter[str]())
            changes = {"captions": groups, "corpora": dict(corpora), "teacher": teacher}
            commit(root, frames.manifest.model_copy(update=changes))
