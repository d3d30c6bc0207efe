"""Random materials: what surfaces are made of, as far as a scanner can tell."""

import colorsys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pvcap.synth.rng import ScalarRNG

RGB = tuple[float, float, float]
"""Red, green and blue, from 0 to 255."""


class Material(NamedTuple):
    """A surface's colour, pattern and effect on a depth sensor.

    All fields are floats, so that a list of materials is a table for the scanner's kernels.

    Attributes:
        red: The red albedo, from 0 to 255.
        green: The green albedo, from 0 to 255.
        blue: The blue albedo, from 0 to 255.
        contrast: The relative variation of the pattern's brightness.
        hue_contrast: The relative variation of the pattern's hue.
        pattern_size: The size of the pattern's features, in metres.
        dropout: The fraction of the surface that returns no depth.
        bump_height: The height of wrinkles, or of errors in depth, in metres.
        emission: How far the surface shines by itself, from 0 to 1.
        stripe_contrast: The contrast of upright stripes, such as the shadows of folds that are too
            fine to scan.
    """

    red: float
    green: float
    blue: float
    contrast: float = 0.04
    hue_contrast: float = 0.0
    pattern_size: float = 0.15
    dropout: float = 0.0
    bump_height: float = 0.0
    emission: float = 0.0
    stripe_contrast: float = 0.0


MaterialSampler = Callable[[ScalarRNG], Material]
"""A function that draws a random material of one family."""

# Palettes of RGB colours.
_WOODS = ((190, 150, 100), (165, 115, 68), (135, 88, 50), (98, 62, 38), (60, 40, 30))
_WHITES = ((232, 230, 224), (222, 216, 200), (205, 205, 205))
_GREYS = ((160, 160, 160), (120, 120, 122), (80, 80, 84))
_BLACKS = ((28, 28, 30), (42, 40, 40))
_FABRICS = (
    (190, 172, 140),
    (140, 118, 92),
    (88, 64, 48),
    (48, 58, 92),
    (120, 44, 42),
    (78, 92, 70),
)


def _jittered_colour(rng: ScalarRNG, palette: tuple[RGB, ...]) -> RGB:
    """Draw a colour that is close to one of the palette's."""
    red, green, blue = rng.choice(palette)
    gain = rng.uniform(0.88, 1.1)
    return (
        red * gain + rng.gauss(0, 4),
        green * gain + rng.gauss(0, 3),
        blue * gain + rng.gauss(0, 4),
    )


def _random_hue(rng: ScalarRNG, max_saturation: float) -> RGB:
    saturation = rng.uniform(0.35, 1) * max_saturation
    red, green, blue = colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(80, 225))
    return red, green, blue


def sample_any(rng: ScalarRNG, *samplers: MaterialSampler) -> Material:
    """Sample a material from one of several equally likely families.

    Args:
        rng: The source of random choices.
        *samplers: Functions such as `wood`. A repeated one is likelier.
    """
    sampler = rng.choice(samplers)
    return sampler(rng)


def sample_weighted(rng: ScalarRNG, weights: Mapping[MaterialSampler, float]) -> Material:
    """Sample a material from one of several families.

    Args:
        rng: The source of random choices.
        weights: The relative frequency of each function, such as `wood`.
    """
    sampler = rng.weighted_choice(weights)
    return sampler(rng)


def wood(rng: ScalarRNG) -> Material:
    """Sample wood, from pale to dark.

    Args:
        rng: The source of random choices.
    """
    return Material(
        *_jittered_colour(rng, _WOODS),
        contrast=rng.uniform(0.03, 0.12),
        stripe_contrast=rng.uniform(0, 0.05),
    )


def white(rng: ScalarRNG) -> Material:
    """Sample a plain white or off-white surface.

    Args:
        rng: The source of random choices.
    """
    return Material(*_jittered_colour(rng, _WHITES))


def black(rng: ScalarRNG) -> Material:
    """Sample a black surface, which swallows some of a depth camera's light.

    Args:
        rng: The source of random choices.
    """
    return Material(
        *_jittered_colour(rng, _BLACKS), contrast=0.15, dropout=rng.uniform(0, 0.4) ** 1.5
    )


def grey(rng: ScalarRNG) -> Material:
    """Sample a plain grey surface.

    Args:
        rng: The source of random choices.
    """
    return Material(*_jittered_colour(rng, _GREYS))


def metal(rng: ScalarRNG) -> Material:
    """Sample the metal of legs and rails, which scanners often lose altogether.

    Args:
        rng: The source of random choices.
    """
    dropout = rng.choice((0, 0.15, 0.5, 0.95, 1))
    return Material(*_jittered_colour(rng, _GREYS + _BLACKS), contrast=0.2, dropout=dropout)


def steel(rng: ScalarRNG) -> Material:
    """Sample sheet steel, with smeared reflections.

    Args:
        rng: The source of random choices.
    """
    dropout = rng.uniform(0, 0.25)
    return Material(
        *_jittered_colour(rng, _GREYS[:2]),
        contrast=0.25,
        pattern_size=0.3,
        dropout=dropout,
        bump_height=0.006,
    )


