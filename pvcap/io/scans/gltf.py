"""Read glTF 2.0 and GLB files. trimesh ignores normalised accessors and texture transforms.

In glTF, a scene is a tree of nodes, which place meshes. A mesh is a list of primitives, each with
one material, and each is read as one `MeshPart`. An accessor is a typed array in a buffer.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.io.colours import linear_to_srgb_uint8, srgb_to_linear
from pvcap.io.limits import check_point_count
from pvcap.io.ply import triangulate_fan
from pvcap.io.scans.gltf_document import GltfDocument
from pvcap.io.scans.mesh_parts import MeshPart, merge_parts
from pvcap.io.scans.surface import ScanSurface, sample_texture

# The values of a primitive's `mode`. Modes 1 to 3 are lines, which are left out.
_POINTS = 0
_TRIANGLES = 4
_TRIANGLE_STRIP = 5
_TRIANGLE_FAN = 6
_SUPPORTED_MODES = (_POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN)

_SUPPORTED_EXTENSIONS = ("KHR_mesh_quantization", "KHR_texture_transform", "EXT_texture_webp")
_IGNORABLE_EXTENSION_PREFIXES = ("KHR_materials_", "KHR_lights_")
_SRGB_GENERATORS = ("trimesh", "open3d")  # against the specification, their COLOR_0 is not linear
_WHITE: list[float] = [1, 1, 1]
_MAX_NODES = 1_000_000  # a walk that visits more is taken to be in a loop


def read_gltf(path: Path) -> ScanSurface:
    """Read all the meshes or points of a glTF file's scene, each where the file puts it.

    Args:
        path: A .gltf or .glb file. Its buffers and textures are looked for beside it.

    Raises:
        ValueError: If the file is malformed, or needs an extension that is not supported.
    """
    document = GltfDocument(path)
    for name in document.json.get("extensionsRequired", ()):
        if name not in _SUPPORTED_EXTENSIONS and not name.startswith(_IGNORABLE_EXTENSION_PREFIXES):
            raise ValueError(f"it needs the extension {name}. Export it without that.")
    primitives = list(_walk_primitives(document.json))
    num_points = sum(
        document.json["accessors"][primitive["attributes"]["POSITION"]]["count"]
        for _, primitive in primitives
    )
    check_point_count(path, num_points)
    parts = [_read_part(document, transform, primitive) for transform, primitive in primitives]
    return merge_parts(parts, document.sidecars.missing)


def _walk_primitives(gltf: dict[str, Any]) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yield the default scene's primitives as pairs of (4, 4) transform and primitive."""
    nodes = gltf.get("nodes", [])
    children = {child for node in nodes for child in node.get("children", ())}
    root_nodes = sorted(set(range(len(nodes))) - children)
    scenes = gltf.get("scenes") or [{"nodes": root_nodes}]
    scene = scenes[gltf.get("scene", 0)]

    # Breadth first. A transform leads from a node's coordinates to the file's.
    queue = [(np.eye(4), node_index) for node_index in scene.get("nodes", ())]
    for num_visited, (parent_transform, node_index) in enumerate(queue):  # the queue keeps growing
        if num_visited > _MAX_NODES:
            raise ValueError("its nodes form a loop")
        node = nodes[node_index]
        transform = parent_transform @ _local_transform(node)
        queue += [(transform, child) for child in node.get("children", ())]
        if "mesh" not in node:
            continue
        for primitive in gltf["meshes"][node["mesh"]]["primitives"]:
            if primitive.get("mode", _TRIANGLES) in _SUPPORTED_MODES:
                yield transform, primitive


def _local_transform(node: dict[str, Any]) -> np.ndarray:
    """Build the (4, 4) matrix from a node's frame to its parent's."""
    if "matrix" in node:
        return np.reshape(node["matrix"], (4, 4)).T  # stored by column
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))  # a unit quaternion
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * w * skew + 2 * skew @ skew
    transform = np.eye(4)
    transform[:3, :3] = rotation * node.get("scale", 1)
    transform[:3, 3] = node.get("translation", 0)
    return transform


def _read_part(
    document: GltfDocument, transform: np.ndarray, primitive: dict[str, Any]
) -> MeshPart:
    """Read a primitive. Its colours are its texture's, or else its vertices' or its material's."""
    attributes = primitive["attributes"]
    xyz = document.read_accessor(attributes["POSITION"])
    if "indices" in primitive:
        indices = document.read_accessor(primitive["indices"])
    else:
        indices = np.arange(len(xyz))
    faces = _triangulate(indices.ravel().astype(np.int64), primitive.get("mode", _TRIANGLES))

    material = document.json["materials"][primitive["material"]] if "material" in primitive else {}
    texture_info, colour_factor = _base_colour(material)
    if texture_info is not None:
        image = document.read_texture(texture_info["index"], colour_factor)
        if image is not None:
            uv = _read_uv(document, attributes, texture_info)
            return MeshPart(transform, xyz, faces, sample_texture(image, uv), uv=uv, image=image)

    rgb = None
    if "COLOR_0" in attributes:
        colours = document.read_accessor(attributes["COLOR_0"], normalised=True)[:, :3]
        generator = document.json["asset"].get("generator", "").lower()
        if any(name in generator for name in _SRGB_GENERATORS):
            colours = srgb_to_linear(colours)
        rgb = linear_to_srgb_uint8(colours * colour_factor)
    elif colour_factor != _WHITE:
        rgb = np.tile(linear_to_srgb_uint8(np.array(colour_factor)), (len(xyz), 1))
    return MeshPart(transform, xyz, faces, rgb)


def _base_colour(material: dict[str, Any]) -> tuple[dict[str, Any] | None, list[float]]:
    """Return a material's reference to its colour texture, if any, and its linear RGB factor."""
    specular = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    metallic = material.get("pbrMetallicRoughness", {})
    factor = specular.get("diffuseFactor") or metallic.get("baseColorFactor") or _WHITE
    texture_info = specular.get("diffuseTexture") or metallic.get("baseColorTexture")
    if texture_info is None and not any(factor[:3]):  # some apps make a scan glow instead
        texture_info = material.get("emissiveTexture")
        factor = material.get("emissiveFactor", factor)
    return texture_info, factor[:3]


def _read_uv(
    document: GltfDocument, attributes: dict[str, int], texture_info: dict[str, Any]
) -> np.ndarray:
    """Read (N, 2) texture coordinates, transformed, and flipped so that v runs upward."""
    uv_transform = texture_info.get("extensions", {}).get("KHR_texture_transform", {})
    uv_set = uv_transform.get("texCoord", texture_info.get("texCoord", 0))
    uv = document.read_accessor(attributes[f"TEXCOORD_{uv_set}"])
    u, v = (uv * uv_transform.get("scale", 1)).T
    angle = uv_transform.get("rotation", 0)
    cos = np.cos(angle)
    sin = np.sin(angle)
    offset_u, offset_v = uv_transform.get("offset", (0, 0))
    return np.column_stack([cos * u + sin * v + offset_u, 1 - (cos * v - sin * u + offset_v)])


def _triangulate(indices: np.ndarray, mode: int) -> np.ndarray | None:
    """Turn a primitive's vertex indices into (F, 3) triangles, or into None for points."""
    if mode == _POINTS:
        return None
    if mode == _TRIANGLES:
        return indices.reshape(-1, 3)
    if mode == _TRIANGLE_FAN:
        return triangulate_fan(indices[None])
    strip = np.column_stack([indices[:-2], indices[1:-1], indices[2:]])
    strip[1::2] = strip[1::2, ::-1]  # every second triangle of a strip winds the other way
    return strip
