"""Read OBJ files, and PLY files that have a texture, through trimesh."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.colours import to_uint8_unless_black
from pvcap.io.limits import check_point_count
from pvcap.io.scans.mesh_parts import MeshPart, SidecarFiles, count_vertices, merge_parts
from pvcap.io.scans.surface import ScanSurface, sample_texture

# What trimesh puts in where a file has no colour or no texture.
_PLACEHOLDER_RGB = [102, 102, 102]
_PLACEHOLDER_IMAGE_PIXELS = 2  # along a side


def read_textured_mesh(path: Path) -> ScanSurface:
    """Read a mesh file as one surface, merging its parts, which have a material each.

    Args:
        path: An OBJ or PLY file. Its materials and textures are looked for beside it.
    """
    import trimesh  # on use: it takes longer to import than all of pvcap

    sidecars: Any = SidecarFiles(path.parent)
    if path.suffix.lower() == ".obj":
        text = io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace"))
        parsed = trimesh.exchange.obj.load_obj(text, sidecars)
        geometries = parsed["geometry"].values() if "geometry" in parsed else [parsed]
        for geometry in geometries:
            if geometry.get("vertex_colors") is not None:  # trimesh assumes floats run to 1
                geometry["vertex_colors"] = to_uint8_unless_black(geometry["vertex_colors"])
        loaded = trimesh.load_scene(parsed | {"process": False})
    else:
        loaded = trimesh.load_scene(path, resolver=sidecars, process=False)

    parts = []
    for node in loaded.graph.nodes_geometry:
        transform, geometry_name = loaded.graph[node]
        parts.append(_to_part(transform, loaded.geometry[geometry_name]))
    check_point_count(path, count_vertices(parts))
    return merge_parts(parts, sidecars.missing)


def _to_part(transform: np.ndarray, geometry: Any) -> MeshPart:
    """Convert a trimesh mesh or cloud. Its colours are a texture's, vertices' or material's."""
    xyz = np.asarray(geometry.vertices)
    faces = np.asarray(geometry.faces) if len(getattr(geometry, "faces", ())) else None
    visual = geometry.visual
    rgb = None
    if visual.kind == "texture":
        image = getattr(visual.material, "image", None)
        has_image = image is not None and min(image.size) > _PLACEHOLDER_IMAGE_PIXELS
        if has_image and visual.uv is not None:
            pixels = np.asarray(visual.material.image.convert("RGB"))
            rgb = sample_texture(pixels, visual.uv)
            return MeshPart(transform, xyz, faces, rgb, uv=visual.uv, image=pixels)
        vertex_colours = visual.vertex_attributes.get("color")
        if vertex_colours is not None:
            rgb = to_uint8_unless_black(np.asarray(vertex_colours))
        elif visual.material.main_color[:3].tolist() != _PLACEHOLDER_RGB:
            rgb = np.tile(visual.material.main_color[:3], (len(xyz), 1))
    elif visual.kind is not None and len(visual.vertex_colors) == len(xyz):
        rgb = np.asarray(visual.vertex_colors[:, :3])
    return MeshPart(transform, xyz, faces, rgb)
