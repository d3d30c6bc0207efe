"""The manifest: the root `zarr.json`, which lists everything that a store holds."""

import os
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import Field

from pvcap.config import Config
from pvcap.db.groups import METADATA, Group, checksum, group_metadata
from pvcap.errors import PvcapError, reading
from pvcap.labels import LabelSet

FORMAT_VERSION = 1

Kind = Literal["database", "frames"]


class Source(Config):
    """The database that a frame store was mixed from."""

    path: str
    """Relative to the frame store."""
    fingerprint: str
    mix: dict[str, Any]
    """The mixer's settings."""


class Teacher(Config):
    """How a frame store was labelled."""

    checkpoint: str
    corpus: str
    min_confidence: float


class Manifest(Config):
    kind: Kind
    label_set: LabelSet
    scenes: Group
    objects: Group
    parts: tuple[Group, ...]
    captions: dict[int, Group] = Field(default_factory=dict)
    """By part, for the parts that have any."""
    corpora: dict[str, int] = Field(default_factory=dict)
    """The number of captions in each corpus."""
    notes: tuple[str, ...] = ()
    """What the build repaired or assumed."""
    database: Source | None = None
    teacher: Teacher | None = None

    @property
    def groups(self) -> list[Group]:
        return [self.scenes, self.objects, *self.parts, *self.captions.values()]

    @property
    def fingerprint(self) -> str:
        """Changes with the points, objects, classes or splits, but not with the captions."""
        groups = (self.scenes, self.objects, *self.parts)
        return checksum([self.label_set, *(group.path for group in groups)])


def read_header(root: Path) -> dict[str, Any]:
    """What the root's attributes hold under `pvcap`."""
    if not root.exists():
        raise PvcapError(
            f"{root}: no such store. `pvcap-db build` makes a database, "
            "and `pvcap-mix build` a frame store."
        )
    if not (root / METADATA).is_file():
        raise PvcapError(f"{root}: not a pvcap store: it has no {METADATA}")
    with reading(root / METADATA, "a pvcap manifest"):
        header = orjson.loads((root / METADATA).read_bytes())["attributes"]["pvcap"]
        if header["format_version"] != FORMAT_VERSION:
            raise PvcapError(
                f"{root}: has store format {header['format_version']}, and this release reads "
                f"format {FORMAT_VERSION}. Upgrade pvcap."
            )
        if header["kind"] not in ("database", "frames"):
            raise ValueError(f"its kind is {header['kind']!r}")
    return header


def read_manifest(root: Path) -> Manifest:
    header = read_header(root)
    if "checksum" not in header and "manifest" not in header:
        raise PvcapError(f"{root}: its build has not finished. If that stopped, run it again.")
    with reading(root / METADATA, "a pvcap manifest"):
        if checksum(header["manifest"]) != header["checksum"]:
            raise PvcapError(f"{root / METADATA}: does not match its checksum. It is damaged.")
        return Manifest.model_validate(header["manifest"])


def write_header(root: Path, kind: Kind, manifest: Manifest | None = None) -> None:
    """Swap the root's metadata in one step. Without a manifest, it only claims the folder."""
    header: dict[str, Any] = {"format_version": FORMAT_VERSION, "kind": kind}
    if manifest is not None:
        content = manifest.model_dump(mode="json")
        header |= {"checksum": checksum(content), "manifest": content}
    draft = root / f"{METADATA}.draft"
    with draft.open("wb") as file:
        file.write(group_metadata({"pvcap": header}))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(root / METADATA)
