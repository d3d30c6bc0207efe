"""Sampling, grouping and nearest neighbours among points."""

from pvcap.model.ops.points.gathering import gather_points, gather_rows, inverse_distance_mean
from pvcap.model.ops.points.grid_search import nearest_by_grid
from pvcap.model.ops.points.neighbours import nearest_in_scene, nearest_neighbours
from pvcap.model.ops.points.sampling import ball_query, farthest_point_sample

__all__ = [
    "ball_query",
    "farthest_point_sample",
    "gather_points",
    "gather_rows",
    "inverse_distance_mean",
    "nearest_by_grid",
    "nearest_in_scene",
    "nearest_neighbours",
]
