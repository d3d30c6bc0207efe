"""What people call the things in a room, and which of those words may mean the same thing."""

from collections.abc import Sequence
from functools import lru_cache

from pvcap.text.tokens import tokenize

# A word may be in several families. Underscores join the words of one name.
_FURNITURE = """
chair armchair sofa_chair arm_chair seat stool recliner barstool loveseat bench beanbag
sofa couch loveseat futon sectional armchair sofa_chair arm_chair recliner settee bench
ottoman footrest footstool stool bench coffee_table
coffee_table end_table side_table table
table desk counter countertop island workstation tabletop desktop nightstand stand bar
nightstand night_stand dresser drawer end_table side_table bedside_table cabinet
cabinet cupboard dresser drawer wardrobe closet armoire vanity chest locker counter stand cabinetry
shelf bookshelf bookcase shelving rack cabinet cupboard ledge organizer cubby stand dresser
book bookshelf bookcase binder
bed mattress bunk futon crib
closet wardrobe door
door doorway doorframe entrance entry entryway exit
window windowsill sill blind curtain
frame window
frame door
curtain drape blind
toilet commode urinal
sink basin vanity faucet washbasin
bathtub tub bath shower
refrigerator fridge freezer minifridge
stove oven range stovetop cooktop
tv television monitor screen computer laptop display pc desktop tower imac
trash_can trashcan garbage_can trash garbage bin wastebasket basket recycling_can waste_can bucket
trash_can container
radiator heater air_conditioner vent
"""
_THINGS = """
picture painting photo poster artwork art frame photograph portrait decoration print sign
whiteboard board blackboard chalkboard
lamp light lantern
pillow cushion
cushion ottoman
drawer bin
cart shelf rack
podium stand
box carton crate bucket container case bin basket hamper
bag backpack purse suitcase luggage bookbag
printer copier machine scanner photocopier
machine washer dryer dishwasher
plant flower vase pot planter tree flowerpot
towel cloth rag
clothes clothing jacket coat shirt
toilet_paper paper tissue roll
paper_towel dispenser towel paper
microwave oven toaster
coffee_maker coffee_machine kettle
phone telephone
stair staircase step stairway
column pillar
keyboard piano
shoe sneaker boot sandal slipper
blanket comforter
mat rug
rail bar rod handrail railing
bicycle bike
cup mug
"""
_ALONE = """
ball bottle bowl broom calendar candle clock cooler cutter dumbbell extinguisher fan fireplace
fountain guitar hat jar ladder mailbox mirror mouse outlet pipe plunger projector scale shredder
soap speaker switch tray vacuum easel treadmill partition divider mop
"""
_UNTOLD = frozenset(["object", "other", "otherprop", "otherfurniture", "furniture", "clutter"])
_AFTER_A_LIGHT = ".", ",", "is", "on", "in", "above", "that", "switch", "fixture"
_IRREGULAR = {"shelves": "shelf", "bookshelves": "bookshelf", "clothes": "clothes"}


def _families(table: str) -> list[frozenset[str]]:
    return [frozenset(line.split()) for line in table.strip().splitlines()]


FAMILIES = _families(_FURNITURE) + _families(_THINGS) + _families("\n".join(_ALONE.split()))
KNOWN = frozenset[str]().union(*FAMILIES)
[ROOMS, _OTHER_SPACES, PARTS] = _families("""
room kitchen bathroom bedroom office hall hallway classroom library garage area scene space
wall floor ground ceiling row line group
drawer door seat screen frame shelf rack cushion bar
""")
SPACES = ROOMS | _OTHER_SPACES
"""Nouns that have no box."""
FURNITURE = frozenset[str]().union(*_families(_FURNITURE))
[SELDOM_MISSED] = _families(
    "table desk bed sofa couch chair toilet sink bathtub refrigerator fridge bookshelf"
)
"""Those that a scan's annotators do not pass over, so that if none is marked, there is none."""
[OFTEN_MISSED] = _families(
    "box paper toilet_paper clothes plant rack bag book bottle towel shoe cup case machine stand "
    "entrance rug mat cloth bowl board outlet switch clothing blanket pipe"
)
PLURAL_NAMES = frozenset(["books", "clothes", "shoes"])
"""Classes whose one object is several things."""
NAMED_BY_CLASS = SELDOM_MISSED | {"cabinet", "counter", "curtain", "picture", "window", "door"}
"""Where only classes are known, these would not be among the 'others'."""


@lru_cache(1 << 16)
def singular(word: str) -> str:
    if word in _IRREGULAR or word.endswith("ss") or len(word) < 3:
        return _IRREGULAR.get(word, word)
    return word[:-2] if word.endswith(("xes", "ches", "shes", "sses")) else word.removesuffix("s")


def noun_at(words: Sequence[str], start: int) -> tuple[str | None, int]:
    """The known noun or space that starts there, and where it ends. 'Desk lamp' is a lamp."""
    noun, end = None, start
    while end < len(words):
        word, following = singular(words[end]), words[end + 1] if end + 1 < len(words) else "."
        if (pair := f"{words[end]}_{singular(following)}") in KNOWN:
            noun, end = pair, end + 2
        elif words[end] == "light" and following not in _AFTER_A_LIGHT:
            break
        elif word in KNOWN or word == "wall" or (word in SPACES and noun not in KNOWN):
            noun, end = word, end + 1
        else:
            break
    return noun, end


@lru_cache(4096)
def heads(name: str) -> frozenset[str]:
    """The known nouns that an object's name comes down to: for 'coffee tables', two."""
    words = [singular(word) for word in tokenize(name.replace("_", " "))]
    wholes = words[: words.index("of")] if "of" in words else []
    return KNOWN.intersection(
        [*words[-1:], "_".join(words[-2:]), "_".join(words[:2]), *wholes[-1:]]
    )


@lru_cache(4096)
def callings(name: str) -> frozenset[str]:
    """All the nouns that may mean an object of this name."""
    return frozenset[str]().union(*(family for family in FAMILIES if family & heads(name)))


def untold(name: str) -> bool:
    """Whether it is a name such as 'others', which could be anything."""
    return singular(name.lower().strip()) in _UNTOLD
