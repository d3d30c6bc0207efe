"""The manifest: the root `zarr.json`, which lists everything that a store holds.

A pseudo frame is a training scene that is mixed from a database's scans. A teacher is a trained
captioner, and pseudo captions are the sentences that it writes for frames. A `Group` gives the
folder and the checksums of one Zarr group.
"""

from dataclasses import asdict
from typing import Any, Literal

import orjson
from pydantic import Field

from pvcap.config import Config
from pvcap.db.groups import METADATA_FILE, Group, checksum, group_metadata
from pvcap.db.storage import Storage
from pvcap.errors import PvcapError, reading
from pvcap.labels import LabelSet
from pvcap.vision.recipe import FeatureRecipe

FORMAT_VERSION = 2
"""The store format that this release writes. It reads every earlier one too."""

StoreKind = Literal["database", "frames"]
"""A store holds real scans, or pseudo frames that were mixed from those."""


class SourceDatabase(Config):
    """The database that a frame store was mixed from."""

    path: str
    """Its URL or path. The path is relative to the frame store, if both are folders."""
    fingerprint: str
    """Its `Manifest.fingerprint` when the frames were mixed."""
    mix: dict[str, Any]
    """The settings with which the frames were mixed."""
    rejected: dict[str, int] | None = None
    """For each class, how many objects the mixer tried to insert and could not fit."""


class TeacherRecord(Config):
    """How a frame store got its pseudo captions."""

    checkpoint: str
    """The name of the teacher's checkpoint."""
    corpus: str
    """The corpus that the teacher was trained on."""
    min_confidence: float
    """The confidence, from 0 to 1, below which its captions were dropped."""


class Manifest(Config):
    """The contents of a store. Swapping the manifest changes the store in one step."""

    format_version: int = 1
    """The store's format. The first format did not record it here."""
    kind: StoreKind
    """`database` or `frames`."""
    label_set: LabelSet
    """The labels and classes of every scene."""
    scenes: Group
    """The scene table."""
    objects: Group
    """The object table."""
    parts: tuple[Group, ...]
    """The per-point arrays. A part holds one scan, or several frames end to end."""
    rooms: tuple[Group, ...] = ()
    """In a database, each part's floor plan, walls and supports. Format 1 has none."""
    receipts: tuple[Group, ...] = ()
    """In a database, the records that let the next build skip the scans that have not changed."""
    captions: dict[int, Group] = Field(default_factory=dict)
    """The captions by part, for the parts that have any."""
    corpora: dict[str, int] = Field(default_factory=dict)
    """The number of captions in each corpus."""
    notes: tuple[str, ...] = ()
    """What the build repaired or assumed."""
    database: SourceDatabase | None = None
    """In a frame store, the database that it was mixed from."""
    teacher: TeacherRecord | None = None
    """In a frame store with pseudo captions, the model that wrote them."""
    features: FeatureRecipe | None = None
    """How the extra `multiview` was computed, if pvcap computed it."""

    @property
    def groups(self) -> list[Group]:
        """Every group in the store."""
        per_part = [*self.parts, *self.rooms, *self.receipts, *self.captions.values()]
        return [self.scenes, self.objects, *per_part]

    @property
    def fingerprint(self) -> str:
        """A checksum of the points, objects, classes and splits, but not of the captions."""
        # Released frame stores hold this checksum, so its input must stay as it was: without
        # `labels`, and unsorted. `checksum` sorts keys, except in JSON that is already encoded.
        fields = {key: value for key, value in asdict(self.label_set).items() if key != "labels"}
        label_set_json = orjson.Fragment(orjson.dumps(fields))
        # A group's path has the checksum of its contents in it.
        group_paths = [group.path for group in (self.scenes, self.objects, *self.parts)]
        return checksum([label_set_json, *group_paths])


def read_header(storage: Storage) -> dict[str, Any]:
    """Read the attribute `pvcap` of the root group in `storage`.

    Returns:
        `format_version` and `kind`, and once a build has finished, `manifest` and its `checksum`.

    Raises:
        PvcapError: If there is no store that this release can read.
    """
    with reading(f"{storage}/{METADATA_FILE}", "a pvcap manifest"):
        [data] = storage.read([METADATA_FILE])
        if data is None and not storage.exists():
            raise PvcapError(
                f"{storage}: no such store. `pvcap-db build` makes a database, "
                "and `pvcap-mix build` a frame store."
            )
        if data is None:
            raise PvcapError(f"{storage}: not a pvcap store: it has no {METADATA_FILE}")
        header = orjson.loads(data)["attributes"]["pvcap"]
        if header["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise PvcapError(
                f"{storage}: has store format {header['format_version']}, and this release reads "
                f"formats up to {FORMAT_VERSION}. Upgrade pvcap."
            )
        if header["kind"] not in ("database", "frames"):
            raise ValueError(f"its kind is {header['kind']!r}")
    return header


def read_manifest(storage: Storage) -> Manifest:
    """Read and check the manifest of the store in `storage`.

    Raises:
        PvcapError: If there is no store, its first build has not finished, or it is damaged.
    """
    header = read_header(storage)
    if "checksum" not in header and "manifest" not in header:
        raise PvcapError(f"{storage}: its build has not finished. If that stopped, run it again.")
    path = f"{storage}/{METADATA_FILE}"
    with reading(path, "a pvcap manifest"):
        if checksum(header["manifest"]) != header["checksum"]:
            raise PvcapError(f"{path}: does not match its checksum. It is damaged.")
        return Manifest.model_validate(header["manifest"])


def root_metadata(manifest_json: dict[str, Any]) -> bytes:
    """Return the root `zarr.json` of a store whose manifest, as plain JSON, is `manifest_json`."""
    header = {
        "format_version": manifest_json.get("format_version", 1),
        "kind": manifest_json["kind"],
        "checksum": checksum(manifest_json),
        "manifest": manifest_json,
    }
    return group_metadata({"pvcap": header})


def placeholder_metadata(kind: StoreKind) -> bytes:
    """Return the root `zarr.json` that marks a folder as a store of this `kind`, being built."""
    return group_metadata({"pvcap": {"format_version": FORMAT_VERSION, "kind": kind}})
