"""Furniture that goes together, such as a table and its chairs."""

import math

from pvcap.synth import materials
from pvcap.synth.layouts import clutter
from pvcap.synth.layouts.clutter import scatter
from pvcap.synth.room import Item, Room
from pvcap.synth.shapes import Builder, Piece, Pose, centred, divided


def seat_at(room: Room, table: Item, chair: Piece, edge: Pose, untidiness: float) -> Item | None:
    """`edge` is on the table's edge, and faces it. The chair may be pushed under, or turned."""
    dice = room.dice
    out = dice.uniform(-0.08, 0.35) + dice.expovariate(1) * untidiness * 0.3
    middle = edge.at(dice.about(0.06), -out, 0, dice.about(untidiness))
    on_top = [item for item in room.items if item.support is table]
    # Turned chairs' bounds overlap long before the chairs do.
    clear = [
        item
        for item in room.items
        if item.piece is chair
        and math.dist(item.pose.at(0, chair.depth / 2)[:2], middle[:2]) > chair.width + 0.03
    ]
    return room.put(chair, middle.at(0, -chair.depth / 2), [table, *on_top, *clear])


def table_and_chairs(room: Room, table: Piece, chair: Piece, occupied: float = 0.8) -> None:
    dice = room.dice
    placed: Item | None = None
    for margin in (0.6, 0.3) if dice.chance(0.85) else ():
        placed = placed or room.in_the_open(table, margin)
    if (placed := placed or room.at_wall(table)) is None:
        return
    pose, width, depth = placed.pose, table.width, table.depth
    if table.adjective == "round":
        count, first = dice.randint(3, 5), dice.uniform(0, 2)
        middles = [pose.at(0, depth / 2, 0, first + 2 * math.pi * k / count) for k in range(count)]
        edges = [middle.at(0, -depth / 2) for middle in middles]
    else:
        seats = max(1, int(width / dice.uniform(0.6, 0.85)))
        places = [sum(span) / 2 for span in divided(centred(width), seats)]
        edges = [pose.at(x) for x in places] + [pose.at(x, depth, 0, math.pi) for x in places]
        edges += [pose.at(s * width / 2, depth / 2, 0, s * math.pi / 2) for s in (-1, 1)]
    untidiness = dice.choice((0.06, 0.2, 0.5))
    for edge in edges:
        if dice.chance(occupied):
            seat_at(room, placed, chair, edge, untidiness)
    scatter(room, placed, clutter.ON_FURNITURE, dice.choice((0, 2, 5)))


def equip_desk(room: Room, desk: Item | None, chair: Piece, computers: float) -> None:
    """Its chairs and all that is on and under it. `computers` is the chance of one at a seat."""
    if desk is None:
        return
    dice, make, piece = room.dice, room.catalogue.make, desk.piece
    for span in divided(centred(piece.width), max(1, int(piece.width / 1.3))):
        x = sum(span) / 2 + dice.about(0.12)
        if dice.chance(computers):
            monitor = make("monitor")
            for shift in dice.choice(((0,), (0,), (-0.52, 0.52))):
                room.on(desk, monitor, x + shift * monitor.width, 0.08, below=1, skew=0.15)
            if dice.chance(0.7):
                room.on(desk, make("keyboard"), x, piece.depth - 0.28, below=1, skew=0.1)
            if dice.chance(0.35):
                room.put(make("computer"), desk.pose.at(x + dice.sign() * 0.45, 0.1), [desk])
        if dice.chance(0.85):
            edge = desk.pose.at(x, piece.depth, 0, math.pi)
            seat = seat_at(room, desk, chair, edge, dice.choice((0.15, 0.5, 1.2)))
            scatter(room, seat if dice.chance(0.15) else None, clutter.ON_SEATS, 1)
    if dice.chance(0.35):
        pedestal = make("file cabinet", dice.uniform(0.38, 0.48), piece.depth - 0.05, 0.66)
        room.put(pedestal, desk.pose.at(dice.sign() * (piece.width / 2 - 0.3), 0.08), [desk])
    scatter(room, desk, clutter.ON_DESKS, round(piece.width * dice.choice((1, 3, 5))))


def make_desk(room: Room, width: float = 0) -> Piece:
    """Any table is a desk when one works at it."""
    dice = room.dice
    if dice.chance(0.8):
        return room.catalogue.make("desk", width)
    size = width or dice.uniform(1.2, 2), dice.uniform(0.6, 0.85), dice.uniform(0.71, 0.77)
    return room.catalogue.make("table", *size).named("desk")


def beside(room: Room, item: Item, piece: Piece, side: int, gap: float) -> Item | None:
    """In line with `item`'s back, on its left or right."""
    pose = item.pose.at(side * ((item.piece.width + piece.width) / 2 + gap))
    return room.put(piece, pose)


def side_table(room: Room, item: Item, table: Piece, side: int) -> None:
    """Beside a bed or a seat, often with a lamp."""
    placed = beside(room, item, table, side, room.dice.uniform(0.02, 0.15))
    if room.dice.chance(0.5):
        room.on(placed, room.catalogue.make("lamp"))
    scatter(room, placed, clutter.ON_FURNITURE, 2)


def bed_group(room: Room, bed: Piece) -> Item | None:
    placed = room.at_wall(bed, 0.1, corner=0.7 if bed.width < 1.25 else 0.15)
    if placed is not None:
        dress_bed(room, placed)
    return placed


