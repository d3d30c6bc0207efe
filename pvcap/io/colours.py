"""Colours as files hold them, to 8-bit sRGB. Every reader converts them here."""

import numpy as np


def is_unit_colour(colours: np.ndarray) -> bool:
    """Whether they run up to 1. Rounding and resampling can push some a little past it."""
    return colours.dtype.kind == "f" and bool(np.nanmax(colours, initial=0) < 1.5)


def to_bytes(colours: np.ndarray) -> np.ndarray:
    """(N, 3) uint8, from (N, 3 or more) values from 0 to 1, -1 to 1, 0 to 255 or 0 to 65,535."""
    if colours.dtype != np.uint8:
        colours = np.nan_to_num(colours[:, :3])
        if is_unit_colour(colours):
            colours = ((colours + 1) / 2 if colours.min() < -0.2 else colours) * 255
        elif colours.max() > 256:
            colours = colours / 257
        colours = colours.round().clip(0, 255)
    # By column: NumPy is slow at copying short, unaligned rows.
    return np.stack(list(colours.T[:3]), axis=1, dtype=np.uint8, casting="unsafe")


def eight_bit(colours: np.ndarray) -> np.ndarray | None:
    """As `to_bytes`, but None if all are black, as where a format must have some."""
    converted = to_bytes(colours)
    return converted if converted.any() else None


def to_linear(srgb: np.ndarray) -> np.ndarray:
    """Both from 0 to 1."""
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def from_linear(linear: np.ndarray) -> np.ndarray:
    """uint8 sRGB, from linear values from 0 to 1."""
    linear = np.nan_to_num(linear).clip(0, 1)
    srgb = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (srgb * 255).round().astype(np.uint8)
