"""Furniture, built from blocks and drums, at about the sizes of ScanNet's.

A piece stands on z = 0, is centred on x = 0, has its back at y = 0, and faces +y.
"""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

RGB = tuple[int, int, int]

COLOURS: dict[str, RGB] = {
    "white": (228, 226, 220),
    "black": (34, 33, 35),
    "gray": (128, 129, 132),
    "brown": (108, 70, 42),
    "beige": (204, 178, 134),
    "red": (168, 44, 40),
    "orange": (218, 122, 42),
    "yellow": (222, 200, 66),
    "green": (62, 128, 70),
    "blue": (52, 84, 164),
    "purple": (116, 64, 142),
}
_STEEL, _DARK, _GLASS = (168, 170, 174), (58, 50, 44), (150, 178, 196)

Span = tuple[float, float]


class Part(NamedTuple):
    x: Span
    y: Span
    z: Span
    rgb: RGB | None = None
    """None for the piece's own colour."""
    taper: float | None = None
    """Makes it a drum, whose top is this share of its base's width."""


def _about(half: float, centre: float = 0.0) -> Span:
    return centre - half, centre + half


def _legs(half: float, depth: float, height: float, side: float, rgb: RGB | None) -> list[Part]:
    return [
        Part(x, y, (0, height), rgb)
        for x in ((-half, side - half), (half - side, half))
        for y in ((0, side), (depth - side, depth))
    ]


def _tub(half: float, depth: float, z: Span, rim: float) -> list[Part]:
    """A hollow block, open at the top."""
    return [
        Part(_about(half), (0, depth), (z[0], z[0] + rim)),
        Part(_about(half), (0, rim), z),
        Part(_about(half), (depth - rim, depth), z),
        Part((-half, rim - half), (0, depth), z),
        Part((half - rim, half), (0, depth), z),
    ]


def _chair(r: Generator) -> list[Part]:
    half, depth = r.uniform(0.22, 0.29), r.uniform(0.45, 0.58)
    seat, top = r.uniform(0.42, 0.5), r.uniform(0.78, 1.02)
    parts = [
        Part(_about(half), (0, depth), (seat - r.uniform(0.04, 0.1), seat)),
        Part(_about(half), (0, r.uniform(0.04, 0.09)), (seat + r.choice([0, 0.12]), top)),
    ]
    if r.random() < 0.35:  # on a swivel
        parts.append(Part(_about(0.03), _about(0.03, depth / 2), (0, seat), _DARK))
        parts.append(Part(_about(half), (0, depth), (0, 0.05), _DARK, 0.4))
    else:
        parts += _legs(half, depth, seat, 0.04, _STEEL if r.random() < 0.3 else None)
    if r.random() < 0.4:
        arms = ((-half - 0.04, -half), (half, half + 0.04))
        parts += [Part(x, (0, depth * 0.8), (seat + 0.15, seat + 0.2)) for x in arms]
    return parts


def _table(r: Generator) -> list[Part]:
    top = r.uniform(0.7, 0.78)
    if r.random() < 0.3:
        radius = r.uniform(0.42, 0.62)
        return [
            Part(_about(radius), (0, 2 * radius), (top - 0.04, top), None, 1),
            Part(_about(0.05), _about(0.05, radius), (0, top)),
            Part(_about(0.28), _about(0.28, radius), (0, 0.05), None, 0.6),
        ]
    return _slab_on_legs(r, r.uniform(0.5, 1.0), r.uniform(0.7, 1.05), top)


def _coffee_table(r: Generator) -> list[Part]:
    return _slab_on_legs(r, r.uniform(0.35, 0.6), r.uniform(0.48, 0.7), r.uniform(0.36, 0.48))


def _slab_on_legs(r: Generator, half: float, depth: float, top: float) -> list[Part]:
    slab = Part(_about(half), (0, depth), (top - r.uniform(0.03, 0.07), top))
    return [slab, *_legs(half, depth, top, r.uniform(0.04, 0.08), None)]


