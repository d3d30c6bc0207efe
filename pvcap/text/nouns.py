"""The nouns for things in a room, and which of them may mean the same thing.

In the tables, underscores join the words of one noun.
"""

from functools import lru_cache

from pvcap.text.tokens import tokenize


def _word_set(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


def _rows(table: str) -> list[list[str]]:
    lines = table.strip().splitlines()
    return [[word.replace("_", " ") for word in line.split()] for line in lines]


# The nouns of a row mean the same. The first is their canonical form.
_SYNONYMS = """
sofa couch settee divan davenport
armchair arm_chair lounge_chair easy_chair
office_chair desk_chair swivel_chair computer_chair rolling_chair
ottoman footstool pouf pouffe footrest foot_stool foot_rest
end_table side_table
nightstand night_stand bedside_table night_table bed_side_table
counter countertop counter_top
table tabletop table_top
cabinet cupboard cabinetry sideboard credenza
file_cabinet filing_cabinet
bookshelf bookcase book_shelf book_case
shelf shelving shelving_unit shelf_unit
wardrobe armoire
dresser chest_of_drawer bureau
door_frame doorframe doorway door_way
windowsill window_sill sill
curtain drape
toilet commode loo toilet_bowl
sink basin washbasin
bathtub tub bath_tub bath
refrigerator fridge frig icebox
mini_refrigerator minifridge
stove stovetop cooktop stove_top
tv television telly
monitor computer_screen computer_monitor
computer pc
trash_can trashcan garbage_can trash_bin garbage_bin wastebasket waste_basket waste_bin
trash_can waste_can trashbin rubbish_bin dustbin garbage trash wastebin
recycling_bin recycle_bin recycling_can
radiator heater
picture painting photo photograph artwork art portrait picture_frame pic
whiteboard white_board dry_erase_board
blackboard chalkboard black_board chalk_board
pillow cushion
backpack back_pack bookbag book_bag rucksack
suitcase luggage suit_case
copier photocopier copy_machine copying_machine
washing_machine washer
plant potted_plant houseplant
clothes clothing
coffee_maker coffee_machine coffeemaker
telephone phone
stair staircase stairway
column pillar
rug carpet
rail railing handrail hand_rail
bicycle bike
cup mug
person man woman guy lady people
partition divider
fireplace fire_place
keyboard key_board
dishwasher dish_washer
shower_head showerhead
soap_dish soapdish
stool barstool
loveseat love_seat
"""

# The first noun of a row is true of the others, although their names do not end in it.
_HYPERNYMS = """
chair armchair recliner
seat chair armchair stool sofa bench
sofa loveseat sectional futon
shelf bookshelf
bin trash_can
can trash_can recycling_bin
board whiteboard blackboard
screen monitor tv
oven stove
poster picture
picture poster
light lamp
bar rail
bag backpack purse
computer laptop computer_tower
machine copier printer dishwasher dryer
"""

# People confuse the nouns of a row. A noun may be in several rows.
_FURNITURE_FAMILIES = """
chair armchair seat stool recliner loveseat bench beanbag seating
sofa loveseat futon sectional armchair sofa_chair recliner bench seating
ottoman stool bench coffee_table
table desk counter island workstation desktop nightstand stand bar
nightstand dresser drawer end_table cabinet
cabinet dresser drawer wardrobe closet vanity chest locker counter stand
shelf bookshelf rack cabinet ledge organizer cubby stand dresser
book bookshelf binder magazine
bed mattress bunk futon crib headboard footboard
closet wardrobe door
door door_frame entrance entry entryway exit
stall door
window windowsill blind curtain pane
frame window
frame door
toilet urinal
sink vanity faucet
bathtub shower
refrigerator freezer
stove oven range
tv monitor screen computer laptop display desktop tower imac
trash_can bin basket bucket can receptacle container
radiator air_conditioner vent
"""
_PROP_FAMILIES = """
picture poster frame print decoration sign mural map canvas image drawing
whiteboard board blackboard
lamp light lantern fixture sconce
pillow ottoman
drawer bin
cart shelf rack
podium stand
box carton crate bucket container case bin basket hamper tote
bag backpack purse suitcase
printer copier machine scanner
machine washing_machine dryer dishwasher
plant flower vase pot planter tree flowerpot
towel cloth rag washcloth
clothes jacket coat shirt
toilet_paper paper tissue roll
paper_towel dispenser towel paper
dispenser holder
microwave oven toaster
coffee_maker kettle
stair step
keyboard piano
shoe sneaker boot sandal slipper
blanket comforter bedding sheet bedspread
mat rug doormat
rail bar rod handle
bottle shampoo jug
dish soap holder tray
"""
_UNRELATED = _word_set(
    """ball bowl broom calendar candle clock cooler cutter dumbbell extinguisher fan fountain
    guitar hat jar ladder mailbox mirror mouse outlet pipe plunger projector scale shredder speaker
    switch vacuum easel treadmill mop hood plate globe thermostat umbrella toy bear
    alarm detector detergent pitcher headphone dustpan iron tripod tube banner flag statue remote
    stapler toothbrush helmet eraser hanger brush pan"""
)

ROOM_CONTENTS = {
    "kitchen": _word_set("stove refrigerator microwave oven dishwasher counter"),
    "bathroom": _word_set("toilet bathtub shower vanity"),
    "washroom": _word_set("toilet bathtub shower vanity"),
    "bedroom": _word_set("bed"),
    "living room": _word_set("sofa tv"),
}
"""The objects by which each kind of room is recognised."""

ROOMS = frozenset(ROOM_CONTENTS) | _word_set(
    """room office hall hallway classroom library garage area scene space lounge lobby apartment
    dining_room conference_room laundry_room"""
)
"""Nouns for a room or a part of a building."""

GROUPS = _word_set("row line group set pair stack pile cluster bunch section")
"""Nouns for several objects together."""

SPACES = ROOMS | GROUPS | _word_set("wall floor ground ceiling")
"""Nouns that have no box."""

FAMILIES = [frozenset(row) for row in _rows(_FURNITURE_FAMILIES) + _rows(_PROP_FAMILIES)]
"""Sets of canonical nouns that people use for each other's objects."""

FURNITURE = _word_set(_FURNITURE_FAMILIES)
"""Canonical nouns for large objects, which people seldom misname."""

HYPONYMS = {row[0]: frozenset(row[1:]) for row in _rows(_HYPERNYMS)}
"""For a general noun, the canonical nouns that it is also true of."""

_CANONICAL = {noun: row[0] for row in _rows(_SYNONYMS) for noun in row}

KNOWN_NOUNS = _UNRELATED.union(_CANONICAL, *FAMILIES, *HYPONYMS.values())
"""Every noun for an object, in the singular."""

SELDOM_MISSED = _word_set("table desk bed sofa chair toilet sink bathtub refrigerator bookshelf")
"""Objects that annotators do not pass over: if a scan has no box of one, the room has none."""

OFTEN_MISSED = _word_set(
    """box paper toilet_paper clothes plant rack bag book bottle towel shoe cup case machine stand
    entrance rug mat cloth bowl board outlet switch blanket pipe drawer seat screen frame shelf
    pillow bar handle light sheet bedding fixture"""
)
"""Objects that often have no box, because they are small or are parts of larger ones."""

PARTS = _word_set("drawer door handle seat screen frame shelf pillow rack bar light book")
"""Nouns that may name a part of an object, as in 'a desk with three drawers'."""

PLURAL_NAMES = frozenset(["books", "clothes", "shoes"])
"""Classes whose one object is several things."""

_GENERIC_NAMES = _word_set(
    "object other otherprop otherfurniture otherstructure furniture clutter structure unknown"
)
_IRREGULAR_PLURALS = {"shelves": "shelf", "bookshelves": "bookshelf", "clothes": "clothes"}


@lru_cache(1 << 16)
def singular(word: str) -> str:
    """Return the singular of `word`, which may be singular already."""
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    if word.endswith(("ss", "canvas")) or len(word) < 3:
        return word
    if word.endswith(("xes", "ches", "shes", "sses")):
        return word[:-2]
    return word.removesuffix("s")


@lru_cache(1 << 12)
def name_words(name: str) -> tuple[str, ...]:
    """Split a class `name` such as 'Coffee_table' into lower-case words."""
    return tuple(word for word in tokenize(name.replace("_", " ")) if word.isalnum())


@lru_cache(1 << 14)
def canonical(words: tuple[str, ...]) -> tuple[str, ...]:
    """Put the `words` of a noun in the singular, and replace synonyms by their canonical form."""
    remaining = [singular(word) for word in words]
    result: list[str] = []
    while remaining:
        length = len(remaining)
        while length > 1 and " ".join(remaining[:length]) not in _CANONICAL:
            length -= 1
        noun = " ".join(remaining[:length])
        result += _CANONICAL.get(noun, noun).split()
        del remaining[:length]
    return tuple(dict.fromkeys(result))


def head_noun(words: tuple[str, ...]) -> str:
    """Return the last canonical word of a noun's `words`: 'table' for 'coffee tables'."""
    return "".join(canonical(words)[-1:])


@lru_cache(1 << 14)
def head_nouns(words: tuple[str, ...]) -> frozenset[str]:
    """Return the canonical nouns that `words` end in: 'coffee table' and 'table'."""
    words = canonical(words)
    heads = {*words[-1:], " ".join(words[-2:])}
    if "of" in words[1:]:  # a case of water bottles is a case, too
        heads.add(words[words.index("of", 1) - 1])
    if words[-2:] == ("door", "frame"):  # it would be confused with a picture's frame
        heads.remove("frame")
    return frozenset(heads - {""})


@lru_cache(1 << 14)
def related_nouns(words: tuple[str, ...]) -> frozenset[str]:
    """Return every canonical noun that people may use for an object named by `words`."""
    heads = head_nouns(words)
    return heads.union(*(family for family in FAMILIES if family & heads))


@lru_cache(1 << 12)
def is_generic(name: str) -> bool:
    """Return whether the class `name`, such as 'others', says nothing about its object."""
    return " ".join(canonical(name_words(name))) in _GENERIC_NAMES
