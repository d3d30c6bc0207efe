"""The scene graph: grounding, describing and checking sentences from boxes. It needs no torch."""

from pvcap.graph.encoder import SentenceEncoder
from pvcap.graph.grounding import GraphAnswer
from pvcap.graph.inputs import MAX_OBJECTS, MAX_TOKENS
from pvcap.graph.scene_graph import SceneGraph

__all__ = ["MAX_OBJECTS", "MAX_TOKENS", "GraphAnswer", "SceneGraph", "SentenceEncoder"]