def _desk(r: Generator) -> list[Part]:
    half, depth, top = r.uniform(0.58, 0.95), r.uniform(0.6, 0.85), r.uniform(0.72, 0.8)
    left, right = r.permutation([0.04, r.choice([0.04, 0.4, 0.45])])
    return [
        Part(_about(half), (0, depth), (top - 0.04, top)),
        Part((-half, left - half), (0, depth), (0, top)),
        Part((half - right, half), (0, depth), (0, top)),
        Part(_about(half), (0, 0.03), (r.uniform(0, 0.4), top)),
    ]


def _bed(r: Generator) -> list[Part]:
    half, length, top = r.uniform(0.5, 0.98), r.uniform(2.0, 2.25), r.uniform(0.45, 0.65)
    wood = COLOURS["brown"] if r.random() < 0.5 else None
    parts = [
        Part(_about(half), (0.06, length), (0.22, top)),
        Part(_about(half - 0.03), (0.06, length - 0.03), (0, 0.22), wood),
        Part(_about(half), (0, 0.07), (0, r.uniform(0.82, 1.3)), wood),
    ]
    if r.random() < 0.3:
        parts.append(Part(_about(half), (length, length + 0.05), (0, top + 0.1), wood))
    return parts


def _sofa(r: Generator) -> list[Part]:
    half, depth = r.uniform(0.68, 1.25), r.uniform(0.78, 1.0)
    seat, arm = r.uniform(0.38, 0.47), r.uniform(0.12, 0.24)
    parts = [
        Part(_about(half), (0, depth), (0.04, seat)),
        Part(_about(half), (0, r.uniform(0.18, 0.28)), (0, r.uniform(0.72, 0.98))),
    ]
    rest = seat + r.uniform(0.12, 0.24)
    parts += [Part(x, (0, depth), (0, rest)) for x in ((-half, arm - half), (half - arm, half))]
    return parts


def _cupboard(r: Generator, half: float, depth: float, height: float) -> list[Part]:
    """A carcass with a row of doors or a stack of drawers."""
    parts = [Part(_about(half), (0, depth), (0, height))]
    columns, rows = (max(1, round(half / 0.25)), 1) if r.random() < 0.6 else (1, r.integers(2, 5))
    width, rise = 2 * half / columns, height / rows
    for column in range(columns):
        for row in range(rows):
            x, z = -half + (column + 0.5) * width, (row + 0.5) * rise
            front, handle = (depth, depth + 0.015), (depth, depth + 0.04)
            parts.append(Part(_about(width / 2 - 0.02, x), front, _about(rise / 2 - 0.02, z)))
            parts.append(Part(_about(0.04, x), handle, _about(0.012, z), _STEEL))
    return parts


def _cabinet(r: Generator) -> list[Part]:
    height = r.uniform(1.4, 1.95) if r.random() < 0.25 else r.uniform(0.72, 1.1)
    return _cupboard(r, r.uniform(0.35, 0.8), r.uniform(0.38, 0.6), height)


def _nightstand(r: Generator) -> list[Part]:
    return _cupboard(r, r.uniform(0.2, 0.27), r.uniform(0.34, 0.45), r.uniform(0.45, 0.6))


def kitchen_units(r: Generator) -> tuple[list[Part], list[Part]]:
    """A run of low cabinets, and the counter that lies on it."""
    half, depth = r.uniform(0.65, 1.4), r.uniform(0.54, 0.62)
    counter = [
        Part(_about(half + 0.02), (0, depth + 0.07), (0, r.uniform(0.05, 0.08))),
        Part(_about(half + 0.02), (0, 0.04), (0, r.uniform(0.16, 0.3))),
    ]
    return _cupboard(r, half, depth, r.uniform(0.76, 0.85)), counter


def _bookshelf(r: Generator) -> list[Part]:
    half, depth, height = r.uniform(0.38, 0.75), r.uniform(0.3, 0.44), r.uniform(1.1, 2.05)
    parts = [Part(_about(half), (0, 0.03), (0, height))]
    parts += [Part(x, (0, depth), (0, height)) for x in ((-half, 0.04 - half), (half - 0.04, half))]
    shelves = round(height / 0.38)
    for shelf in range(shelves + 1):
        z = shelf * (height - 0.04) / shelves
        parts.append(Part(_about(half), (0, depth), (z, z + 0.04)))
        for _ in range(r.integers(3) if shelf < shelves else 0):
            books = _about(r.uniform(0.04, 0.14), r.uniform(0.18 - half, half - 0.18))
            red, green, blue = r.integers(40, 200, 3).tolist()
            parts.append(Part(books, (0.03, depth - 0.07), (z, z + 0.26), (red, green, blue)))
    return parts


