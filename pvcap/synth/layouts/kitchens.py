"""Fitted kitchens: runs of cabinets, with their counters, sinks and appliances.

A run is a row of kitchen units along one wall. Lengths are in metres. In a run's or a section's
`pose`, x runs along the wall and y into the room, from the middle of the back edge.
"""

import math
from typing import NamedTuple

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture.storage import add_cabinet_fronts
from pvcap.synth.layouts.clutter import COUNTER_CLUTTER, SHELF_CLUTTER, scatter_on
from pvcap.synth.layouts.counters import (
    build_base_cabinets,
    build_worktop,
    make_inset_sink,
    sink_cutout,
)
from pvcap.synth.materials import Material
from pvcap.synth.mesh_builder import MeshBuilder
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.spatial import Bounds, Interval, Pose, centred

_CABINET_DEPTH_METRES = 0.6
_WORKTOP_DEPTH_METRES = _CABINET_DEPTH_METRES + 0.03
_WORKTOP_HEIGHT_METRES = 0.91
_CABINET_HEIGHT_METRES = _WORKTOP_HEIGHT_METRES - 0.04
_AISLE_WIDTH_METRES = 0.5  # kept free in front of a run
# The height of a hanging cabinet's underside, where it is above one of these appliances.
_WALL_CABINET_BOTTOM_METRES = {"stove": 1.75, "refrigerator": 1.88}


class KitchenStyle(NamedTuple):
    """The materials that all the runs of one kitchen share.

    Attributes:
        cabinet: The material of the cabinets.
        worktop: The material of the counters.
    """

    cabinet: Material
    worktop: Material


class _Section(NamedTuple):
    """One stretch of a run: "counter", "sink", "stove" or "refrigerator", and its width."""

    name: str
    width: float


def _add_counter(
    room: SimulatedRoom,
    pose: Pose,
    width: float,
    style: KitchenStyle,
    has_sink: bool,
    end_side: int,
) -> None:
    """Add a counter over cabinets.

    `end_side` is -1 or 1 if the counter ends its run towards -x or +x, and otherwise 0. The counter
    may turn a corner at that end.
    """
    rng = room.rng
    cabinets_x = centred(width)
    if has_sink and width > 1.5 and rng.chance(0.5):
        side = -end_side if end_side else rng.sign()
        dishwasher = room.catalogue.make("dishwasher")
        room.add(dishwasher, pose.offset(x=side * (width - dishwasher.width) / 2))
        cabinets_x = centred(width - dishwasher.width, -side * dishwasher.width / 2)
    cabinets = _build_kitchen_cabinets(rng, cabinets_x, style)
    cutout = None
    if has_sink:
        sink, sink_pose = make_inset_sink(rng, width, _CABINET_DEPTH_METRES, in_kitchen=True)
        cutout = sink_cutout(sink, sink_pose)
    worktop_size = (width, _WORKTOP_DEPTH_METRES, _WORKTOP_HEIGHT_METRES)
    worktop = build_worktop(rng, worktop_size, style.worktop, cutout)

    # The wing is the short side of an L-shaped counter.
    wing_width = rng.uniform(0.6, 1.7)
    wing_x = centred(wing_width)
    wing_pose = Pose(
        x=end_side * width / 2, y=_CABINET_DEPTH_METRES + wing_width / 2, yaw=end_side * math.pi / 2
    )
    wing_bounds = Bounds.from_box(
        pose.offset(*wing_pose), wing_x, (0, _CABINET_DEPTH_METRES), (0, _WORKTOP_HEIGHT_METRES)
    )
    wing_fits = room.has_space(wing_bounds) and not room.blocks_access(wing_bounds)
    if end_side and width > 1.2 and wing_fits and rng.chance(0.35):
        cabinets.add_asset(_build_kitchen_cabinets(rng, wing_x, style).to_asset(), wing_pose)
        wing_size = (wing_width, _WORKTOP_DEPTH_METRES, _WORKTOP_HEIGHT_METRES)
        wing_top = build_worktop(rng, wing_size, style.worktop, cutout=None)
        worktop.add_asset(wing_top.to_asset(), wing_pose)

    base = room.add(cabinets.to_asset("cabinet"), pose)
    counter = room.add(worktop.to_asset("counter"), pose, support=base)
    if has_sink:
        room.add(sink, pose.offset(z=_WORKTOP_HEIGHT_METRES).offset(*sink_pose), support=counter)
    objects_per_metre = rng.choice((1, 2, 3.5))
    for _ in range(rng.randint(0, round(width * objects_per_metre))):
        asset = room.catalogue.make(rng.weighted_choice(COUNTER_CLUTTER))
        room.place_on(counter, asset, y=rng.uniform(0.04, 0.2), yaw_std=0.15)


def _build_kitchen_cabinets(rng: ScalarRNG, x: Interval, style: KitchenStyle) -> MeshBuilder:
    return build_base_cabinets(rng, x, _CABINET_DEPTH_METRES, _CABINET_HEIGHT_METRES, style.cabinet)


def _add_wall_cabinets(
    room: SimulatedRoom, pose: Pose, spans: list[tuple[Interval, float]], material: Material
) -> None:
    """Add one row of hanging cabinets. Each span is an extent in x and an underside's height."""
    mesh = MeshBuilder()
    rng = room.rng
    depth = rng.uniform(0.3, 0.38)
    top = min(rng.uniform(2.05, 2.4), room.height)
    for x, bottom in spans:
        mesh.add_box(x, (0, depth), (bottom, top), material)
        add_cabinet_fronts(mesh, rng, x, depth, (bottom, top), num_rows=1, material=material)
    room.add(mesh.to_asset("cabinet"), pose, wall_mounted=True)


