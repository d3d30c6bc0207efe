"""OBJ and glTF, which have parts, materials and files beside them."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from pvcap.errors import count, some
from pvcap.io.anyscan.surface import Surface, Texture, eight_bit, look_up
from pvcap.io.limits import check_point_count

_GREY = 128


class _Beside:
    """For trimesh: the files that a model names, in its own folder or under it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.missing = folder, list[str]()

    def __getitem__(self, name: str) -> bytes:
        name = (name.split()[-1] if name.startswith("-") else name.strip()).replace("\\", "/")
        for path in (Path(name), Path(Path(name).name)):
            if not path.is_absolute() and ".." not in path.parts:
                with suppress(OSError):
                    return (self._folder / path).read_bytes()
        self.missing.append(name)
        raise OSError(f"{name}, which it needs, is not beside it")

    get = __getitem__


def read_model(path: Path) -> Surface:
    """All its parts, each where the file puts it. Of meshes and clouds, the larger counts."""
    import trimesh  # on use: it takes longer than all of pvcap

    beside: Any = _Beside(path.parent)
    if path.suffix.lower() == ".obj":
        text = io.StringIO(path.read_text("utf-8-sig", "replace"))
        content = trimesh.exchange.obj.load_obj(text, beside)
        for own in content.get("geometry", {"": content}).values():
            if own.get("vertex_colors") is not None:  # trimesh would take any float for 0 to 1
                own["vertex_colors"] = eight_bit(own["vertex_colors"])
        model = trimesh.load_scene(content | {"process": False})
    else:
        if path.suffix.lower() != ".ply":
            _check_gltf(path)
        model = trimesh.load_scene(path, resolver=beside, process=False)
    placed = [model.graph[node] for node in model.graph.nodes_geometry]
    parts = [(matrix, model.geometry[name]) for matrix, name in placed]
    meshes = [(matrix, part) for matrix, part in parts if len(getattr(part, "faces", ()))]
    clouds = [(matrix, part) for matrix, part in parts if isinstance(part, trimesh.PointCloud)]
    lesser, parts = sorted((clouds, meshes), key=lambda own: sum(len(p.vertices) for _, p in own))
    notes = [f"Left out {count(len(lesser), 'small part')} of another kind."] * bool(lesser)
    notes += [f"Could not find {some(beside.missing)}."] * bool(beside.missing)
    check_point_count(path, sum(len(part.vertices) for _, part in parts))

    xyz, rgb, uv, faces, textures, points, sides = [], [], [], [], [], 0, 0
    for matrix, part in parts:
        xyz.append(np.asarray(part.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
        colours, places, image = _paint(part)
        rgb.append(colours)
        uv.append(places)
        if parts is meshes:
            mirrored = np.linalg.det(matrix[:3, :3]) < 0
            faces.append(np.asarray(part.faces)[:, :: -1 if mirrored else 1] + points)
            if image is not None:
                textures.append(Texture(slice(sides, sides + len(part.faces)), image))
            points, sides = points + len(part.vertices), sides + len(part.faces)
    painted = any((colours != _GREY).any() for colours in rgb)
    painted = (
        bool(textures)
        or (painted and not beside.missing)
        or np.ptp(np.concatenate(rgb), axis=0).any()
    )
    return Surface(
        np.concatenate(xyz),
        np.concatenate(rgb) if painted else None,
        None,
        np.concatenate(faces) if faces else None,
        np.concatenate(uv) if textures else None,
        textures,
        notes,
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
            tint = getattr(material, "baseColorFactor", None)
            if tint is not None and np.ptp(tint[:3]):  # exporters write a grey one for none
                image = (image * (tint[:3] / 255) ** (1 / 2.2)).astype(np.uint8)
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
