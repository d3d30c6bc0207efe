"""What a store holds, and whether it is whole."""

import logging
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.db.manifest import FORMAT_VERSION, read_manifest
from pvcap.db.store import Store, open_store
from pvcap.errors import PvcapError
from pvcap.progress import track


def summarise(store: Store) -> dict[str, Any]:
    """Counts and settings, as JSON can hold them. No points are read."""
    manifest, scenes, classes = store.manifest, store.scene_table, store.label_set.classes
    per_class = np.bincount(store.object_table.category, minlength=len(classes))
    summary = {
        "kind": manifest.kind,
        "format_version": FORMAT_VERSION,
        "fingerprint": store.fingerprint,
        "label_set": store.label_set.name,
        "scenes": len(store),
        "splits": dict(Counter(scenes.split)),
        "points": int(scenes.points.sum()),
        "objects": int(scenes.objects.sum()),
        "classes": dict(zip(classes, per_class.tolist(), strict=True)),
        "captions": dict(manifest.corpora),
        "bytes": sum(group.size for group in manifest.groups),
        "notes": list(manifest.notes),
    }
    return summary | manifest.model_dump(include={"database", "teacher"}, exclude_none=True)


def verify(path: str | PathLike[str]) -> list[str]:
    """Every fault in a store, one line each. An empty list means that it is whole."""
    import zarr  # on use: it is slow to import, and is only the second opinion

    root = Path(path)
    try:
        manifest = read_manifest(root)
    except PvcapError as error:
        if not (root / "parts").is_dir():  # no store at all
            raise
        return [str(error)]
    faults = [
        damage
        for group in track(manifest.groups, "Checking", len(manifest.groups))
        for name in group.files
        if (damage := group.damage(root, name))
    ]
    for folder in ("", *sorted({group.path.split("/")[0] for group in manifest.groups})):
        try:
            zarr.open_group(root / folder, mode="r", zarr_format=3)
        except (ValueError, TypeError, KeyError, OSError) as error:
            faults.append(f"{root / folder / 'zarr.json'}: Zarr cannot open it: {error}")
    if not faults and not manifest.parts[0].arrays:
        try:
            open_store(root).database  # noqa: B018
        except PvcapError as error:
            logging.getLogger("pvcap").warning("%s", error)  # the store itself is whole
    return faults
