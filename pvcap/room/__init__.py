"""What plausible mixing must know of a scan: its outline, its walls, and what holds each object."""

from pvcap.room.measure import Room, measure_room

__all__ = ["Room", "measure_room"]
