"""glTF 2.0 and GLB. trimesh ignores normalised accessors and texture transforms."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import orjson
from PIL import Image

from pvcap.io.colours import from_linear, to_linear
from pvcap.io.limits import check_point_count
from pvcap.io.ply import fan
from pvcap.io.scans.parts import Beside, Part, joined
from pvcap.io.scans.surface import Surface, look_up

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_KNOWN = ("KHR_mesh_quantization", "KHR_texture_transform", "EXT_texture_webp")
_HARMLESS = ("KHR_materials_", "KHR_lights_")
_SRGB_WRITERS = ("trimesh", "open3d")  # against the specification, their COLOR_0 is not linear
_MAX_NODES = 1_000_000


def read_gltf(path: Path) -> Surface:
    """All of its scene's meshes or points, each where the file puts it."""
    document = _Document(path)
    for name in document.json.get("extensionsRequired", ()):
        if name not in _KNOWN and not name.startswith(_HARMLESS):
            raise ValueError(f"it needs the extension {name}. Export it without that.")
    placed = list(document.primitives())
    positions = (document.json["accessors"][p["attributes"]["POSITION"]] for _, p in placed)
    check_point_count(path, sum(accessor["count"] for accessor in positions))
    return joined([document.part(*pair) for pair in placed], document.beside)


