"""Write a point cloud or a mesh as a binary PLY file."""

from collections.abc import Mapping

import numpy as np

from pvcap.io.ply.header import PLY_TYPE_NAMES

_TRIANGLE = np.dtype([("num_corners", "u1"), ("corners", "<i4", 3)])


def ply_bytes(
    columns: Mapping[str, np.ndarray], *comments: str, faces: np.ndarray | None = None
) -> bytes:
    """Encode a point cloud or a mesh as the contents of a little-endian PLY file.

    Args:
        columns: An (N,) array for each vertex property, of a type in `PLY_TYPE_NAMES`.
        *comments: Lines to put in the header as comments.
        faces: (F, 3) vertex indices of a mesh's triangles.
    """
    vertices = np.rec.fromarrays(list(columns.values()))
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in comments]
    header.append(f"element vertex {len(vertices)}")
    for name, column in columns.items():
        type_code = column.dtype.str[1:]  # without the byte order
        header.append(f"property {PLY_TYPE_NAMES[type_code]} {name}")
    triangles = np.empty(0 if faces is None else len(faces), _TRIANGLE)
    if faces is not None:
        triangles["num_corners"] = 3
        triangles["corners"] = faces
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    header.append("end_header\n")
    return b"".join(["\n".join(header).encode(), vertices.tobytes(), triangles.tobytes()])
