"""Tables and desks, with their chairs and what is on them.

Lengths are in metres, and angles in radians. An asset is one object's mesh, and an item
(`PlacedAsset`) is an asset that stands in the room. In an item's `pose`, x runs along its width and
y from its back to its front, and `pose.offset` moves along those axes. `place_on(..., below=1)`
uses only surfaces under 1 m, so a desk's top and not a shelf above it.
"""

import math

from pvcap.synth.asset import Asset, PlacedAsset
from pvcap.synth.layouts.clutter import DESK_CLUTTER, FURNITURE_CLUTTER, SEAT_CLUTTER, scatter_on
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import Pose, centred, midpoint, subdivide


def place_chair(
    room: SimulatedRoom, table: PlacedAsset, chair: Asset, edge: Pose, untidiness: float
) -> PlacedAsset | None:
    """Place a chair at a table, if it fits. The chair may be pushed under, pulled out or turned.

    Args:
        room: The room to add to.
        table: A table or a desk.
        chair: The chair.
        edge: A pose on the table's edge, whose y axis points into the table.
        untidiness: The standard deviation of the chair's yaw, in radians. It also scales how far
            the chair is pulled out.
    """
    rng = room.rng
    distance = rng.uniform(-0.08, 0.35) + rng.expovariate(1) * untidiness * 0.3
    centre = edge.offset(x=rng.gauss(0, 0.06), y=-distance, yaw=rng.gauss(0, untidiness))
    items_on_table = [item for item in room.items if item.support is table]
    # Turned chairs' bounds overlap long before the chairs do, so the new chair's bounds may overlap
    # those of any copy whose centre is over a chair's width away.
    distant_chairs = [
        item
        for item in room.items
        if item.asset is chair
        and math.dist(item.pose.offset(y=chair.depth / 2)[:2], centre[:2]) > chair.width + 0.03
    ]
    pose = centre.offset(y=-chair.depth / 2)
    return room.try_place(chair, pose, may_touch=[table, *items_on_table, *distant_chairs])


def add_table_and_chairs(
    room: SimulatedRoom, table: Asset, chair: Asset, chair_chance: float = 0.8
) -> None:
    """Place a table, freestanding if there is space, with chairs round it and clutter on it.

    Args:
        room: The room to add to.
        table: The table.
        chair: The chair, which is repeated.
        chair_chance: The probability that each place at the table has a chair.
    """
    rng = room.rng
    placed_table = None
    if rng.chance(0.85):
        placed_table = room.place_freestanding(table, margin=0.6)
        if placed_table is None:
            placed_table = room.place_freestanding(table, margin=0.3)
    if placed_table is None:
        placed_table = room.place_at_wall(table)
    if placed_table is None:
        return
    edges = _seating_edges(rng, placed_table)
    untidiness = rng.choice((0.06, 0.2, 0.5))
    for edge in edges:
        if rng.chance(chair_chance):
            place_chair(room, placed_table, chair, edge, untidiness)
    scatter_on(room, placed_table, FURNITURE_CLUTTER, max_count=rng.choice((0, 2, 5)))


def _seating_edges(rng: ScalarRNG, table: PlacedAsset) -> list[Pose]:
    """List a pose on the table's edge for each seat, facing the table."""
    pose = table.pose
    width = table.asset.width
    depth = table.asset.depth
    if table.asset.adjective == "round":
        num_seats = rng.randint(3, 5)
        first_yaw = rng.uniform(0, 2)
        yaws = [first_yaw + 2 * math.pi * k / num_seats for k in range(num_seats)]
        return [pose.offset(y=depth / 2, yaw=yaw).offset(y=-depth / 2) for yaw in yaws]
    seats_per_side = max(1, int(width / rng.uniform(0.6, 0.85)))
    seat_xs = [midpoint(span) for span in subdivide(centred(width), seats_per_side)]
    back = [pose.offset(x=x) for x in seat_xs]
    front = [pose.offset(x=x, y=depth, yaw=math.pi) for x in seat_xs]
    ends = [
        pose.offset(x=side * width / 2, y=depth / 2, yaw=side * math.pi / 2) for side in (-1, 1)
    ]
    return back + front + ends