def _refrigerator(r: Generator) -> list[Part]:
    half, depth, height = r.uniform(0.3, 0.45), r.uniform(0.6, 0.78), r.uniform(1.4, 1.85)
    split, x = height * r.uniform(0.35, 0.7), r.choice([-1, 1]) * (half - 0.07)
    parts = [Part(_about(half), (0, depth), (0, height))]
    for low, high in ((0.08, split - 0.02), (split + 0.02, height)):
        parts.append(Part(_about(half), (depth, depth + 0.05), (low, high)))
        grip = _about(0.17, (low + high) / 2)
        parts.append(Part(_about(0.02, x), (depth + 0.05, depth + 0.1), grip, _STEEL))
    return parts


def _frame(half: float, depth: float, z: Span, bar: float, rgb: RGB | None = None) -> list[Part]:
    """Two uprights and a top bar."""
    sides = ((-half, bar - half), (half - bar, half))
    top = Part(_about(half), (0, depth), (z[1] - bar, z[1]), rgb)
    return [top, *(Part(x, (0, depth), z, rgb) for x in sides)]


def _door(r: Generator) -> list[Part]:
    half, height, depth = r.uniform(0.4, 0.56), r.uniform(1.9, 2.12), r.uniform(0.08, 0.16)
    handle = _about(0.06, r.choice([-1, 1]) * (half - 0.18))
    return [
        Part(_about(half), (0, depth - 0.04), (0, height)),
        Part(handle, (0, depth + 0.05), (0.98, 1.03), _STEEL),
        *_frame(half, depth, (0, height), 0.08),
    ]


def _window(r: Generator) -> list[Part]:
    half, height, depth = r.uniform(0.38, 0.95), r.uniform(0.75, 1.25), r.uniform(0.08, 0.14)
    panes = r.integers(2, 4)
    bars = [-half + 2 * half * pane / panes for pane in range(1, panes)]
    return [
        Part(_about(half), (0, 0.025), (0, height), _GLASS),
        Part(_about(half + 0.04), (0, r.uniform(0.16, 0.3)), (0, 0.06)),
        *_frame(half, depth, (0, height), 0.09),
        *(Part(_about(0.03, x), (0, depth), (0, height)) for x in bars),
    ]


def _picture(r: Generator) -> list[Part]:
    half, height, depth = r.uniform(0.18, 0.52), r.uniform(0.32, 0.85), r.uniform(0.05, 0.1)
    frame = _DARK if r.random() < 0.5 else None
    return [
        Part(_about(half), (0, depth - 0.015), (0, height)),
        Part(_about(half), (0, depth), (0, 0.03), frame),
        *_frame(half, depth, (0, height), 0.03, frame),
    ]


def _curtain(r: Generator) -> list[Part]:
    half, height, depth = r.uniform(0.3, 0.75), r.uniform(1.2, 2.05), r.uniform(0.18, 0.3)
    folds = round(half / 0.07)
    return [
        Part(_about(half / folds, (2 * fold + 1) * half / folds - half), (0, out), (0, height))
        for fold in range(folds)
        for out in [depth * r.uniform(0.8, 1) if fold % 2 else depth * r.uniform(0.3, 0.5)]
    ]


def _toilet(r: Generator) -> list[Part]:
    half, length, seat = r.uniform(0.19, 0.25), r.uniform(0.64, 0.77), r.uniform(0.38, 0.45)
    return [
        Part(_about(half), (0, 0.2), (seat - 0.05, r.uniform(0.7, 0.86))),
        Part(_about(half * 0.6), (0.22, length - 0.1), (0, seat), None, 1.5),
        Part(_about(half * 0.95), (0.16, length), (seat - 0.05, seat), None, 1),
    ]


