"""Parse the header of a PLY file."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np

from pvcap.io.limits import check_point_count

PLY_TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
"""The standard PLY name of each NumPy type code that the format has."""

# Headers also use NumPy's names, such as float32, and three types beyond the standard.
_TYPE_CODES = {name: code for code, name in PLY_TYPE_NAMES.items()}
_TYPE_CODES |= {np.dtype(code).name: code for code in (*PLY_TYPE_NAMES, "i8", "u8", "f2")}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_BYTES = 1 << 20


class PlyProperty(NamedTuple):
    """One field of an element's rows: a number, or a list that starts with its length."""

    name: str
    """Such as "x" or "vertex_indices"."""
    value_type: str
    """The NumPy type code of its values, such as "f4"."""
    length_type: str | None
    """The NumPy type code of a list's length. None if the property is not a list."""


class PlyElement(NamedTuple):
    """One table of a PLY file, such as its vertices or its faces."""

    name: str
    """Such as "vertex" or "face", in lower case."""
    num_rows: int
    """How many rows the header declares."""
    properties: list[PlyProperty]
    """The fields of each row, in order."""

    @property
    def has_lists(self) -> bool:
        """Whether any property is a list, so that rows may differ in length."""
        return any(field.length_type for field in self.properties)


class PlyHeader(NamedTuple):
    """What a PLY file declares about its body."""

    byte_order: str
    """NumPy's "<" or ">" for a binary body, and empty for text."""
    elements: list[PlyElement]
    """The tables, in the file's order."""
    has_texture: bool
    """Whether a comment names a texture file."""

    @property
    def vertex_properties(self) -> list[str]:
        """The names of the vertex element's properties."""
        return [
            field.name
            for element in self.elements
            if element.name == "vertex"
            for field in element.properties
        ]


def read_header(file: BinaryIO) -> PlyHeader:
    """Read a PLY header, and leave the file at the start of its body.

    Args:
        file: A named file, open in binary mode at its start.

    Raises:
        ValueError: If the header is malformed, or has no vertices with x, y and z.
        PvcapError: If it declares no vertices, or too many.
    """
    first_bytes = file.read(_MAX_HEADER_BYTES)
    end_line = re.search(rb"(?m)^[ \t]*end_header[ \t]*\r?\n", first_bytes)
    text = first_bytes[: end_line.start() if end_line else None].decode("latin-1")
    if "ply" not in text[:8].lower():
        raise ValueError("it does not start with 'ply'")

    byte_order = None
    elements: list[PlyElement] = []
    for line in text.splitlines():
        match line.split():
            case ["format", format_name, *_]:
                byte_order = _BYTE_ORDERS.get(format_name)
            case ["element", name, num_rows] if num_rows.isdecimal():
                elements.append(PlyElement(name.lower(), int(num_rows), properties=[]))
                if name.lower() == "vertex":
                    check_point_count(file.name, int(num_rows))
            case ["property", *words] if elements:
                field = _parse_property(words)
                if field is None:
                    raise _bad_line_error(line)
                elements[-1].properties.append(field)
            case ["element" | "property", *_]:
                raise _bad_line_error(line)
    if end_line is None or byte_order is None:
        raise ValueError("its header is cut short, or names no known format")

    file.seek(end_line.end())
    header = PlyHeader(byte_order, elements, has_texture="texturefile" in text.lower())
    if not {"x", "y", "z"} <= {name.lower() for name in header.vertex_properties}:
        raise ValueError("its header declares no vertices with x, y and z")
    return header


def _parse_property(words: list[str]) -> PlyProperty | None:
    """Parse the words after "property", or return None if they are malformed."""
    match words:
        case ["list", length_type, value_type, name]:
            if length_type in _TYPE_CODES and value_type in _TYPE_CODES:
                return PlyProperty(name, _TYPE_CODES[value_type], _TYPE_CODES[length_type])
        case [value_type, *name_words] if name_words and value_type in _TYPE_CODES:
            return PlyProperty("_".join(name_words), _TYPE_CODES[value_type], length_type=None)
    return None


def _bad_line_error(line: str) -> ValueError:
    return ValueError(f"its header has the line '{line.strip()[:60]}'")
