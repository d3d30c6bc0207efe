"""Every kind of object: how it is built, and how large it usually is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvcap.synth import materials
from pvcap.synth.asset import Asset
from pvcap.synth.furniture import (
    appliances,
    chairs,
    electronics,
    plumbing,
    props,
    storage,
    tables,
    upholstery,
    wall_decor,
)
from pvcap.synth.materials import Material
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.spatial import Interval

ImportedModels = Mapping[str, Sequence[Asset]]
"""Assets that were read from files, by class name."""


class ObjectKind(NamedTuple):
    """How the objects of one class are generated.

    Attributes:
        build: Makes an asset from a random generator, a width, a depth and a height. None for a
            class that only comes from files.
        width: The range of widths, in metres.
        depth: The range of depths, in metres.
        height: The range of heights, in metres.
    """

    build: Callable[[ScalarRNG, float, float, float], Asset] | None
    width: Interval
    depth: Interval
    height: Interval


OBJECT_KINDS = {
    "chair": ObjectKind(chairs.chair, (0.4, 0.58), (0.46, 0.62), (0.74, 1.02)),
    "office chair": ObjectKind(chairs.office_chair, (0.45, 0.56), (0.52, 0.68), (0.82, 1.18)),
    "armchair": ObjectKind(upholstery.armchair, (0.62, 1.08), (0.66, 1.0), (0.68, 1.05)),
    "sofa": ObjectKind(upholstery.sofa, (1.3, 2.8), (0.75, 1.05), (0.7, 1.0)),
    "stool": ObjectKind(chairs.stool, (0.3, 0.44), (0.3, 0.44), (0.42, 0.8)),
    "ottoman": ObjectKind(upholstery.ottoman, (0.42, 0.9), (0.42, 0.7), (0.36, 0.48)),
    "bench": ObjectKind(chairs.bench, (0.9, 1.9), (0.33, 0.48), (0.42, 0.5)),
    "bed": ObjectKind(upholstery.bed, (0.92, 1.95), (1.95, 2.2), (0.65, 1.45)),
    "pillow": ObjectKind(upholstery.pillow, (0.38, 0.75), (0.3, 0.48), (0.13, 0.45)),
    "table": ObjectKind(tables.table, (0.7, 1.9), (0.6, 1.05), (0.7, 0.78)),
    "coffee table": ObjectKind(tables.table, (0.7, 1.35), (0.45, 1.0), (0.36, 0.52)),
    "end table": ObjectKind(tables.table, (0.42, 0.8), (0.42, 0.75), (0.45, 0.68)),
    "desk": ObjectKind(tables.desk, (1.0, 2.0), (0.55, 0.85), (0.71, 0.79)),
    "cabinet": ObjectKind(storage.cabinet, (0.45, 1.7), (0.35, 0.62), (0.6, 2.1)),
    "file cabinet": ObjectKind(storage.file_cabinet, (0.38, 0.9), (0.45, 0.65), (0.6, 1.4)),
    "wardrobe": ObjectKind(storage.cabinet, (0.8, 1.8), (0.55, 0.66), (1.75, 2.2)),
    "dresser": ObjectKind(storage.chest_of_drawers, (0.7, 1.55), (0.42, 0.56), (0.72, 1.3)),
    "nightstand": ObjectKind(storage.low_unit, (0.38, 0.62), (0.36, 0.5), (0.48, 0.72)),
    "tv stand": ObjectKind(storage.low_unit, (0.9, 1.8), (0.36, 0.52), (0.4, 0.68)),
    "shelf": ObjectKind(storage.shelf, (0.5, 1.8), (0.28, 0.55), (0.7, 2.1)),
    "bookshelf": ObjectKind(storage.bookshelf, (0.65, 2.2), (0.26, 0.42), (0.85, 2.3)),
    "piano": ObjectKind(storage.piano, (1.4, 1.55), (0.55, 0.65), (1.0, 1.35)),
    "refrigerator": ObjectKind(appliances.refrigerator, (0.58, 0.94), (0.62, 0.82), (1.42, 1.85)),
    "stove": ObjectKind(appliances.stove, (0.58, 0.78), (0.62, 0.68), (0.88, 0.93)),
    "dishwasher": ObjectKind(appliances.dishwasher, (0.58, 0.62), (0.58, 0.62), (0.82, 0.86)),
    "washing machine": ObjectKind(
        appliances.washing_machine, (0.58, 0.72), (0.58, 0.72), (0.84, 1.0)
    ),
    "microwave": ObjectKind(appliances.microwave, (0.44, 0.62), (0.32, 0.42), (0.25, 0.36)),
    "range hood": ObjectKind(appliances.range_hood, (0.6, 0.8), (0.42, 0.52), (0.12, 0.22)),
    "radiator": ObjectKind(appliances.radiator, (0.6, 1.8), (0.1, 0.26), (0.45, 0.8)),
    "toilet": ObjectKind(plumbing.toilet, (0.38, 0.52), (0.64, 0.78), (0.68, 0.85)),
    "sink": ObjectKind(plumbing.sink, (0.45, 0.68), (0.38, 0.54), (0.78, 0.9)),
    "bathtub": ObjectKind(plumbing.bathtub, (1.35, 1.7), (0.7, 0.84), (0.36, 0.58)),
    "curtain": ObjectKind(wall_decor.curtain, (0.4, 1.6), (0.02, 0.16), (1.2, 2.4)),
    "shower curtain": ObjectKind(wall_decor.curtain, (0.25, 1.0), (0.06, 0.2), (1.55, 1.9)),
    "picture": ObjectKind(wall_decor.picture, (0.24, 1.1), (0.012, 0.045), (0.24, 0.9)),
    "whiteboard": ObjectKind(wall_decor.whiteboard, (0.9, 3.0), (0.02, 0.04), (0.8, 1.25)),
    "mirror": ObjectKind(wall_decor.mirror, (0.4, 1.0), (0.02, 0.06), (0.5, 1.1)),
    "partition": ObjectKind(wall_decor.partition, (1.0, 1.6), (0.03, 0.06), (1.2, 1.9)),
    "tv": ObjectKind(electronics.screen, (0.7, 1.4), (0.16, 0.28), (0.5, 0.85)),
    "monitor": ObjectKind(electronics.screen, (0.42, 0.66), (0.16, 0.24), (0.38, 0.54)),
    "laptop": ObjectKind(electronics.laptop, (0.3, 0.38), (0.28, 0.34), (0.2, 0.26)),
    "keyboard": ObjectKind(electronics.plain_device, (0.38, 0.48), (0.13, 0.19), (0.025, 0.04)),
    "computer": ObjectKind(electronics.plain_device, (0.17, 0.23), (0.38, 0.5), (0.36, 0.48)),
    "dispenser": ObjectKind(electronics.plain_device, (0.12, 0.34), (0.1, 0.22), (0.2, 0.42)),
    "printer": ObjectKind(electronics.printer, (0.38, 0.55), (0.33, 0.48), (0.2, 0.42)),
    "copier": ObjectKind(electronics.printer, (0.6, 1.1), (0.6, 0.75), (1.0, 1.25)),
    "coffee maker": ObjectKind(electronics.coffee_maker, (0.18, 0.26), (0.24, 0.33), (0.28, 0.38)),
    "lamp": ObjectKind(props.lamp, (0.22, 0.45), (0.22, 0.45), (0.38, 0.78)),
    "plant": ObjectKind(props.plant, (0.25, 0.7), (0.25, 0.7), (0.3, 0.8)),
    "trash can": ObjectKind(props.container, (0.24, 0.48), (0.22, 0.38), (0.27, 0.72)),
    "basket": ObjectKind(props.container, (0.42, 0.62), (0.33, 0.45), (0.22, 0.5)),
    "box": ObjectKind(props.box, (0.2, 0.58), (0.18, 0.42), (0.12, 0.42)),
    "books": ObjectKind(props.books, (0.18, 0.45), (0.16, 0.26), (0.05, 0.29)),
    "backpack": ObjectKind(props.backpack, (0.3, 0.4), (0.24, 0.34), (0.36, 0.52)),
    "suitcase": ObjectKind(props.suitcase, (0.36, 0.52), (0.22, 0.32), (0.52, 0.76)),
    "bag": ObjectKind(props.cloth_heap, (0.28, 0.5), (0.2, 0.35), (0.22, 0.42)),
    "clothes": ObjectKind(props.cloth_heap, (0.35, 0.7), (0.3, 0.55), (0.08, 0.22)),
    "towel": ObjectKind(props.hanging_cloth, (0.2, 0.55), (0.06, 0.12), (0.35, 0.8)),
    "shoes": ObjectKind(props.shoes, (0.22, 0.3), (0.26, 0.31), (0.09, 0.16)),
    "bottle": ObjectKind(props.bottle, (0.07, 0.12), (0.07, 0.12), (0.18, 0.32)),
    "toilet paper": ObjectKind(props.toilet_paper, (0.12, 0.16), (0.12, 0.16), (0.11, 0.15)),
    "object": ObjectKind(props.generic_object, (0.1, 0.4), (0.1, 0.3), (0.08, 0.4)),
    "person": ObjectKind(None, (0.45, 0.6), (0.3, 0.45), (1.55, 1.9)),
    "fireplace": ObjectKind(None, (1.0, 1.6), (0.3, 0.5), (1.0, 1.3)),
    "equipment": ObjectKind(props.generic_object, (0.35, 1.2), (0.3, 0.7), (0.5, 1.4)),
}
"""Each class's builder and its ranges of width, depth and height, by class name."""

