"""Write a point cloud as a binary PLY file."""

from collections.abc import Mapping

import numpy as np

from pvcap.io.ply.header import PLY_TYPE_NAMES


def ply_bytes(columns: Mapping[str, np.ndarray], *comments: str) -> bytes:
    """Encode a point cloud as the contents of a little-endian PLY file.

    Args:
        columns: An (N,) array for each vertex property, of a type in `PLY_TYPE_NAMES`.
        *comments: Lines to put in the header as comments.
    """
    vertices = np.rec.fromarrays(list(columns.values()))
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment {comment}" for comment in comments]
    header.append(f"element vertex {len(vertices)}")
    for name, column in columns.items():
        type_code = column.dtype.str[1:]  # without the byte order
        header.append(f"property {PLY_TYPE_NAMES[type_code]} {name}")
    header.append("end_header\n")
    return "\n".join(header).encode() + vertices.tobytes()