class _Document:
    def __init__(self, path: Path) -> None:
        data, self.beside = path.read_bytes(), Beside(path.parent)
        self._buffers: dict[int, memoryview] = {}
        self._images: dict[tuple, np.ndarray | None] = {}
        if data[:4] == b"glTF":
            end = 20 + int.from_bytes(data[12:16], "little")
            data, self._embedded = data[20:end], memoryview(data)[end + 8 :]
        try:
            self.json = orjson.loads(data.decode("utf-8-sig"))
        except ValueError:
            raise ValueError("it is cut short, or is neither GLB nor JSON") from None
        if not self.json["asset"]["version"].startswith("2."):
            raise ValueError("it is not of version 2")

    def primitives(self) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        """Each with its (4, 4) matrix. Lines are left out."""
        nodes = self.json.get("nodes", [])
        children = {child for node in nodes for child in node.get("children", ())}
        scenes = self.json.get("scenes") or [{"nodes": sorted({*range(len(nodes))} - children)}]
        waiting = [(np.eye(4), k) for k in scenes[self.json.get("scene", 0)].get("nodes", ())]
        for visited, (parent, number) in enumerate(waiting):
            if visited > _MAX_NODES:
                raise ValueError("its nodes form a loop")
            node = nodes[number]
            matrix = parent @ _local_matrix(node)
            waiting += [(matrix, child) for child in node.get("children", ())]
            for shape in self.json["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
                if shape.get("mode", _TRIANGLES) in (_POINTS, _TRIANGLES, _STRIP, _FAN):
                    yield matrix, shape

    def part(self, matrix: np.ndarray, primitive: dict[str, Any]) -> Part:
        attributes = primitive["attributes"]
        xyz = self._accessor(attributes["POSITION"])
        order = (
            self._accessor(primitive["indices"]) if "indices" in primitive else np.arange(len(xyz))
        )
        faces = _triangles(order.ravel().astype(np.int64), primitive.get("mode", _TRIANGLES))

        material = self.json["materials"][primitive["material"]] if "material" in primitive else {}
        glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
        metallic = material.get("pbrMetallicRoughness", {})
        factor = glossy.get("diffuseFactor") or metallic.get("baseColorFactor") or [1, 1, 1]
        texture = glossy.get("diffuseTexture") or metallic.get("baseColorTexture")
        if texture is None and not any(factor[:3]):  # some apps make a scan glow instead
            texture, factor = (
                material.get("emissiveTexture"),
                material.get("emissiveFactor", factor),
            )
        if texture is not None and (image := self._image(texture["index"], factor[:3])) is not None:
            uv = self._uv(attributes, texture)
            return Part(matrix, xyz, faces, look_up(image, uv), uv, image)
        if "COLOR_0" in attributes:
            colours = self._accessor(attributes["COLOR_0"], normalised=True)[:, :3]
            generator = self.json["asset"].get("generator", "").lower()
            if any(writer in generator for writer in _SRGB_WRITERS):
                colours = to_linear(colours)
            return Part(matrix, xyz, faces, from_linear(colours * factor[:3]))
        is_painted = factor[:3] != [1, 1, 1]
        rgb = np.tile(from_linear(np.array(factor[:3])), (len(xyz), 1)) if is_painted else None
        return Part(matrix, xyz, faces, rgb)

    def _uv(self, attributes: dict[str, int], texture: dict[str, Any]) -> np.ndarray:
        """With v running upward, as `look_up` takes it."""
        change = texture.get("extensions", {}).get("KHR_texture_transform", {})
        channel = change.get("texCoord", texture.get("texCoord", 0))
        u, v = (self._accessor(attributes[f"TEXCOORD_{channel}"]) * change.get("scale", 1)).T
        cos, sin = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
        right, down = change.get("offset", (0, 0))
        return np.column_stack([cos * u + sin * v + right, 1 - (cos * v - sin * u + down)])

    def _image(self, number: int, factor: list[float]) -> np.ndarray | None:
        """A texture, tinted. None if its file is missing."""
        if (key := (number, *factor)) not in self._images:
            texture = self.json["textures"][number]
            source = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
            image = self.json["images"][source]
            try:
                data = (
                    self._view(image["bufferView"]) if "bufferView" in image else self._fetch(image)
                )
            except OSError:
                self._images[key] = None
            else:
                pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
                tinted = from_linear(to_linear(np.arange(256)[:, None] / 255) * factor)
                self._images[key] = pixels if min(factor) == 1 else tinted[pixels, np.arange(3)]
        return self._images[key]

    def _accessor(self, number: int, normalised: bool = False) -> np.ndarray:
        """(count, width)."""
        accessor = self.json["accessors"][number]
        shape, kind = (accessor["count"], _WIDTHS[accessor["type"]]), accessor["componentType"]
        check_point_count(self.beside.folder, shape[0] // 8 + 1)
        values = self._array(accessor, shape, kind)
        if sparse := accessor.get("sparse"):
            rows = self._array(
                sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"]
            )
            values = values.copy()
            values[rows[:, 0]] = self._array(sparse["values"], (len(rows), shape[1]), kind)
        if values.dtype.kind != "f" and accessor.get("normalized", normalised):
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _array(self, place: dict[str, Any], shape: tuple[int, int], kind: int) -> np.ndarray:
        dtype = np.dtype(_COMPONENTS[kind])
        if "bufferView" not in place:
            return np.zeros(shape, dtype)
        stride = self.json["bufferViews"][place["bufferView"]].get("byteStride")
        strides = stride or shape[1] * dtype.itemsize, dtype.itemsize
        data = self._view(place["bufferView"])
        try:
            return np.ndarray(shape, dtype, data, place.get("byteOffset", 0), strides)
        except (TypeError, ValueError):
            raise ValueError("it is cut short, or damaged") from None

    def _view(self, number: int) -> memoryview:
        view = self.json["bufferViews"][number]
        if view["buffer"] not in self._buffers:
            buffer = self.json["buffers"][view["buffer"]]
            self._buffers[view["buffer"]] = (
                self._fetch(buffer) if "uri" in buffer else self._embedded
            )
        start = view.get("byteOffset", 0)
        return self._buffers[view["buffer"]][start : start + view["byteLength"]]

    def _fetch(self, resource: dict[str, Any]) -> memoryview:
        uri = resource["uri"]
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        return memoryview(self.beside[unquote(uri)])


def _local_matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.reshape(node["matrix"], (4, 4)).T
    (x, y, z, w), matrix = node.get("rotation", (0, 0, 0, 1)), np.eye(4)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _triangles(order: np.ndarray, mode: int) -> np.ndarray | None:
    if mode == _POINTS:
        return None
    if mode == _TRIANGLES:
        return order.reshape(-1, 3)
    if mode == _FAN:
        return fan(order[None])
    strip = np.column_stack([order[:-2], order[1:-1], order[2:]])
    strip[1::2] = strip[1::2, ::-1]
    return strip
