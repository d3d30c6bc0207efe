"""Farthest-point sampling and ball query on a GPU, each in one launch.

Their plain twins, which compute the same in torch, are in `sampling`.

Shapes: B scenes, N points, S sampled points or centres, K neighbours.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

# A block is the points that a program, one instance of a kernel, loads at a time.
_MAX_SAMPLING_BLOCK_POINTS = 8192
_SAMPLING_WARPS = 16
_QUERY_BLOCK_POINTS = 1024


def farthest_point_sample(coordinates: Tensor, out: Tensor) -> None:
    """Start from point 0, and then each time pick the point farthest from all those picked.

    Each pick depends on the last, so one program does a whole scene.

    Args:
        coordinates: (B, 3, N) float32, contiguous.
        out: (B, S) int64 zeros, which receive the picked points' rows. Ties go to the lowest.
    """
    num_scenes, _, num_points = coordinates.shape
    nearest_squared = torch.full_like(coordinates[:, 0], torch.inf).contiguous()
    with torch.cuda.device_of(coordinates):
        _farthest_point_kernel[(num_scenes,)](
            coordinates,
            nearest_squared,
            out,
            num_points=num_points,
            num_samples=out.shape[1],
            BLOCK_POINTS=min(triton.next_power_of_2(num_points), _MAX_SAMPLING_BLOCK_POINTS),
            num_warps=_SAMPLING_WARPS,
        )


def ball_query(coordinates: Tensor, centres: Tensor, radius: float, out: Tensor) -> None:
    """Find the first K points within a radius of each centre.

    One program does one ball. It goes through the points in order, until the ball is full.

    Args:
        coordinates: (B, 3, N) float32, contiguous.
        centres: (B, S, 3) float32, contiguous.
        radius: The radius of the balls, in the unit of the coordinates.
        out: (B, S, K) int64, which receives the points' rows, ascending. A ball with under K points
            is padded with its first.
    """
    num_scenes, num_centres, num_neighbours = out.shape
    with torch.cuda.device_of(coordinates):
        _ball_query_kernel[num_centres, num_scenes](
            coordinates,
            centres,
            out,
            squared_radius=radius**2,
            num_points=coordinates.shape[2],
            num_centres=num_centres,
            num_neighbours=num_neighbours,
            BLOCK_NEIGHBOURS=triton.next_power_of_2(num_neighbours),
            BLOCK_POINTS=_QUERY_BLOCK_POINTS,
        )


@triton.jit
def _squared_distances(
    coordinates: tl.tensor, num_points: int, points: tl.tensor, centre: tl.tensor, stride: int
) -> tl.tensor:
    """The squared distance from each of the rows `points` of (3, N) `coordinates` to a centre.

    `centre` points at the centre's x. Its y and z follow at steps of `stride`.
    """
    dx = tl.load(coordinates + points, mask=points < num_points, other=0.0)
    dx -= tl.load(centre)
    dy = tl.load(coordinates + num_points + points, mask=points < num_points, other=0.0)
    dy -= tl.load(centre + stride)
    dz = tl.load(coordinates + 2 * num_points + points, mask=points < num_points, other=0.0)
    dz -= tl.load(centre + 2 * stride)
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _farthest_point_kernel(
    coordinates: tl.tensor,
    nearest_squared: tl.tensor,
    out: tl.tensor,
    num_points: int,
    num_samples: int,
    BLOCK_POINTS: tl.constexpr,
) -> None:
    """`nearest_squared`, (B, N), tracks each point's squared distance to any point picked."""
    scene = tl.program_id(0)
    coordinates += 3 * num_points * scene
    nearest_squared += num_points * scene
    picked = scene * 0  # a run-time integer, since a loop cannot change a variable's type
    for k in range(1, num_samples):
        last_point = coordinates + picked
        max_squared = tl.full((), -1.0, tl.float32)
        for start in range(0, num_points, BLOCK_POINTS):
            points = start + tl.arange(0, BLOCK_POINTS)
            previous = tl.load(nearest_squared + points, mask=points < num_points, other=-1.0)
            to_last = _squared_distances(coordinates, num_points, points, last_point, num_points)
            updated = tl.minimum(previous, to_last)
            tl.store(nearest_squared + points, updated, mask=points < num_points)
            block_max, block_argmax = tl.max(updated, 0, return_indices=True)
            picked = tl.where(block_max > max_squared, start + block_argmax, picked)
            max_squared = tl.maximum(block_max, max_squared)
        tl.store(out + num_samples * scene + k, picked)
        tl.debug_barrier()  # the next pick reads the distances that this one stored


@triton.jit
def _ball_query_kernel(
    coordinates: tl.tensor,
    centres: tl.tensor,
    out: tl.tensor,
    squared_radius: float,
    num_points: int,
    num_centres: int,
    num_neighbours: int,
    BLOCK_NEIGHBOURS: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
) -> None:
    scene = tl.program_id(1)
    ball = scene * num_centres + tl.program_id(0)
    coordinates += 3 * num_points * scene
    out += num_neighbours * ball
    zero = scene * 0  # a run-time integer, since a loop cannot change a variable's type
    start = zero
    num_inside = zero
    first_inside = zero + num_points
    while (start < num_points) & (num_inside < num_neighbours):
        points = start + tl.arange(0, BLOCK_POINTS)
        is_point = points < num_points
        squared = _squared_distances(coordinates, num_points, points, centres + 3 * ball, 1)
        is_inside = is_point & (squared < squared_radius)
        position = num_inside + tl.cumsum(is_inside.to(tl.int32), 0) - 1
        tl.store(out + position, points, mask=is_inside & (position < num_neighbours))
        first_inside = tl.minimum(first_inside, tl.min(tl.where(is_inside, points, num_points), 0))
        start += BLOCK_POINTS
        num_inside += tl.sum(is_inside.to(tl.int32), 0)

    # Pad with the first point inside, or with point 0 if there is none.
    positions = tl.arange(0, BLOCK_NEIGHBOURS)
    tl.store(
        out + positions,
        positions * 0 + first_inside % num_points,
        mask=(positions >= num_inside) & (positions < num_neighbours),
    )
