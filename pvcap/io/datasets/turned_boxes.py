"""Boxes that are turned with their objects (oriented boxes), and the objects that they crop."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pvcap.geometry import group_boxes, guess_shell, shell, voxel_downsample
from pvcap.io.masks import with_objects
from pvcap.scene import Scene

_MAX_AXES_ERROR = 0.01  # in the dot products of a box's axes
_FACE_TOLERANCE_METRES = 1e-4  # so that rounding leaves no point outside a box that was fit to it
_LABEL_OF_SHELL_PART = {shell.FLOOR: "floor", shell.WALL: "wall", shell.CEILING: "ceiling"}

# A low wall is upright surface, in no box, that spans some height within one column of space.
_MAX_UPRIGHT_NORMAL_Z = 0.4
_COLUMN_WIDTH_METRES = 0.1
_MIN_WALL_SPAN_METRES = 0.8


class TurnedBox(NamedTuple):
    """A box with axes of its own."""

    centre: np.ndarray
    """(3,) in metres."""
    size: np.ndarray
    """(3,) the full length along each of its axes, in metres."""
    axes: np.ndarray
    """(3, 3): each row is one of its axes, as a unit vector."""

    @classmethod
    def parse(cls, centre: ArrayLike, size: ArrayLike, axes: ArrayLike) -> Self:
        """Make a box of a file's numbers.

        Args:
            centre: Three numbers.
            size: Three numbers.
            axes: Nine numbers, one axis after another.

        Raises:
            ValueError: If they are not those of a box.
        """
        box = cls(
            np.array(centre, float).reshape(3),
            np.array(size, float).reshape(3),
            np.array(axes, float).reshape(3, 3),
        )
        if not (np.isfinite([box.centre, box.size]).all() and (box.size >= 0).all()):
            raise ValueError("a box needs a centre, and sizes that are not negative")
        if not np.allclose(box.axes @ box.axes.T, np.eye(3), atol=_MAX_AXES_ERROR):
            raise ValueError("a box's axes are not unit vectors at right angles")
        return box

    def transformed(self, matrix: np.ndarray) -> Self:
        """Return the box after the rigid (4, 4) transform `matrix`."""
        rotation = matrix[:3, :3]
        return self._replace(
            centre=rotation @ self.centre + matrix[:3, 3], axes=self.axes @ rotation.T
        )


def objects_from_turned_boxes(
    scene: Scene, boxes: Sequence[TurnedBox], ids: Sequence[int], names: Sequence[str]
) -> Scene:
    """Make an object of each box's points, and guess the floor, walls and ceiling from their shape.

    The floor is no part of an object, even inside its box.

    Args:
        scene: Points with normals, and a label set that has floor, wall and ceiling.
        boxes: K boxes in the scene's frame.
        ids: Each box's object id.
        names: The name of each box's label.

    Returns:
        A copy of `scene` with labels, instance ids and objects. An object's own box is
        axis-aligned, and fits its points.
    """
    label_set = scene.label_set
    box_of_point = _assign_points(scene.xyz, boxes)
    shell_part = guess_shell(scene.xyz, is_background=box_of_point < 0)
    is_unexplained = (shell_part == shell.OTHER) & (box_of_point < 0)
    shell_part[_find_low_walls(scene, is_unexplained)] = shell.WALL
    semantic = np.full(len(scene.xyz), label_set.no_label, np.int16)
    for part, label_name in _LABEL_OF_SHELL_PART.items():
        semantic[shell_part == part] = label_set.labels.index(label_name)

    box_of_point[shell_part == shell.FLOOR] = -1
    box_labels = np.array([label_set.labels.index(name) for name in names])
    is_in_box = box_of_point >= 0
    semantic[is_in_box] = box_labels[box_of_point[is_in_box]]
    classes = label_set.classify(box_labels)
    return with_objects(scene, box_of_point, semantic, np.array(ids), classes, names)


def _assign_points(xyz: np.ndarray, boxes: Sequence[TurnedBox]) -> np.ndarray:
    """(N,) the smallest box that holds each point, so that a sink is not its cabinet; or -1."""
    box_of_point = np.full(len(xyz), -1, np.int32)
    columns = np.ascontiguousarray(xyz.T)  # NumPy is far faster on long rows
    volumes = np.array([box.size.prod() for box in boxes])
    for row in np.argsort(-volumes, kind="stable"):
        centre, size, axes = boxes[row]
        half_size = size / 2 + _FACE_TOLERANCE_METRES
        reach_along_x = half_size @ abs(axes[:, 0])
        near = np.flatnonzero(abs(columns[0] - centre[0]) <= reach_along_x)
        offsets_in_box = axes @ (columns[:, near] - centre[:, None])
        is_inside = (abs(offsets_in_box) <= half_size[:, None]).all(axis=0)
        box_of_point[near[is_inside]] = row
    return box_of_point


def _find_low_walls(scene: Scene, is_candidate: np.ndarray) -> np.ndarray:
    """The rows of the points on walls that were not scanned as high as `guess_shell` needs."""
    assert scene.normal is not None
    rows = np.flatnonzero(is_candidate & (abs(scene.normal[:, 2]) < _MAX_UPRIGHT_NORMAL_Z))
    xyz = scene.xyz[rows]
    on_floor_plan = xyz * np.array([1, 1, 0], np.float32)
    columns, column_of_point = voxel_downsample(on_floor_plan, _COLUMN_WIDTH_METRES)
    spans = group_boxes(xyz, column_of_point, len(columns))[:, 5]
    return rows[spans[column_of_point] >= _MIN_WALL_SPAN_METRES]
