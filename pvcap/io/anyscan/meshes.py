"""PLY and OFF."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import numpy as np

from pvcap.io.anyscan.models import read_model
from pvcap.io.anyscan.surface import Surface, eight_bit
from pvcap.io.limits import check_point_count
from pvcap.io.ply import TYPES, load_ply

_COMMENT = re.compile(r"(?im)^(comment(?! texturefile)|obj_info).*\n")
_PLAIN_TEXT = re.compile(
    r"ply\s+format ascii \S+\s+element vertex (\d+)\s+((?:property \w+ \S+\s+)+)"
    r"(?:element face (\d+)\s+property list \w+ \w+ vertex_ind\w+\s+)?"
)


def read_ply(path: Path) -> Surface:
    with path.open("rb") as file:
        header = file.read(1 << 16).partition(b"end_header")[0]
    if plain := _PLAIN_TEXT.fullmatch(_COMMENT.sub("", header.decode("latin-1"))):
        return _read_plain_text(path, int(plain[1]), plain[2].split()[2::3], int(plain[3] or 0))
    try:
        mesh = load_ply(path)
    except ValueError as error:
        if "unexpected length" not in str(error) or not re.search(
            rb"element\s+face\s+[1-9]", header
        ):
            raise
        try:
            return _read_mixed_polygons(path)
        except (ValueError, struct.error):
            raise ValueError("it is cut short, or damaged") from None
    if b"texturefile" in header.lower():
        return read_model(path)
    raw, faces = mesh["metadata"]["_ply_raw"], mesh.get("faces")
    data, size = raw["vertex"]["data"], len(mesh["vertices"])
    columns = {n: data[n].ravel() for n in raw["vertex"]["properties"] if data[n].size == size}
    cloud = Surface.of_columns(columns)._replace(xyz=mesh["vertices"])
    if faces is None or not len(faces):
        return cloud
    if len(faces) < raw["face"]["length"]:
        raise ValueError("it holds fewer faces than its header declares")
    corners, painted = faces.shape[1], mesh.get("face_colors")
    if cloud.rgb is None and painted is not None and len(painted) == len(faces):
        cloud = Surface(cloud.xyz[faces.ravel()], eight_bit(painted.repeat(corners, axis=0)))
        faces = np.arange(faces.size).reshape(faces.shape)
    return cloud._replace(faces=_fan(faces))


def _read_plain_text(path: Path, vertices: int, names: list[str], faces: int) -> Surface:
    """Most ASCII files are so plain, and trimesh takes five times as long over them."""
    with path.open(encoding="latin-1") as file:
        lines = dropwhile(lambda line: "end_header" not in line, filter(str.strip, file))
        table, triangles = _tables(path, islice(lines, 1, None), vertices, faces)
    return Surface.of_columns(dict(zip(names, table.T, strict=True)))._replace(faces=triangles)


def _tables(
    path: Path, lines: Iterator[str], vertices: int, faces: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of the vertices, and the polygons after those as triangles."""
    check_point_count(path, vertices)
    rows, by_corners = list(islice(lines, vertices)), defaultdict(list)
    for line in islice(lines, faces):
        by_corners[line.split(None, 1)[0]].append(line)
    for kind, found, declared in (
        ("vertices", len(rows), vertices),
        ("faces", sum(map(len, by_corners.values())), faces),
    ):
        if found < declared:
            raise ValueError(f"it holds fewer {kind} than its header declares")
    fans = [
        _fan(np.loadtxt(own, np.int64, usecols=range(1, min(int(size), len(own[0])) + 1), ndmin=2))
        for size, own in by_corners.items()
        if int(size) > 2
    ]
    return np.loadtxt(rows, ndmin=2), np.concatenate(fans) if fans else None


def _fan(polygons: np.ndarray) -> np.ndarray:
    """(F, corners) as triangles."""
    corners = range(1, polygons.shape[1] - 1)
    return np.concatenate([polygons[:, [0, k, k + 1]] for k in corners] or [polygons[:0, [0] * 3]])


def _read_mixed_polygons(path: Path) -> Surface:
    """trimesh takes all of a binary file's faces to be of one size."""
    head, _, body = path.read_bytes().partition(b"end_header")
    order, at = ">" if b"big_endian" in head else "<", body.index(b"\n") + 1
    codes = {name: np.dtype(code).char for code, name in TYPES.items()}
    codes |= {np.dtype(code).name: np.dtype(code).char for code in TYPES}
    tables, faces = {}, []
    for element in re.split(r"(?m)^element\s", head.decode("latin-1"))[1:]:
        name, size = element.split()[:2]
        fields = re.findall(r"(?m)^property\s+(?:list\s+(\w+)\s+)?(\w+)\s+(\S+)", element)
        if not any(counter for counter, *_ in fields):
            row = np.dtype([(field, order + codes[kind]) for _, kind, field in fields])
            tables[name] = np.frombuffer(body, row, int(size), at)
            at += tables[name].nbytes
            continue
        for _ in range(int(size)):
            for counter, kind, field in fields:
                [items] = struct.unpack_from(order + codes[counter], body, at) if counter else [1]
                at += struct.calcsize(order + codes.get(counter, ""))
                values = struct.unpack_from(layout := f"{order}{items}{codes[kind]}", body, at)
                at += struct.calcsize(layout)
                if name == "face" and field.startswith("vertex_ind"):
                    faces += [(values[0], *pair) for pair in pairwise(values[1:])]
    vertices = tables["vertex"]
    cloud = Surface.of_columns({name: vertices[name] for name in vertices.dtype.names or ()})
    return cloud._replace(faces=np.array(faces))


def read_off(path: Path) -> Surface:
    """trimesh leaves out its colours."""
    with path.open(encoding="utf-8-sig") as file:
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        if not (start := re.fullmatch(r"(C?N?|NC)OFF\s*(.*)", next(lines, ""))):
            raise ValueError("it should start with OFF, COFF, NOFF or CNOFF")
        vertices, faces, *_ = map(int, f"{start[2] or next(lines, '0')} 0".split())
        table, triangles = _tables(path, lines, vertices, faces)
    if table.shape[1] < 3:
        raise ValueError("a vertex should have three numbers")
    rest = table[:, 6 if "N" in start[1] else 3 :]
    rgb = eight_bit(rest[:, :3]) if rest.shape[1] >= 3 else None
    return Surface(table[:, :3], rgb, None, triangles)
