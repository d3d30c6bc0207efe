"""Pictures and web pages of scenes, which need no display and no OpenGL; and a desktop window."""

from pvcap.viz.files import save
from pvcap.viz.picture import draw_scene
from pvcap.viz.preview import preview, preview_views
from pvcap.viz.view import View
from pvcap.viz.window import window

__all__ = ["View", "draw_scene", "preview", "preview_views", "save", "window"]
