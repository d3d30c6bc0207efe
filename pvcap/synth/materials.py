"""What things are made of, as far as a scanner can tell."""

import colorsys
from typing import NamedTuple

from pvcap.synth.dice import Dice

RGB = tuple[float, float, float]


class Material(NamedTuple):
    """All floats, so that a list of them is a table for the scanner's kernels."""

    red: float
    green: float
    blue: float
    """From 0 to 255, in even light."""
    contrast: float = 0.04
    """Of its pattern's brightness, as a share."""
    tint: float = 0.0
    """Of its pattern's hue, as a share."""
    grain: float = 0.15
    """The size of its pattern, in metres."""
    loss: float = 0.0
    """The share of its surface that returns no depth."""
    bumps: float = 0.0
    """The height of its wrinkles, or of the errors in its depth, in metres."""
    glow: float = 0.0
    """From 0 to 1: how far it shines by itself."""
    streaks: float = 0.0
    """The contrast of its upright stripes, such as the shadows of folds too fine to scan."""


_WOODS = ((190, 150, 100), (165, 115, 68), (135, 88, 50), (98, 62, 38), (60, 40, 30))
_WHITES = ((232, 230, 224), (222, 216, 200), (205, 205, 205))
_GREYS = ((160, 160, 160), (120, 120, 122), (80, 80, 84))
_BLACKS = ((28, 28, 30), (42, 40, 40))
_CLOTHS = ((190, 172, 140), (140, 118, 92), (88, 64, 48), (48, 58, 92), (120, 44, 42), (78, 92, 70))


def _near(dice: Dice, choices: tuple[RGB, ...]) -> RGB:
    red, green, blue = dice.choice(choices)
    gain = dice.uniform(0.88, 1.1)
    return red * gain + dice.about(4), green * gain + dice.about(3), blue * gain + dice.about(4)


def _any_hue(dice: Dice, most_saturated: float) -> RGB:
    saturation = dice.uniform(0.35, 1) * most_saturated
    red, green, blue = colorsys.hsv_to_rgb(dice.random(), saturation, dice.uniform(80, 225))
    return red, green, blue


def wood(dice: Dice) -> Material:
    return Material(
        *_near(dice, _WOODS), contrast=dice.uniform(0.03, 0.12), streaks=dice.uniform(0, 0.05)
    )


def white(dice: Dice) -> Material:
    return Material(*_near(dice, _WHITES))


def black(dice: Dice) -> Material:
    """Dark surfaces swallow a depth camera's light."""
    return Material(*_near(dice, _BLACKS), contrast=0.15, loss=dice.uniform(0, 0.4) ** 1.5)


def grey(dice: Dice) -> Material:
    return Material(*_near(dice, _GREYS))


def metal(dice: Dice) -> Material:
    """For legs and rails, which are often lost altogether."""
    loss = dice.choice((0, 0.15, 0.5, 0.95, 1))
    return Material(*_near(dice, _GREYS + _BLACKS), contrast=0.2, loss=loss)


def steel(dice: Dice) -> Material:
    """Sheets of it, with smeared reflections."""
    loss = dice.uniform(0, 0.25)
    return Material(*_near(dice, _GREYS[:2]), contrast=0.25, grain=0.3, loss=loss, bumps=0.006)


def plastic(dice: Dice) -> Material:
    if dice.chance(0.3):
        return Material(*_any_hue(dice, 0.85))
    return dice.choice((white, grey, black))(dice)


def finish(dice: Dice) -> Material:
    """For a cabinet, a table or a door."""
    return dice.weighted({wood: 0.55, white: 0.25, grey: 0.09, black: 0.07, plastic: 0.04})(dice)


def appliance(dice: Dice) -> Material:
    return dice.weighted({white: 0.5, steel: 0.3, black: 0.2})(dice)


def fabric(dice: Dice, bumps: float = 0.004) -> Material:
    rgb = _near(dice, _CLOTHS + _GREYS + _BLACKS + _WHITES[:2])
    if dice.chance(0.25):
        rgb = _any_hue(dice, 0.8)
    if dice.chance(0.25):  # printed
        contrast, tint = dice.uniform(0.1, 0.45), dice.uniform(0, 0.2)
        return Material(*rgb, contrast, tint, grain=dice.uniform(0.04, 0.2), bumps=bumps)
    return Material(*rgb, contrast=0.06, bumps=bumps)


def printed(dice: Dice) -> Material:
    """For pictures, packets and the spines of books."""
    rgb = _any_hue(dice, 0.6) if dice.chance(0.6) else _near(dice, _WHITES + _GREYS + _CLOTHS)
    return Material(
        *rgb, dice.uniform(0.15, 0.6), dice.uniform(0.03, 0.3), dice.uniform(0.03, 0.15)
    )


def cardboard(dice: Dice) -> Material:
    return Material(*_near(dice, ((176, 138, 92), (150, 115, 78))), contrast=0.1)


def leaves(dice: Dice) -> Material:
    return Material(*_near(dice, ((62, 98, 48), (45, 72, 40), (96, 120, 60))), 0.3, 0.08, 0.06)


def stone(dice: Dice) -> Material:
    rgb = _near(dice, _WHITES + _GREYS + _BLACKS + _CLOTHS[:3])
    return Material(*rgb, contrast=dice.uniform(0.03, 0.2), grain=0.05)


def screen(dice: Dice) -> Material:
    loss = dice.choice((0, 0.05, 0.25, 0.6))
    return Material(*_near(dice, _BLACKS), contrast=0.35, grain=0.3, loss=loss, bumps=0.005)


def pane(dice: Dice) -> Material:
    """A window's glass, by day or by night."""
    loss = dice.choice((0.05, 0.4, 0.7, 0.9, 1, 1))
    daylight = ((235, 240, 248), (190, 210, 230), (150, 165, 160))
    rgb = _near(dice, daylight if dice.chance(0.65) else _BLACKS + _GREYS[2:])
    return Material(*rgb, 0.25, 0.06, 0.25, loss, bumps=dice.uniform(0.005, 0.04), glow=0.8)


def paint(dice: Dice) -> Material:
    """For walls."""
    if dice.chance(0.72):
        return Material(*_near(dice, (*_WHITES, (210, 195, 160), (185, 175, 155))), contrast=0.03)
    if dice.chance(0.5):
        return Material(*_any_hue(dice, 0.4), contrast=0.03)
    return dice.choice((wood, stone))(dice)


def flooring(dice: Dice) -> Material:
    return dice.weighted({wood: 0.35, fabric: 0.35, stone: 0.3})(dice)._replace(bumps=0)
