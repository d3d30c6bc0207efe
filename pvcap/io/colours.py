"""Convert colours, as files hold them, to 8-bit sRGB. Every reader converts them here."""

import numpy as np

# Rounding and resampling can push colours a little outside their range.
_MAX_UNIT_COLOUR = 1.5  # floats that all lie below this run up to 1
_MIN_UNSIGNED_COLOUR = -0.2  # a value below this means that the colours run from -1 to 1
_MAX_8_BIT_COLOUR = 256  # a value above this means that the colours have 16 bits
_16_TO_8_BIT_DIVISOR = 257  # 65,535 / 255


def is_unit_colour(colours: np.ndarray) -> bool:
    """Tell whether colours are floats that run up to 1, rather than up to 255 or 65,535.

    Args:
        colours: Channel values of any shape and numeric type. NaN is ignored.
    """
    return colours.dtype.kind == "f" and bool(np.nanmax(colours, initial=0) < _MAX_UNIT_COLOUR)


def to_uint8(colours: np.ndarray) -> np.ndarray:
    """Convert colours to 8 bits, working out their range from their values.

    Args:
        colours: (N, 3 or more) values from 0 to 1, -1 to 1, 0 to 255 or 0 to 65,535. Channels
            after the third are dropped.

    Returns:
        (N, 3) uint8.
    """
    if colours.dtype != np.uint8:
        colours = np.nan_to_num(colours[:, :3])
        if is_unit_colour(colours):
            if colours.min() < _MIN_UNSIGNED_COLOUR:
                colours = (colours + 1) / 2
            colours = colours * 255
        elif colours.max() > _MAX_8_BIT_COLOUR:
            colours = colours / _16_TO_8_BIT_DIVISOR
        colours = colours.round().clip(0, 255)
    # By column: NumPy is slow at copying short, unaligned rows.
    return np.stack(list(colours.T[:3]), axis=1, dtype=np.uint8, casting="unsafe")


def to_uint8_unless_black(colours: np.ndarray) -> np.ndarray | None:
    """Convert colours to 8 bits, taking all black to mean that the file has no colour.

    Programs write black where a format must have colours and the scan has none.

    Args:
        colours: (N, 3 or more) values, in any range that `to_uint8` takes.

    Returns:
        (N, 3) uint8, or None if every point is black.
    """
    rgb = to_uint8(colours)
    return rgb if rgb.any() else None


def srgb_to_linear(srgb: np.ndarray) -> np.ndarray:
    """Decode sRGB to linear intensities from 0 to 1.

    Args:
        srgb: Floats from 0 to 1, of any shape.
    """
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def linear_to_srgb_uint8(linear: np.ndarray) -> np.ndarray:
    """Encode linear intensities as 8-bit sRGB.

    Args:
        linear: Floats of any shape, which are clipped to lie from 0 to 1.
    """
    linear = np.nan_to_num(linear).clip(0, 1)
    srgb = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (srgb * 255).round().astype(np.uint8)
