"""The container of a glTF 2.0 or GLB file: its JSON, and the arrays and images that it indexes.

A buffer is raw bytes, a buffer view is a slice of one, and an accessor reads a view as an array.
"""

import base64
import io
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import orjson
from PIL import Image

from pvcap.io.colours import linear_to_srgb_uint8, srgb_to_linear
from pvcap.io.limits import check_point_count
from pvcap.io.scans.mesh_parts import SidecarFiles

# The NumPy type for each of glTF's `componentType` codes.
_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_NUM_COMPONENTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_MAX_ELEMENTS_PER_POINT = 8  # in one accessor: a mesh has about six indices for each vertex
# A GLB file is a header, a JSON chunk and a binary chunk. A chunk starts with its length and type.
_GLB_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8


class GltfDocument:
    """A glTF file, whose buffers and images are loaded on first use.

    Args:
        path: A .gltf or .glb file.

    Attributes:
        json: The file's JSON.
        sidecars: The loader of the buffers and images beside the file. It lists the missing ones.

    Raises:
        ValueError: If the file is not glTF of version 2.
    """

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        self.sidecars = SidecarFiles(path.parent)
        self._buffers: dict[int, memoryview] = {}
        self._textures: dict[tuple, np.ndarray | None] = {}
        json_bytes = content
        if content.startswith(b"glTF"):
            length_field = content[_GLB_HEADER_BYTES : _GLB_HEADER_BYTES + 4]
            json_start = _GLB_HEADER_BYTES + _CHUNK_HEADER_BYTES
            json_end = json_start + int.from_bytes(length_field, "little")
            json_bytes = content[json_start:json_end]
            self._binary_chunk = memoryview(content)[json_end + _CHUNK_HEADER_BYTES :]
        try:
            self.json = orjson.loads(json_bytes.decode("utf-8-sig"))
        except ValueError:
            raise ValueError("it is cut short, or is neither GLB nor JSON") from None
        if not self.json["asset"]["version"].startswith("2."):
            raise ValueError("it is not of version 2")

    def read_accessor(self, index: int, normalised: bool = False) -> np.ndarray:
        """Read an accessor's values, with its sparse substitutions applied.

        Args:
            index: Which of the file's accessors.
            normalised: Whether integers stand for fractions of their type's largest value, where
                the accessor does not say.

        Returns:
            (count, components) values: floats if they are normalised, and else in the file's type.
        """
        accessor = self.json["accessors"][index]
        count = accessor["count"]
        num_components = _NUM_COMPONENTS[accessor["type"]]
        component_type = accessor["componentType"]
        check_point_count(self.sidecars.folder, count // _MAX_ELEMENTS_PER_POINT + 1)
        values = self._read_array(accessor, (count, num_components), component_type)

        if sparse := accessor.get("sparse"):
            indices = sparse["indices"]
            rows = self._read_array(indices, (sparse["count"], 1), indices["componentType"])[:, 0]
            values = values.copy()
            values[rows] = self._read_array(
                sparse["values"], (len(rows), num_components), component_type
            )
        if values.dtype.kind != "f" and accessor.get("normalized", normalised):
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def read_texture(self, index: int, colour_factor: list[float]) -> np.ndarray | None:
        """Read a texture's image, tinted by a material's colour.

        Args:
            index: Which of the file's textures.
            colour_factor: Linear red, green and blue multipliers.

        Returns:
            (height, width, 3) uint8 sRGB, or None if the image's file is missing.
        """
        key = (index, *colour_factor)
        if key not in self._textures:
            self._textures[key] = self._decode_texture(index, colour_factor)
        return self._textures[key]

    def _decode_texture(self, index: int, colour_factor: list[float]) -> np.ndarray | None:
        texture = self.json["textures"][index]
        image_index = texture.get("extensions", {}).get("EXT_texture_webp", texture)["source"]
        image = self.json["images"][image_index]
        try:
            if "bufferView" in image:
                encoded = self._read_buffer_view(image["bufferView"])
            else:
                encoded = self._read_uri(image["uri"])
        except OSError:
            return None
        pixels = np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB"))
        linear_levels = srgb_to_linear(np.arange(256)[:, None] / 255)
        tinted_levels = linear_to_srgb_uint8(linear_levels * colour_factor)  # (256, 3)
        return pixels if min(colour_factor) == 1 else tinted_levels[pixels, np.arange(3)]

    def _read_array(
        self, location: dict[str, Any], shape: tuple[int, int], component_type: int
    ) -> np.ndarray:
        """View the array at a `bufferView` and `byteOffset`. Without a view, it is all zeros."""
        dtype = np.dtype(_COMPONENT_DTYPES[component_type])
        if "bufferView" not in location:
            return np.zeros(shape, dtype)
        row_stride = self.json["bufferViews"][location["bufferView"]].get("byteStride")
        strides = (row_stride or shape[1] * dtype.itemsize, dtype.itemsize)
        buffer = self._read_buffer_view(location["bufferView"])
        try:
            return np.ndarray(shape, dtype, buffer, location.get("byteOffset", 0), strides)
        except (TypeError, ValueError):
            raise ValueError("it is cut short, or damaged") from None

    def _read_buffer_view(self, index: int) -> memoryview:
        view = self.json["bufferViews"][index]
        buffer_index = view["buffer"]
        if buffer_index not in self._buffers:
            buffer = self.json["buffers"][buffer_index]
            if "uri" in buffer:
                self._buffers[buffer_index] = self._read_uri(buffer["uri"])
            else:
                self._buffers[buffer_index] = self._binary_chunk
        start = view.get("byteOffset", 0)
        return self._buffers[buffer_index][start : start + view["byteLength"]]

    def _read_uri(self, uri: str) -> memoryview:
        """Decode a data URI, or read a file beside this one."""
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        return memoryview(self.sidecars.get(unquote(uri)))
