import numpy as np

from pvcap.text.colour_names import object_colours


def test_an_object_has_a_colour_only_if_most_of_it_does():
    swatches = {
        "black": (20, 22, 25),
        "white": (230, 222, 205),
        "gray": (110, 110, 115),
        "brown": (120, 75, 40),
        "beige": (205, 180, 135),
        "red": (170, 40, 35),
        "yellow": (225, 205, 60),
        "green": (60, 125, 70),
        "blue": (50, 80, 165),
    }
    rgb = np.array([*swatches.values()] * 2, np.uint8)
    rows = np.array([*range(len(swatches)), *[len(swatches)] * len(swatches)])
    assert object_colours(rgb, rows, len(swatches) + 2) == [*swatches, None, None]
