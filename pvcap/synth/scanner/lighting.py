"""The colours that a scan's points get: patterns, lamps, shadows and the camera's own faults."""

from collections.abc import Sequence

import numpy as np

from pvcap.runtime import jit
from pvcap.synth.materials import Material
from pvcap.synth.room import Room
from pvcap.synth.scanner.fields import noise

_SHADOW_CELL = 0.12  # metres


def colours(
    xyz: np.ndarray,
    normal: np.ndarray,
    concavity: np.ndarray,
    material: Material,
    rooms: Sequence[Room],
    random: np.random.Generator,
) -> np.ndarray:
    """(N, 3) float32, from 0 to 255.

    `concavity` is the metres by which each point lies below its neighbours. Each field of
    `material` is an (N,) array too.
    """
    pattern, first_hue, second_hue = (noise(xyz, material.grain, random) for _ in range(3))
    hues = first_hue, second_hue, -(first_hue + second_hue) / 2
    light = _illumination(xyz, normal, _lamps(rooms, random), random.uniform(0.15, 1.2))
    light *= 1 - random.uniform(0.15, 0.6) * _sheltered(xyz - xyz.min(axis=0), normal)
    unevenness = random.uniform(0.04, 0.24)  # the exposure changes as the camera moves
    light *= np.exp(unevenness * (noise(xyz, 1.5, random) + 0.35 * noise(xyz, 0.3, random)))
    light *= np.exp(-random.uniform(5, 30) * concavity.clip(-0.01, 0.02))
    # Where frames meet, the exposure jumps. Where they are misaligned, their colours speckle.
    light *= np.exp(random.uniform(0, 0.13) * np.sign(noise(xyz, 0.7, random)))
    speckle = random.uniform(0.02, 0.16) * np.exp(0.6 * noise(xyz, 0.6, random))
    light *= np.exp(speckle * noise(xyz, 0.045, random))
    light *= np.exp(random.normal(-0.27, 0.22)) / light.mean()
    light += material.glow * np.maximum(1.25 - light, 0)
    streaks = noise(xyz * np.array([1, 1, 0.04], np.float32), random.uniform(0.05, 0.12), random)
    light *= np.exp(1.3 * material.contrast * pattern + material.streaks * streaks)

    warmth = random.normal(0.035, 0.07) + random.uniform(0, 0.09) * noise(xyz, 2.5, random)
    balance = 1 + warmth, 1 + random.normal(0, 0.02), 1 - 1.4 * warmth
    channels = [
        albedo * light * gain * (1 + 0.6 * material.tint * hue)
        for albedo, gain, hue in zip(material[:3], balance, hues, strict=True)
    ]
    rgb = np.stack(channels, axis=1, dtype=np.float32).clip(0, 255)
    return 255 * (rgb / 255) ** np.float32(random.uniform(0.85, 1.35))


def _lamps(rooms: Sequence[Room], random: np.random.Generator) -> np.ndarray:
    """(L, 4): the place and strength of the ceiling's lights, and of lamps and windows."""
    lamps = []
    for room in rooms:
        low, high = room.bounds
        for _ in range(1 + int(room.area / 15)):
            lamps.append([*random.uniform(low[:2], high[:2]), high[2] - 0.3, 2.5])
        for item in room.items:
            if item.name in ("lamp", "window") and random.random() < 0.6:
                x, y, z, _ = item.pose.at(0, 0.25, item.piece.height * 0.8)
                lamps.append([x, y, z, random.uniform(0.3, 1.2)])
    return np.array(lamps, np.float32)


@jit.kernel(error_model="numpy")
def _illumination(
    xyz: np.ndarray, normal: np.ndarray, lamps: np.ndarray, ambient: float
) -> np.ndarray:
    light = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        total = ambient
        for lamp in lamps:
            x, y, z = lamp[0] - xyz[row, 0], lamp[1] - xyz[row, 1], lamp[2] - xyz[row, 2]
            squared = x * x + y * y + z * z + 0.3
            facing = (x * normal[row, 0] + y * normal[row, 1] + z * normal[row, 2]) / np.sqrt(
                squared
            )
            total += lamp[3] * (0.25 + max(facing, 0)) / squared
        light[row] = np.sqrt(total)  # as sRGB encodes it, roughly
    return light


@jit.kernel
def _sheltered(xyz: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(N,) 1 where a level surface under 2 m hides the ceiling. `xyz` is not negative."""
    wide, deep = int(xyz[:, 0].max() / _SHADOW_CELL), int(xyz[:, 1].max() / _SHADOW_CELL)
    roof = np.zeros((wide + 3, deep + 3), np.float32)
    for row in range(len(xyz)):
        if abs(normal[row, 2]) > 0.7 and xyz[row, 2] < 2:
            cell = int(xyz[row, 0] / _SHADOW_CELL + 1), int(xyz[row, 1] / _SHADOW_CELL + 1)
            roof[cell] = max(roof[cell], xyz[row, 2])
    sheltered = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        x = int(xyz[row, 0] / _SHADOW_CELL + 1 + 0.9 * normal[row, 0])
        y = int(xyz[row, 1] / _SHADOW_CELL + 1 + 0.9 * normal[row, 1])
        sheltered[row] = min(max((roof[x, y] - xyz[row, 2]) * 4 - 0.3, 0), 1)
    return sheltered