def add_kitchen_run(room: SimulatedRoom, style: KitchenStyle, fixtures: list[str]) -> list[str]:
    """Add counters, appliances and hanging cabinets along one wall.

    Args:
        room: The room to add to.
        style: The materials.
        fixtures: Any of "sink", "stove" and "refrigerator".

    Returns:
        The fixtures for which there was no space.
    """
    rng = room.rng
    appliances = {name: room.catalogue.make(name) for name in fixtures if name != "sink"}
    sections = [_Section("sink" if "sink" in fixtures else "counter", rng.uniform(1, 2.6))]
    if "stove" in appliances:
        sections.append(_Section("stove", appliances["stove"].width))
        sections.append(_Section("counter", rng.uniform(0.3, 1.1)))
    if "refrigerator" in appliances:
        fridge = _Section("refrigerator", appliances["refrigerator"].width + 0.06)
        sections.insert(rng.choice((0, len(sections))), fridge)

    aisle_y = (_CABINET_DEPTH_METRES, _CABINET_DEPTH_METRES + _AISLE_WIDTH_METRES)
    while True:  # shorten the run until it fits
        length = sum(section.width for section in sections)
        slot = room.find_wall_slot(length, depth=aisle_y[1], z=(0, 1.05), corner_chance=0.7)
        if slot is not None:
            break
        sections.pop()
        if not sections:
            return fixtures

    _add_sections(room, slot.pose, sections, appliances, style)
    room.clearances.append(Bounds.from_box(slot.pose, centred(length), aisle_y, (0, 1)))
    placed_names = {section.name for section in sections}
    return [name for name in fixtures if name not in placed_names]


def _add_sections(
    room: SimulatedRoom,
    pose: Pose,
    sections: list[_Section],
    appliances: dict[str, Asset],
    style: KitchenStyle,
) -> None:
    """Add a run's sections in either direction, centred on `pose`, and what hangs above them."""
    rng = room.rng
    left = -sum(section.width for section in sections) / 2
    usual_bottom = rng.uniform(1.32, 1.52)
    if rng.sign() < 0:
        sections = sections[::-1]
    wall_cabinet_spans = []
    for k, (name, width) in enumerate(sections):
        section_pose = pose.offset(x=left + width / 2)
        x = (left, left + width)
        left += width
        bottom = _WALL_CABINET_BOTTOM_METRES.get(name, usual_bottom)
        if room.has_space(Bounds.from_box(pose, x, (0, 0.35), (bottom + 0.05, 2.1))):
            wall_cabinet_spans.append((x, bottom))
        if name in appliances:
            room.add(appliances[name], section_pose.offset(y=0.03))
        else:
            end_side = 0
            if k == 0:
                end_side = -1
            elif k == len(sections) - 1:
                end_side = 1
            _add_counter(
                room, section_pose, width, style, has_sink=name == "sink", end_side=end_side
            )
        if name == "stove" and rng.chance(0.75):
            hood_name = rng.weighted_choice({"range hood": 2, "microwave": 1})
            hood = room.catalogue.make(hood_name, width=width, procedural=True)
            room.add(hood, section_pose.offset(z=max(bottom - hood.height, 1.4)), wall_mounted=True)
    if wall_cabinet_spans and rng.chance(0.85):
        _add_wall_cabinets(room, pose, wall_cabinet_spans, style.cabinet)


def sample_kitchen_style(rng: ScalarRNG) -> KitchenStyle:
    """Draw the materials of a kitchen.

    Args:
        rng: The source of random choices.
    """
    return KitchenStyle(cabinet=materials.furniture_finish(rng), worktop=materials.stone(rng))


def add_fitted_kitchen(room: SimulatedRoom) -> None:
    """Add one or two kitchen runs, and perhaps a pantry and a freestanding refrigerator.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    style = sample_kitchen_style(rng)
    fixtures = ["sink", *(name for name in ("stove", "refrigerator") if rng.chance(0.85))]
    first_run = [name for name in fixtures if name == "sink" or rng.chance(0.6)]
    postponed = [name for name in fixtures if name not in first_run]
    remaining = add_kitchen_run(room, style, first_run) + postponed
    if remaining != ["refrigerator"] and (remaining or rng.chance(0.3)):
        remaining = add_kitchen_run(room, style, remaining)
    if rng.chance(0.25):  # a pantry
        pantry = MeshBuilder()
        add_cabinet_fronts(
            pantry,
            rng,
            x=centred(0.7),
            y=_CABINET_DEPTH_METRES,
            z=(0.1, 2.15),
            num_rows=1,
            material=style.cabinet,
        )
        pantry.add_box(centred(0.7), (0, _CABINET_DEPTH_METRES), (0, 2.15), style.cabinet)
        room.place_at_wall(pantry.to_asset("cabinet"), corner_chance=0.7)
    if "refrigerator" in remaining:
        fridge = room.place_at_wall(room.catalogue.make("refrigerator"), corner_chance=0.5)
        scatter_on(room, fridge, SHELF_CLUTTER, max_count=2)


def add_mini_fridge(room: SimulatedRoom) -> None:
    """Stand a small refrigerator at a wall, perhaps with a microwave on top.

    Args:
        room: The room to add to.
    """
    rng = room.rng
    make_asset = room.catalogue.make
    fridge = make_asset(
        "refrigerator",
        width=rng.uniform(0.45, 0.56),
        depth=rng.uniform(0.45, 0.58),
        height=rng.uniform(0.6, 0.92),
        procedural=True,
    )
    placed_fridge = room.place_at_wall(fridge)
    if rng.chance(0.4):
        room.place_on(placed_fridge, make_asset("microwave"), yaw_std=0.03)
