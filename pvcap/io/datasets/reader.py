"""The interface of a dataset reader, and the table of pvcap's own.

A layout is the way in which a dataset arranges its files, such as raw ScanNet's or Pointcept's.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pvcap.config import Config
from pvcap.io.datasets.scan_files import ScanFiles
from pvcap.runtime.registry import Registry


@dataclass(frozen=True)
class DatasetFolder:
    """The folder that a reader searches for scans.

    Attributes:
        root: The folder, as the user named it.
        files: The absolute path of every file under it, in a fixed order. Hidden files, folders
            of video frames and the insides of `.zarr` folders are left out.
        splits: The split of each scan that ScanNet's split lists or a caption file name.
        earlier_scans: What the readers before this one in `DATASET_READERS` have found. It is
            empty when the user chose the reader.
    """

    root: Path
    files: Sequence[Path]
    splits: Mapping[str, str] = field(default_factory=dict)
    earlier_scans: Sequence[ScanFiles] = ()

    def requires_labels(self, scan_name: str) -> bool:
        """Return whether the scan called `scan_name` is listed for training or validation."""
        return self.splits.get(scan_name, "test") != "test"

    def find_files(self, *names: str) -> list[Path]:
        """Return the files with one of these `names` under the folder, or else those beside it."""
        beside = (self.root.resolve().parent / name for name in names)
        inside = [path for path in self.files if path.name in names]
        return inside or [path for path in beside if path.is_file()]


class DatasetReader(ABC):
    """Finds the scans of one dataset layout in a folder.

    To add a layout, subclass `ScanFiles` to read one scan, and this class to list the scans. Then
    pass `--reader my_package:MyReader` to `pvcap-db build`. `examples/my_reader.py` is a whole one.

    Args:
        config: The reader's settings, an instance of `config_class`. By default, its defaults.

    Attributes:
        config_class: The class of the reader's settings. If it has a field `label_map` or `hints`,
            that receives the build's `--label-map`, or its `--up` and `--units`.
        looks_for: The files that the reader looks for, for the message that none were found.
        matches_multiview: Whether its scans are the subsamples that multiview features are made
            for. Such a reader takes precedence in a folder that has those features.
    """

    config_class: ClassVar[type[Config]] = Config
    looks_for: ClassVar[str] = ""
    matches_multiview: ClassVar[bool] = False

    def __init__(self, config: Config | None = None) -> None:
        self.config: Any = self.config_class() if config is None else config

    @abstractmethod
    def find_scans(self, folder: DatasetFolder) -> Sequence[ScanFiles]:
        """List this layout's scans, without reading their points.

        Args:
            folder: The dataset's files. They may be in any layout, or in several.

        Returns:
            One entry for each scan, including those that lack some of their files.
        """

    def check_scans(self, folder: DatasetFolder, scans: Sequence[ScanFiles]) -> None:  # noqa: B027
        """Refuse, before any work starts, a dataset that lacks something that all its scans need.

        Args:
            folder: The dataset's files.
            scans: Those of this reader's scans that the build will read.

        Raises:
            PvcapError: If they cannot be read. By default nothing is checked.
        """


DATASET_READERS: Registry[DatasetReader] = Registry(
    "dataset reader",
    DatasetReader,
    {
        "scannet": "pvcap.io.datasets.scannet:ScanNetReader",
        "votenet": "pvcap.io.datasets.votenet_arrays:VoteNetReader",
        "3rscan": "pvcap.io.datasets.rscan:RScanReader",
        "arkitscenes": "pvcap.io.datasets.arkitscenes:ARKitScenesReader",
        "scannetpp": "pvcap.io.datasets.scannetpp:ScanNetPPReader",
        "pointcept": "pvcap.io.datasets.pointcept:PointceptReader",
        "mmdet3d": "pvcap.io.datasets.mmdet3d:MMDet3DReader",
        "s3dis": "pvcap.io.datasets.s3dis:S3DISReader",
        "ply": "pvcap.io.datasets.labelled_ply:LabelledPlyReader",
        "zarr": "pvcap.io.datasets.zarr_group:ZarrGroupReader",
        "boxes": "pvcap.io.datasets.boxes:BoxFileReader",
    },
)
"""pvcap's readers, by name. A scan in several layouts is read from the first that is whole."""
