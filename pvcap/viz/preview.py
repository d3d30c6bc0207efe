"""Real scans beside the pseudo frames made in their rooms."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from pvcap.augment import MixConfig, Mixer
from pvcap.db import Layout, Store
from pvcap.errors import PvcapError, pluralise
from pvcap.scene import Scene
from pvcap.viz.camera import BACKGROUND
from pvcap.viz.picture import SIZE, draw_scene
from pvcap.viz.view import View

_SEARCHED = 200  # frames, for ones in different rooms
_EMPTY = Scene.unlabelled("", np.empty((0, 3), np.float32), None, None)


def preview(store: Store, config: MixConfig | None = None, rows: int = 3) -> Image.Image:
    """On each row a real scan, and a pseudo frame with its walls and floor.

    A database is mixed afresh with `config`. From a frame store, its seed picks the frames.
    """
    pairs = list(_pairs(store, config, rows))
    sheet = Image.new("RGB", (2 * SIZE[0], len(pairs) * SIZE[1]), BACKGROUND)
    for row, (frame, scan) in enumerate(pairs):
        missing = View(_EMPTY, "The database of these frames is not at hand.")
        for column, view in enumerate((scan or missing, frame)):
            objects = view.scene.objects
            faint = [k for k, mark in enumerate(view.known) if mark.faint]
            labels = ["" if mark.faint else mark.name for mark in view.known]
            picture = draw_scene(
                view.scene, objects.boxes, objects.classes, labels, view.title, faint=faint
            )
            sheet.paste(picture, (column * SIZE[0], row * SIZE[1]))
    return sheet


def preview_views(store: Store, config: MixConfig | None = None, rows: int = 3) -> list[View]:
    """The same frames, each followed by its scan."""
    return [view for pair in _pairs(store, config, rows) for view in pair if view]


def _pairs(store: Store, config: MixConfig | None, rows: int) -> Iterator[tuple[View, View | None]]:
    config = config or MixConfig()
    plan: Callable[[int], Layout]
    frame: Callable[[int], Scene]
    if store.manifest.kind == "database":
        mixer = Mixer(store, config)
        indices, plan, frame = list(range(_SEARCHED)), mixer.plan, mixer.frame
    else:
        indices = np.random.default_rng(config.seed).permutation(len(store))[:_SEARCHED].tolist()
        plan, frame = store.layout, store.__getitem__
    rooms = {index: plan(index).background for index in indices}
    one_per_room = {room: index for index, room in reversed(rooms.items())}.values()
    for index in sorted(indices, key=lambda index: index not in one_per_room)[:rows]:
        try:
            scan = store.database[rooms[index]]
        except PvcapError:
            if store.manifest.kind == "database":
                raise
            scan = None  # frames that hold their own points can outlive their database
        yield _frame_view(frame(index), len(plan(index).rows)), _scan_view(scan) if scan else None


def _scan_view(scan: Scene) -> View:
    return View.of(scan, title=f"Scan: {scan.name}, {pluralise(len(scan.objects), 'object')}")


def _frame_view(frame: Scene, pasted: int) -> View:
    """A room's own objects come first, and are faint."""
    kept = len(frame.objects) - pasted
    scans = {scan for scan, _ in frame.objects.source[kept:]}
    title = (
        f"Pseudo: {frame.name}, {pluralise(pasted, 'object')} from {pluralise(len(scans), 'scan')}"
    )
    view = View.of(frame, title=f"{title}, and the room's own in grey" if kept else title)
    return replace(view, known=[mark._replace(faint=k < kept) for k, mark in enumerate(view.known)])
