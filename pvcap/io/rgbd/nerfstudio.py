"""nerfstudio's `transforms.json`, with a depth image for each frame.

Its cameras look along -z with y up, as in OpenGL, and the centre of the top left pixel is at
(0.5, 0.5). A depth image shows what its colour image shows, at any size. A camera's settings stand
at the top of the file, or in each frame's entry.
"""

import json
import math
import os
from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.limits import MAX_TRANSFORMS_BYTES
from pvcap.io.rgbd import images
from pvcap.io.rgbd.calibration import (
    UnusableFrame,
    check_frame_count,
    checked_intrinsics,
    checked_pose,
    collect_frames,
)
from pvcap.io.rgbd.frame_files import COLOUR_SUFFIXES
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames, Rig
from pvcap.io.rgbd.lenses import Lens

_FILE_NAME = "transforms.json"
_OPENCV_TO_OPENGL = np.diag([1.0, -1, -1, 1])
_FISHEYE_MODEL = "OPENCV_FISHEYE"
_MODELS = ("OPENCV", _FISHEYE_MODEL, "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
_LENS_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")  # in the order of `distortion_params`
# In each pair, the first is nerfstudio's name, and the second is Instant NGP's.
_DEPTH_PATH_KEYS = ("depth_file_path", "depth_path")
_DEPTH_UNIT_KEYS = ("depth_unit_scale_factor", "integer_depth_scale")
_MAX_METRES = 100  # floating-point depths that are mostly below this are not in millimetres
_MAX_ASPECT_ERROR = 0.1  # between an image's shape and its camera's, as a fraction

_Settings = Mapping[str, Any]


def find_nerfstudio(path: Path) -> PosedFrames | None:
    """Open the JSON file at `path`, or the `transforms.json` in that folder, if there is one."""
    if (path / _FILE_NAME).is_file():
        path = path / _FILE_NAME
    if path.is_dir() or path.suffix.lower() != ".json":
        return None
    with reading(path, f"nerfstudio's {_FILE_NAME}", RecursionError):
        if path.stat().st_size > MAX_TRANSFORMS_BYTES:
            raise ValueError(f"it has over {MAX_TRANSFORMS_BYTES >> 20} MiB")
        document = json.loads(path.read_bytes())  # unlike orjson, it reads a lost pose's NaN
        entries = document.get("frames") if isinstance(document, dict) else None
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError("it has no list of frames")
    check_frame_count(path, len(entries))
    if not any(entry.get(key) for entry in entries for key in _DEPTH_PATH_KEYS):
        raise PvcapError(
            f"{path}: no frame has a depth_file_path, and photos alone cannot be fused. "
            "Convert the capture with its depth, as `ns-process-data polycam --use-depth` does."
        )

    reader = _EntryReader(path)
    frames = []
    for number, entry in enumerate(entries):
        source = f"{path}, frame {number}"
        with reading(source, "a frame"):
            frames.append(reader.read(source, ChainMap(entry, document)))
    return collect_frames(path, frames, reader.notes)


class _EntryReader:
    """Makes the frames of one file. It looks at images once for each size that they state."""

    def __init__(self, path: Path) -> None:
        self.notes: list[str] = []
        self._folder = path.parent.resolve()
        self._sizes: dict[object, tuple[tuple[int, int], tuple[int, int]]] = {}
        self._guessed_unit: float | None = None

    def read(self, source: str, settings: _Settings) -> Frame | UnusableFrame:
        """Make the frame that `settings` describe. `source` is named in errors."""
        pose = checked_pose(source, _read_pose(settings))
        depth_file = self._find_file(_first_of(settings, _DEPTH_PATH_KEYS))
        colour_file = self._find_file(settings["file_path"])
        mask_file = self._find_file(settings.get("mask_path"))
        name = settings["file_path"]
        if pose is None:
            return UnusableFrame(name, "a lost pose")
        if depth_file is None:
            return UnusableFrame(name, "no depth image")
        if colour_file is None:
            return UnusableFrame(name, "no colour image")
        if settings.get("mask_path") and mask_file is None:
            return UnusableFrame(name, "a missing mask")

        stated_size = None
        if "w" in settings and "h" in settings:
            stated_size = int(_number(settings, "w")), int(_number(settings, "h"))
            images.check_image_size(source, *stated_size)
        if stated_size not in self._sizes:
            sizes = images.read_image_size(depth_file), images.read_image_size(colour_file)
            self._sizes[stated_size] = sizes
        depth_size, colour_size = self._sizes[stated_size]
        camera = _read_camera(source, settings, stated_size or colour_size)
        depth_camera = _fit_camera(camera, depth_file, depth_size)
        colour_camera = _fit_camera(camera, colour_file, colour_size)
        lens = _read_lens(source, settings)
        unit = self._depth_unit(settings, depth_file, depth_camera)
        return Rig(depth_camera, colour_camera, np.eye(4), unit).frame(
            name,
            pose @ _OPENCV_TO_OPENGL,
            partial(_read_depth, depth_file, mask_file, depth_camera, lens),
            partial(_read_colour, colour_file, colour_camera, lens),
        )

    def _find_file(self, name: object) -> Path | None:
        """Instant NGP leaves out a colour image's suffix, and Windows writes backslashes."""
        if not name:
            return None
        if not isinstance(name, str):
            raise ValueError(f"{name!r} is no file name")
        whole_name = os.path.normpath(self._folder / name.replace("\\", "/"))
        if not Path(whole_name).is_relative_to(self._folder):
            raise ValueError(f"{name!r:.80} is outside the folder of {_FILE_NAME}. Move it there.")
        paths = (Path(whole_name + suffix) for suffix in ("", *COLOUR_SUFFIXES))
        return next((path for path in paths if path.is_file()), None)

    def _depth_unit(self, settings: _Settings, depth_file: Path, camera: Intrinsics) -> float:
        for key in _DEPTH_UNIT_KEYS:
            if key in settings:
                if _number(settings, key) <= 0:
                    raise ValueError(f"{key} should be positive")
                return _number(settings, key)
        if self._guessed_unit is None:
            depth = images.read_depth_file(depth_file, camera)
            is_metres = depth.dtype.kind == "f" and not (depth > _MAX_METRES).mean() > 0.01
            self._guessed_unit = 1.0 if is_metres else 0.001
            if is_metres:
                self.notes.append("Its floating-point depths are taken to be in metres.")
        return self._guessed_unit


def _first_of(settings: _Settings, keys: tuple[str, ...]) -> object:
    return next((settings[key] for key in keys if key in settings), None)


def _number(settings: _Settings, key: str) -> float:
    try:
        number = float(settings[key])
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{key} is {settings[key]!r:.40}, and should be a number")
    return number


def _read_pose(settings: _Settings) -> np.ndarray:
    try:
        numbers = np.array(settings["transform_matrix"], float)  # null becomes NaN
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape == ():
        return np.full((4, 4), np.nan)
    if numbers.shape not in ((4, 4), (3, 4)):
        raise ValueError("transform_matrix should be 4 rows of 4 numbers")
    return np.vstack([numbers, [0, 0, 0, 1]])[:4]


def _read_camera(source: str, settings: _Settings, size: tuple[int, int]) -> Intrinsics:
    fx, fy, cx, cy = (_number(settings, key) for key in ("fl_x", "fl_y", "cx", "cy"))
    matrix = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
    return checked_intrinsics(source, matrix, size)


def _fit_camera(camera: Intrinsics, path: Path, size: tuple[int, int]) -> Intrinsics:
    width, height = size
    if abs(width * camera.height / (height * camera.width) - 1) > _MAX_ASPECT_ERROR:
        raise PvcapError(
            f"{path}: is {width} × {height}, and its camera is {camera.width} × {camera.height}. "
            "Was it turned or cropped?"
        )
    return camera.resized(width, height)


def _read_lens(source: str, settings: _Settings) -> Lens:
    model = settings.get("camera_model", "OPENCV")
    if model not in _MODELS:
        raise PvcapError(
            f"{source}: its camera_model is {model!r:.40}, and must be one of {', '.join(_MODELS)}"
        )
    listed = dict(zip(_LENS_KEYS, settings.get("distortion_params", ()), strict=False))
    values = listed or settings
    k1, k2, k3, k4, p1, p2 = (_number(values, key) if key in values else 0.0 for key in _LENS_KEYS)
    return Lens(k1, k2, k3, k4, p1, p2, is_fisheye=model == _FISHEYE_MODEL)


def _read_depth(path: Path, mask_file: Path | None, camera: Intrinsics, lens: Lens) -> np.ndarray:
    depth = images.read_depth_file(path, camera)
    if mask_file is not None:
        depth = depth * images.read_mask_file(mask_file, camera)
    return lens.undistort_image(depth, camera)


def _read_colour(path: Path, camera: Intrinsics, lens: Lens) -> np.ndarray:
    return lens.undistort_image(images.read_colour_file(path, camera), camera)
