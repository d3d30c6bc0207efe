import numpy as np
import pytest

from pvcap.graph import SceneGraph

GRAY, RED, BLUE = (120, 120, 120), (170, 35, 35), (45, 75, 170)
BROWN, WHITE = (120, 75, 40), (235, 235, 230)

# A room of 7 by 5 metres. The window is in the far wall, and the door in the left one.
OBJECTS = {
    "table": ("table", [3.2, 3.9, 0.38, 2.6, 0.8, 0.76], BROWN),
    "left chair": ("chair", [2.3, 3.3, 0.45, 0.5, 0.5, 0.9], RED),
    "middle chair": ("chair", [3.2, 3.3, 0.45, 0.5, 0.5, 0.9], BLUE),
    "right chair": ("chair", [4.1, 3.3, 0.45, 0.5, 0.5, 0.9], BLUE),
    "lone chair": ("chair", [0.6, 0.5, 0.45, 0.5, 0.5, 0.9], BLUE),
    "window": ("window", [4.2, 4.95, 1.5, 1.2, 0.1, 1.0], WHITE),
    "door": ("door", [0.05, 1.6, 1.0, 0.1, 0.9, 2.0], WHITE),
    "sofa": ("sofa", [4.0, 0.45, 0.4, 2.0, 0.9, 0.8], GRAY),
    "picture": ("picture", [4.0, 0.02, 1.6, 0.8, 0.04, 0.5], GRAY),
    "desk": ("desk", [6.65, 2.5, 0.37, 0.7, 1.4, 0.74], BROWN),
    "desk lamp": ("lamp", [6.7, 2.9, 0.94, 0.2, 0.2, 0.4], WHITE),
    "table lamp": ("lamp", [2.4, 4.0, 0.96, 0.2, 0.2, 0.4], WHITE),
    "small box": ("box", [5.4, 0.3, 0.15, 0.3, 0.3, 0.3], BROWN),
    "large box": ("box", [0.4, 4.6, 0.35, 0.7, 0.7, 0.7], BROWN),
    "books": ("books", [6.7, 2.1, 0.8, 0.25, 0.2, 0.12], RED),
}


class Room:
    labels = tuple(OBJECTS)
    names = tuple(name for name, _, _ in OBJECTS.values())
    boxes = np.array([box for _, box, _ in OBJECTS.values()])
    colours = np.array([colour for _, _, colour in OBJECTS.values()], float)
    graph = SceneGraph(names, boxes, colours)
    row = labels.index


@pytest.fixture(scope="session")
def room():
    return Room
