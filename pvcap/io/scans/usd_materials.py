"""Read the colour or the texture of USD's standard material, UsdPreviewSurface.

A material is a graph of shaders. A shader's input either has a value, or is connected to another
shader, which may read an image or one of the shape's arrays. pxr is imported on use.
"""

import io
import sys
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

TIME = -sys.float_info.max
"""The moment at which a stage is read: USD's earliest, so that an animation gives its start."""

_DEFAULT_UV_PRIMVAR = "st"


class Material(NamedTuple):
    """What a material says of a shape's colour. By default, nothing."""

    colour: np.ndarray | None = None
    """(3,) linear RGB, if it has one colour throughout."""
    image: np.ndarray | None = None
    """(height, width, 3) uint8 sRGB, if it has a texture."""
    primvar: str = ""
    """The name of the shape's array of texture coordinates, or without an image, of colours."""
    uv_transform: np.ndarray = np.eye(2, 3)
    """(2, 3) affine matrix from those coordinates to the image's."""
    is_transparent: bool = False
    """Whether it cannot be seen at all, like the openings in RoomPlan's walls."""


class MaterialReader:
    """Reads a stage's materials, and decodes each image once.

    Attributes:
        missing: The names of the images that could not be read.
    """

    def __init__(self) -> None:
        self.missing: list[str] = []
        self._images: dict[str, np.ndarray | None] = {}

    def read_bound(self, prim: Any) -> Material:
        """Read the material that applies to a shape.

        Args:
            prim: The shape, or a subset of its faces.
        """
        from pxr import UsdShade

        bound, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
        surface = bound.ComputeSurfaceSource()[0] if bound else None
        if not surface:
            return Material()
        if _value(surface, "opacity") == 0:
            return Material(is_transparent=True)
        diffuse = _value(surface, "diffuseColor")
        source = _source(surface, "diffuseColor")
        if source is None and not np.any(diffuse):  # some apps make a scan glow instead
            source = _source(surface, "emissiveColor")
        if source is None:
            return Material(colour=None if diffuse is None else np.array(diffuse, float))
        if source.GetShaderId() == "UsdUVTexture":
            return self._read_texture(source)
        return Material(primvar=_value(source, "varname", ""))

    def _read_texture(self, texture: Any) -> Material:
        asset = _value(texture, "file")
        image = self._read_image(asset) if asset else None
        if image is None:
            return Material()
        uv_transform = np.eye(2, 3)
        source = _source(texture, "st")
        if source is not None and source.GetShaderId() == "UsdTransform2d":
            angle = np.radians(_value(source, "rotation", 0))
            rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            uv_transform[:, :2] = rotation * np.array(_value(source, "scale", (1, 1)))
            uv_transform[:, 2] = _value(source, "translation", (0, 0))
            source = _source(source, "in")
        primvar = None if source is None else _value(source, "varname")
        return Material(None, image, primvar or _DEFAULT_UV_PRIMVAR, uv_transform)

    def _read_image(self, asset: Any) -> np.ndarray | None:
        """Decode an image, which may lie inside a USDZ file."""
        from pxr import Ar

        key = asset.resolvedPath or asset.path
        if key not in self._images:
            self._images[key] = None
            file = asset.resolvedPath and Ar.GetResolver().OpenAsset(Ar.ResolvedPath(key))
            if file:
                encoded = io.BytesIO(file.GetBuffer())
                self._images[key] = np.asarray(Image.open(encoded).convert("RGB"))
            else:
                self.missing.append(PurePosixPath(asset.path).name)
        return self._images[key]


def _producer(shader: Any, name: str) -> Any:
    """Follow an input's connections to the attribute that gives its value, if there is one."""
    shader_input = shader.GetInput(name)
    attributes = shader_input.GetValueProducingAttributes() if shader_input else ()
    return attributes[0] if attributes else None


def _value(shader: Any, name: str, default: Any = None) -> Any:
    """An input's value, or `default` if it has none or a shader computes it."""
    attribute = _producer(shader, name)
    value = None if attribute is None else attribute.Get(TIME)
    return default if value is None else value


def _source(shader: Any, name: str) -> Any:
    """The shader that computes an input, or None."""
    from pxr import UsdShade

    attribute = _producer(shader, name)
    if attribute is None or not UsdShade.Output.IsOutput(attribute):
        return None
    return UsdShade.Shader(attribute.GetPrim())
