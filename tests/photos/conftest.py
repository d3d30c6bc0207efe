"""A textured room, and stand-ins for the image models that know each thing by its colour."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from pvcap.io import read_scan
from pvcap.photos import encoders, scan_photos

CELL = 256  # pixels of the texture, for each colour
COLOURS = {
    "wall": (225, 220, 210),
    "floor": (120, 120, 125),
    "table": (150, 100, 50),
    "mug": (230, 20, 20),
    "magazine": (20, 20, 230),
    "clock": (255, 255, 255),
}
# Each is a name, a centre and a size. The room is 4 by 3.2 m.
THINGS = [
    ("table", (0, 0, 0.72), (1.6, 0.9, 0.05)),
    *(("table", (x, y, 0.35), (0.07, 0.07, 0.7)) for x, y in product((-0.7, 0.7), (-0.35, 0.35))),
    ("mug", (-0.55, 0.1, 0.8), (0.09, 0.09, 0.11)),
    ("mug", (0.6, -0.1, 0.8), (0.09, 0.09, 0.11)),
    ("mug", (1.5, 1.1, 0.055), (0.09, 0.09, 0.11)),
    ("magazine", (0.35, -0.1, 0.75), (0.2, 0.28, 0.01)),
    ("clock", (-1.0, 1.58, 1.5), (0.4, 0.03, 0.4)),
]


def sides_of(centre, size):
    """(6, 4, 3) the corners of a box's sides, anticlockwise from outside. The top is last."""
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    sides = [
        np.roll(np.insert(square[::sign], 0, sign, axis=1), axis, axis=1)
        for axis, sign in product(range(3), (-1, 1))
    ]
    return np.array(sides) * size / 2 + centre


def write_room(path, cell=CELL):
    """An OBJ in centimetres with y up, so that the file's frame is not the scene's."""
    texture = Image.new("RGB", (CELL * len(COLOURS), CELL))
    draw = ImageDraw.Draw(texture)
    for place, colour in enumerate(COLOURS.values()):
        draw.rectangle([place * CELL, 0, (place + 1) * CELL, CELL], colour)
    middle = np.array([texture.width - CELL / 2, CELL / 2])
    draw.circle(tuple(middle), 120, outline="black", width=12)
    for hour in range(1, 13):
        way = np.array([np.sin(hour * np.pi / 6), -np.cos(hour * np.pi / 6)])
        draw.text(tuple(middle + 88 * way), str(hour), "black", anchor="mm", font_size=30)
        if hour in (2, 10):
            draw.line([*middle, *(middle + (90 - 3 * hour) * way)], "black", 8)
    texture.resize((cell * len(COLOURS), cell), Image.Resampling.NEAREST).save(
        path.with_suffix(".png")
    )

    *walls, floor, _ = sides_of((0, 0, 1.2), (4, 3.2, 2.4))[:, ::-1]
    quads = [("floor", floor), *(("wall", wall) for wall in walls)]
    quads += [(name, side) for name, *box in THINGS for side in sides_of(*box)]
    lines = [f"mtllib {path.stem}.mtl", "usemtl room"]
    for name, quad in quads:
        lines += [f"v {100 * x} {100 * z} {-100 * y}" for x, y, z in quad]
        for u, v in ((0.99, 0.99), (0.99, 0.01), (0.01, 0.01), (0.01, 0.99)):
            lines.append(f"vt {(list(COLOURS).index(name) + u) / len(COLOURS)} {v}")
        lines.append("f -4/-4 -3/-3 -2/-2 -1/-1")
    path.write_text("\n".join(lines))
    path.with_suffix(".mtl").write_text(f"newmtl room\nmap_Kd {path.stem}.png\n")
    return path


@pytest.fixture(scope="session")
def room_file(tmp_path_factory):
    return write_room(tmp_path_factory.mktemp("textured") / "room.obj")


@pytest.fixture
def palette_room_file(tmp_path):
    """The same room, with four pixels for each colour."""
    return write_room(tmp_path / "palette.obj", cell=4)


@pytest.fixture(scope="session")
def room(room_file):
    return read_scan(room_file, up="y", units="cm", align=False)


class ColourModel:
    """Both image models in one. A phrase's logit is 0 for its noun's colour, and else -20."""

    def __init__(self):
        self.calls = Counter()
        self.adjectives = {"wooden": 1, "red": 0}  # what each adds. Any other word takes off 20.

    def encode_texts(self, phrases):
        embeddings = []
        for *adjectives, noun in map(str.split, phrases):
            bias = sum(self.adjectives.get(word, -20) for word in adjectives) - 20
            embeddings.append([*(20 * (name == noun) for name in COLOURS), bias])
        return np.array(embeddings, np.float32)

    def encode_photo(self, image):
        self.calls[image.tobytes()] += 1
        rectangles = [[0, 0, 0, 0]]
        names = ["wall"]
        for name in ("mug", "magazine"):
            blobs, _ = ndimage.label((image == COLOURS[name]).all(axis=2))
            for rows, columns in ndimage.find_objects(blobs):
                rectangles.append([columns.start, rows.start, columns.stop, rows.stop])
                names.append(name)
        weights = [[*(name == other for other in COLOURS), 1] for name in names]
        sizes = np.tile(image.shape[1::-1], 2)
        return encoders.Regions(np.float32(rectangles / sizes), np.float32(weights))

    def encode_crops(self, crops):
        self.calls["crops"] += len(crops)
        shares = [
            [(crop[::3, ::3] == colour).all(axis=2).mean() for colour in COLOURS.values()]
            for crop in crops
        ]
        return np.float32([[*(np.array(share) > 0.1), 1] for share in shares])


@pytest.fixture
def colour_model(monkeypatch):
    model = ColourModel()
    for name in ("RegionModel", "ImageTextModel"):
        monkeypatch.setattr(scan_photos, name, lambda *_: model)
    monkeypatch.setattr(scan_photos, "_PHOTO_COUNT_RANGE", (8, 8))
    return model
