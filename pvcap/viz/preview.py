"""Real scans beside the pseudo frames made in their rooms."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from pvcap.augment import MixConfig, Mixer
from pvcap.db import Layout, Store
from pvcap.errors import PvcapError, count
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
        title = _title("Scan", scan) if scan else "The database of these frames is not at hand."
        sheet.paste(draw_scene(scan or _EMPTY, title=title), (0, row * SIZE[1]))
        sheet.paste(draw_scene(frame, title=_title("Pseudo", frame)), (SIZE[0], row * SIZE[1]))
    return sheet


def preview_views(store: Store, config: MixConfig | None = None, rows: int = 3) -> list[View]:
    """The same frames, each followed by its scan."""
    return [
        View.of(scene, title=_title(kind, scene))
        for pair in _pairs(store, config, rows)
        for kind, scene in zip(("Pseudo", "Scan"), pair, strict=True)
        if scene
    ]


def _pairs(
    store: Store, config: MixConfig | None, rows: int
) -> Iterator[tuple[Scene, Scene | None]]:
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
        yield frame(index), scan


def _title(kind: str, scene: Scene) -> str:
    title = f"{kind}: {scene.name}, {count(len(scene.objects), 'object')}"
    if kind == "Pseudo":
        title += f" from {count(len({scan for scan, _ in scene.objects.source}), 'scan')}"
    return title
