"""PLY and OFF."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np

from pvcap.io import ply
from pvcap.io.colours import eight_bit
from pvcap.io.limits import check_point_count
from pvcap.io.scans.models import read_model
from pvcap.io.scans.surface import Surface, colours_in


def surface_of(content: ply.Ply) -> Surface:
    """With the file's vertices, in its order."""
    return Surface.of_columns(content.vertices)._replace(faces=content.triangles)


def read_ply(path: Path) -> Surface:
    """A mesh whose colours are in a texture or on its faces gets vertices of its own for them."""
    content = ply.read_ply(path)
    if content.has_texture and content.triangles is not None:
        return read_model(path)
    surface = surface_of(content).checked()
    painted = colours_in(content.triangle_properties)
    if surface.rgb is not None or surface.faces is None or painted is None:
        return surface
    faces = np.arange(surface.faces.size).reshape(-1, 3)
    return Surface(surface.xyz[surface.faces.ravel()], painted.repeat(3, axis=0), faces=faces)


def read_off(path: Path) -> Surface:
    """trimesh leaves out its colours."""
    with path.open(encoding="utf-8-sig") as file:
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        if not (start := re.fullmatch(r"(C?N?|NC)OFF\s*(.*)", next(lines, ""))):
            raise ValueError("it should start with OFF, COFF, NOFF or CNOFF")
        vertices, faces, *_ = map(int, f"{start[2] or next(lines, '0')} 0".split())
        check_point_count(path, vertices)
        rows, by_corners = list(islice(lines, vertices)), defaultdict(list)
        for line in islice(lines, faces):
            by_corners[int(line.split(None, 1)[0])].append(line)
    if len(rows) < vertices or sum(map(len, by_corners.values())) < faces:
        raise ValueError("it holds fewer vertices or faces than its header declares")
    table = np.loadtxt(rows, ndmin=2)
    if table.shape[1] < 3:
        raise ValueError("a vertex should have three numbers")
    fans = [
        ply.fan(
            np.loadtxt(alike, np.int64, usecols=range(1, min(size, len(alike[0])) + 1), ndmin=2)
        )
        for size, alike in by_corners.items()
        if size > 2
    ]
    rest = table[:, 6 if "N" in start[1] else 3 :]
    rgb = eight_bit(rest[:, :3]) if rest.shape[1] >= 3 else None
    return Surface(table[:, :3], rgb, None, np.concatenate(fans) if fans else None)