# A class's imported share is the fraction of its assets that are imported models, not built ones.
_MODELS_FOR_HALF_SHARE = 8  # a class with this many imported models has a share of a half
_MAX_IMPORTED_SHARE = 0.6
_NEVER_RECOLOURED = ("plant", "person", "toilet", "sink", "bathtub")
_UPHOLSTERED = ("chair", "office chair", "armchair", "sofa", "bed", "backpack", "bag")


class AssetCatalogue:
    """Makes random assets by class name, procedurally or from imported models.

    Args:
        rng: The source of all random choices.
        models: The imported models, which may be empty.
    """

    def __init__(self, rng: ScalarRNG, models: ImportedModels) -> None:
        self._rng = rng
        self._models = models

    def can_make(self, name: str) -> bool:
        """Test whether a class has a builder or an imported model.

        Args:
            name: A key of `OBJECT_KINDS`.
        """
        return OBJECT_KINDS[name].build is not None or name in self._models

    def make(
        self,
        name: str,
        width: float = 0,
        depth: float = 0,
        height: float = 0,
        procedural: bool = False,
    ) -> Asset:
        """Make a new asset.

        Args:
            name: A key of `OBJECT_KINDS`.
            width: The size along x in metres, or 0 for a random one.
            depth: The size along y in metres, or 0 for a random one.
            height: The size along z in metres, or 0 for a random one.
            procedural: Whether to rule out imported models.
        """
        rng = self._rng
        kind = OBJECT_KINDS[name]
        requested_size = np.array([width, depth, height])
        random_size = [rng.uniform(*limits) for limits in (kind.width, kind.depth, kind.height)]
        size = np.where(requested_size > 0, requested_size, random_size)
        models = () if procedural else self._models.get(name, ())
        imported_share = min(
            len(models) / (len(models) + _MODELS_FOR_HALF_SHARE), _MAX_IMPORTED_SHARE
        )
        if kind.build is not None and not rng.chance(imported_share):
            return kind.build(rng, *size.tolist()).renamed(name)

        # A model moves only part of the way to a random size, so it roughly keeps its proportions.
        model = rng.choice(models)
        model_size = np.array([model.width, model.depth, model.height])
        blended_size = model_size * (size / model_size).clip(0.6, 1.6) ** rng.uniform(0.2, 0.7)
        mirror = (rng.sign(), 1, 1)  # half of the time, left and right swap
        scale = np.where(requested_size > 0, requested_size, blended_size) / model_size * mirror
        return replace(
            model, vertices=model.vertices * scale, materials=self._sample_materials(model)
        )

    def _sample_materials(self, model: Asset) -> list[Material]:
        """Return new materials for an imported model, or sometimes its original ones."""
        rng = self._rng
        if model.name in _NEVER_RECOLOURED or rng.chance(0.25):
            return list(model.materials)
        sample = materials.fabric if model.name in _UPHOLSTERED else materials.furniture_finish
        main_material = materials.appliance(rng) if model.name == "refrigerator" else sample(rng)
        if model.name == "bed":
            main_material = main_material._replace(bump_height=0.02)
        return [main_material if rng.chance(0.6) else sample(rng) for _ in model.materials]
