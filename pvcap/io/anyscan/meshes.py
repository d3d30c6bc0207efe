"""PLY, OBJ, glTF and OFF."""

import re
import struct
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.io.anyscan.surface import Surface, Texture, eight_bit, look_up
from pvcap.io.limits import check_point_count
from pvcap.io.ply import TYPES, load_ply

_GREY = 128


def read_ply(path: Path) -> Surface:
    with path.open("rb") as file:
        header = file.read(1 << 16).partition(b"end_header")[0]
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
    rgb, faces = mesh.get("vertex_colors"), mesh.get("faces")
    if faces is not None and len(faces) and faces.shape[1] > 3:
        faces = np.concatenate([faces[:, [0, k, k + 1]] for k in range(1, faces.shape[1] - 1)])
    rgb = rgb if rgb is None else eight_bit(rgb)
    return Surface(mesh["vertices"], rgb, mesh.get("vertex_normals"), faces)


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
        if not (start := re.fullmatch(r"(C?)OFF\s*(.*)", next(lines, ""))):
            raise ValueError("it should start with OFF or COFF")
        check_point_count(path, size := int((start[2] or next(lines, "0")).split()[0]))
        table = np.loadtxt(islice(lines, size), ndmin=2)
        faces = [
            (int(row[1]), int(row[k]), int(row[k + 1]))
            for row in map(str.split, lines)
            for k in range(2, int(row[0]))
        ]
    if len(table) < size or table.shape[1] < 3:
        raise ValueError("it holds fewer vertices than its header declares")
    rgb = eight_bit(table[:, 3:6]) if table.shape[1] >= 6 else None
    return Surface(table[:, :3], rgb, None, np.array(faces) if faces else None)


def read_model(path: Path) -> Surface:
    """All its parts, each where the file puts it. Beside meshes, loose points are left out."""
    import trimesh  # on use: it takes longer than all of pvcap

    if path.suffix.lower() in (".glb", ".gltf"):
        _check_gltf(path)
    model = trimesh.load_scene(path, process=False)
    placed = [model.graph[node] for node in model.graph.nodes_geometry]
    parts = [(matrix, model.geometry[name]) for matrix, name in placed]
    meshes = [(matrix, part) for matrix, part in parts if len(getattr(part, "faces", ()))]
    parts = meshes or [(m, part) for m, part in parts if isinstance(part, trimesh.PointCloud)]
    check_point_count(path, sum(len(part.vertices) for _, part in parts))

    xyz, rgb, uv, faces, textures, points, sides = [], [], [], [], [], 0, 0
    for matrix, part in parts:
        xyz.append(np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
        colours, places, image = _paint(part)
        rgb.append(colours)
        uv.append(places)
        if meshes:
            mirrored = np.linalg.det(matrix[:3, :3]) < 0
            faces.append(np.asarray(part.faces)[:, :: -1 if mirrored else 1] + points)
            if image is not None:
                textures.append(Texture(slice(sides, sides + len(part.faces)), image))
            points, sides = points + len(part.vertices), sides + len(part.faces)
    painted = any((colours != _GREY).any() for colours in rgb) or textures
    return Surface(
        np.concatenate(xyz),
        np.concatenate(rgb) if painted else None,
        None,
        np.concatenate(faces) if faces else None,
        np.concatenate(uv) if textures else None,
        textures,
    )


def _paint(part: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each vertex's colour and place in the texture, and the texture if there is one."""
    visual, size = part.visual, len(part.vertices)
    rgb, uv = np.full((size, 3), _GREY, np.uint8), np.zeros((size, 2))
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is not None and visual.uv is not None and min(image.size) > 2:  # not a stand-in
            image = np.asarray(image.convert("RGB"))
            return look_up(image, visual.uv), visual.uv, image
        if (given := visual.vertex_attributes.get("color")) is not None:
            rgb[:] = _GREY if (own := eight_bit(np.asarray(given))) is None else own
        elif material.main_color[:3].tolist() != [102] * 3:  # trimesh's colour for none
            rgb[:] = material.main_color[:3]
    elif visual.kind is not None and len(visual.vertex_colors) == size:
        rgb[:] = visual.vertex_colors[:, :3]
    return rgb, uv, None


def _check_gltf(path: Path) -> None:
    """From its JSON alone, so that a claim of too many points costs nothing."""
    with path.open("rb") as file:
        if (start := file.read(20))[:4] == b"glTF":
            text = file.read(int.from_bytes(start[12:16], "little"))
        else:
            text = start + file.read()
    header = orjson.loads(text)
    for name in header.get("extensionsRequired", ()):
        if "compression" in name:
            raise ValueError(f"it uses {name}. Export it without compression.")
    shapes = (shape for mesh in header.get("meshes", ()) for shape in mesh["primitives"])
    used = {shape["attributes"]["POSITION"] for shape in shapes}
    check_point_count(path, sum(header["accessors"][number]["count"] for number in used))
