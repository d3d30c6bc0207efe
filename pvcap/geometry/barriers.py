"""Whether a wall, or something as tall, stands between two boxes."""

import numpy as np

_CELL_METRES = 0.05
_LAYER_METRES = 0.25
_MIN_BLOCKED_SHARE = 0.75  # of the lines. Some slip through a doorway, or a hole in the scan.
_MIN_LAYERS = 4  # that a barrier's points fill. A floor and a ceiling fill two.
_REACH = 0.3  # from a footprint's centre, as a share of its size. Its edge may lie in a wall.
_LINE_ENDS = np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])  # the centre, and four round it


class Barriers:
    """The cells of a floor plan in which a scan is tall.

    Args:
        xyz: (N, 3) the scan's points, in metres, with z up.
    """

    def __init__(self, xyz: np.ndarray) -> None:
        layers = np.floor(xyz[:, 2] / _LAYER_METRES).astype(np.int64)
        filled = np.unique(_cell_keys(xyz[:, :2]) << 8 | layers & 0xFF)
        cells, num_layers = np.unique(filled >> 8, return_counts=True)
        self._cells = cells[num_layers >= _MIN_LAYERS]

    def separate(self, box: np.ndarray, other: np.ndarray) -> bool:
        """Whether most lines from one box's footprint to the other's cross a barrier.

        Each of five points in one is joined to each in the other. What lies in either footprint is
        no barrier.

        Args:
            box: (6,) a centre and three sizes, in metres.
            other: (6,) likewise.
        """
        starts = box[:2] + _LINE_ENDS * _REACH * box[3:5]
        ends = other[:2] + _LINE_ENDS * _REACH * other[3:5]
        lines = ends - starts[:, None]
        num_steps = int(2 * np.abs(lines).max() / _CELL_METRES) + 2
        points = starts[:, None] + np.linspace(0, 1, num_steps)[:, None, None, None] * lines
        is_blocked = np.isin(_cell_keys(points), self._cells)
        for footprint in (box, other):
            is_blocked &= (np.abs(points - footprint[:2]) > footprint[3:5] / 2).any(axis=-1)
        return bool(is_blocked.any(axis=0).mean() > _MIN_BLOCKED_SHARE)


def _cell_keys(xy: np.ndarray) -> np.ndarray:
    """One integer for the cell of each of the (..., 2) positions."""
    cells = np.floor(xy / _CELL_METRES).astype(np.int64)
    return (cells[..., 0] << 24) + cells[..., 1]
