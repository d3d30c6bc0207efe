"""The photos that the image models see: sharp, upright, and with depth in the same camera."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from pvcap.geometry import transform_points
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames, choose_frames

_MAX_IMAGE_SIDE = 960  # pixels
_DEPTH_SIDE = 160  # pixels, along the longer side

# A photo may be swapped for a sharper one that is this close to it in the capture, and in pose.
_MAX_NEIGHBOUR_STEPS = 4
_MAX_NEIGHBOUR_OFFSET = 0.1  # in any entry of the pose: 10 cm, or about 6°
_SHARPNESS_SIDE = 240  # pixels

_CROP_MARGIN = 1.2  # a crop is this many times as wide as its region
_MAX_CROP_ASPECT = 1.5
_MIN_CROP_SIDE = 0.1  # of the photo's longer side. A tiny thing is known by its surroundings.

# From the frame of a camera whose image was turned a quarter anticlockwise, to the unturned one's.
_QUARTER_TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], float)


@dataclass(frozen=True, eq=False)
class Photo:
    """A colour image and its camera. A rectangle in it is four fractions, as in `Regions`."""

    image: np.ndarray
    """(H, W, 3) uint8 sRGB."""
    depth: np.ndarray
    """(h, w) float32 metres, or 0 where unknown. It shows the same view with fewer pixels."""
    camera: Intrinsics
    """Of `image`."""
    pose: np.ndarray
    """(4, 4) from the camera's frame to the scene's."""

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """Read a `frame` whose pose has z up, and turn it upright by quarters."""
        camera = _shrunk(frame.colour_camera, _MAX_IMAGE_SIDE)
        resized = Image.fromarray(frame.read_colour()).resize((camera.width, camera.height))
        depth_side = min(_DEPTH_SIDE, _depth_side(frame) // 2)  # coarser, so that it has no gaps
        depth = _register_depth(frame, _shrunk(camera, depth_side))
        pose = frame.camera_to_world @ np.linalg.inv(frame.depth_to_colour)
        turns = frame.upright_turns
        for _ in range(turns):
            fx, fy, cx, cy, width, height = camera
            camera = Intrinsics(fy, fx, cy, width - 1 - cx, height, width)
            pose = pose @ _QUARTER_TURN
        image = np.ascontiguousarray(np.rot90(np.asarray(resized), turns))
        return cls(image, np.rot90(depth, turns), camera, pose)

    @property
    def size(self) -> np.ndarray:
        """(2,) the image's width and height, in pixels."""
        return np.array([self.camera.width, self.camera.height])

    @property
    def frame(self) -> Frame:
        """The same images, for `project_points`."""
        depth_camera = self.camera.resized(*self.depth.shape[::-1])
        return Frame(
            name="",
            camera_to_world=self.pose,
            depth_camera=depth_camera,
            colour_camera=self.camera,
            load_depth=lambda: self.depth,
            load_colour=lambda: self.image,
            depth_unit=1.0,
        )

    def locate(self, xyz: np.ndarray) -> np.ndarray:
        """Map (N, 3) points to (N, 2) fractions of the width and height, NaN if behind."""
        in_camera = transform_points(xyz, np.linalg.inv(self.pose))
        return (self.camera.project(in_camera) + 0.5) / self.size

    def crop(self, rectangle: np.ndarray) -> np.ndarray:
        """Cut out a `rectangle` with a little of its surroundings, as (h, w, 3) uint8."""
        corners = rectangle.reshape(2, 2) * self.size
        sides = _CROP_MARGIN * (corners[1] - corners[0])
        min_side = max(sides.max() / _MAX_CROP_ASPECT, _MIN_CROP_SIDE * self.size.max())
        sides = sides.clip(min_side)
        left, top = np.rint(corners.mean(axis=0) - sides / 2).clip(0).astype(int)
        right, bottom = np.rint(corners.mean(axis=0) + sides / 2).astype(int)
        return self.image[top:bottom, left:right]


def choose_photos(frames: PosedFrames, count: int) -> list[Photo]:
    """Read up to `count` of the `frames`, which have colour, for coverage and sharpness."""
    poses = frames.poses
    rows = []
    for frame in choose_frames(frames, count):
        row = frames.frames.index(frame)
        near = np.flatnonzero(abs(np.arange(len(frames)) - row) <= _MAX_NEIGHBOUR_STEPS)
        near = near[abs(poses[near] - poses[row]).max(axis=(1, 2)) < _MAX_NEIGHBOUR_OFFSET]
        if len(near) > 1:
            images = (frames[other].read_colour() for other in near)
            row = near[np.argmax([sharpness(image, _SHARPNESS_SIDE) for image in images])]
        rows.append(row)
    return [Photo.of(frames[row]) for row in np.unique(rows)]


def sharpness(image: np.ndarray, side: int) -> float:
    """Measure the fine detail that an (H, W, 3) `image` has at `side` pixels, for its contrast."""
    grey = np.asarray(Image.fromarray(image).convert("L").resize((side, side)), np.float32)
    # Motion blurs one direction, so the blurrier one counts.
    curvature = min(float(np.diff(grey, 2, axis).std()) for axis in (0, 1))
    return curvature / (float(grey.std()) + 1)


def _depth_side(frame: Frame) -> int:
    return max(frame.depth_camera.width, frame.depth_camera.height)


def _shrunk(camera: Intrinsics, max_side: int) -> Intrinsics:
    scale = min(max_side / max(camera.width, camera.height), 1)
    return camera.resized(max(round(camera.width * scale), 1), max(round(camera.height * scale), 1))


def _register_depth(frame: Frame, camera: Intrinsics) -> np.ndarray:
    """The depth image that `camera` would take from the colour camera's place."""
    measured = frame.read_depth()
    stride = max(_depth_side(frame) // (2 * _DEPTH_SIDE), 1)
    rows, columns = stride * np.array(np.nonzero(measured[::stride, ::stride]))
    xyz = frame.depth_camera.unproject(np.column_stack([columns, rows]), measured[rows, columns])
    xyz = transform_points(xyz, frame.depth_to_colour)
    pixels = camera.project(xyz)
    is_inside = camera.contains(pixels)
    columns, rows = np.rint(pixels[is_inside]).astype(int).T
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    np.minimum.at(depth, (rows, columns), xyz[is_inside, 2].astype(np.float32))
    return np.nan_to_num(depth, posinf=0)
