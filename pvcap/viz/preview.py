"""A preview of the mixer: real scans beside the pseudo frames made in their rooms.

A pseudo frame, or frame, is a training scene that the mixer assembles from one scan's room and
other scans' objects. A store holds either scans, and is then a database, or frames made from one.
A frame's layout gives its `background`, the database's row of the room's scan, and the `rows` of
the pasted objects. A view is a scene with boxes to draw, and its `known` are the ground truth.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from pvcap.augment import MixConfig, Mixer
from pvcap.db import FrameLayout, Store
from pvcap.errors import PvcapError, pluralise
from pvcap.scene import Scene
from pvcap.viz.picture import PICTURE_SIZE, draw_scene
from pvcap.viz.style import BACKGROUND_COLOUR
from pvcap.viz.view import View

_MAX_CANDIDATE_FRAMES = 200  # among which frames in different rooms are sought


def preview(store: Store, config: MixConfig | None = None, rows: int = 3) -> Image.Image:
    """Draw on each row a real scan, and a pseudo frame that has that scan's walls and floor.

    Args:
        store: A database, which is mixed afresh; or a store of frames.
        config: The mixer's settings. For a store of frames only the seed is used, to pick frames.
        rows: How many frames to show.

    Returns:
        An RGB image, two pictures wide.
    """
    pairs = list(_frames_with_scans(store, config, rows))
    width, height = PICTURE_SIZE
    sheet = Image.new("RGB", (2 * width, len(pairs) * height), BACKGROUND_COLOUR)
    for row, (frame_view, scan_view) in enumerate(pairs):
        sheet.paste(_draw_objects(scan_view or _missing_scan_view()), (0, row * height))
        sheet.paste(_draw_objects(frame_view), (width, row * height))
    return sheet


def preview_views(store: Store, config: MixConfig | None = None, rows: int = 3) -> list[View]:
    """Make views of the frames that `preview` draws, for a page or a window.

    Args:
        store: A database, which is mixed afresh; or a store of frames.
        config: The mixer's settings. For a store of frames only the seed is used, to pick frames.
        rows: How many frames to show.

    Returns:
        Each frame's view, followed by its scan's if the database is at hand.
    """
    pairs = _frames_with_scans(store, config, rows)
    return [view for pair in pairs for view in pair if view is not None]


def _draw_objects(view: View) -> Image.Image:
    """A picture of a scene's objects, in which the faint ones have no label."""
    return draw_scene(
        view.scene,
        view.scene.objects.boxes,
        view.scene.objects.classes,
        labels=["" if annotation.faint else annotation.name for annotation in view.known],
        title=view.title,
        faint=[row for row, annotation in enumerate(view.known) if annotation.faint],
    )


def _frames_with_scans(
    store: Store, config: MixConfig | None, num_frames: int
) -> Iterator[tuple[View, View | None]]:
    """Views of frames, in different rooms if possible, each with the scan that gave its room."""
    config = config or MixConfig()
    is_database = store.manifest.kind == "database"
    get_layout: Callable[[int], FrameLayout]
    get_frame: Callable[[int], Scene]
    if is_database:
        mixer = Mixer(store, config)
        candidates = list(range(_MAX_CANDIDATE_FRAMES))
        get_layout = mixer.plan
        get_frame = mixer.frame
    else:
        shuffled = np.random.default_rng(config.seed).permutation(len(store))
        candidates = shuffled[:_MAX_CANDIDATE_FRAMES].tolist()
        get_layout = store.layout
        get_frame = store.__getitem__

    room_of_frame = {index: get_layout(index).background for index in candidates}
    first_frame_of_room = {room: index for index, room in reversed(room_of_frame.items())}
    first_frames = set(first_frame_of_room.values())
    new_rooms_first = sorted(candidates, key=lambda index: index not in first_frames)
    for index in new_rooms_first[:num_frames]:
        try:
            scan = store.database[room_of_frame[index]]
        except PvcapError:
            if is_database:
                raise
            scan = None  # frames that hold their points can outlive their database
        frame_view = _frame_view(get_frame(index), num_pasted=len(get_layout(index).rows))
        yield frame_view, None if scan is None else _scan_view(scan)


def _scan_view(scan: Scene) -> View:
    return View.of(scan, title=f"Scan: {scan.name}, {pluralise(len(scan.objects), 'object')}")


def _missing_scan_view() -> View:
    empty_scene = Scene.unlabelled("", np.empty((0, 3), np.float32), rgb=None, normal=None)
    return View(empty_scene, "The database of these frames is not at hand.")


def _frame_view(frame: Scene, num_pasted: int) -> View:
    """A view of a frame. The room's own objects, which precede the pasted ones, are faint."""
    num_original = len(frame.objects) - num_pasted
    source_scans = {scan_name for scan_name, _ in frame.objects.source[num_original:]}
    title = (
        f"Pseudo: {frame.name}, {pluralise(num_pasted, 'object')} "
        f"from {pluralise(len(source_scans), 'scan')}"
    )
    if num_original:
        title += ", and the room's own in grey"
    view = View.of(frame, title=title)
    known = [
        annotation._replace(faint=row < num_original) for row, annotation in enumerate(view.known)
    ]
    return replace(view, known=known)
