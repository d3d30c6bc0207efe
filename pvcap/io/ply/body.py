"""Parse the body of a PLY file, text or binary.

An element is one of the file's tables, such as its faces, and a property is one of its columns.
Rows with lists of different lengths, such as triangles and quads, do not fit in one array. So each
element comes back as groups of rows, within which every list has one length.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import numpy as np

from pvcap.io.number_tables import parse_plain_table
from pvcap.io.ply.header import PlyElement

PlyColumns = dict[str, np.ndarray]
"""A group of R rows, by property: (R,) for a number, and (R, length) for a list."""

_MAX_CAST_ERROR = 1e-4  # a text column stays float64 if its declared type would change it more


def read_body(
    file: BinaryIO, elements: Sequence[PlyElement], byte_order: str
) -> dict[str, list[PlyColumns]]:
    """Read the first elements of a PLY body.

    Args:
        file: The file, open in binary mode at the start of its body.
        elements: The elements to read, in the file's order. Each must have rows and properties.
        byte_order: "<" or ">" for a binary body, and empty for text.

    Returns:
        The groups of rows of each element, by the element's name.

    Raises:
        ValueError: If the body does not match the elements.
    """
    if not byte_order:
        lines = filter(bytes.strip, file)  # without the blank ones
        return {element.name: _read_text_element(lines, element) for element in elements}

    body = file.read()
    groups = {}
    offset = 0
    for element in elements:
        try:
            groups[element.name], offset = _read_binary_element(body, offset, element, byte_order)
        except (ValueError, struct.error):
            raise _truncation_error(element) from None
    return groups


def _truncation_error(element: PlyElement) -> ValueError:
    plural = {"vertex": "vertices", "face": "faces"}.get(element.name, f"{element.name} rows")
    return ValueError(f"it is cut short: it holds fewer {plural} than its header declares")


def _read_text_element(lines: Iterator[bytes], element: PlyElement) -> list[PlyColumns]:
    rows = list(islice(lines, element.num_rows))
    if len(rows) < element.num_rows:
        raise _truncation_error(element)
    plain_table = parse_plain_table(b"".join(rows), len(rows), len(rows[0].split()))
    try:
        tables = _parse_by_length(rows, element) if plain_table is None else [plain_table]
        return [_split_text_table(table, element) for table in tables]
    except (ValueError, IndexError):
        raise ValueError(
            f"a {element.name} line does not hold the numbers that its header declares"
        ) from None


def _parse_by_length(rows: list[bytes], element: PlyElement) -> list[np.ndarray]:
    """Parse a table for each length of row. Only lists can make those differ."""
    rows_by_length = defaultdict(list)
    for row in rows:
        rows_by_length[len(row.split()) if element.has_lists else 0].append(row)
    return [np.loadtxt(group, ndmin=2) for group in rows_by_length.values()]


def _split_text_table(table: np.ndarray, element: PlyElement) -> PlyColumns:
    """Split a float64 table into the element's properties, each in its declared type."""
    columns = {}
    position = 0
    for name, value_type, length_type in element.properties:
        if length_type:
            list_length = int(table[0, position])
            values = table[:, position + 1 : position + 1 + list_length]
            position += 1 + values.shape[1]
        else:
            values = table[:, position]
            position += 1
        with np.errstate(invalid="ignore"):
            cast_values = values.astype(value_type)
        # Text can hold more than its header says, such as doubles that are declared as floats.
        is_lossless = abs(cast_values - values).max(initial=0) < _MAX_CAST_ERROR
        columns[name] = cast_values if is_lossless else values
    return columns


def _read_binary_element(
    body: bytes, offset: int, element: PlyElement, byte_order: str
) -> tuple[list[PlyColumns], int]:
    """Return the element's groups of rows, and the offset at which the next element starts."""
    # Usually every row is laid out like the first, and one view reads them all.
    lengths, _ = _measure_row(body, offset, element, byte_order)
    with suppress(ValueError):
        row_dtype = _row_dtype(element, lengths, byte_order)
        table = np.frombuffer(body, row_dtype, count=element.num_rows, offset=offset)
        if _has_constant_list_lengths(table, element):
            return [_split_binary_table(table, element)], offset + table.nbytes
    if not element.has_lists:
        raise _truncation_error(element)

    rows_by_lengths: dict[tuple[int, ...], bytearray] = defaultdict(bytearray)
    for _ in range(element.num_rows):
        lengths, row_end = _measure_row(body, offset, element, byte_order)
        rows_by_lengths[lengths] += body[offset:row_end]
        offset = row_end
    if offset > len(body):
        raise _truncation_error(element)
    groups = []
    for lengths, rows in rows_by_lengths.items():
        table = np.frombuffer(rows, _row_dtype(element, lengths, byte_order))
        groups.append(_split_binary_table(table, element))
    return groups, offset


def _measure_row(
    body: bytes, offset: int, element: PlyElement, byte_order: str
) -> tuple[tuple[int, ...], int]:
    """Count the values of each property in the row at `offset`, and find where that row ends."""
    lengths = []
    for _, value_type, length_type in element.properties:
        # The second character of a type code is its size in bytes.
        length = 1
        if length_type:
            [length] = struct.unpack_from(byte_order + np.dtype(length_type).char, body, offset)
            offset += int(length_type[1])
        if not 0 <= length <= len(body):
            raise _truncation_error(element)
        lengths.append(length)
        offset += length * int(value_type[1])
    return tuple(lengths), offset


def _row_dtype(element: PlyElement, lengths: Sequence[int], byte_order: str) -> np.dtype:
    """Build a row's structured type. Its fields are numbered, since a header may repeat a name."""
    dtype_fields: list[tuple] = []
    for index, (field, length) in enumerate(zip(element.properties, lengths, strict=True)):
        if field.length_type:
            dtype_fields.append((f"{index} length", byte_order + field.length_type))
            dtype_fields.append((str(index), byte_order + field.value_type, (length,)))
        else:
            dtype_fields.append((str(index), byte_order + field.value_type))
    return np.dtype(dtype_fields)


def _has_constant_list_lengths(table: np.ndarray, element: PlyElement) -> bool:
    for index, field in enumerate(element.properties):
        if field.length_type:
            list_lengths = table[f"{index} length"]
            if (list_lengths != list_lengths[0]).any():
                return False
    return True


def _split_binary_table(table: np.ndarray, element: PlyElement) -> PlyColumns:
    return {field.name: table[str(index)] for index, field in enumerate(element.properties)}
