"""Extracting a mesh from a TSDF volume, by surface nets. Lengths are in voxels.

TSDF stands for truncated signed distance field. The volume holds it in blocks of 4³ voxels. A
voxel's `index` in its block has two bits for each axis, with x highest. A cell is the cube between
eight neighbouring voxels. A voxel's `NEAREST_FACE` is the face of the scanned world that it was
seen nearest to, and `NEAREST_FACE_SCORE` is a score that is higher the nearer that was.
"""

from typing import Any

import numba
import numpy as np

from pvcap.runtime import jit
from pvcap.synth.scanner.volume import (
    BLOCK_SIDE,
    BLOCK_VOXELS,
    DISTANCE_SUM,
    NEAREST_FACE,
    NEAREST_FACE_SCORE,
    WEIGHT_SUM,
    TSDFVolume,
)

# The columns of a vertex's accumulator, after the sums of x, y and z.
_NUM_CROSSINGS = 3
_BEST_NEARNESS = 4


@jit.kernel(error_model="numpy")
def extract_mesh(volume: TSDFVolume, min_weight: float, max_jump: float) -> tuple[np.ndarray, ...]:
    """Triangulate the field's zero level.

    Each cell that the surface passes through gets one vertex, at the mean of the zero crossings on
    the cell's edges. Each edge with a crossing gets a quad between the four cells round it.

    Args:
        volume: The fused field.
        min_weight: The weight that both ends of an edge need for a crossing to count.
        max_jump: The most by which the distances at an edge's two ends may differ.

    Returns:
        (V, 3) vertices, the (V,) face of the world that each vertex lies on, and (T, 3) triangles
        that face free space.
    """
    block_table = volume.block_table
    blocks = volume.blocks
    voxels = volume.voxels
    num_blocks = volume.next_free_row[0]
    max_vertices = num_blocks * BLOCK_VOXELS
    vertex_of_cell = np.full((num_blocks, BLOCK_VOXELS), -1, np.int32)
    sums = np.empty((max_vertices, 5), np.float32)
    source_face = np.empty(max_vertices, np.int32)
    triangles = np.empty((max_vertices * 6, 3), np.int32)
    quad = np.empty(4, np.int32)
    num_vertices = 0
    num_triangles = 0
    for block in range(1, num_blocks):
        for index in range(BLOCK_VOXELS):
            if voxels[block, index, WEIGHT_SUM] < min_weight:
                continue
            distance = voxels[block, index, DISTANCE_SUM] / voxels[block, index, WEIGHT_SUM]
            x = BLOCK_SIDE * blocks[block, 0] + (index >> 4)
            y = BLOCK_SIDE * blocks[block, 1] + (index >> 2 & 3)
            z = BLOCK_SIDE * blocks[block, 2] + (index & 3)
            for axis in range(3):
                dx = int(axis == 0)
                dy = int(axis == 1)
                dz = int(axis == 2)
                end_block, end_index = _locate_voxel(block_table, x + dx, y + dy, z + dz)
                if (distance < 0) == (voxels[end_block, end_index, DISTANCE_SUM] < 0):
                    continue
                end_weight = voxels[end_block, end_index, WEIGHT_SUM]
                end_distance = voxels[end_block, end_index, DISTANCE_SUM] / end_weight
                if end_weight < min_weight or abs(distance - end_distance) > max_jump:
                    continue
                fraction = distance / (distance - end_distance)

                # The crossing lies on the face of whichever end was nearer to a surface.
                if (
                    voxels[block, index, NEAREST_FACE_SCORE]
                    > voxels[end_block, end_index, NEAREST_FACE_SCORE]
                ):
                    end_block = np.uint32(block)
                    end_index = np.uint32(index)
                nearness = voxels[end_block, end_index, NEAREST_FACE_SCORE]

                is_complete = True
                for corner in range(4):  # the four cells round the edge, anticlockwise
                    u = int(corner in (1, 2))
                    v = corner >> 1
                    cell = _locate_voxel(
                        block_table, x - u * dz - v * dy, y - u * dx - v * dz, z - u * dy - v * dx
                    )
                    if cell[0] == 0:  # its block is not allocated
                        is_complete = False
                        continue
                    if vertex_of_cell[cell] < 0:
                        vertex_of_cell[cell] = num_vertices
                        sums[num_vertices] = 0
                        num_vertices += 1
                    vertex = vertex_of_cell[cell]
                    quad[corner] = vertex
                    sums[vertex, 0] += x + fraction * dx
                    sums[vertex, 1] += y + fraction * dy
                    sums[vertex, 2] += z + fraction * dz
                    sums[vertex, _NUM_CROSSINGS] += 1
                    if nearness > sums[vertex, _BEST_NEARNESS]:
                        sums[vertex, _BEST_NEARNESS] = nearness
                        source_face[vertex] = voxels[end_block, end_index, NEAREST_FACE]
                if not is_complete:
                    continue
                for half in range(2):
                    triangles[num_triangles, 0] = quad[0]
                    triangles[num_triangles, 1] = quad[half + (1 if distance < 0 else 2)]
                    triangles[num_triangles, 2] = quad[half + (2 if distance < 0 else 1)]
                    num_triangles += 1
    vertices = sums[:num_vertices, :3] / sums[:num_vertices, _NUM_CROSSINGS : _NUM_CROSSINGS + 1]
    return vertices, source_face[:num_vertices], triangles[:num_triangles]


@numba.njit(forceinline=True)
def _locate_voxel(block_table: np.ndarray, x: int, y: int, z: int) -> tuple[Any, Any]:
    """Return a voxel's block and its index there. Both are unsigned, which indexes faster."""
    block = block_table[np.uint32(x >> 2), np.uint32(y >> 2), np.uint32(z >> 2)]
    return np.uint32(block), np.uint32((x & 3) << 4 | (y & 3) << 2 | z & 3)