def dress_bed(room: Room, bed: Item) -> None:
    dice, make = room.dice, room.catalogue.make
    pillow = make("pillow", dice.uniform(0.5, 0.75))
    for span in divided(centred(bed.piece.width), 1 if bed.piece.width < 1.3 else 2):
        for row in dice.times(0, 2):
            room.on(bed, pillow, sum(span) / 2, 0.1 + row * pillow.depth, below=1, skew=0.12)
    scatter(room, bed if dice.chance(0.4) else None, clutter.ON_SEATS, 3)
    nightstand = make("nightstand")
    for side in (-1, 1):
        if dice.chance(0.55):
            side_table(room, bed, nightstand, side)


def sitting_group(room: Room) -> None:
    """A sofa or a pair of armchairs, with low tables and more seats round them."""
    dice, make = room.dice, room.catalogue.make
    armchair, end_table = make("armchair"), make("end table")
    first = make("sofa") if dice.chance(0.75) else armchair
    main = room.at_wall(first, 0.2) if dice.chance(0.75) else room.in_the_open(first, 0.3, 0.15)
    if main is None:
        return
    for _ in dice.times(0, round(first.width * 1.3)) if dice.chance(0.6) else ():
        cushion = make("pillow", dice.uniform(0.35, 0.52), 0.3, dice.uniform(0.28, 0.42))
        room.on(main, cushion, y=0.28, below=0.62, skew=0.3)
    for side in (-1, 1):
        if dice.chance(0.5):
            side_table(room, main, end_table, side)
    middle = main.pose.at(dice.about(0.15), min(first.depth, 1) + dice.uniform(0.65, 0.95))
    if dice.chance(0.75):
        table = make("coffee table" if dice.chance(0.8) else "ottoman")
        placed = room.put(table, middle.at(0, -table.depth / 2, 0, dice.about(0.06)), [main])
        scatter(room, placed, clutter.ON_FURNITURE, 2)
    for turn in dice.sample((-1, 2, 1), dice.randint(0, 3)):
        seat = armchair if dice.chance(0.75) else first
        facing = middle.at(yaw=turn * math.pi / 2 + dice.about(dice.choice((0.1, 0.6))))
        reach = dice.uniform(0.7, 1) if turn == 2 else first.width / 2 + dice.uniform(0.1, 0.4)
        room.put(seat, facing.at(0, -reach - seat.depth))


def row_of_seats(room: Room, seat: Piece, most: int) -> None:
    """Along a wall."""
    item, side, gap = room.at_wall(seat), room.dice.sign(), room.dice.uniform(0.02, 0.3)
    for _ in room.dice.times(0, most - 1):
        item = item and beside(room, item, seat, side, gap)


def television(room: Room) -> None:
    dice, make = room.dice, room.catalogue.make
    if dice.chance(0.4):
        width = dice.uniform(0.8, 1.5)
        room.hang(
            make("tv", width, dice.uniform(0.06, 0.11), 0.58 * width, True), dice.uniform(0.9, 1.5)
        )
    else:
        stand = room.at_wall(
            make(dice.weighted({"tv stand": 3, "dresser": 1, "cabinet": 1}), height=0.65)
        )
        room.on(stand, make("tv"), 0, skew=0.1)


def closet(room: Room) -> None:
    """An alcove of hanging clothes below a shelf, open or behind a curtain."""
    dice, make, ceiling = room.dice, room.catalogue.make, room.size[2]
    width = dice.uniform(0.9, 2.8)
    if (found := room.find_wall(width + 0.2, 0.9, (0, 2.2), corner=0.9)) is None:
        return
    pose, alcove, paint = found[0].pose.at(found[1]), Builder(), materials.paint(dice)
    for end in (-width / 2 - 0.05, width / 2 + 0.05):
        alcove.block(centred(0.1, end), (0, 0.65), (0, ceiling), paint)
    alcove.block(centred(width), (0, 0.4), (1.72, 1.75), paint)
    room.add(alcove.piece("wall"), pose)
    clothes = make(
        "towel", width * dice.uniform(0.4, 0.95), 0.5, dice.uniform(0.8, 1.2), parts=True
    )
    room.add(clothes.named("clothes"), pose.at(0, 0.05, 1.68 - clothes.height), hangs=True)
    if dice.chance(0.5):
        room.add(make("curtain", width, height=2.1), pose.at(0, 0.62, 0.05), hangs=True)


def storage(room: Room, kinds: dict[str, float], fewest: int, most: int) -> None:
    """Cabinets and shelves, sometimes several alike in a row."""
    dice = room.dice
    for _ in dice.times(fewest, round(most * room.mess)):
        name = dice.weighted(kinds)
        low_or_tall = dice.uniform(0.55, 1.1) if dice.chance(0.5) else dice.uniform(1.4, 2.4)
        piece = room.catalogue.make(name, height=low_or_tall if name == "cabinet" else 0)
        item = room.at_wall(piece)
        while item is not None:
            if name == "shelf" or piece.shelves:
                clutter.fill_shelves(room, item)
            scatter(room, item, clutter.ON_FURNITURE, 3 if piece.height < 1.5 else 1)
            if piece.height < 1.5 and dice.chance(0.1):
                room.on(item, room.catalogue.make("picture", 0.3, 0.04, 0.35), y=0.08, skew=0.4)
            item = beside(room, item, piece, 1, 0.02) if dice.chance(0.2) else None
