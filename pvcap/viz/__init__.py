"""Pictures and pages. They need no display and no OpenGL."""

from pvcap.viz.picture import draw_scene
from pvcap.viz.preview import preview

__all__ = ["draw_scene", "preview"]