def make_work_chair(room: SimulatedRoom, swivel_chance: float) -> Asset:
    """Make an office chair or a plain chair.

    Args:
        room: The room whose catalogue and random generator are used.
        swivel_chance: The probability of an office chair.
    """
    return room.catalogue.make("office chair" if room.rng.chance(swivel_chance) else "chair")


def equip_desk(
    room: SimulatedRoom, desk: PlacedAsset | None, chair: Asset, computer_chance: float
) -> None:
    """Give a desk its chairs, computers, drawers and clutter.

    Args:
        room: The room to add to.
        desk: The desk. With None, nothing is placed.
        chair: The chair, which is repeated at a wide desk.
        computer_chance: The probability that each seat has a computer.
    """
    if desk is None:
        return
    rng = room.rng
    make_asset = room.catalogue.make
    width = desk.asset.width
    depth = desk.asset.depth
    for seat_span in subdivide(centred(width), max(1, int(width / 1.3))):
        x = midpoint(seat_span) + rng.gauss(0, 0.12)
        if rng.chance(computer_chance):
            monitor = make_asset("monitor")
            num_monitors = rng.choice((1, 1, 2))
            shifts = (-0.52, 0.52) if num_monitors == 2 else (0,)  # in monitor widths
            for shift in shifts:
                room.place_on(
                    desk, monitor, x=x + shift * monitor.width, y=0.08, below=1, yaw_std=0.15
                )
            if rng.chance(0.7):
                room.place_on(
                    desk, make_asset("keyboard"), x=x, y=depth - 0.28, below=1, yaw_std=0.1
                )
            if rng.chance(0.35):
                room.try_place(
                    make_asset("computer"),
                    desk.pose.offset(x=x + rng.sign() * 0.45, y=0.1),
                    may_touch=[desk],
                )
        if rng.chance(0.85):
            edge = desk.pose.offset(x=x, y=depth, yaw=math.pi)
            seat = place_chair(room, desk, chair, edge, untidiness=rng.choice((0.15, 0.5, 1.2)))
            if rng.chance(0.15):
                scatter_on(room, seat, SEAT_CLUTTER, max_count=1)
    if rng.chance(0.35):
        pedestal = make_asset(
            "file cabinet", width=rng.uniform(0.38, 0.48), depth=depth - 0.05, height=0.66
        )
        room.try_place(
            pedestal, desk.pose.offset(x=rng.sign() * (width / 2 - 0.3), y=0.08), may_touch=[desk]
        )
    scatter_on(room, desk, DESK_CLUTTER, max_count=round(width * rng.choice((1, 3, 5))))


def make_desk(room: SimulatedRoom, width: float = 0) -> Asset:
    """Make a desk, or a plain table that is labelled as a desk because someone works at it.

    Args:
        room: The room whose catalogue and random generator are used.
        width: The desk's width in metres, or 0 for a random one.
    """
    rng = room.rng
    if rng.chance(0.8):
        return room.catalogue.make("desk", width=width)
    table = room.catalogue.make(
        "table",
        width=width or rng.uniform(1.2, 2),
        depth=rng.uniform(0.6, 0.85),
        height=rng.uniform(0.71, 0.77),
    )
    return table.renamed("desk")


def add_dining_area(room: SimulatedRoom) -> None:
    """Add a table with chairs, or sometimes a bar with stools.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    if rng.chance(0.12):
        bar = make_asset(
            "table",
            width=rng.uniform(1.2, 2.4),
            depth=rng.uniform(0.45, 0.7),
            height=rng.uniform(0.9, 1.15),
        )
        add_table_and_chairs(room, bar, make_asset("stool", height=0.75), chair_chance=0.5)
    else:
        add_table_and_chairs(room, make_asset("table"), make_asset("chair"))