def _sink(r: Generator) -> list[Part]:
    half, depth, height = r.uniform(0.22, 0.38), r.uniform(0.36, 0.54), r.uniform(0.16, 0.28)
    tap = Part(_about(0.02), (0.02, 0.16), (height, height + 0.1), _STEEL)
    return [*_tub(half, depth, (0, height), 0.06), tap]


def _bathtub(r: Generator) -> list[Part]:
    return _tub(r.uniform(0.65, 0.82), r.uniform(0.7, 0.84), (0, r.uniform(0.4, 0.62)), 0.08)


def _monitor(r: Generator) -> list[Part]:
    half, low = r.uniform(0.22, 0.34), r.uniform(0.08, 0.15)
    return [
        Part(_about(half), (0.09, 0.14), (low, low + half * 1.2)),
        Part(_about(0.03), (0.05, 0.09), (0, low + 0.1)),
        Part(_about(0.12), (0, 0.2), (0, 0.02)),
    ]


def _lamp(r: Generator) -> list[Part]:
    radius, height = r.uniform(0.12, 0.18), r.uniform(0.4, 0.62)
    return [
        Part(_about(radius), (0, 2 * radius), (height * 0.5, height), None, r.uniform(0.5, 0.9)),
        Part(_about(0.02), _about(0.02, radius), (0, height * 0.5), _STEEL),
        Part(_about(0.08), _about(0.08, radius), (0, 0.04), None, 0.8),
    ]


def _pillow(r: Generator) -> list[Part]:
    half, depth = r.uniform(0.2, 0.33), r.uniform(0.3, 0.44)
    return [Part(_about(half), (0, depth), (0, r.uniform(0.13, 0.24)), None, 0.75)]


def _trash_can(r: Generator) -> list[Part]:
    radius = r.uniform(0.12, 0.2)
    return [Part(_about(radius), (0, 2 * radius), (0, r.uniform(0.3, 0.62)), None, 1.2)]


def _box(r: Generator) -> list[Part]:
    return [
        Part(_about(r.uniform(0.13, 0.26)), (0, r.uniform(0.24, 0.4)), (0, r.uniform(0.18, 0.4)))
    ]


class Kind(NamedTuple):
    nyu40: str
    colours: str
    build: Callable[[Generator], list[Part]]


_WOOD = "brown beige white black gray"
_CLOTH = "red orange yellow green blue purple gray beige"
_CHINA = "white beige gray blue"

KINDS: dict[str, Kind] = {
    "cabinet": Kind("cabinet", _WOOD + " blue", _cabinet),
    "bed": Kind("bed", _CLOTH + " white", _bed),
    "chair": Kind("chair", "black brown gray white red green blue orange", _chair),
    "sofa": Kind("sofa", _CLOTH + " brown black", _sofa),
    "table": Kind("table", _WOOD, _table),
    "coffee table": Kind("table", _WOOD, _coffee_table),
    "door": Kind("door", "brown white gray beige green red", _door),
    "window": Kind("window", "white brown black", _window),
    "bookshelf": Kind("bookshelf", _WOOD, _bookshelf),
    "picture": Kind("picture", "red orange yellow green blue purple", _picture),
    "counter": Kind("counter", _WOOD, lambda r: kitchen_units(r)[1]),
    "desk": Kind("desk", _WOOD, _desk),
    "curtain": Kind("curtain", _CLOTH, _curtain),
    "refrigerator": Kind("refrigerator", "white gray black red", _refrigerator),
    "toilet": Kind("toilet", _CHINA, _toilet),
    "sink": Kind("sink", _CHINA, _sink),
    "bathtub": Kind("bathtub", _CHINA, _bathtub),
    "nightstand": Kind("night stand", _WOOD, _nightstand),
    "monitor": Kind("otherprop", "black gray white", _monitor),
    "lamp": Kind("lamp", "white yellow red green blue", _lamp),
    "pillow": Kind("pillow", _CLOTH + " white", _pillow),
    "trash can": Kind("otherfurniture", "black gray blue green white", _trash_can),
    "box": Kind("box", "brown beige white red blue", _box),
}
"""By raw name."""
