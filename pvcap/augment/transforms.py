"""Mirroring, turning and scaling a scene, with its normals, boxes and sentences."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field

from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.geometry import group_boxes, transform_points
from pvcap.scene import Caption, Scene
from pvcap.text import detokenize, mirror_tokens


class AugmentConfig(Config):
    mirror: float = Field(default=0.5, ge=0, le=1)
    """The chance of mirroring the scene."""
    quarter_turns: bool = True
    """Whether to turn it by a random number of right angles, which keeps the walls on the axes."""
    yaw: float = Field(default=5.0, ge=0, le=180)
    """The largest further turn about z, in degrees."""
    scale: float = Field(default=0.1, ge=0, lt=1)
    """The largest change in size, as a share."""


def augment(scene: Scene, config: AugmentConfig, random: np.random.Generator) -> Scene:
    """`scene` under a random `transform_scene`."""
    turns = random.integers(4) if config.quarter_turns else 0
    return transform_scene(
        scene,
        mirror=random.random() < config.mirror,
        yaw=90 * turns + random.uniform(-config.yaw, config.yaw),
        scale=1 + random.uniform(-config.scale, config.scale),
    )


def transform_scene(
    scene: Scene, *, mirror: bool = False, yaw: float = 0.0, scale: float = 1.0
) -> Scene:
    """Mirror x, turn by `yaw` degrees about z, then scale.

    A mirror swaps left and right in every sentence, and drops those where that is not safe.
    """
    if not scale > 0:
        raise PvcapError(f"The scale must be above 0, not {scale}.")
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    turn = np.eye(4)
    turn[:2, :2] = np.array([[cos, -sin], [sin, cos]]) * [-1 if mirror else 1, 1]
    matrix = np.diag([scale, scale, scale, 1]) @ turn
    xyz = transform_points(scene.xyz, matrix)

    objects, on_axes = scene.objects, yaw % 90 == 0
    sizes = objects.boxes[:, 3:] @ np.abs(matrix[:3, :3]).T
    boxes = np.hstack([transform_points(objects.boxes[:, :3].copy(), matrix), sizes])
    if not on_axes:  # the box round a turned box is loose, so measure the turned points
        tight = group_boxes(xyz, objects.rows_of(scene.instance), len(objects))
        boxes = np.where(tight.any(axis=1, keepdims=True), tight, boxes)
    captions = tuple(_mirrored(objects.caption_table)) if mirror else objects.caption_table
    return replace(
        scene,
        xyz=xyz,
        normal=None if scene.normal is None else transform_points(scene.normal, turn),
        objects=replace(objects, boxes=boxes.astype(np.float32), caption_table=captions),
        aligned=bool(scene.aligned and on_axes),
        transform=matrix @ scene.transform,
    )


def _mirrored(captions: tuple[Caption, ...]) -> Iterator[Caption]:
    for caption in captions:
        tokens = mirror_tokens(caption.tokens)
        if tokens == caption.tokens:
            yield caption
        elif tokens is not None:
            yield caption._replace(tokens=tokens, text=detokenize(tokens), supplied=())
