"""ScanNet's `.sens` file, version 4: a header with the cameras, and then each frame in turn.

A frame is its pose, two time stamps, the sizes of its two images in bytes, and those images.
"""

import io
import struct
import zlib
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pvcap.errors import PvcapError, first_few, reading
from pvcap.io.rgbd.calibration import UnusableFrame, check_frame_count, checked_pose, collect_frames
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames, Rig
from pvcap.io.rgbd.images import check_image_size, read_colour_file, without_invalid_depth
from pvcap.io.rgbd.scannet_folders import CameraCalibration, make_rig

_VERSION = 4
_PREAMBLE = struct.Struct("<IQ")  # the version, and the length of the sensor's name
_HEADER = np.dtype(
    [
        ("colour_intrinsic", "<f4", (4, 4)),
        ("colour_extrinsic", "<f4", (4, 4)),
        ("depth_intrinsic", "<f4", (4, 4)),
        ("depth_extrinsic", "<f4", (4, 4)),
        ("colour_compression", "<i4"),
        ("depth_compression", "<i4"),
        ("colour_size", "<u4", 2),
        ("depth_size", "<u4", 2),
        ("depth_shift", "<f4"),
        ("num_frames", "<u8"),
    ]
)
_FRAME_HEADER = struct.Struct("<16f16xQQ")

# The kinds of compression. Colour can also be PNG or JPEG, which Pillow tells apart.
_RAW = 0
_ZLIB = 1
_MAX_BYTES_PER_PIXEL = 8  # with `_MAX_IMAGE_HEADER_BYTES`, more than any encoding needs
_MAX_IMAGE_HEADER_BYTES = 1 << 20


class _StoredImage(NamedTuple):
    path: Path
    frame_number: int
    offset: int
    num_bytes: int
    is_raw: bool
    camera: Intrinsics

    def __str__(self) -> str:
        return f"{self.path}, frame {self.frame_number}"


def find_sens(path: Path) -> PosedFrames | None:
    """Open the `.sens` file at `path`, or the one in that folder, if there is one."""
    if path.is_dir():
        files = sens_files(path)
        if len(files) > 1:
            names = first_few([file.name for file in files])
            raise PvcapError(f"{path}: holds several .sens files ({names}). Name one.")
        return _read_sens(files[0]) if files else None
    return _read_sens(path) if path.suffix.lower() == ".sens" else None


def sens_files(folder: Path) -> list[Path]:
    """List the `.sens` files in a `folder`."""
    return sorted(file for file in folder.glob("*.sens") if not file.name.startswith("."))


def _read_sens(path: Path) -> PosedFrames:
    """Read the poses, and skip over the images."""
    with reading(path, "a readable .sens file"), path.open("rb") as file:
        file_size = path.stat().st_size
        header = _read_header(path, file, file_size)
        rig = _read_rig(path, header)
        is_raw_colour = header["colour_compression"] == _RAW
        is_raw_depth = header["depth_compression"] == _RAW
        frames: list[Frame | UnusableFrame] = []
        for number in range(int(header["num_frames"])):
            frame_header = _read_exactly(file, _FRAME_HEADER.size)
            *numbers, colour_bytes, depth_bytes = _FRAME_HEADER.unpack(frame_header)
            start = file.tell()
            end = start + colour_bytes + depth_bytes
            if end > file_size:
                raise ValueError(
                    f"it is cut short, at frame {number:,} of {header['num_frames']:,}"
                )
            file.seek(end)
            stored = partial(_StoredImage, path, number)
            colour = stored(start, colour_bytes, is_raw_colour, rig.colour_camera)
            depth = stored(start + colour_bytes, depth_bytes, is_raw_depth, rig.depth_camera)
            pose = checked_pose(depth, np.reshape(numbers, (4, 4)))
            if pose is None or not depth_bytes:
                fault = "a lost pose" if pose is None else "no depth image"
                frames.append(UnusableFrame(str(number), fault))
                continue
            load_colour = partial(_read_colour, colour) if colour_bytes else None
            frames.append(rig.frame(str(number), pose, partial(_read_depth, depth), load_colour))
    return collect_frames(path, frames)


def _read_exactly(file: BinaryIO, num_bytes: int) -> bytes:
    data = file.read(num_bytes)
    if len(data) < num_bytes:
        raise ValueError("it is cut short")
    return data


def _read_header(path: Path, file: BinaryIO, file_size: int) -> np.void:
    version, name_length = _PREAMBLE.unpack(_read_exactly(file, _PREAMBLE.size))
    if version != _VERSION:
        raise ValueError(f"its version is {version}, and should be {_VERSION}")
    file.seek(min(_PREAMBLE.size + name_length, file_size))
    header = np.frombuffer(_read_exactly(file, _HEADER.itemsize), _HEADER)[0]
    check_frame_count(path, int(header["num_frames"]))
    if header["depth_compression"] not in (_RAW, _ZLIB):
        raise PvcapError(
            f"{path}: its depth is neither raw nor compressed with zlib. "
            "Convert it with ScanNet's Converter."
        )
    return header


def _read_rig(path: Path, header: np.void) -> Rig:
    def calibration(camera: str) -> CameraCalibration:
        width, height = header[f"{camera}_size"].tolist()
        check_image_size(path, width, height)
        intrinsic = np.nan_to_num(header[f"{camera}_intrinsic"]).astype(float)
        return CameraCalibration(path, intrinsic, header[f"{camera}_extrinsic"], (width, height))

    depth = calibration("depth")
    colour = calibration("colour") if header["colour_size"].any() else depth
    return make_rig(path, depth, colour, float(header["depth_shift"]))


def _read_bytes(image: _StoredImage) -> bytes:
    num_pixels = image.camera.width * image.camera.height
    if image.num_bytes > _MAX_BYTES_PER_PIXEL * num_pixels + _MAX_IMAGE_HEADER_BYTES:
        raise ValueError(f"it has {image.num_bytes:,} bytes for {num_pixels:,} pixels")
    with image.path.open("rb") as file:
        file.seek(image.offset)
        return _read_exactly(file, image.num_bytes)


def _as_pixels(data: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(data) != np.dtype(dtype).itemsize * np.prod(shape):
        raise ValueError(f"it does not have {shape[1]} × {shape[0]} pixels")
    return np.frombuffer(data, dtype).reshape(shape)


def _read_depth(image: _StoredImage) -> np.ndarray:
    shape = (image.camera.height, image.camera.width)
    with reading(str(image), "a depth image", zlib.error):
        data = _read_bytes(image)
        if not image.is_raw:
            data = zlib.decompressobj().decompress(data, max_length=2 * shape[0] * shape[1] + 1)
        return without_invalid_depth(_as_pixels(data, "<u2", shape))


def _read_colour(image: _StoredImage) -> np.ndarray:
    with reading(str(image), "a colour image"):
        data = _read_bytes(image)
        if image.is_raw:
            return _as_pixels(data, "u1", (image.camera.height, image.camera.width, 3))
    return read_colour_file(io.BytesIO(data), image.camera, str(image))
