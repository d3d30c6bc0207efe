"""Real scans beside the pseudo frames made in their rooms."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from pvcap.augment import MixConfig, Mixer
from pvcap.db import Layout, Store
from pvcap.errors import PvcapError, count
from pvcap.scene import Scene
from pvcap.viz.camera import BACKGROUND
from pvcap.viz.picture import SIZE, draw_scene

_SEARCHED = 200  # frames, for ones in different rooms


def preview(store: Store, config: MixConfig | None = None, rows: int = 3) -> Image.Image:
    """On each row a real scan, and a pseudo frame with its walls and floor.

    A database is mixed afresh with `config`. From a frame store, its seed picks the frames.
    """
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
    chosen = sorted(indices, key=lambda index: index not in one_per_room)[:rows]

    sheet = Image.new("RGB", (2 * SIZE[0], len(chosen) * SIZE[1]), BACKGROUND)
    for row, index in enumerate(chosen):
        sheet.paste(_panel("Pseudo", frame(index)), (SIZE[0], row * SIZE[1]))
        try:
            real = _panel("Scan", store.database[rooms[index]])
        except PvcapError:
            if store.manifest.kind == "database":
                raise
            # Frames that hold their own points can outlive their database.
            real = draw_scene(_EMPTY, title="The database of these frames is not at hand.")
        sheet.paste(real, (0, row * SIZE[1]))
    return sheet


_EMPTY = Scene.unlabelled("", np.empty((0, 3), np.float32), None, None)


def _panel(kind: str, scene: Scene) -> Image.Image:
    title = f"{kind}: {scene.name}, {count(len(scene.objects), 'object')}"
    if kind == "Pseudo":
        title += f" from {count(len({scan for scan, _ in scene.objects.source}), 'scan')}"
    return draw_scene(scene, title=title)
