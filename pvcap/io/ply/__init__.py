"""The PLY format: read a text or binary file with any elements, and write a binary one.

trimesh fails on empty elements and on polygons of several sizes, and plyfile's licence is the GPL.
"""

from pvcap.io.ply.body import PlyColumns
from pvcap.io.ply.header import PLY_TYPE_NAMES, read_header
from pvcap.io.ply.reader import PlyMesh, read_ply, triangulate_fan
from pvcap.io.ply.writer import ply_bytes

__all__ = [
    "PLY_TYPE_NAMES",
    "PlyColumns",
    "PlyMesh",
    "ply_bytes",
    "read_header",
    "read_ply",
    "triangulate_fan",
]
