"""From furnished rooms to a scanned, coloured mesh.

Depth images are rendered along a trajectory and fused, as in a real scanner. So hidden sides are
missing, thin parts are lost or thickened, and edges are rounded. Noise, colours, holes and drift
are then added to the fused mesh.

An item is anything placed in a room, walls included. `value_noise(xyz, size, np_rng)` is a new
smooth random field, roughly standard normal, whose features are `size` metres across.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvcap.geometry import mesh_normals
from pvcap.synth.asset import PlacedAsset
from pvcap.synth.materials import Material
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.scanner.devices import SCANNERS
from pvcap.synth.scanner.lighting import shade_vertices
from pvcap.synth.scanner.mesh_filters import cluster_vertices, filter_vertices, laplacian_smooth
from pvcap.synth.scanner.noise import value_noise
from pvcap.synth.scanner.reconstruction import reconstruct

_MAX_CLUSTER_SIZE_METRES = 0.06  # the side of the cells in which a flat surface's vertices merge
_MIN_COMPONENT_SQUARE_METRES = 0.02  # a smaller island of the mesh is removed
# A material's dropout is the fraction of its surface that returns no depth.
_MIN_DROPOUT = 0.015  # every material has a few holes
_COLOUR_NOISE_STD = 2  # on a scale from 0 to 255

GLASS_DROPOUT = 0.8
"""Above this dropout a material is like glass, and all scanners lose equally much of it."""


class ScanMesh(NamedTuple):
    """A scanned surface.

    Attributes:
        xyz: (V, 3) float32 positions, in metres.
        rgb: (V, 3) uint8 colours.
        faces: (F, 3) int32 vertex indices.
        instance: (V,) the item that each vertex lies on, as an index into the rooms' `items`,
            joined in order.
    """

    xyz: np.ndarray
    rgb: np.ndarray
    faces: np.ndarray
    instance: np.ndarray


def scan_rooms(
    rooms: Sequence[SimulatedRoom], spacing: float, rng: ScalarRNG, *, drift: bool = True
) -> ScanMesh:
    """Scan furnished rooms with a random kind of scanner.

    Args:
        rooms: The furnished rooms of one scan.
        spacing: The rough distance between vertices, in metres. Flat surfaces get fewer vertices.
        rng: The source of random choices.
        drift: Whether to bend the scan, as accumulated pose errors do.
    """
    frequencies = {name: scanner.share_of_scans for name, scanner in SCANNERS.items()}
    scanner = SCANNERS[rng.weighted_choice(frequencies)]
    np_rng = rng.spawn_numpy()
    voxel_size = spacing * rng.uniform(*scanner.voxel_scale)
    dropout_scale = rng.uniform(*scanner.dropout_scale)
    items = [item for room in rooms for item in room.items]
    # `source_face` is the face of the items' own meshes that each scanned vertex lies on.
    xyz, source_face, faces = reconstruct(rooms, items, scanner, voxel_size, rng)

    # Smooth the mesh, and simplify it where it is flat, as scanning software does.
    xyz = laplacian_smooth(xyz, faces, rng.uniform(0.2, 0.9))
    normals = mesh_normals(xyz, faces)
    normal_change = laplacian_smooth(normals, faces, 1) - normals
    is_flat = np.einsum("ij,ij->i", normal_change, normal_change) < rng.uniform(0.03, 0.09) ** 2
    cell_size = max(voxel_size, min(spacing * rng.uniform(1.3, 2.1), _MAX_CLUSTER_SIZE_METRES))
    flat_vertices = np_rng.permutation(np.flatnonzero(is_flat))
    kept, faces = cluster_vertices(xyz, faces, flat_vertices, cell_size)
    xyz = xyz.take(kept, axis=0)
    normals = normals.take(kept, axis=0)

    material_table, material_of_face, item_of_material = gather_materials(items)
    material_ids = material_of_face.take(source_face.take(kept))
    material = Material(*material_table.take(material_ids, axis=1))  # each field is (V,)

    # Move each vertex along its normal, for wrinkles and for errors in depth.
    ripples = value_noise(xyz, 0.17, np_rng) + 0.6 * value_noise(xyz, 0.06, np_rng)
    mean_roughness = rng.uniform(*scanner.surface_noise)
    roughness = mean_roughness * np.exp(0.45 * value_noise(xyz, 0.8, np_rng))
    xyz += normals * ((material.bump_height + roughness) * ripples)[:, None]

    concavity = np.einsum("ij,ij->i", laplacian_smooth(xyz, faces, 1) - xyz, normals)
    rgb = shade_vertices(xyz, normals, concavity, material, rooms, np_rng)
    rgb = laplacian_smooth(rgb, faces, rng.uniform(0, 0.7))
    rgb += _COLOUR_NOISE_STD * np_rng.standard_normal(rgb.shape, np.float32)

    is_scanned = _depth_return_mask(xyz, material, dropout_scale, np_rng)
    is_hand_held = scanner.max_pitch is not None
    if is_hand_held:
        is_scanned &= _coverage_mask(xyz, normals, rng)
    min_component_size = max(3, round(_MIN_COMPONENT_SQUARE_METRES / voxel_size**2))
    kept, faces = filter_vertices(faces, is_scanned, min_component_size)
    warp_amplitude = rng.uniform(*scanner.warp_amplitude)
    return ScanMesh(
        xyz=_add_drift(xyz.take(kept, axis=0), warp_amplitude if drift else 0.0, np_rng),
        rgb=rgb.take(kept, axis=0).clip(0, 255).astype(np.uint8),
        faces=faces,
        instance=item_of_material.take(material_ids.take(kept)),
    )


def gather_materials(items: Sequence[PlacedAsset]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the M materials of all `items`.

    Returns:
        A (fields, M) float32 table of the materials, the (F,) material of each of the items'
        faces, and the (M,) item of each material.
    """
    assets = [item.asset for item in items]
    counts = [len(asset.materials) for asset in assets]
    offsets = np.cumsum([0, *counts[:-1]])
    table = np.array([material for asset in assets for material in asset.materials], np.float32).T
    material_of_face = np.concatenate(
        [asset.face_material + offset for asset, offset in zip(assets, offsets, strict=True)]
    )
    return table, material_of_face, np.arange(len(items)).repeat(counts)


