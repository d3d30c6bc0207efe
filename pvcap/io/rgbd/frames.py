"""The records of posed RGB-D frames. Images are read when they are asked for, and not kept."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np


class Intrinsics(NamedTuple):
    """A pinhole camera. Lengths are in pixels, and the top left pixel's centre is at (0, 0)."""

    fx: float
    """The focal length along a row."""
    fy: float
    """The focal length along a column."""
    cx: float
    """The principal point's column."""
    cy: float
    """The principal point's row."""
    width: int
    """The image's number of columns."""
    height: int
    """The image's number of rows."""

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def resized(self, width: int, height: int) -> "Intrinsics":
        """Return the camera of the same view, with an image of `width` by `height` pixels."""
        x_scale = width / self.width
        y_scale = height / self.height
        cx = (self.cx + 0.5) * x_scale - 0.5
        cy = (self.cy + 0.5) * y_scale - 0.5
        return Intrinsics(self.fx * x_scale, self.fy * y_scale, cx, cy, width, height)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """Map (N, 3) points in the camera's frame to (N, 2) columns and rows, NaN if behind it."""
        x, y, z = xyz.T
        z = np.where(z > 0, z, np.nan)
        return np.stack([x / z * self.fx + self.cx, y / z * self.fy + self.cy], axis=1)

    def unproject(self, pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Map (N, 2) columns and rows, at their (N,) `depth`, to points in the camera's frame."""
        x = (pixels[:, 0] - self.cx) / self.fx
        y = (pixels[:, 1] - self.cy) / self.fy
        return np.stack([x * depth, y * depth, depth], axis=1)

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """Tell which of (N, 2) columns and rows round to a pixel of the image, as (N,) bool."""
        column, row = np.rint(pixels).T
        return (column >= 0) & (column < self.width) & (row >= 0) & (row < self.height)


@dataclass(frozen=True, eq=False)
class Frame:
    """A depth image and a colour image, with their cameras. Neither image has lens distortion."""

    name: str
    """What its layout calls it, such as `frame-000012`."""
    camera_to_world: np.ndarray
    """(4, 4) float64: the depth camera's pose, a rotation and a shift in metres."""
    depth_camera: Intrinsics
    """The depth image's intrinsics."""
    colour_camera: Intrinsics
    """The colour image's intrinsics."""
    load_depth: Callable[[], np.ndarray] = field(repr=False)
    """Returns the depth image in units of `depth_unit`, with 0 where nothing was measured."""
    load_colour: Callable[[], np.ndarray] | None = field(repr=False)
    """Returns the colour image. None if the frame has none."""
    depth_unit: float = 0.001
    """The metres in one unit of `load_depth`."""
    depth_to_colour: np.ndarray = field(default_factory=lambda: np.eye(4))
    """(4, 4) float64: from the depth camera's frame to the colour camera's."""

    @property
    def upright_turns(self) -> int:
        """The anticlockwise quarter turns that set its images upright, if the world has z up."""
        right_rise, down_rise, _ = self.camera_to_world[2, :3]
        # How far each edge of the image rises, in the order in which turns bring them to the top.
        return int(np.argmax([-down_rise, right_rise, down_rise, -right_rise]))

    def read_depth(self) -> np.ndarray:
        """Read the (height, width) float32 metres along the camera's z, or 0 where unknown."""
        return np.multiply(self.load_depth(), self.depth_unit, dtype=np.float32)

    def read_colour(self) -> np.ndarray:
        """Read the (height, width, 3) uint8 sRGB image. It is black if the frame has none."""
        if self.load_colour is None:
            return np.zeros((self.colour_camera.height, self.colour_camera.width, 3), np.uint8)
        return self.load_colour()

    def transformed(self, transform: np.ndarray) -> Self:
        """Move the frame by a (4, 4) `transform`: a rotation, a uniform scale and a shift."""
        scale = float(np.linalg.norm(transform[0, :3]))
        camera_to_world = transform @ self.camera_to_world
        camera_to_world[:3, :3] /= scale
        depth_to_colour = self.depth_to_colour.copy()
        depth_to_colour[:3, 3] *= scale
        return replace(
            self,
            camera_to_world=camera_to_world,
            depth_unit=self.depth_unit * scale,
            depth_to_colour=depth_to_colour,
        )


class Rig(NamedTuple):
    """The two cameras that took a capture's frames. Its fields are as in `Frame`."""

    depth_camera: Intrinsics
    colour_camera: Intrinsics
    depth_to_colour: np.ndarray
    depth_unit: float = 0.001

    def frame(
        self,
        name: str,
        camera_to_world: np.ndarray,
        load_depth: Callable[[], np.ndarray],
        load_colour: Callable[[], np.ndarray] | None,
    ) -> Frame:
        """Make a frame of its `name`, `camera_to_world`, `load_depth` and `load_colour`."""
        return Frame(
            name, camera_to_world, load_depth=load_depth, load_colour=load_colour, **self._asdict()
        )


@dataclass(frozen=True, eq=False, repr=False)
class PosedFrames:
    """The F frames of one capture that have a pose, in order. Index it, or iterate over it."""

    path: Path
    """The folder or file that they were found in."""
    frames: tuple[Frame, ...]
    """The frames."""
    notes: tuple[str, ...] = ()
    """Sentences that tell the user what was assumed or left out."""

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Frame:
        return self.frames[index]

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.frames)

    def __repr__(self) -> str:
        return f"PosedFrames({str(self.path)!r}, {len(self):,} frames)"

    @property
    def poses(self) -> np.ndarray:
        """(F, 4, 4) float64: each frame's `camera_to_world`."""
        return np.array([frame.camera_to_world for frame in self.frames]).reshape(-1, 4, 4)

    @property
    def has_colour(self) -> bool:
        """Whether the frames have colour images."""
        return any(frame.load_colour is not None for frame in self.frames)

    def take(self, rows: Iterable[int]) -> Self:
        """Select the frames at these `rows`, in their order."""
        return replace(self, frames=tuple(self.frames[row] for row in rows))

    def transformed(self, transform: np.ndarray) -> Self:
        """Move the cameras into another coordinate frame.

        Args:
            transform: (4, 4) rotation, uniform scale and shift. Pass `scene.transform` to get the
                cameras in the frame of `scene.xyz`.
        """
        return replace(self, frames=tuple(frame.transformed(transform) for frame in self.frames))
