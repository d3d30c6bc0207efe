"""Photos of a textured mesh, rendered from where a person could stand."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvcap.geometry import transform_points, voxel_downsample
from pvcap.geometry.rendering import WorldMesh, render_depth
from pvcap.geometry.storeys import find_storeys
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames
from pvcap.io.scans.surface import ScanSurface, sample_texture
from pvcap.scene import Scene

# A palette of flat colours is a texture too, but shows no more than the points do.
_MAX_TEXEL_METRES = 0.02
_MIN_DETAILED_SHARE = 0.25  # of the mesh's area
_PLAIN_GREY = 128

_COLOUR_CAMERA = Intrinsics(640.0, 640.0, 399.5, 299.5, 800, 600)
_DEPTH_CAMERA = _COLOUR_CAMERA.resized(320, 240)

_VIEWPOINT_SPACING_METRES = 0.9
_EYE_HEIGHT_METRES = 1.45
_MAX_UNDERFOOT_METRES = 1.0  # a camera may be held over anything lower, such as a table
_CLEARANCE_METRES = 0.35
_YAWS_DEGREES = np.arange(0, 360, 45)
_PITCHES_DEGREES = (-35, -5)


@dataclass(frozen=True, eq=False)
class _Renderer:
    surface: ScanSurface
    mesh: WorldMesh

    def depth(self, pose: np.ndarray) -> np.ndarray:
        inverse_depth, _ = self._rasterise(pose, _DEPTH_CAMERA)
        return np.reciprocal(inverse_depth, out=inverse_depth, where=inverse_depth > 0)

    def colour(self, pose: np.ndarray) -> np.ndarray:
        inverse_depth, face_ids = self._rasterise(pose, _COLOUR_CAMERA)
        is_hit = face_ids >= 0
        faces = face_ids[is_hit]
        pixels = np.argwhere(is_hit)[:, ::-1].astype(np.float32)
        xyz = transform_points(_COLOUR_CAMERA.unproject(pixels, 1 / inverse_depth[is_hit]), pose)
        corners = self.mesh.faces[faces]
        weights = _barycentric(xyz, self.mesh.vertices[corners])

        rgb = np.full((len(faces), 3), _PLAIN_GREY, np.uint8)
        is_plain = np.ones(len(faces), bool)
        assert self.surface.uv is not None
        uv = np.einsum("pc,pcd->pd", weights, self.surface.uv[corners])
        for face_range, texture in self.surface.textures:
            is_textured = (faces >= face_range.start) & (faces < face_range.stop)
            rgb[is_textured] = sample_texture(texture, uv[is_textured])
            is_plain &= ~is_textured
        if self.surface.rgb is not None:
            corner_rgb = self.surface.rgb[corners[is_plain]]
            rgb[is_plain] = np.einsum("pc,pcd->pd", weights[is_plain], corner_rgb).clip(0, 255)
        image = np.full((*is_hit.shape, 3), _PLAIN_GREY, np.uint8)
        image[is_hit] = rgb
        return image

    def _rasterise(self, pose: np.ndarray, camera: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
        eye = pose[:3, 3].astype(np.float32)
        rotation = np.ascontiguousarray(pose[:3, :3].T, np.float32)
        return render_depth(self.mesh, eye, rotation, camera.fx, (camera.height, camera.width))


def render_views(path: Path, surface: ScanSurface, scene: Scene) -> PosedFrames | None:
    """Place cameras all over a textured mesh. An image is rendered each time that it is read.

    Args:
        path: The mesh's file.
        surface: The mesh, in that file's frame.
        scene: The scene that was read from it.

    Returns:
        Frames in the scene's frame. None if the texture is too coarse, or there is no room.
    """
    if surface.faces is None or not _has_detail(surface, np.linalg.norm(scene.transform[0, :3])):
        return None
    viewpoints = _find_viewpoints(scene.xyz)
    if not len(viewpoints):
        return None
    vertices = transform_points(np.ascontiguousarray(surface.xyz), scene.transform)
    offsets = np.array([[0, 0], [len(vertices), len(surface.faces)]])
    bounding_sphere = np.array([[0, 0, 0, np.inf]], np.float32)  # so that it is never culled
    mesh = WorldMesh(
        vertices, np.ascontiguousarray(surface.faces, np.int32), offsets, bounding_sphere
    )
    renderer = _Renderer(surface, mesh)

    # Unturned, a camera looks straight up, so a level one is tipped by 90°.
    angles = [(pitch - 90, yaw) for pitch in _PITCHES_DEGREES for yaw in _YAWS_DEGREES]
    poses = np.tile(np.eye(4), (len(viewpoints), len(angles), 1, 1))
    poses[:, :, :3, :3] = Rotation.from_euler("xz", angles, degrees=True).as_matrix()
    poses[:, :, :3, 3] = viewpoints[:, None]
    frames = (
        Frame(
            f"view {number}",
            pose,
            _DEPTH_CAMERA,
            _COLOUR_CAMERA,
            partial(renderer.depth, pose),
            partial(renderer.colour, pose),
            depth_unit=1.0,
        )
        for number, pose in enumerate(poses.reshape(-1, 4, 4))
    )
    return PosedFrames(path, tuple(frames))


def _has_detail(surface: ScanSurface, metres_per_unit: np.floating) -> bool:
    """Whether enough of a mesh has a texture with fine texels."""
    assert surface.faces is not None and surface.uv is not None
    areas = np.linalg.norm(surface.area_vectors(), axis=1) * metres_per_unit**2
    detailed_area = 0.0
    for faces, texture in surface.textures:
        uv = surface.uv[surface.faces[faces]]
        texels = abs(np.linalg.det(uv[:, 1:] - uv[:, :1])) / 2 * np.prod(texture.shape[:2])
        is_detailed = texels * _MAX_TEXEL_METRES**2 >= areas[faces]
        detailed_area += areas[faces][is_detailed].sum()
    return bool(detailed_area > _MIN_DETAILED_SHARE * areas.sum())


def _find_viewpoints(xyz: np.ndarray) -> np.ndarray:
    """(C, 3) places for a camera: over the scan, at eye height, and clear of every surface."""
    storeys = find_storeys(xyz)
    xyz = xyz[voxel_downsample(xyz, _CLEARANCE_METRES / 3)[0]]
    floors = storeys.floors[storeys.storey_of(xyz[:, 2])]
    eyes = np.column_stack([xyz[:, :2], floors + _EYE_HEIGHT_METRES]).astype(np.float32)
    eyes = eyes[xyz[:, 2] - floors < _MAX_UNDERFOOT_METRES]
    clearances, _ = KDTree(xyz).query(eyes)
    roomiest_first = np.argsort(-clearances, kind="stable")
    eyes = eyes[roomiest_first[clearances[roomiest_first] > _CLEARANCE_METRES]]
    return eyes[voxel_downsample(eyes, _VIEWPOINT_SPACING_METRES)[0]]


def _barycentric(xyz: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(P, 3) the weights of the corners of (P, 3, 3) `triangles` at (P, 3) points on them."""
    spokes = triangles - xyz[:, None]
    areas = np.linalg.norm(np.cross(spokes[:, [1, 2, 0]], spokes[:, [2, 0, 1]]), axis=2)
    return areas / areas.sum(axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)
