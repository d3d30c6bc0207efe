"""Read USDZ and other USD files, through Pixar's usd-core.

In USD, a stage is a tree of prims, which may come from several files. A prim is a group, a shape or
a material. Each shape is read by `usd_shapes`, and placed here wherever the stage shows it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.geometry.orientation import AXES
from pvcap.io.limits import MAX_MESH_PARTS, MAX_POINTS, check_point_count
from pvcap.io.scans.hints import HintedSurface, ScanHints
from pvcap.io.scans.mesh_parts import MeshPart, count_vertices, merge_parts
from pvcap.io.scans.usd_materials import TIME, MaterialReader
from pvcap.io.scans.usd_shapes import SHAPE_TYPES, read_shape
from pvcap.runtime.extras import import_optional

_HIDDEN_PURPOSES = ("guide", "proxy")  # aids for an editor, and rough stand-ins


def read_usd(path: Path) -> HintedSurface:
    """Read all the visible meshes, cubes or points of a USD file, each where the file puts it.

    Args:
        path: A .usdz, .usd, .usda or .usdc file.

    Returns:
        The surface, and the file's `upAxis` and `metersPerUnit` if it has them.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is empty or too large, or if usd-core is not installed.
    """
    import_optional("pxr", extra="usd", purpose=f"{path}: reading USD")
    from pxr import Tf, Usd, UsdUtils

    # While this lives, the library prints no warnings. Those that matter become notes.
    diagnostics = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        stage = Usd.Stage.Open(str(path))
        walker = _StageWalker(path)
        parts = list(walker.walk(stage.GetPseudoRoot()))
    except Tf.ErrorException as error:
        raise ValueError("it is cut short, or damaged") from error
    except RecursionError:
        raise ValueError("its instances form a loop") from None
    finally:
        del diagnostics

    is_incomplete = bool(stage.GetCompositionErrors())
    if is_incomplete and not parts:
        raise ValueError("the files that it refers to are missing or damaged")
    check_point_count(path, count_vertices(parts))
    surface = merge_parts(parts, walker.materials.missing)
    notes = list(surface.notes)
    if is_incomplete:
        notes.append("Some files that it refers to are missing or damaged.")
    if walker.skipped_types:
        shapes = pluralise(len(walker.skipped_types), "shape")
        notes.append(f"Left out {shapes} ({first_few(sorted(set(walker.skipped_types)))}).")
    return HintedSurface(surface._replace(notes=notes), _stated_hints(stage))


def _stated_hints(stage: Any) -> ScanHints:
    """USD's defaults, y and centimetres, are not taken: files that say nothing seldom mean them."""
    hints = ScanHints()
    if stage.HasAuthoredMetadata("upAxis"):
        hints = hints._replace(up=AXES.get(stage.GetMetadata("upAxis").lower()))
    if stage.HasAuthoredMetadata("metersPerUnit"):
        hints = hints._replace(scale=stage.GetMetadata("metersPerUnit"))
    return hints


class _StageWalker:
    """Collects a stage's shapes, and stops as soon as its instances add up to too much."""

    def __init__(self, path: Path) -> None:
        from pxr import UsdGeom

        self.materials = MaterialReader()
        self.skipped_types: list[str] = []
        self._path = path
        self._transforms = UsdGeom.XformCache(TIME)
        self._num_prims = 0
        self._num_points = 0

    def walk(self, root: Any) -> Iterator[MeshPart]:
        """Yield the parts at and below a prim, with transforms to the stage's frame."""
        from pxr import Usd, UsdGeom

        prims = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies()))
        for prim in prims:
            self._count(num_points=0)
            if _is_hidden(prim):
                prims.PruneChildren()
            elif prim.IsA(UsdGeom.PointInstancer):
                prims.PruneChildren()  # its prototypes are drawn only where it places them
                yield from self._walk_instancer(prim)
            elif prim.GetTypeName() in SHAPE_TYPES:
                for part in read_shape(prim, self._to_stage(prim), self.materials):
                    self._count(len(part.xyz))
                    yield part
            elif prim.IsA(UsdGeom.Gprim):
                self.skipped_types.append(prim.GetTypeName())

    def _walk_instancer(self, prim: Any) -> Iterator[MeshPart]:
        """Yield a copy of a prototype's parts for each of a point instancer's instances."""
        from pxr import UsdGeom

        instancer = UsdGeom.PointInstancer(prim)
        prototypes = []
        for prototype_path in instancer.GetPrototypesRel().GetTargets():
            prototype = prim.GetStage().GetPrimAtPath(prototype_path)
            if not prototype:
                raise ValueError(f"it has no {prototype_path}, of which it has instances")
            # A prototype keeps its own transform, and loses those of its ancestors.
            to_parent = np.linalg.inv(self._to_stage(prototype.GetParent()))
            prototypes.append([(to_parent @ part.transform, part) for part in self.walk(prototype)])

        indices = instancer.GetProtoIndicesAttr().Get(TIME) or ()
        is_shown = instancer.ComputeMaskAtTime(TIME) or [True] * len(indices)
        placements = instancer.ComputeInstanceTransformsAtTime(
            TIME, TIME, instancer.ExcludeProtoXform, instancer.IgnoreMask
        )
        to_stage = self._to_stage(prim)
        for index, placement, shown in zip(indices, placements, is_shown, strict=True):
            for transform, part in prototypes[index] if shown else ():
                self._count(len(part.xyz))
                yield part._replace(transform=to_stage @ np.array(placement).T @ transform)

    def _to_stage(self, prim: Any) -> np.ndarray:
        """The (4, 4) matrix from a prim's frame to the stage's. USD's own act on row vectors."""
        return np.array(self._transforms.GetLocalToWorldTransform(prim)).T

    def _count(self, num_points: int) -> None:
        self._num_prims += 1
        self._num_points += num_points
        if self._num_points > MAX_POINTS:
            raise PvcapError(f"{self._path}: holds more points than the limit of {MAX_POINTS:,}")
        if self._num_prims > MAX_MESH_PARTS:
            raise PvcapError(f"{self._path}: has more parts than the limit of {MAX_MESH_PARTS:,}")


def _is_hidden(prim: Any) -> bool:
    from pxr import UsdGeom

    imageable = UsdGeom.Imageable(prim)
    if not imageable:
        return False
    is_invisible = imageable.GetVisibilityAttr().Get(TIME) == "invisible"
    return is_invisible or imageable.GetPurposeAttr().Get() in _HIDDEN_PURPOSES