def _depth_return_mask(
    xyz: np.ndarray, material: Material, dropout_scale: float, np_rng: np.random.Generator
) -> np.ndarray:
    """Return a (V,) mask that is false in the patches where a surface returned no depth."""
    holes = value_noise(xyz, 0.3, np_rng) + 0.4 * value_noise(xyz, 0.09, np_rng)
    nearly_uniform = 1 / (1 + np.exp(1.6 * holes))  # from 0 to 1
    scale = np.where(material.dropout > GLASS_DROPOUT, 1, dropout_scale)
    return nearly_uniform > np.maximum(material.dropout, _MIN_DROPOUT) * scale


def _coverage_mask(xyz: np.ndarray, normals: np.ndarray, rng: ScalarRNG) -> np.ndarray:
    """Return a (V,) mask that is false where someone in a hurry never pointed the camera."""
    np_rng = rng.spawn_numpy()
    height = xyz[:, 2]
    patches = value_noise(xyz, 1.3, np_rng) + 0.15 * value_noise(xyz, 0.2, np_rng)
    is_covered = np.ones(len(xyz), bool)
    if rng.chance(0.3):  # the top of the room is missed
        is_covered &= height < rng.uniform(1.4, 2.2) + 0.25 * patches
    if rng.chance(0.45):  # legs and plinths are missed, and some of the floor with them
        is_low = height < rng.uniform(0.25, 0.5) + 0.05 * patches
        faces_up = normals[:, 2] > 0.8
        threshold = rng.uniform(-0.3, 1.2) + np.where(faces_up, 0.8, 0.0)
        is_covered &= ~is_low | (patches < threshold)
    if rng.chance(0.25):  # patches anywhere are missed
        is_covered &= patches > -rng.uniform(1.2, 1.9)
    return is_covered


def _add_drift(xyz: np.ndarray, drift: float, np_rng: np.random.Generator) -> np.ndarray:
    """Bend a scan as accumulated pose errors do: floors are not level, and walls not straight."""
    displacements = [
        value_noise(xyz, 3.5, np_rng) + 0.15 * value_noise(xyz, 1.0, np_rng) for _ in range(3)
    ]
    slope = np_rng.normal(0, 0.3, 2).astype(np.float32)
    displacements[2] += (xyz[:, :2] - xyz[:, :2].mean(axis=0)) @ slope
    return xyz + drift * np.stack(displacements, axis=1)
