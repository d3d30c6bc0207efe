"""What a store holds, and whether it is whole."""

from collections import Counter
from typing import Any

import numpy as np

from pvcap.db.crop import EXTRA
from pvcap.db.groups import METADATA
from pvcap.db.manifest import read_header, read_manifest, root_metadata
from pvcap.db.storage import Location, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.writer import FOLDER_METADATA, FOLDERS
from pvcap.errors import PvcapError
from pvcap.runtime.progress import log, track


def summarise(store: Store) -> dict[str, Any]:
    """Counts and settings, as JSON can hold them. No points are read."""
    manifest, scenes, classes = store.manifest, store.scene_table, store.label_set.classes
    per_class = np.bincount(store.object_table.category, minlength=len(classes))
    arrays = {name for part in manifest.parts for name in part.arrays}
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
        "classes": dict(zip(classes, per_class.tolist(), strict=True)),
        "extras": sorted({n.removeprefix(EXTRA) for n in arrays if n.startswith(EXTRA)}),
        "captions": dict(manifest.corpora),
        "bytes": sum(group.size for group in manifest.groups),
        "notes": list(manifest.notes),
    }
    if manifest.database is not None:
        number = np.arange(len(store.object_table.id)) - store.first_object[:-1].repeat(
            scenes.objects
        )
        pasted = number >= (0 if scenes.kept is None else scenes.kept.repeat(scenes.objects))
        placed = np.bincount(store.object_table.category[pasted], minlength=len(classes))
        summary["placed"] = dict(zip(classes, placed.tolist(), strict=True))
        summary["rejected"] = manifest.database.rejected
    return summary | manifest.model_dump(include={"database", "teacher"}, exclude_none=True)


def verify(path: Location) -> list[str]:
    """Every fault in a store, one line each. An empty list means that it is whole."""
    root = storage_at(path)
    try:
        manifest = read_manifest(root)
    except PvcapError as error:
        if not root.names("parts"):  # no store at all
            raise
        return [str(error)]
    groups = track(manifest.groups, "Checking", len(manifest.groups))
    faults = [fault for group in groups for fault in group.faults(root)]
    folders = {group.path.split("/")[0] for group in manifest.groups}
    folders |= set(FOLDERS if manifest.format_version > 1 else ["captions"])
    wanted = {f"{folder}/{METADATA}": FOLDER_METADATA for folder in sorted(folders)}
    wanted[METADATA] = root_metadata(read_header(root)["manifest"])
    for (name, data), found in zip(wanted.items(), root.read(wanted), strict=True):
        if found != data:
            faults.append(f"{root}/{name}: is {'missing' if found is None else 'not as written'}")
    if not faults and not manifest.parts[0].arrays:
        try:
            open_store(path).database  # noqa: B018
        except PvcapError as error:
            log.warning("%s", error)  # the store itself is whole
    return faults
