"""Write a point cloud or a mesh as a binary PLY file."""

from collections.abc import Mapping

import numpy as np

from pvcap.io.ply.header import PLY_TYPE_NAMES

_TRIANGLE = np.dtype([("num_corners", "u1"), ("corners", "<i4", 3)])


def ply_bytes(
    columns: Mapping[str, np.ndarray],
    *comments: str,
    faces: np.ndarray | None = None,
    elements: Mapping[str, Mapping[str, np.ndarray]] | None = None,
) -> bytes:
    """Encode a point cloud or a mesh as the contents of a little-endian PLY file.

    Args:
        columns: An (N,) array for each vertex property, of a type in `PLY_TYPE_NAMES`.
        *comments: Lines to put in the header as comments.
        faces: (F, 3) vertex indices of a mesh's triangles.
        elements: Further tables to put last, by name. Each has columns, as the vertices do.
    """
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in comments]
    body = []

    def add_element(name: str, table: Mapping[str, np.ndarray]) -> None:
        rows = np.rec.fromarrays(list(table.values()))
        header.append(f"element {name} {len(rows)}")
        for property_name, column in table.items():
            type_code = column.dtype.str[1:]  # without the byte order
            header.append(f"property {PLY_TYPE_NAMES[type_code]} {property_name}")
        body.append(rows.view(np.uint8).data)

    add_element("vertex", columns)
    if faces is not None:
        triangles = np.empty(len(faces), _TRIANGLE)
        triangles["num_corners"] = 3
        triangles["corners"] = faces
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        body.append(triangles.view(np.uint8).data)
    for name, table in (elements or {}).items():
        add_element(name, table)
    header.append("end_header\n")
    return b"".join(["\n".join(header).encode(), *body])
