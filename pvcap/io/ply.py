"""The PLY format: any elements in, and a binary cloud out.

trimesh fails on empty elements and on polygons of several sizes, and plyfile's licence is the GPL.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pvcap.io.limits import check_point_count

TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
TYPES |= {"f4": "float", "f8": "double"}

_CODES = {name: code for code, name in TYPES.items()}
_CODES |= {np.dtype(code).name: code for code in (*TYPES, "i8", "u8", "f2")}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER = 1 << 20  # bytes

Rows = dict[str, np.ndarray]
"""Rows whose lists have equal lengths, by property: (rows,), or (rows, length) for a list."""


class Property(NamedTuple):
    name: str
    code: str
    """NumPy's, for its values."""
    counter: str | None
    """For a list, the same for its length."""


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


class Header(NamedTuple):
    byte_order: str
    """Empty for text."""
    elements: list[Element]
    has_texture: bool

    @property
    def vertex_properties(self) -> list[str]:
        return [p.name for e in self.elements if e.name == "vertex" for p in e.properties]


class Ply(NamedTuple):
    vertices: Rows
    """The properties that are not lists, in the file's order and types."""
    triangles: np.ndarray | None
    """(T, 3)."""
    triangle_properties: Rows
    """Those of each triangle's polygon that are not lists."""
    has_texture: bool


def read_header(file: BinaryIO) -> Header:
    """It leaves `file` at the start of the body. A fault is a ValueError."""
    start = file.read(_MAX_HEADER)
    end = re.search(rb"(?m)^[ \t]*end_header[ \t]*\r?\n", start)
    head = start[: end.start() if end else None].decode("latin-1")
    if "ply" not in head[:8].lower():
        raise ValueError("it does not start with 'ply'")
    byte_order, elements = None, list[Element]()
    for line in head.splitlines():
        match line.split():
            case ["format", name, *_]:
                byte_order = _BYTE_ORDERS.get(name)
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name.lower(), int(rows), []))
                if name.lower() == "vertex":
                    check_point_count(file.name, int(rows))
            case ["property", "list", counter, kind, name] if elements and {counter, kind} <= {
                *_CODES
            }:
                elements[-1].properties.append(Property(name, _CODES[kind], _CODES[counter]))
            case ["property", kind, *name_words] if elements and name_words and kind in _CODES:
                elements[-1].properties.append(Property("_".join(name_words), _CODES[kind], None))
            case ["element" | "property", *_]:
                raise ValueError(f"its header has the line '{line.strip()[:60]}'")
    if end is None or byte_order is None:
        raise ValueError("its header is cut short, or names no known format")
    file.seek(end.end())
    header = Header(byte_order, elements, "texturefile" in head.lower())
    if not {*"xyz"} <= {name.lower() for name in header.vertex_properties}:
        raise ValueError("its header declares no vertices with x, y and z")
    return header


def read_ply(path: Path) -> Ply:
    """A fault is a ValueError that does not name the file."""
    with path.open("rb") as file:
        header = read_header(file)
        last = max(k for k, e in enumerate(header.elements) if e.name in ("vertex", "face"))
        elements = [e for e in header.elements[: last + 1] if e.rows and e.properties]
        if header.byte_order:
            groups = _binary_elements(file.read(), elements, header.byte_order)
        else:
            lines = filter(bytes.strip, file)
            groups = {element.name: _text_element(lines, element) for element in elements}
    if len(groups["vertex"]) > 1:
        raise ValueError("its vertices have lists of several lengths")

    triangles, properties = [], defaultdict(list)
    for polygons in groups.get("face", ()):
        lists = {name: a for name, a in polygons.items() if a.ndim == 2 and a.dtype.kind in "iu"}
        for name in sorted(lists, key=lambda name: not name.startswith("vertex_ind"))[:1]:
            triangles.append(fan(lists[name]))
            for other, column in _scalars(polygons).items():
                properties[other].append(np.tile(column, max(lists[name].shape[1] - 2, 0)))
    return Ply(
        _scalars(groups["vertex"][0]),
        np.concatenate(triangles) if sum(map(len, triangles)) else None,
        {name: np.concatenate(parts) for name, parts in properties.items()},
        header.has_texture,
    )


def fan(polygons: np.ndarray) -> np.ndarray:
    """(F, corners) as triangles."""
    if polygons.shape[1] < 3:
        return np.empty((0, 3), np.int32)
    corners = list(polygons.T)  # by column: NumPy is slow at copying short, unaligned rows
    triangles = [
        np.stack([corners[0], *corners[k : k + 2]], axis=1, dtype=np.int32, casting="unsafe")
        for k in range(1, len(corners) - 1)
    ]
    return triangles[0] if len(triangles) == 1 else np.concatenate(triangles)


