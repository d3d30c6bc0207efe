"""Results as a GLB file, with a named, translucent box for each object.

Blender turns glTF's y up to its own z up on import, and does the same for OBJ. It imports PLY and
the other formats as they are, and scales none. So the boxes keep the coordinates and units of the
scan's file, under a root node that undoes the turn where the scan itself will not get it.
"""

import colorsys
import json
import struct
import zlib
from itertools import product
from pathlib import Path

import numpy as np

from pvcap.io.results.records import Record, answers_to, metres_per_unit

_GENERATOR = "pvcap"
_TURNED_ON_IMPORT = (".glb", ".gltf", ".obj")
# A USD stage names its up axis, and an archive may hold any format.
_TURNED_IF_Y_IS_UP = (".usdz", ".usd", ".usda", ".usdc", ".zip")
_Z_UP_TO_Y_UP = [-np.sqrt(0.5), 0, 0, np.sqrt(0.5)]  # a quaternion: x, y, z, w
_PROPERTY_KEYS = ("id", "class", "score", "caption", "storey", "colour_name", "on")
_OPACITY = 0.35
_SATURATION = 0.85

_CUBE_VERTICES = np.array(list(product((-0.5, 0.5), repeat=3)), "<f4")
_CUBE_QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]], "<u2"
)
_CUBE_INDICES = _CUBE_QUADS[:, [0, 1, 2, 0, 2, 3]].ravel()

# The specification's codes.
_FLOAT = 5126
_UNSIGNED_SHORT = 5123
_VERTEX_BUFFER = 34962
_INDEX_BUFFER = 34963
_GLB_VERSION = 2
_HEADER_BYTES = 12


def encode_boxes(scan: Record) -> bytes:
    """Return the contents of a GLB file of the objects, or the answers, in a `scan`'s record."""
    entries = list(scan.get("objects", ()))
    for sentence in scan.get("sentences", ()):
        entries += [entry | {"caption": sentence["text"]} for entry in answers_to(sentence)]
    class_names = list(dict.fromkeys(entry["class"] for entry in entries))
    root: Record = {
        "name": f"Objects of {Path(scan['file']).name}",
        "extras": {"metres_per_unit": metres_per_unit(scan["transform"])},
    }
    if not _is_turned_on_import(scan):
        root["rotation"] = _Z_UP_TO_Y_UP
    document: Record = {
        "asset": {"generator": _GENERATOR, "version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [root, *(_node(entry, class_names.index(entry["class"])) for entry in entries)],
    }
    if not entries:  # glTF allows no empty lists
        return _pack(document, b"")
    root["children"] = list(range(1, len(entries) + 1))
    return _pack(document | _cubes(class_names), _CUBE_VERTICES.tobytes() + _CUBE_INDICES.tobytes())


def is_own_boxes(path: Path) -> bool:
    """Return whether `encode_boxes` made the file at `path`."""
    with path.open("rb") as file:
        return f'{{"asset": {{"generator": "{_GENERATOR}"'.encode() in file.read(128)


def _is_turned_on_import(scan: Record) -> bool:
    suffix = Path(scan["file"]).suffix.lower()
    is_y_up = np.argmax(scan["transform"][2][:3]) == 1
    return suffix in _TURNED_ON_IMPORT or (suffix in _TURNED_IF_Y_IS_UP and bool(is_y_up))


def _node(entry: Record, mesh: int) -> Record:
    from scipy.spatial.transform import Rotation  # on use: it is slow to import

    box = entry["fitted"]
    return {
        "name": f"{entry['class']} {entry['id']}",
        "mesh": mesh,
        "translation": box["centre"],
        "rotation": Rotation.from_matrix(np.transpose(box["axes"])).as_quat().tolist(),
        "scale": box["size"],
        "extras": {key: entry[key] for key in _PROPERTY_KEYS if entry.get(key) is not None},
    }


def _cubes(class_names: list[str]) -> Record:
    """The parts of a document that give each class a unit cube of its own colour."""
    vertex_bytes = _CUBE_VERTICES.nbytes
    index_bytes = _CUBE_INDICES.nbytes
    cube = {"attributes": {"POSITION": 0}, "indices": 1}
    positions = {"bufferView": 0, "componentType": _FLOAT, "count": len(_CUBE_VERTICES)}
    indices = {"bufferView": 1, "componentType": _UNSIGNED_SHORT, "count": len(_CUBE_INDICES)}
    return {
        "meshes": [
            {"name": name, "primitives": [cube | {"material": number}]}
            for number, name in enumerate(class_names)
        ],
        "materials": [_material(name) for name in class_names],
        "accessors": [
            positions | {"type": "VEC3", "min": [-0.5] * 3, "max": [0.5] * 3},
            indices | {"type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": vertex_bytes, "target": _VERTEX_BUFFER},
            {
                "buffer": 0,
                "byteOffset": vertex_bytes,
                "byteLength": index_bytes,
                "target": _INDEX_BUFFER,
            },
        ],
        "buffers": [{"byteLength": vertex_bytes + index_bytes}],
    }


def _material(class_name: str) -> Record:
    hue = zlib.crc32(class_name.encode()) / 2**32
    colour = [*colorsys.hsv_to_rgb(hue, _SATURATION, 1.0), _OPACITY]
    return {
        "name": class_name,
        "alphaMode": "BLEND",
        "pbrMetallicRoughness": {"baseColorFactor": colour, "metallicFactor": 0},
    }


def _pack(document: Record, buffer: bytes) -> bytes:
    """A GLB is a header and its chunks, each of which is a multiple of four bytes long."""
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    if buffer:
        chunks += struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    return struct.pack("<4sII", b"glTF", _GLB_VERSION, _HEADER_BYTES + len(chunks)) + chunks
