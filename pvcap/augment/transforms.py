"""Mirroring, turning and scaling a scene, together with its normals, boxes and captions."""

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
    """The ranges of the random transform that `augment` gives a whole scene."""

    mirror: float = Field(default=0.5, ge=0, le=1)
    """The probability of mirroring the scene."""
    quarter_turns: bool = True
    """Whether to turn the scene by a random number of right angles, which keeps walls on axes."""
    yaw: float = Field(default=5.0, ge=0, le=180)
    """The largest further turn about z, in degrees."""
    scale: float = Field(default=0.1, ge=0, lt=1)
    """The largest change in size, as a share: 0.1 gives 90% to 110%."""


def augment(scene: Scene, config: AugmentConfig, random: np.random.Generator) -> Scene:
    """Mirror, turn and scale a scene at random, with `transform_scene`.

    Args:
        scene: The scene, which is not changed.
        config: The ranges to draw from.
        random: The generator to draw with.
    """
    quarter_turns = random.integers(4) if config.quarter_turns else 0
    return transform_scene(
        scene,
        mirror=random.random() < config.mirror,
        yaw=90 * quarter_turns + random.uniform(-config.yaw, config.yaw),
        scale=1 + random.uniform(-config.scale, config.scale),
    )


def transform_scene(
    scene: Scene, *, mirror: bool = False, yaw: float = 0.0, scale: float = 1.0
) -> Scene:
    """Mirror, then turn, then scale a scene about the origin.

    Args:
        scene: The scene, which is not changed.
        mirror: Whether to negate x. This also swaps left and right in every caption, and drops the
            captions in which that is not safe.
        yaw: The turn about z, in degrees anticlockwise.
        scale: The factor for all lengths.

    Returns:
        A scene whose points, normals, boxes and `transform` have all moved together.

    Raises:
        PvcapError: If `scale` is not above 0.
    """
    if not scale > 0:
        raise PvcapError(f"The scale must be above 0, not {scale}.")
    cos = np.cos(np.radians(yaw))
    sin = np.sin(np.radians(yaw))
    rotation = np.eye(4)
    rotation[:2, :2] = [[cos, -sin], [sin, cos]]
    if mirror:
        rotation[:2, 0] *= -1
    matrix = np.diag([scale, scale, scale, 1]) @ rotation
    xyz = transform_points(scene.xyz, matrix)

    objects = scene.objects
    centres = transform_points(objects.boxes[:, :3].copy(), matrix)
    sizes = objects.boxes[:, 3:] @ np.abs(matrix[:3, :3]).T
    boxes = np.hstack([centres, sizes])
    keeps_axes = yaw % 90 == 0
    if not keeps_axes:  # the box round a turned box is loose, so measure the turned points
        tight_boxes = group_boxes(xyz, objects.rows_of(scene.instance), len(objects))
        has_points = tight_boxes.any(axis=1, keepdims=True)
        boxes = np.where(has_points, tight_boxes, boxes)

    captions = objects.caption_table
    if mirror:
        captions = tuple(_mirror_captions(captions))
    return replace(
        scene,
        xyz=xyz,
        normal=None if scene.normal is None else transform_points(scene.normal, rotation),
        objects=replace(objects, boxes=boxes.astype(np.float32), caption_table=captions),
        aligned=bool(scene.aligned and keeps_axes),
        transform=matrix @ scene.transform,
    )


def _mirror_captions(captions: tuple[Caption, ...]) -> Iterator[Caption]:
    """Yield each caption with left and right swapped, and skip any that cannot be mirrored."""
    for caption in captions:
        tokens = mirror_tokens(caption.tokens)
        if tokens == caption.tokens:
            yield caption
        elif tokens is not None:
            # `supplied` holds the tokens as their file gave them, which no longer match.
            yield caption._replace(tokens=tokens, text=detokenize(tokens), supplied=())
