"""What the readers of labelled scans have in common."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pvcap.errors import PvcapError
from pvcap.label_names import NYU40
from pvcap.labels import LabelSet
from pvcap.scene import Scene

SCANNET_NAME = re.compile(r"scene\d{4}_\d\d")
S3DIS_NAME = re.compile(r"Area_(\d)(?:[_-].*)?")


@dataclass(frozen=True)
class Reading:
    scene: Scene
    aliases: Mapping[int, int] = field(default_factory=dict)
    """For an object that the source lists twice: from the id dropped to the id kept."""
    remark: str = ""
    """What had to be assumed. It completes 'In 3 scans, …'."""
    strays: int = 0
    """How many points had a label that names nothing, and so have none."""


class ScanFiles(Protocol):
    """One scan on disk, found but not yet read."""

    @property
    def name(self) -> str: ...

    @property
    def path(self) -> Path: ...

    @property
    def labelled(self) -> bool: ...

    @property
    def label_set(self) -> str | None:
        """The label set that its files are known to fit, if any."""

    def missing(self) -> list[Path]:
        """The files that it needs and lacks."""

    def inputs(self) -> tuple[list[Path], object]:
        """All that `read` depends on: files, which may be absent, and anything JSON can hold."""

    def read(self, labels: LabelSet) -> Reading: ...


def label_set_by_name(scan: str) -> str | None:
    return (
        "scanrefer18" if SCANNET_NAME.match(scan) else "s3dis" if S3DIS_NAME.match(scan) else None
    )


def require_nyu40(path: Path, labels: LabelSet) -> None:
    if labels.labels != NYU40:
        raise PvcapError(
            f"{path}: has ScanNet's NYU40 labels, which the label set {labels.name} does not use"
        )
