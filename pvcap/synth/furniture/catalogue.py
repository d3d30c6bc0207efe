"""Every kind of object: how it is built, and how large it usually is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvcap.synth import materials
from pvcap.synth.dice import Dice
from pvcap.synth.furniture import fixtures, props, seating, storage, tables, wall_things
from pvcap.synth.materials import Material
from pvcap.synth.shapes import Piece, Span

Models = Mapping[str, Sequence[Piece]]
"""Furniture from files, by the name of its kind."""


class Kind(NamedTuple):
    """Sizes are ranges, in metres."""

    build: Callable[[Dice, float, float, float], Piece] | None
    """None for a kind that only comes from files."""
    width: Span
    depth: Span
    height: Span


KINDS = {
    "chair": Kind(seating.chair, (0.4, 0.58), (0.46, 0.62), (0.74, 1.02)),
    "office chair": Kind(seating.office_chair, (0.45, 0.56), (0.52, 0.68), (0.82, 1.18)),
    "armchair": Kind(seating.armchair, (0.62, 1.08), (0.66, 1.0), (0.68, 1.05)),
    "sofa": Kind(seating.sofa, (1.3, 2.8), (0.75, 1.05), (0.7, 1.0)),
    "stool": Kind(seating.stool, (0.3, 0.44), (0.3, 0.44), (0.42, 0.8)),
    "ottoman": Kind(seating.ottoman, (0.42, 0.9), (0.42, 0.7), (0.36, 0.48)),
    "bench": Kind(seating.bench, (0.9, 1.9), (0.33, 0.48), (0.42, 0.5)),
    "bed": Kind(seating.bed, (0.92, 1.95), (1.95, 2.2), (0.65, 1.45)),
    "pillow": Kind(seating.pillow, (0.38, 0.75), (0.3, 0.48), (0.13, 0.45)),
    "table": Kind(tables.table, (0.7, 1.9), (0.6, 1.05), (0.7, 0.78)),
    "coffee table": Kind(tables.table, (0.7, 1.35), (0.45, 1.0), (0.36, 0.52)),
    "end table": Kind(tables.table, (0.42, 0.8), (0.42, 0.75), (0.45, 0.68)),
    "desk": Kind(tables.desk, (1.0, 2.0), (0.55, 0.85), (0.71, 0.79)),
    "cabinet": Kind(storage.cabinet, (0.45, 1.7), (0.35, 0.62), (0.6, 2.1)),
    "file cabinet": Kind(storage.file_cabinet, (0.38, 0.9), (0.45, 0.65), (0.6, 1.4)),
    "wardrobe": Kind(storage.cabinet, (0.8, 1.8), (0.55, 0.66), (1.75, 2.2)),
    "dresser": Kind(storage.drawers, (0.7, 1.55), (0.42, 0.56), (0.72, 1.3)),
    "nightstand": Kind(storage.low_unit, (0.38, 0.62), (0.36, 0.5), (0.48, 0.72)),
    "tv stand": Kind(storage.low_unit, (0.9, 1.8), (0.36, 0.52), (0.4, 0.68)),
    "shelf": Kind(storage.shelf, (0.5, 1.8), (0.28, 0.55), (0.7, 2.1)),
    "bookshelf": Kind(storage.bookshelf, (0.65, 2.2), (0.26, 0.42), (0.85, 2.3)),
    "piano": Kind(storage.piano, (1.4, 1.55), (0.55, 0.65), (1.0, 1.35)),
    "refrigerator": Kind(fixtures.refrigerator, (0.58, 0.94), (0.62, 0.82), (1.42, 1.85)),
    "stove": Kind(fixtures.stove, (0.58, 0.78), (0.62, 0.68), (0.88, 0.93)),
    "dishwasher": Kind(fixtures.dishwasher, (0.58, 0.62), (0.58, 0.62), (0.82, 0.86)),
    "washing machine": Kind(fixtures.washing_machine, (0.58, 0.72), (0.58, 0.72), (0.84, 1.0)),
    "microwave": Kind(fixtures.microwave, (0.44, 0.62), (0.32, 0.42), (0.25, 0.36)),
    "range hood": Kind(fixtures.range_hood, (0.6, 0.8), (0.42, 0.52), (0.12, 0.22)),
    "radiator": Kind(fixtures.radiator, (0.6, 1.8), (0.1, 0.26), (0.45, 0.8)),
    "toilet": Kind(fixtures.toilet, (0.38, 0.52), (0.64, 0.78), (0.68, 0.85)),
    "sink": Kind(fixtures.sink, (0.45, 0.68), (0.38, 0.54), (0.78, 0.9)),
    "bathtub": Kind(fixtures.bathtub, (1.35, 1.7), (0.7, 0.84), (0.36, 0.58)),
    "curtain": Kind(wall_things.curtain, (0.4, 1.6), (0.02, 0.16), (1.2, 2.4)),
    "shower curtain": Kind(wall_things.curtain, (0.25, 1.0), (0.06, 0.2), (1.55, 1.9)),
    "picture": Kind(wall_things.picture, (0.24, 1.1), (0.012, 0.045), (0.24, 0.9)),
    "whiteboard": Kind(wall_things.whiteboard, (0.9, 3.0), (0.02, 0.04), (0.8, 1.25)),
    "mirror": Kind(wall_things.mirror, (0.4, 1.0), (0.02, 0.06), (0.5, 1.1)),
    "partition": Kind(wall_things.panel, (1.0, 1.6), (0.03, 0.06), (1.2, 1.9)),
    "tv": Kind(props.screen, (0.7, 1.4), (0.16, 0.28), (0.5, 0.85)),
    "monitor": Kind(props.screen, (0.42, 0.66), (0.16, 0.24), (0.38, 0.54)),
    "laptop": Kind(props.laptop, (0.3, 0.38), (0.28, 0.34), (0.2, 0.26)),
    "keyboard": Kind(props.device, (0.38, 0.48), (0.13, 0.19), (0.025, 0.04)),
    "computer": Kind(props.device, (0.17, 0.23), (0.38, 0.5), (0.36, 0.48)),
    "dispenser": Kind(props.device, (0.12, 0.34), (0.1, 0.22), (0.2, 0.42)),
    "printer": Kind(props.printer, (0.38, 0.55), (0.33, 0.48), (0.2, 0.42)),
    "copier": Kind(props.printer, (0.6, 1.1), (0.6, 0.75), (1.0, 1.25)),
    "coffee maker": Kind(props.coffee_maker, (0.18, 0.26), (0.24, 0.33), (0.28, 0.38)),
    "lamp": Kind(props.lamp, (0.22, 0.45), (0.22, 0.45), (0.38, 0.78)),
    "plant": Kind(props.plant, (0.25, 0.7), (0.25, 0.7), (0.3, 0.8)),
    "trash can": Kind(props.container, (0.24, 0.48), (0.22, 0.38), (0.27, 0.72)),
    "basket": Kind(props.container, (0.42, 0.62), (0.33, 0.45), (0.22, 0.5)),
    "box": Kind(props.box, (0.2, 0.58), (0.18, 0.42), (0.12, 0.42)),
    "books": Kind(props.books, (0.18, 0.45), (0.16, 0.26), (0.05, 0.29)),
    "backpack": Kind(props.backpack, (0.3, 0.4), (0.24, 0.34), (0.36, 0.52)),
    "suitcase": Kind(props.suitcase, (0.36, 0.52), (0.22, 0.32), (0.52, 0.76)),
    "bag": Kind(props.heap, (0.28, 0.5), (0.2, 0.35), (0.22, 0.42)),
    "clothes": Kind(props.heap, (0.35, 0.7), (0.3, 0.55), (0.08, 0.22)),
    "towel": Kind(props.hanging_cloth, (0.2, 0.55), (0.06, 0.12), (0.35, 0.8)),
    "shoes": Kind(props.shoes, (0.22, 0.3), (0.26, 0.31), (0.09, 0.16)),
    "bottle": Kind(props.bottle, (0.07, 0.12), (0.07, 0.12), (0.18, 0.32)),
    "toilet paper": Kind(props.toilet_paper, (0.12, 0.16), (0.12, 0.16), (0.11, 0.15)),
    "object": Kind(props.oddment, (0.1, 0.4), (0.1, 0.3), (0.08, 0.4)),
    "person": Kind(None, (0.45, 0.6), (0.3, 0.45), (1.55, 1.9)),
    "fireplace": Kind(None, (1.0, 1.6), (0.3, 0.5), (1.0, 1.3)),
    "equipment": Kind(props.oddment, (0.35, 1.2), (0.3, 0.7), (0.5, 1.4)),
}

_MODELS_FOR_HALF = 8  # with so many models of a kind in files, half its pieces come from them
_MOST_FROM_FILES = 0.6


class Catalogue:
    """Makes pieces, from parts or from `models`."""

    def __init__(self, dice: Dice, models: Models) -> None:
        self._dice, self._models = dice, models

    def has(self, name: str) -> bool:
        return KINDS[name].build is not None or name in self._models

    def make(
        self, name: str, width: float = 0, depth: float = 0, height: float = 0, parts: bool = False
    ) -> Piece:
        """A new piece. A size that is left at 0 is drawn. With `parts`, it is never a file's."""
        dice, kind = self._dice, KINDS[name]
        given = np.array([width, depth, height])
        size = np.where(given > 0, given, [dice.uniform(*span) for span in kind[1:]])
        models = () if parts else self._models.get(name, ())
        share = min(len(models) / (len(models) + _MODELS_FOR_HALF), _MOST_FROM_FILES)
        if kind.build is not None and not dice.chance(share):
            return kind.build(dice, *size.tolist()).named(name)

        model = dice.choice(models)
        natural = np.array([model.width, model.depth, model.height])
        # It keeps its own proportions, more or less.
        drawn = natural * (size / natural).clip(0.6, 1.6) ** dice.uniform(0.2, 0.7)
        scale = np.where(given > 0, given, drawn) / natural * (dice.sign(), 1, 1)
        return replace(model, vertices=model.vertices * scale, materials=self._recoloured(model))

    def _recoloured(self, model: Piece) -> list[Material]:
        dice = self._dice
        if model.name in ("plant", "person", "toilet", "sink", "bathtub") or dice.chance(0.25):
            return list(model.materials)
        soft = model.name in ("chair", "office chair", "armchair", "sofa", "bed", "backpack", "bag")
        draw = materials.fabric if soft else materials.finish
        main = materials.appliance(dice) if model.name == "refrigerator" else draw(dice)
        if model.name == "bed":
            main = main._replace(bumps=0.02)
        return [main if dice.chance(0.6) else draw(dice) for _ in model.materials]
