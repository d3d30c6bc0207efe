"""The colours that a scan's points get: patterns, lamps, shadows and the camera's faults.

`value_noise(xyz, size, np_rng)` is a new smooth random field, roughly standard normal, whose
features are `size` metres across.
"""

from collections.abc import Sequence

import numpy as np

from pvcap.runtime import jit
from pvcap.synth.materials import Material
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.scanner.noise import value_noise

# Shadows come from a height map of occluders: nearly level surfaces below a height, such as tables.
_SHADOW_CELL_METRES = 0.12  # the side of the map's cells
_MAX_OCCLUDER_HEIGHT_METRES = 2
_MIN_OCCLUDER_NORMAL_Z = 0.7
_SQUARE_METRES_PER_CEILING_LIGHT = 15


def shade_vertices(
    xyz: np.ndarray,
    normals: np.ndarray,
    concavity: np.ndarray,
    material: Material,
    rooms: Sequence[SimulatedRoom],
    np_rng: np.random.Generator,
) -> np.ndarray:
    """Compute the colour that the scanner records at each vertex.

    Args:
        xyz: (N, 3) positions, in metres.
        normals: (N, 3) unit normals.
        concavity: (N,) the metres by which each vertex lies below its neighbours, along its normal.
        material: The vertices' materials. Each field is an (N,) array.
        rooms: The furnished rooms of one scan.
        np_rng: The source of random choices.

    Returns:
        (N, 3) float32 colours, from 0 to 255.
    """
    pattern = value_noise(xyz, material.pattern_size, np_rng)
    red_pattern = value_noise(xyz, material.pattern_size, np_rng)
    green_pattern = value_noise(xyz, material.pattern_size, np_rng)
    hue_patterns = (red_pattern, green_pattern, -(red_pattern + green_pattern) / 2)

    light = _recorded_brightness(xyz, normals, concavity, rooms, np_rng)
    light += material.emission * np.maximum(1.25 - light, 0)
    squashed_xyz = xyz * np.array([1, 1, 0.04], np.float32)  # so that the noise runs upright
    stripes = value_noise(squashed_xyz, np_rng.uniform(0.05, 0.12), np_rng)
    light *= np.exp(1.3 * material.contrast * pattern + material.stripe_contrast * stripes)

    # Warmth is a shift of the white balance, from blue towards red.
    mean_warmth = np_rng.normal(0.035, 0.07)
    warmth = mean_warmth + np_rng.uniform(0, 0.09) * value_noise(xyz, 2.5, np_rng)
    white_balance = (1 + warmth, 1 + np_rng.normal(0, 0.02), 1 - 1.4 * warmth)
    albedos = (material.red, material.green, material.blue)
    channels = [
        albedo * light * gain * (1 + 0.6 * material.hue_contrast * hue_pattern)
        for albedo, gain, hue_pattern in zip(albedos, white_balance, hue_patterns, strict=True)
    ]
    rgb = np.stack(channels, axis=1, dtype=np.float32).clip(0, 255)
    gamma = np.float32(np_rng.uniform(0.85, 1.35))
    return 255 * (rgb / 255) ** gamma


def _recorded_brightness(
    xyz: np.ndarray,
    normals: np.ndarray,
    concavity: np.ndarray,
    rooms: Sequence[SimulatedRoom],
    np_rng: np.random.Generator,
) -> np.ndarray:
    """Return (N,) factors on the albedo, from lights, shadows and the camera's exposure."""
    lights = _sample_lights(rooms, np_rng)
    ambient = np_rng.uniform(0.15, 1.2)
    light = _illumination(xyz, normals, lights, ambient)
    shadow_strength = np_rng.uniform(0.15, 0.6)
    light *= 1 - shadow_strength * _overhead_occlusion(xyz - xyz.min(axis=0), normals)

    # The exposure changes as the camera moves.
    exposure_std = np_rng.uniform(0.04, 0.24)
    exposure_noise = value_noise(xyz, 1.5, np_rng) + 0.35 * value_noise(xyz, 0.3, np_rng)
    light *= np.exp(exposure_std * exposure_noise)
    # Creases are darker.
    light *= np.exp(-np_rng.uniform(5, 30) * concavity.clip(-0.01, 0.02))
    # Where frames meet, the exposure jumps.
    light *= np.exp(np_rng.uniform(0, 0.13) * np.sign(value_noise(xyz, 0.7, np_rng)))
    # Where frames are misaligned, their colours speckle.
    speckle = np_rng.uniform(0.02, 0.16) * np.exp(0.6 * value_noise(xyz, 0.6, np_rng))
    light *= np.exp(speckle * value_noise(xyz, 0.045, np_rng))

    mean_brightness = np.exp(np_rng.normal(-0.27, 0.22))
    light *= mean_brightness / light.mean()
    return light


