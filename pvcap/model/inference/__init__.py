"""From a network's output to answers: boxes, masks, captions and groundings."""

from pvcap.model.inference.captioning import caption
from pvcap.model.inference.grounding import ground

__all__ = ["caption", "ground"]