def plastic(rng: ScalarRNG) -> Material:
    """Sample plastic: coloured, white, grey or black.

    Args:
        rng: The source of random choices.
    """
    if rng.chance(0.3):
        return Material(*_random_hue(rng, max_saturation=0.85))
    return sample_any(rng, white, grey, black)


def furniture_finish(rng: ScalarRNG) -> Material:
    """Sample the surface of a cabinet, a table or a door.

    Args:
        rng: The source of random choices.
    """
    return sample_weighted(rng, {wood: 0.55, white: 0.25, grey: 0.09, black: 0.07, plastic: 0.04})


def appliance(rng: ScalarRNG) -> Material:
    """Sample the casing of a kitchen appliance.

    Args:
        rng: The source of random choices.
    """
    return sample_weighted(rng, {white: 0.5, steel: 0.3, black: 0.2})


def fabric(rng: ScalarRNG, bump_height: float = 0.004) -> Material:
    """Sample plain or printed cloth.

    Args:
        rng: The source of random choices.
        bump_height: The height of the wrinkles, in metres.
    """
    rgb = _jittered_colour(rng, _FABRICS + _GREYS + _BLACKS + _WHITES[:2])
    if rng.chance(0.25):
        rgb = _random_hue(rng, max_saturation=0.8)
    if rng.chance(0.25):  # printed
        contrast = rng.uniform(0.1, 0.45)
        hue_contrast = rng.uniform(0, 0.2)
        return Material(
            *rgb,
            contrast=contrast,
            hue_contrast=hue_contrast,
            pattern_size=rng.uniform(0.04, 0.2),
            bump_height=bump_height,
        )
    return Material(*rgb, contrast=0.06, bump_height=bump_height)


def printed(rng: ScalarRNG) -> Material:
    """Sample a printed surface, for pictures, packets and the spines of books.

    Args:
        rng: The source of random choices.
    """
    if rng.chance(0.6):
        rgb = _random_hue(rng, max_saturation=0.6)
    else:
        rgb = _jittered_colour(rng, _WHITES + _GREYS + _FABRICS)
    return Material(
        *rgb,
        contrast=rng.uniform(0.15, 0.6),
        hue_contrast=rng.uniform(0.03, 0.3),
        pattern_size=rng.uniform(0.03, 0.15),
    )


def cardboard(rng: ScalarRNG) -> Material:
    """Sample brown cardboard.

    Args:
        rng: The source of random choices.
    """
    return Material(*_jittered_colour(rng, ((176, 138, 92), (150, 115, 78))), contrast=0.1)


def foliage(rng: ScalarRNG) -> Material:
    """Sample the leaves of a plant.

    Args:
        rng: The source of random choices.
    """
    rgb = _jittered_colour(rng, ((62, 98, 48), (45, 72, 40), (96, 120, 60)))
    return Material(*rgb, contrast=0.3, hue_contrast=0.08, pattern_size=0.06)


def stone(rng: ScalarRNG) -> Material:
    """Sample speckled stone, for counters, tiles and pots.

    Args:
        rng: The source of random choices.
    """
    rgb = _jittered_colour(rng, _WHITES + _GREYS + _BLACKS + _FABRICS[:3])
    return Material(*rgb, contrast=rng.uniform(0.03, 0.2), pattern_size=0.05)


def screen(rng: ScalarRNG) -> Material:
    """Sample the dark, glossy glass of a display or an oven door.

    Args:
        rng: The source of random choices.
    """
    dropout = rng.choice((0, 0.05, 0.25, 0.6))
    return Material(
        *_jittered_colour(rng, _BLACKS),
        contrast=0.35,
        pattern_size=0.3,
        dropout=dropout,
        bump_height=0.005,
    )


def window_glass(rng: ScalarRNG) -> Material:
    """Sample a window's glass, by day or by night.

    Args:
        rng: The source of random choices.
    """
    dropout = rng.choice((0.05, 0.4, 0.7, 0.9, 1, 1))
    daylight = ((235, 240, 248), (190, 210, 230), (150, 165, 160))
    rgb = _jittered_colour(rng, daylight if rng.chance(0.65) else _BLACKS + _GREYS[2:])
    return Material(
        *rgb,
        contrast=0.25,
        hue_contrast=0.06,
        pattern_size=0.25,
        dropout=dropout,
        bump_height=rng.uniform(0.005, 0.04),
        emission=0.8,
    )


def wall_paint(rng: ScalarRNG) -> Material:
    """Sample the surface of a wall: usually pale paint, sometimes colour, wood or stone.

    Args:
        rng: The source of random choices.
    """
    if rng.chance(0.72):
        return Material(
            *_jittered_colour(rng, (*_WHITES, (210, 195, 160), (185, 175, 155))), contrast=0.03
        )
    if rng.chance(0.5):
        return Material(*_random_hue(rng, max_saturation=0.4), contrast=0.03)
    return sample_any(rng, wood, stone)


def flooring(rng: ScalarRNG) -> Material:
    """Sample a wooden, carpeted or stone floor.

    Args:
        rng: The source of random choices.
    """
    return sample_weighted(rng, {wood: 0.35, fabric: 0.35, stone: 0.3})._replace(bump_height=0)
