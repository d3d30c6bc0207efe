"""Writing a frame store, and giving it a teacher's captions."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.db.groups import Group, write_group
from pvcap.db.manifest import Manifest, Source, Teacher, read_manifest
from pvcap.db.placements import Layout, assemble_points, part_tables
from pvcap.db.store import Store, open_store
from pvcap.db.tables import ObjectTable, SceneTable, write_captions
from pvcap.db.writer import commit, writing
from pvcap.errors import PvcapError
from pvcap.parallel import run_tasks
from pvcap.progress import Progress
from pvcap.scene import Caption, Scene

# Reading one frame checks its whole part once, and loads all that part's captions.
_FRAMES_PER_PART = 16


def write_frames(
    db: Store,
    layouts: Sequence[Layout],
    root: Path,
    mix: dict[str, Any],
    layouts_only: bool,
    workers: int | None,
) -> Store:
    """Replace the store at `root` with these frames of `db`."""
    with writing(root, "frames"):
        labels = _labels_to_keep(root, db, mix, len(layouts))
        tasks = [
            (db, layouts[first : first + _FRAMES_PER_PART], part, root.resolve(), layouts_only)
            for part, first in enumerate(range(0, len(layouts), _FRAMES_PER_PART))
        ]
        worth_a_process = 2048 if layouts_only else 32
        written = run_tasks(_write_part, tasks, "Writing parts", workers, worth_a_process)
        parts, scenes, objects = zip(*written, strict=True)
        path = Path(os.path.relpath(db.path.resolve(), root.resolve())).as_posix()
        manifest = Manifest(
            kind="frames",
            label_set=db.label_set,
            scenes=SceneTable.concatenate(scenes).write(root),
            objects=ObjectTable.concatenate(objects).write(root),
            parts=parts,
            database=Source(path=path, fingerprint=db.fingerprint, mix=mix),
            **labels,
        )
        commit(root, manifest)
    return open_store(root)


def _labels_to_keep(root: Path, db: Store, mix: dict[str, Any], count: int) -> dict[str, Any]:
    """Labelling is the costly step, so a build keeps a teacher's captions or else refuses."""
    try:
        earlier = read_manifest(root)
    except PvcapError:
        return {}
    if earlier.teacher is None or earlier.database is None:
        return {}
    same_source = (earlier.database.fingerprint, earlier.database.mix) == (db.fingerprint, mix)
    if not same_source or len(open_store(root)) != count:
        raise PvcapError(
            f"{root}: holds other frames, which a teacher has labelled. "
            "Delete it, or choose another path."
        )
    whole = not any(g.damage(root, name) for g in earlier.captions.values() for name in g.files)
    return {key: getattr(earlier, key) for key in ("captions", "corpora", "teacher") if whole}


def _write_part(
    db: Store, layouts: Sequence[Layout], part: int, root: Path, layouts_only: bool
) -> tuple[Group, SceneTable, ObjectTable]:
    scenes, objects = part_tables(db, layouts, part * _FRAMES_PER_PART, part)
    frames = [] if layouts_only else [assemble_points(db, layout) for layout in layouts]
    names = frames[0] if frames else ()
    arrays = {name: np.concatenate([frame[name] for frame in frames]) for name in names}
    return write_group(root, "parts", arrays, {"scenes": scenes.name.tolist()}), scenes, objects


def caption_frames(
    frames: Store, describe: Callable[[Scene], Iterable[Caption]], teacher: Teacher
) -> None:
    """Replace the store's captions, atomically, with what `describe` says of each frame."""
    if frames.manifest.kind != "frames":
        raise PvcapError(f"{frames.path}: is a database. Only a frame store takes pseudo captions.")
    groups, corpora = {}, Counter[str]()
    with writing(frames.path, "frames"), Progress("Labelling frames", len(frames)) as progress:
        frames = frames.refreshed()
        for part in range(len(frames.manifest.parts)):
            captions: list[Caption] = []
            for row in np.flatnonzero(frames.scene_table.part == part).tolist():
                captions += describe(frames[row])
                progress.advance()
            if captions:
                groups[part] = write_captions(frames.path, captions)
                corpora.update(caption.corpus for caption in captions)
        changes = {"captions": groups, "corpora": dict(corpora), "teacher": teacher}
        commit(frames.path, frames.manifest.model_copy(update=changes))
