"""The geometry that plausible mixing needs: a scan's outline, walls and object supports."""

from pvcap.room.measure import Room, measure_room

__all__ = ["Room", "measure_room"]