def _scalars(rows: Rows) -> Rows:
    return {
        name: column.astype(column.dtype.newbyteorder("="), copy=False)
        for name, column in rows.items()
        if column.ndim == 1
    }


def _too_few(element: Element) -> ValueError:
    plural = {"vertex": "vertices", "face": "faces"}.get(element.name, f"{element.name} rows")
    return ValueError(f"it is cut short: it holds fewer {plural} than its header declares")


def _text_element(lines: Iterator[bytes], element: Element) -> list[Rows]:
    rows = list(islice(lines, element.rows))
    if len(rows) < element.rows:
        raise _too_few(element)
    by_length = {0: rows}
    if any(prop.counter for prop in element.properties):
        by_length = defaultdict(list)
        for row in rows:
            by_length[len(row.split())].append(row)
    try:
        return [_text_rows(np.loadtxt(alike, ndmin=2), element) for alike in by_length.values()]
    except (ValueError, IndexError):
        raise ValueError(
            f"a {element.name} line does not hold the numbers that its header declares"
        ) from None


def _text_rows(table: np.ndarray, element: Element) -> Rows:
    rows, at = {}, 0
    for name, code, counter in element.properties:
        values = table[:, at + 1 : at + 1 + int(table[0, at])] if counter else table[:, at]
        at += values[0].size + bool(counter)
        with np.errstate(invalid="ignore"):
            typed = values.astype(code)
        # Text can hold more than its header says, such as doubles that are declared as floats.
        is_kept = abs(typed - values).max(initial=0) < 1e-4
        rows[name] = typed if is_kept else values
    return rows


def _binary_elements(body: bytes, elements: Sequence[Element], order: str) -> dict[str, list[Rows]]:
    groups, at = {}, 0
    for element in elements:
        try:
            groups[element.name], at = _binary_element(body, at, element, order)
        except (ValueError, struct.error):
            raise _too_few(element) from None
    return groups


def _binary_element(body: bytes, at: int, element: Element, order: str) -> tuple[list[Rows], int]:
    """Its rows, and where the next element starts. Usually all rows are like the first."""
    lengths, _ = _list_lengths(body, at, element, order)
    with suppress(ValueError):
        table = np.frombuffer(body, _row_type(element, lengths, order), element.rows, at)
        counters = (
            table[f"{k} length"] for k, prop in enumerate(element.properties) if prop.counter
        )
        if all((counter == counter[0]).all() for counter in counters):
            return [_named(table, element)], at + table.nbytes
    if not any(prop.counter for prop in element.properties):
        raise ValueError

    by_lengths = defaultdict[tuple[int, ...], bytearray](bytearray)
    for _ in range(element.rows):
        lengths, end = _list_lengths(body, at, element, order)
        by_lengths[lengths] += body[at:end]
        at = end
    if at > len(body):
        raise ValueError
    tables = (np.frombuffer(data, _row_type(element, n, order)) for n, data in by_lengths.items())
    return [_named(table, element) for table in tables], at


def _list_lengths(
    body: bytes, at: int, element: Element, order: str
) -> tuple[tuple[int, ...], int]:
    """Of the row that starts `at`, with 1 for what is no list; and where the row ends."""
    lengths = []
    for _, code, counter in element.properties:
        length = 1
        if counter:
            [length] = struct.unpack_from(order + np.dtype(counter).char, body, at)
            at += int(counter[1])
        if not 0 <= length <= len(body):
            raise ValueError
        lengths.append(length)
        at += length * int(code[1])
    return tuple(lengths), at


def _row_type(element: Element, lengths: Sequence[int], order: str) -> np.dtype:
    """Its fields are numbered, since a header may repeat a name."""
    fields: list[tuple] = []
    for k, (prop, length) in enumerate(zip(element.properties, lengths, strict=True)):
        if prop.counter:
            fields.append((f"{k} length", order + prop.counter))
        fields.append((str(k), order + prop.code, (length,) if prop.counter else ()))
    return np.dtype(fields)


def _named(table: np.ndarray, element: Element) -> Rows:
    return {prop.name: table[str(k)] for k, prop in enumerate(element.properties)}


def ply_bytes(columns: Mapping[str, np.ndarray], *comments: str) -> bytes:
    """A binary cloud, with a property for each column."""
    body = np.rec.fromarrays(list(columns.values()))
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    header += [f"element vertex {len(body)}"]
    header += [f"property {TYPES[c.dtype.str[1:]]} {name}" for name, c in columns.items()]
    return "\n".join([*header, "end_header\n"]).encode() + body.tobytes()
