"""The manifest: the root `zarr.json`, which lists everything that a store holds."""

from dataclasses import asdict
from typing import Any, Literal

import orjson
from pydantic import Field

from pvcap.config import Config
from pvcap.db.groups import METADATA, Group, checksum, group_metadata
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError, reading
from pvcap.labels import LabelSet

FORMAT_VERSION = 2

Kind = Literal["database", "frames"]


class Source(Config):
    """The database that a frame store was mixed from."""

    path: str
    """Relative to the frame store, if both are folders."""
    fingerprint: str
    mix: dict[str, Any]
    """The mixer's settings."""
    rejected: dict[str, int] | None = None
    """How many objects of each class were wanted, and found no place."""


class Teacher(Config):
    """How a frame store was labelled."""

    checkpoint: str
    corpus: str
    min_confidence: float


class Manifest(Config):
    format_version: int = 1
    kind: Kind
    label_set: LabelSet
    scenes: Group
    objects: Group
    parts: tuple[Group, ...]
    rooms: tuple[Group, ...] = ()
    """A database's: each part's `Room`. Format 1 has none."""
    receipts: tuple[Group, ...] = ()
    """A database's: what lets the next build skip the scans that have not changed."""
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
        per_part = *self.parts, *self.rooms, *self.receipts, *self.captions.values()
        return [self.scenes, self.objects, *per_part]

    @property
    def fingerprint(self) -> str:
        """Changes with the points, objects, classes or splits, but not with the captions."""
        groups = (self.scenes, self.objects, *self.parts)
        classes = {key: value for key, value in asdict(self.label_set).items() if key != "labels"}
        return checksum([orjson.Fragment(orjson.dumps(classes)), *(g.path for g in groups)])


def read_header(root: Storage) -> dict[str, Any]:
    """What the root's attributes hold under `pvcap`."""
    with reading(f"{root}/{METADATA}", "a pvcap manifest"):
        [data] = root.read([METADATA])
        if data is None and not root.exists():
            raise PvcapError(
                f"{root}: no such store. `pvcap-db build` makes a database, "
                "and `pvcap-mix build` a frame store."
            )
        if data is None:
            raise PvcapError(f"{root}: not a pvcap store: it has no {METADATA}")
        header = orjson.loads(data)["attributes"]["pvcap"]
        if header["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise PvcapError(
                f"{root}: has store format {header['format_version']}, and this release reads "
                f"formats up to {FORMAT_VERSION}. Upgrade pvcap."
            )
        if header["kind"] not in ("database", "frames"):
            raise ValueError(f"its kind is {header['kind']!r}")
    return header


def read_manifest(root: Storage) -> Manifest:
    header = read_header(root)
    if "checksum" not in header and "manifest" not in header:
        raise PvcapError(f"{root}: its build has not finished. If that stopped, run it again.")
    with reading(f"{root}/{METADATA}", "a pvcap manifest"):
        if checksum(header["manifest"]) != header["checksum"]:
            raise PvcapError(f"{root}/{METADATA}: does not match its checksum. It is damaged.")
        return Manifest.model_validate(header["manifest"])


def root_metadata(content: dict[str, Any]) -> bytes:
    """The root's file, for a manifest as JSON holds it."""
    header = {"format_version": content.get("format_version", 1), "kind": content["kind"]}
    return group_metadata({"pvcap": header | {"checksum": checksum(content), "manifest": content}})


def claim_metadata(kind: Kind) -> bytes:
    """The root's file until a first build finishes. It only marks the folder as ours."""
    return group_metadata({"pvcap": {"format_version": FORMAT_VERSION, "kind": kind}})
