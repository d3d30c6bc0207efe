"""What a store holds, and whether it is whole.

A store is a database of scans, or holds frames: training scenes that were mixed from one. Its
manifest lists its files and their checksums. Its parts are its groups of per-point arrays.
"""

from collections import Counter
from typing import Any

import numpy as np

from pvcap.db.groups import METADATA_FILE
from pvcap.db.manifest import read_header, read_manifest, root_metadata
from pvcap.db.packing import EXTRA_PREFIX
from pvcap.db.storage import Location, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.writer import FOLDER_METADATA, GROUP_FOLDERS
from pvcap.errors import PvcapError
from pvcap.runtime.progress import log, track


def summarise(store: Store) -> dict[str, Any]:
    """Return the counts and settings of `store`, as JSON can hold them. No points are read."""
    manifest = store.manifest
    scenes = store.scene_table
    categories = store.object_table.category
    array_names = {name for part in manifest.parts for name in part.arrays}
    extras = [name for name in array_names if name.startswith(EXTRA_PREFIX)]
    summary: dict[str, Any] = {
        "kind": manifest.kind,
        "format_version": manifest.format_version,
        "fingerprint": store.fingerprint,
        "label_set": store.label_set.name,
        "scenes": len(store),
        "splits": dict(Counter(scenes.split)),
        "unaligned": int((scenes.labelled & ~scenes.aligned).sum()),
        "points": int(scenes.points.sum()),
        "objects": int(scenes.objects.sum()),
        "classes": _count_by_class(store, categories),
        "extras": sorted(name.removeprefix(EXTRA_PREFIX) for name in extras),
        "captions": dict(manifest.corpora),
        "bytes": sum(group.size for group in manifest.groups),
        "notes": list(manifest.notes),
    }
    if manifest.features is not None:
        summary["features"] = manifest.features.describe()
    if manifest.database is None:
        summary["names"] = dict(Counter(store.object_table.name).most_common())
    else:  # a frame store
        # In each frame, the objects that are kept from its scan come before the pasted ones.
        index_in_frame = np.arange(len(categories)) - store.first_object[:-1].repeat(scenes.objects)
        num_kept = 0 if scenes.kept is None else scenes.kept.repeat(scenes.objects)
        summary["placed"] = _count_by_class(store, categories[index_in_frame >= num_kept])
        summary["rejected"] = manifest.database.rejected
    return summary | manifest.model_dump(include={"database", "teacher"}, exclude_none=True)


def _count_by_class(store: Store, categories: np.ndarray) -> dict[str, int]:
    class_names = store.label_set.classes
    counts = np.bincount(categories, minlength=len(class_names))
    return dict(zip(class_names, counts.tolist(), strict=True))


def verify(path: Location) -> list[str]:
    """Check every byte of a store against its manifest.

    Args:
        path: The store's folder or URL.

    Returns:
        One line for each fault. An empty list means that the store is whole.

    Raises:
        PvcapError: If there is no store at all.
    """
    storage = storage_at(path)
    try:
        manifest = read_manifest(storage)
    except PvcapError as error:
        if not storage.list_names("parts"):
            raise
        return [str(error)]
    groups = track(manifest.groups, "Checking", len(manifest.groups))
    faults = [fault for group in groups for fault in group.find_faults(storage)]

    # No checksum covers the root's and the folders' own files.
    folders = {group.path.split("/")[0] for group in manifest.groups}
    folders |= set(GROUP_FOLDERS if manifest.format_version > 1 else ["captions"])
    expected = {f"{folder}/{METADATA_FILE}": FOLDER_METADATA for folder in sorted(folders)}
    expected[METADATA_FILE] = root_metadata(read_header(storage)["manifest"])
    for name, actual in zip(expected, storage.read(expected), strict=True):
        if actual is None:
            faults.append(f"{storage}/{name}: is missing")
        elif actual != expected[name]:
            faults.append(f"{storage}/{name}: is not as written")

    # A store of layouts has placements and no points, so reading it needs its database.
    is_layouts_only = not manifest.parts[0].arrays
    if is_layouts_only and not faults:
        try:
            open_store(path).database  # noqa: B018
        except PvcapError as error:
            log.warning("%s", error)  # the store itself is whole
    return faults