def _sample_lights(rooms: Sequence[SimulatedRoom], np_rng: np.random.Generator) -> np.ndarray:
    """Return (L, 4) point lights on ceilings and at lamps and windows: x, y, z and strength."""
    lights = []
    for room in rooms:
        low, high = room.bounds
        for _ in range(1 + int(room.area / _SQUARE_METRES_PER_CEILING_LIGHT)):
            lights.append([*np_rng.uniform(low[:2], high[:2]), high[2] - 0.3, 2.5])
        for item in room.items:
            if item.name in ("lamp", "window") and np_rng.random() < 0.6:
                x, y, z, _ = item.pose.offset(y=0.25, z=item.asset.height * 0.8)
                lights.append([x, y, z, np_rng.uniform(0.3, 1.2)])
    return np.array(lights, np.float32)


@jit.kernel(error_model="numpy")
def _illumination(
    xyz: np.ndarray, normals: np.ndarray, lights: np.ndarray, ambient: float
) -> np.ndarray:
    """Return the (N,) brightness from softened, diffuse point lights, with no shadows."""
    brightness = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        total = ambient
        for light in lights:
            x = light[0] - xyz[row, 0]
            y = light[1] - xyz[row, 1]
            z = light[2] - xyz[row, 2]
            squared_distance = x * x + y * y + z * z + 0.3
            along_normal = x * normals[row, 0] + y * normals[row, 1] + z * normals[row, 2]
            cosine = along_normal / np.sqrt(squared_distance)
            total += light[3] * (0.25 + max(cosine, 0)) / squared_distance
        brightness[row] = np.sqrt(total)  # as sRGB encodes it, roughly
    return brightness


@jit.kernel
def _overhead_occlusion(xyz: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return (N,) values from 0 to 1: 1 where a level surface, such as a table, hides the ceiling.

    `xyz` must not be negative.
    """
    last_cell_x = int(xyz[:, 0].max() / _SHADOW_CELL_METRES)
    last_cell_y = int(xyz[:, 1].max() / _SHADOW_CELL_METRES)
    height_map = np.zeros((last_cell_x + 3, last_cell_y + 3), np.float32)
    for row in range(len(xyz)):
        if (
            abs(normals[row, 2]) > _MIN_OCCLUDER_NORMAL_Z
            and xyz[row, 2] < _MAX_OCCLUDER_HEIGHT_METRES
        ):
            cell = (
                int(xyz[row, 0] / _SHADOW_CELL_METRES + 1),
                int(xyz[row, 1] / _SHADOW_CELL_METRES + 1),
            )
            height_map[cell] = max(height_map[cell], xyz[row, 2])
    occlusion = np.empty(len(xyz), np.float32)
    for row in range(len(xyz)):
        # Look in the cell that the vertex faces, so that a wall is shaded by what stands before it.
        x = int(xyz[row, 0] / _SHADOW_CELL_METRES + 1 + 0.9 * normals[row, 0])
        y = int(xyz[row, 1] / _SHADOW_CELL_METRES + 1 + 0.9 * normals[row, 1])
        occlusion[row] = min(max((height_map[x, y] - xyz[row, 2]) * 4 - 0.3, 0), 1)
    return occlusion
