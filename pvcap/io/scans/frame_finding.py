"""The matrix that takes a file's points to metres, with z up and the walls along the axes."""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import orientation
from pvcap.geometry.orientation import Survey
from pvcap.io.scans.hints import UNITS, Hints
from pvcap.io.scans.surface import Surface


class Frame(NamedTuple):
    matrix: np.ndarray | None
    """(4, 4). None if the file shows no room."""
    notes: list[str]
    """What it does, in words."""


def find_frame(surface: Surface, hints: Hints, *, align: bool, insist: bool, far: float) -> Frame:
    """Work out whatever `hints` leave open. Errors do not name the file.

    Args:
        surface: The file's points or mesh.
        hints: What the user has said.
        align: Whether also to level it, and to turn its walls onto the axes.
        insist: Whether a file that shows no room is an error.
        far: Metres from the origin, beyond which it is moved there.
    """
    plain = Surface(surface.xyz, faces=surface.faces)
    if plain.faces is not None and plain.face_vectors().any():
        plain = plain.sampled(max(100_000, min(len(plain.xyz), 500_000)))
    survey = Survey.of(plain.xyz)
    step = np.spacing(np.abs(surface.xyz[:: 1 + len(surface.xyz) // 1000]).max())
    if far < np.inf and step > 1.5 * survey.cell and len(surface.xyz) > 1000:
        raise PvcapError(
            f"so far from the origin, its 32-bit coordinates come in steps of {step:.2g}. "
            "Export it in double precision, or moved to the origin."
        )

    knows_scale = hints.scale is not None or hints.room_height is not None
    guessed = [name for name, known in (("--up", hints.up), ("--units", knows_scale)) if not known]
    up = orientation.find_up(survey) if hints.up is None else np.array(hints.up)
    if up is None:
        if insist or knows_scale:
            raise PvcapError(
                f"it shows no floor to tell which way is up. Pass {' and '.join(guessed)}."
            )
        return Frame(None, ["It shows no room."])
    turn = orientation.turn_to_z(up)
    tilt = orientation.find_tilt(survey.turned(turn)) if align else np.eye(3)
    turn = tilt @ turn
    scale = hints.scale or orientation.find_scale(survey.turned(turn), hints.room_height)
    units = next((name for name in UNITS if UNITS[name] == scale), f"units of {scale:.4g} m")
    remedy = f" ({' and '.join(guessed)} can change that)" if guessed else ""
    notes = [f"Taken as {orientation.name_of(up)} up, in {units}{remedy}."]
    if tilt[2, 2] < 1:
        notes.append(f"Levelled by {np.degrees(np.arccos(tilt[2, 2])):.0f}°.")
    if align and (yaw := orientation.find_yaw(survey.turned(turn))):
        cos, sin = np.cos(yaw), np.sin(yaw)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ turn
        notes.append(f"Turned by {np.degrees(yaw):.0f}°, to put the walls along the axes.")

    matrix, survey = np.eye(4), survey.turned(turn)
    matrix[:3, :3] = scale * turn
    low, high = (survey.ends + survey.origin) * scale
    if np.linalg.norm(middle := low + (high - low) * [0.5, 0.5, 0]) > far:
        matrix[:3, 3] = -middle
        notes.append(f"Moved by {np.linalg.norm(middle):,.0f} m, to the origin.")
    if step * scale > 0.005:
        notes.append(f"Its coordinates come in steps of {100 * step * scale:.0f} cm.")
    return Frame(matrix, notes)
