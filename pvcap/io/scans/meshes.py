"""Read PLY and OFF files, which hold a mesh or a point cloud."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from pvcap.io.colours import to_uint8_unless_black
from pvcap.io.limits import check_point_count
from pvcap.io.ply import PlyMesh, read_ply, triangulate_fan
from pvcap.io.scans.column_names import find_colours
from pvcap.io.scans.surface import ScanSurface
from pvcap.io.scans.textured_meshes import read_textured_ply

# C stands for colours and N for normals. The counts may follow on the same line.
_OFF_FIRST_LINE = re.compile(r"(?P<flags>C?N?|NC)OFF\s*(?P<counts>.*)")


def surface_from_ply(mesh: PlyMesh) -> ScanSurface:
    """Convert a PLY file's contents to a surface with the same vertices, in the same order.

    Args:
        mesh: What `read_ply` returned.
    """
    return ScanSurface.from_columns(mesh.vertices)._replace(faces=mesh.triangles)


def read_ply_surface(path: Path) -> ScanSurface:
    """Read a PLY file with its colours, whether they are on vertices, on faces or in a texture.

    In the last two cases, a vertex is duplicated for faces that colour it differently.

    Args:
        path: A text or binary PLY file.

    Raises:
        ValueError: If the file is malformed.
    """
    mesh = read_ply(path)
    if mesh.has_texture and mesh.triangles is not None:
        return read_textured_ply(path)
    surface = surface_from_ply(mesh).checked()
    face_colours = find_colours(mesh.triangle_properties)
    if surface.rgb is not None or surface.faces is None or face_colours is None:
        return surface
    return ScanSurface(
        xyz=surface.xyz[surface.faces.ravel()],
        rgb=face_colours.repeat(3, axis=0),
        faces=np.arange(surface.faces.size).reshape(-1, 3),
    )


def read_off(path: Path) -> ScanSurface:
    """Read an OFF file with its vertex colours, which trimesh leaves out.

    Args:
        path: A text file that starts with OFF, COFF, NOFF or CNOFF.

    Raises:
        ValueError: If the file is malformed.
    """
    with path.open(encoding="utf-8-sig") as file:
        uncommented = (line.partition("#")[0].strip() for line in file)
        lines = filter(None, uncommented)
        header = _OFF_FIRST_LINE.fullmatch(next(lines, ""))
        if not header:
            raise ValueError("it should start with OFF, COFF, NOFF or CNOFF")
        counts = [int(word) for word in (header["counts"] or next(lines, "0")).split()]
        num_vertices = counts[0]
        num_faces = counts[1] if len(counts) > 1 else 0
        check_point_count(path, num_vertices)

        vertex_lines = list(islice(lines, num_vertices))
        face_lines_by_size = defaultdict(list)
        for line in islice(lines, num_faces):
            num_corners = int(line.split(None, 1)[0])
            face_lines_by_size[num_corners].append(line)
    num_face_lines = sum(len(face_lines) for face_lines in face_lines_by_size.values())
    if len(vertex_lines) < num_vertices or num_face_lines < num_faces:
        raise ValueError("it holds fewer vertices or faces than its header declares")

    table = np.loadtxt(vertex_lines, ndmin=2)
    if table.shape[1] < 3:
        raise ValueError("a vertex should have three numbers")
    faces = _triangulate_off_faces(face_lines_by_size)
    first_colour_column = 6 if "N" in header["flags"] else 3
    colours = table[:, first_colour_column : first_colour_column + 3]
    rgb = to_uint8_unless_black(colours) if colours.shape[1] == 3 else None
    return ScanSurface(table[:, :3], rgb, faces=faces)


def _triangulate_off_faces(face_lines_by_size: Mapping[int, list[str]]) -> np.ndarray | None:
    """Parse lines of a corner count and vertex indices into (T, 3) triangles, if there are any."""
    triangles = []
    for num_corners, face_lines in face_lines_by_size.items():
        if num_corners < 3:
            continue
        # The line's length caps the corner count, so that a damaged count cannot use up the memory.
        last_column = min(num_corners, len(face_lines[0]))
        polygons = np.loadtxt(face_lines, np.int64, usecols=range(1, last_column + 1), ndmin=2)
        triangles.append(triangulate_fan(polygons))
    return np.concatenate(triangles) if triangles else None
