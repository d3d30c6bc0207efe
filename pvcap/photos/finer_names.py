"""What photos may add to a class in a caption: a finer name, and a material."""

# For a class, the kinds of it that look different. One that is chosen cannot disagree with the
# detector. A name in brackets only competes, so that an ordinary object is not forced into a kind.
_KINDS = """
chair: (chair), dining chair, folding chair, (rocking chair), (office chair), (armchair)
armchair: (armchair), recliner, wingback chair
sofa: (sofa), sectional sofa, sofa bed
table: (table), dining table, conference table, pool table, ping pong table, (desk)
desk: (desk), standing desk, school desk, reception desk
cabinet: (cabinet), kitchen cabinet, bathroom cabinet, display cabinet, (file cabinet)
bed: (bed), bunk bed, hospital bed, crib
lamp: (lamp), table lamp, floor lamp, ceiling lamp
picture: (picture), painting, poster, map
bag: (bag), handbag, shopping bag, duffel bag, trash bag
bottle: (bottle), water bottle, wine bottle, spray bottle
piano: (piano), grand piano, upright piano, digital piano
stool: (stool), bar stool, step stool
basket: (basket), laundry basket
door: (door), sliding door, garage door
"""

_PROPS = """alarm clock, ball, blender, book, bowl, broom, bucket, camera, candle, clock, fan,
fire extinguisher, game controller, guitar, hat, headphones, helmet, iron, jar, kettle, ladder,
magazine, mug, pan, plate, projector, router, speaker, teapot, teddy bear, telephone, toaster, toy,
tray, umbrella, vacuum cleaner, vase, bicycle"""


def _split_names(text: str) -> tuple[str, ...]:
    """The names in a list with commas, which may run over several lines."""
    return tuple(" ".join(name.split()) for name in text.split(","))


PROPS = _split_names(_PROPS)
"""Names for an object of a catch-all class."""

NON_OBJECTS = ("wall", "floor", "ceiling", "pile of clutter", "sheet of paper", "blur")
"""What a detection may show besides any class."""

MATERIALS = (
    "wooden",
    "metal",
    "plastic",
    "glass",
    "leather",
    "fabric",
    "stone",
    "cardboard",
    "wicker",
)
"""The adjectives that compete for any object."""

# The classes that a caption may call so. On others, such as a lamp, it would name only a part.
_CLASSES_OF_MATERIAL = {
    "wooden": """chair, table, coffee table, end table, desk, cabinet, door, bookshelf, shelf,
        dresser, nightstand, bench, wardrobe, tv stand, stool, box""",
    "metal": "chair, table, cabinet, file cabinet, door, shelf, bench, stool, trash can",
    "plastic": "chair, stool, box, trash can, basket, bottle, bag",
    "glass": "table, coffee table, end table, door, bottle",
    "leather": "office chair, armchair, sofa, ottoman, bag",
    "fabric": "armchair, sofa, ottoman",
    "stone": "counter, fireplace",
    "cardboard": "box",
    "wicker": "basket, chair",
}


def kinds_of(name: str) -> dict[str, bool]:
    """Return the kinds of the class `name`, each with whether a caption may use it."""
    for line in _KINDS.strip().splitlines():
        class_name, kinds = line.split(": ")
        if class_name == name:
            return {kind.strip("()"): not kind.startswith("(") for kind in kinds.split(", ")}
    return {}


def materials_of(name: str) -> list[str]:
    """Return the `MATERIALS` that a caption may give to an object of the class `name`."""
    return [
        material for material, names in _CLASSES_OF_MATERIAL.items() if name in _split_names(names)
    ]
