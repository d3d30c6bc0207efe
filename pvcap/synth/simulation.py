"""One simulated scan, from an empty floor plan to its annotations and sentences."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.geometry import group_boxes
from pvcap.io import make_scene
from pvcap.labels import LABEL_SETS
from pvcap.scene import Caption, Scene
from pvcap.synth.dice import Dice
from pvcap.synth.facts import Facts
from pvcap.synth.furniture import Catalogue
from pvcap.synth.furniture.files import unpack_models
from pvcap.synth.layouts import furnish
from pvcap.synth.room import STRUCTURE
from pvcap.synth.scanner import Mesh, scan
from pvcap.synth.sentences import describe
from pvcap.text import tokenize
from pvcap.text.colour_names import object_colours

# A smaller glimpse of an object is left unannotated.
_MIN_AREA = 0.015  # square metres
_MIN_SIDE = 0.1  # metres, of its box's longest
_MIN_SHARE = 0.25  # of the whole object's longest side


class Recipe(NamedTuple):
    """What all the rooms of a data set share."""

    seed: int = 0
    spacing: float = 0.025
    unusual: bool = False
    furniture: Path | None = None
    """A file from `pack_models`."""


class Simulation(NamedTuple):
    """The middle of the first room's floor is at the origin."""

    kind: str
    """Of the first room."""
    mesh: Mesh
    """Its `item` is each vertex's row in `labels`, or -1 where nothing is annotated."""
    labels: list[str]
    """The K objects' names, then those of the walls, floors and ceilings."""
    facts: Facts
    captions: list[Caption]


def scan_name(index: int) -> str:
    return f"scene{index:04d}_00"


def simulate(recipe: Recipe, index: int) -> Simulation:
    """It depends on its arguments alone."""
    dice = Dice.seeded(recipe.seed, index)
    rooms = furnish(dice, Catalogue(dice, unpack_models(recipe.furniture)), recipe.unusual)
    mesh = scan(rooms, recipe.spacing, dice)
    items = [item for room in rooms for item in room.items]
    room_of = [room for room in rooms for _ in room.items]

    boxes = group_boxes(mesh.xyz, mesh.item.astype(np.int32), len(items))
    vertices = np.bincount(mesh.item, minlength=len(items))
    whole = np.ptp([item.bounds for item in items], axis=1).max(axis=1)
    seen = vertices >= max(_MIN_AREA / recipe.spacing**2, 4)
    seen &= boxes[:, 3:].max(axis=1) > np.maximum(_MIN_SIDE, _MIN_SHARE * whole)
    objects = [k for k in np.flatnonzero(seen) if items[k].name not in STRUCTURE]
    dice.shuffle(objects)
    shell = [k for k in np.flatnonzero(vertices) if items[k].name in STRUCTURE and items[k].name]
    row_of_item = np.full(len(items), -1, np.int32)
    row_of_item[objects + shell] = np.arange(len(objects + shell))
    rows = row_of_item.take(mesh.item)

    facts = Facts([items[k] for k in objects], [room_of[k] for k in objects], boxes[objects])
    colours = object_colours(mesh.rgb, rows, len(objects + shell))
    captions = [
        Caption(scan_name(index), row, "scanrefer", str(number), text, tokenize(text))
        for row, k in enumerate(objects)
        for number, text in enumerate(
            describe(facts, row, colours[row], items[k].piece.adjective, dice)
        )
    ]
    width, depth, _ = rooms[0].size
    mesh = mesh._replace(xyz=mesh.xyz - np.array([width / 2, depth / 2, 0], np.float32), item=rows)
    labels = facts.names + [items[k].name for k in shell]
    return Simulation(rooms[0].kind, mesh, labels, facts, captions)


def simulate_scene(recipe: Recipe, index: int, split: str = "test") -> Scene:
    """The same scan as a scene, with the label set `indoor` and no normals."""
    simulation, label_set = simulate(recipe, index), LABEL_SETS["indoor"]
    mesh = simulation.mesh
    labels = np.array([*map(label_set.labels.index, simulation.labels), label_set.no_label])
    scene = make_scene(
        scan_name(index),
        mesh.xyz,
        rgb=mesh.rgb,
        semantic=labels[mesh.item],
        instance=mesh.item,
        label_set=label_set,
        split=split,
        aligned=True,
        strict=False,
    )
    return replace(scene, objects=replace(scene.objects, caption_table=tuple(simulation.captions)))
