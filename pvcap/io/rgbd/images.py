"""Decode a frame's depth and colour images, and check that they fit their camera."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from pvcap.errors import PvcapError, reading
from pvcap.io.limits import MAX_IMAGE_PIXELS
from pvcap.io.rgbd.frames import Intrinsics

_NO_DEPTH = 65535  # in 7-Scenes. Other layouts write 0, and none measures so far.
_DEPTH_MODES = ("I;16", "I;16B", "I;16L", "I", "F")  # Pillow's, for one channel of over 8 bits
_IMAGE_FORMATS = ("JPEG", "PNG", "PPM", "TIFF", "WEBP", "BMP")


def read_image_size(path: Path) -> tuple[int, int]:
    """Read the width and the height of the image or the .npy array at `path`, from its header."""
    if path.suffix == ".npy":
        height, width = _map_array(path).shape
        return width, height
    with _open_image(path, path) as image:
        return image.size


def read_depth_file(path: Path, camera: Intrinsics) -> np.ndarray:
    """Read a depth image in its file's units, with 0 where nothing was measured.

    Args:
        path: A 16-bit or floating-point image, or a .npy array.
        camera: It gives the size that the image must have.
    """
    if path.suffix == ".npy":
        depth = _map_array(path)
        _check_size(path, depth.shape[::-1], camera)
        return without_invalid_depth(depth)
    with _open_image(path, path) as image:
        if image.mode not in _DEPTH_MODES:
            raise PvcapError(
                f"{path}: is a picture of depth, with 8 bits a channel. "
                "Export the depth as 16-bit PNG files, in millimetres."
            )
        _check_size(path, image.size, camera)
        return without_invalid_depth(np.asarray(image))


def without_invalid_depth(depth: np.ndarray) -> np.ndarray:
    """Return a copy of a `depth` image with 0 for NaN, infinity, 65,535 and what is negative."""
    if depth.dtype == np.uint16:  # the usual case, which has a faster way
        return depth * (depth != _NO_DEPTH)
    return np.where((depth > 0) & (depth < _NO_DEPTH), depth, 0)


def read_colour_file(
    file: Path | BinaryIO, camera: Intrinsics, source: object = None
) -> np.ndarray:
    """Read a colour image as (height, width, 3) uint8.

    Args:
        file: The image's file, or its bytes.
        camera: It gives the size that the image must have.
        source: What to name in an error, if not `file`.
    """
    with _open_image(file, source or file) as image:
        _check_size(source or file, image.size, camera)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_mask_file(path: Path, camera: Intrinsics) -> np.ndarray:
    """Read the mask at `path` as bool, at the size of the `camera`. Black is false."""
    with _open_image(path, path) as image:
        grey = image.convert("L").resize((camera.width, camera.height), Image.Resampling.NEAREST)
    pixels = np.asarray(grey)
    return pixels > pixels.max() // 2  # white may be 1 or 255, and JPEG blurs it


def check_image_size(source: object, width: int, height: int) -> None:
    """Refuse an image that has no pixels, or too many. `source` is named in the error."""
    if min(width, height) < 1 or width * height > MAX_IMAGE_PIXELS:
        raise PvcapError(
            f"{source}: has images of {width} × {height}, "
            f"and the limit is 1 to {MAX_IMAGE_PIXELS:,} pixels"
        )


@contextmanager
def _open_image(file: Path | BinaryIO, source: object) -> Iterator[Image.Image]:
    with reading(str(source), "a readable image", SyntaxError, Image.DecompressionBombError):
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file, formats=_IMAGE_FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError(f"it is none of {', '.join(_IMAGE_FORMATS)}") from None
        with image:
            check_image_size(source, *image.size)
            yield image


def _map_array(path: Path) -> np.ndarray:
    with reading(path, "a depth image", EOFError):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if array.dtype.kind not in "uif":
            raise ValueError("it holds no numbers")
        if array.ndim == 3 and array.shape[2] == 1:
            array = array[:, :, 0]
        if array.ndim != 2:
            raise ValueError(f"its shape is {array.shape}, and should be (height, width)")
    check_image_size(path, array.shape[1], array.shape[0])
    return array


def _check_size(source: object, size: tuple[int, ...], camera: Intrinsics) -> None:
    if size != (camera.width, camera.height):
        raise PvcapError(
            f"{source}: is {size[0]} × {size[1]}, and its camera's other images are "
            f"{camera.width} × {camera.height}. Give them all one size."
        )
