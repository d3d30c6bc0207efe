"""Listing the files of a dataset's folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from pvcap.errors import PvcapError
from pvcap.io.datasets import arkitscenes, rscan
from pvcap.io.datasets.scan_names import SCANNET_NAME
from pvcap.io.datasets.scannet import MESH

# ScanNet's extracted video frames: millions of files, and none that we read.
_VIDEO_FRAME_FOLDERS = {
    "color",
    "depth",
    "pose",
    "label",
    "label-filt",
    "instance",
    "instance-filt",
    "posed_images",
}


def list_files(root: Path) -> Iterator[Path]:
    """Yield every file under `root`, through links too: datasets are often assembled from them.

    An empty ScanNet scan folder yields the mesh that it lacks, so that the scan is reported as
    incomplete. A `.zarr` folder below `root` yields only its `zarr.json`.

    Raises:
        PvcapError: If a folder cannot be listed, or a link leads nowhere.
    """
    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=_refuse_folder, followlinks=True):
        paths = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        for path in paths:
            if path.is_symlink() and not path.exists():  # its scans would vanish without a word
                raise PvcapError(f"{path}: is a link to {path.readlink()}, which is not there")
        real_folder = os.path.realpath(folder)
        if real_folder in visited:
            subfolders.clear()
            continue
        visited.add(real_folder)

        folder_name = Path(folder).name
        if {folder_name + arkitscenes.MESH, rscan.ANNOTATED_MESH, rscan.TEXTURED_MESH} & {*names}:
            subfolders.clear()  # those of such a scan hold only its video frames
        wanted = sorted(name for name in subfolders if not _is_skipped(name))
        subfolders[:] = [name for name in wanted if not name.endswith(".zarr")]
        if not names and not subfolders and SCANNET_NAME.fullmatch(folder_name):
            yield Path(folder, folder_name + MESH)  # `MESH` ends the mesh's file name
        yield from paths
        for name in wanted:
            if name.endswith(".zarr") and os.access(Path(folder, name, "zarr.json"), os.R_OK):
                yield Path(folder, name, "zarr.json")


def _is_skipped(folder_name: str) -> bool:
    return folder_name.startswith((".", "__")) or folder_name in _VIDEO_FRAME_FOLDERS


def _refuse_folder(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise PvcapError(f"{error.filename}: {error.strerror}") from error
