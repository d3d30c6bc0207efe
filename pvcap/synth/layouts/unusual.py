"""Furnishing as people would not, so that a model cannot guess an object from its neighbours."""

from pvcap.synth.layouts.clutter import add_pictures, scatter_on
from pvcap.synth.room import SimulatedRoom


def furnish_at_random(room: SimulatedRoom) -> None:
    """Furnish a room with the furniture of any room, in no order, and clutter on its tables.

    Args:
        room: A room with its walls, doors and windows.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    # These may stand free, and `wall_names` always stand at a wall. A repeated name is likelier.
    movable_names = (
        "table",
        "chair",
        "chair",
        "office chair",
        "coffee table",
        "nightstand",
        "desk",
        "sofa",
    )
    wall_names = ("bed", "cabinet", "bookshelf", "refrigerator", "toilet", "bathtub", "trash can")
    for name in rng.choices(movable_names + wall_names, k=round(room.area / 2)):
        is_freestanding = name in movable_names and rng.chance(0.4)
        if is_freestanding:
            item = room.place_freestanding(make_asset(name), margin=0.3)
        else:
            item = room.place_at_wall(make_asset(name))
        if name in ("desk", "table", "coffee table", "nightstand"):
            scatter_on(
                room, item, dict.fromkeys(("lamp", "monitor", "box", "pillow"), 1), max_count=2
            )
    add_pictures(room, max_count=3)
