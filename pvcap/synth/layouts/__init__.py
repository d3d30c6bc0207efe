"""Furnished rooms: one, or several that adjoin."""

from pvcap.synth.layouts.floor_plan import generate_rooms
from pvcap.synth.layouts.room_kinds import ROOM_KINDS

__all__ = ["ROOM_KINDS", "generate_rooms"]
