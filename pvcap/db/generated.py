"""A database of generated scenes, each of which is stored by the process that makes it."""

from collections.abc import Callable, Sequence
from typing import Any

from pvcap.db.database_manifest import make_database_manifest
from pvcap.db.ingest import StoredScan, store_scan
from pvcap.db.storage import Location, Storage, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.writer import commit, lock_for_writing
from pvcap.io.datasets import ScanContents
from pvcap.io.datasets.folder import GENERATED_NOTE, DatasetIndex
from pvcap.labels import LabelSet
from pvcap.runtime.parallel import run_tasks
from pvcap.scene import Scene

_MIN_SCENES_PER_PROCESS = 12


def generate_database(
    make_scene: Callable[..., Scene],
    tasks: Sequence[tuple[Any, ...]],
    label_set: LabelSet,
    output: Location,
    workers: int | None,
) -> Store:
    """Make scenes in parallel, and store them as a database that is marked as generated.

    Args:
        make_scene: A picklable function. Each of its scenes has its split, and a name of its own.
        tasks: Its arguments for each scene.
        label_set: That of all the scenes.
        output: The database's folder or URL.
        workers: The number of processes. With None, one for each core.
    """
    storage = storage_at(output)
    with lock_for_writing(storage, kind="database"):
        calls = [(make_scene, task, storage) for task in tasks]
        results = list(
            run_tasks(_make_and_store, calls, "Generating rooms", workers, _MIN_SCENES_PER_PROCESS)
        )
        index = DatasetIndex(
            scans=[],
            label_set=label_set,
            captions=[],
            splits={scan.name: split for scan, split in results if split != "train"},
            has_train_list=False,
            notes=[GENERATED_NOTE],
        )
        scans = [scan for scan, _ in results]
        commit(storage, make_database_manifest(storage, index, scans, hold_out=0))
    return open_store(output)


def _make_and_store(
    make_scene: Callable[..., Scene], arguments: tuple[Any, ...], storage: Storage
) -> tuple[StoredScan, str]:
    """The stored scene, and its split."""
    scene = make_scene(*arguments)
    return store_scan(ScanContents(scene), storage), scene.split
