"""OBJ, and PLY with a texture, through trimesh."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.colours import eight_bit
from pvcap.io.limits import check_point_count
from pvcap.io.scans.parts import Beside, Part, joined
from pvcap.io.scans.surface import Surface, look_up

_UNPAINTED = [102, 102, 102]  # trimesh's colour for none


def read_model(path: Path) -> Surface:
    """All its parts, with their materials."""
    import trimesh  # on use: it takes longer than all of pvcap

    beside: Any = Beside(path.parent)
    if path.suffix.lower() == ".obj":
        text = io.StringIO(path.read_text("utf-8-sig", "replace"))
        content = trimesh.exchange.obj.load_obj(text, beside)
        for geometry in content.get("geometry", {"": content}).values():
            if geometry.get("vertex_colors") is not None:  # trimesh takes any float for 0 to 1
                geometry["vertex_colors"] = eight_bit(geometry["vertex_colors"])
        model = trimesh.load_scene(content | {"process": False})
    else:
        model = trimesh.load_scene(path, resolver=beside, process=False)
    placed = [model.graph[node] for node in model.graph.nodes_geometry]
    parts = [_part(matrix, model.geometry[name]) for matrix, name in placed]
    check_point_count(path, sum(len(part.xyz) for part in parts))
    return joined(parts, beside)


def _part(matrix: np.ndarray, geometry: Any) -> Part:
    xyz, visual = np.asarray(geometry.vertices), geometry.visual
    faces = np.asarray(geometry.faces) if len(getattr(geometry, "faces", ())) else None
    rgb = None
    if visual.kind == "texture":
        image = getattr(visual.material, "image", None)
        if image is not None and visual.uv is not None and min(image.size) > 2:  # not a stand-in
            image = np.asarray(image.convert("RGB"))
            return Part(matrix, xyz, faces, look_up(image, visual.uv), visual.uv, image)
        if (given := visual.vertex_attributes.get("color")) is not None:
            rgb = eight_bit(np.asarray(given))
        elif visual.material.main_color[:3].tolist() != _UNPAINTED:
            rgb = np.tile(visual.material.main_color[:3], (len(xyz), 1))
    elif visual.kind is not None and len(visual.vertex_colors) == len(xyz):
        rgb = np.asarray(visual.vertex_colors[:, :3])
    return Part(matrix, xyz, faces, rgb)
