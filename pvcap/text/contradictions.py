"""The scene graph's check of a sentence, as one function."""

from collections.abc import Sequence

import numpy as np


def contradicts(
    sentence: str, index: int, names: Sequence[str], boxes: np.ndarray | Sequence[Sequence[float]]
) -> bool:
    """Return whether the boxes rule out a sentence for an object, or show that it means another.

    What boxes cannot judge, such as a colour, does not count. To check many sentences in one
    scene, build a `pvcap.graph.SceneGraph` once and call its `objection`.

    Args:
        sentence: An English description.
        index: The row of the object that it should describe.
        names: The K objects' plain names, such as 'office chair'.
        boxes: (K, 6) centres and sizes in metres, with z up.
    """
    from pvcap.graph import SceneGraph  # on use: the graph is built on this package

    return SceneGraph(names, boxes).objection(sentence, index) is not None
