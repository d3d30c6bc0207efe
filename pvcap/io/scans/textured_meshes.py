"""Colour a mesh by its material, and read PLY files that have a texture, through trimesh."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pvcap.io.colours import to_uint8_unless_black
from pvcap.io.limits import check_point_count
from pvcap.io.scans.mesh_parts import MeshPart, SidecarFiles, count_vertices, merge_parts
from pvcap.io.scans.surface import ScanSurface, sample_texture

# What trimesh puts in, and writes, where a file has no colour or no texture.
_PLACEHOLDER_RGB = [102, 102, 102]
_PLACEHOLDER_IMAGE_PIXELS = 2  # along a side


def with_material(
    part: MeshPart, image: Image.Image | None, uv: np.ndarray | None, colour: np.ndarray | None
) -> MeshPart:
    """Colour a part by its texture, or else by its own vertices, or else by its material's colour.

    Args:
        part: A mesh of N vertices, with their colours if they have any.
        image: The material's texture, if any.
        uv: (N, 2) texture coordinates with v running upward, if any.
        colour: (3,) uint8: the material's colour, if any.
    """
    if image is not None and uv is not None and min(image.size) > _PLACEHOLDER_IMAGE_PIXELS:
        pixels = np.asarray(image.convert("RGB"))
        return part._replace(rgb=sample_texture(pixels, uv), uv=uv, image=pixels)
    if part.rgb is None and colour is not None and colour.tolist() != _PLACEHOLDER_RGB:
        return part._replace(rgb=np.tile(colour, (len(part.xyz), 1)))
    return part


def read_textured_ply(path: Path) -> ScanSurface:
    """Read a PLY mesh with its texture.

    Args:
        path: A PLY file. Its texture is looked for beside it.
    """
    import trimesh  # on use: it takes longer to import than all of pvcap

    sidecars: Any = SidecarFiles(path.parent)
    loaded = trimesh.load_scene(path, resolver=sidecars, process=False)
    parts = []
    for node in loaded.graph.nodes_geometry:
        transform, geometry_name = loaded.graph[node]
        parts.append(_to_part(transform, loaded.geometry[geometry_name]))
    check_point_count(path, count_vertices(parts))
    return merge_parts(parts, sidecars.missing)


def _to_part(transform: np.ndarray, geometry: Any) -> MeshPart:
    """Convert a trimesh mesh or cloud."""
    xyz = np.asarray(geometry.vertices)
    faces = np.asarray(geometry.faces) if len(getattr(geometry, "faces", ())) else None
    visual = geometry.visual
    rgb = None
    if visual.kind == "texture":
        vertex_colours = visual.vertex_attributes.get("color")
        if vertex_colours is not None:
            rgb = to_uint8_unless_black(np.asarray(vertex_colours))
        image = getattr(visual.material, "image", None)
        part = MeshPart(transform, xyz, faces, rgb)
        return with_material(part, image, visual.uv, visual.material.main_color[:3])
    if visual.kind is not None and len(visual.vertex_colors) == len(xyz):
        rgb = np.asarray(visual.vertex_colors[:, :3])
    return MeshPart(transform, xyz, faces, rgb)
