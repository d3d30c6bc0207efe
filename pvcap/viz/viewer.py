"""The interactive viewer: one HTML page on deck.gl that needs nothing else.

The page is `viewer.html`, its scripts are in `js/`, and `packing.py` packs their data.
"""

import html
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from pvcap.viz.packing import order_by_object, pack_cloud, pack_view
from pvcap.viz.style import AZIMUTH_DEGREES, ELEVATION_DEGREES
from pvcap.viz.view import View, downsample_views

MADE_BY = "Made by pvcap"
"""A signature near the start of each file that pvcap draws. Only such a file is ever replaced."""

_POINTS_PER_PAGE = 1_500_000
_MIN_POINTS_PER_SCENE = 50_000
_MAX_POINTS_PER_SCENE = 1_000_000


def max_points_per_scene(num_scenes: int) -> int:
    """Share out a page's points, so that the view turns smoothly and the page stays near 25 MB.

    Only a page of dozens of scenes grows larger.

    Args:
        num_scenes: How many different scenes the page has.
    """
    return min(max(_POINTS_PER_PAGE // num_scenes, _MIN_POINTS_PER_SCENE), _MAX_POINTS_PER_SCENE)


def render_page(views: Sequence[View]) -> str:
    """Render the viewer as a whole HTML page.

    Args:
        views: At least one view. Views of the same `Scene` object share its points.
    """
    from pydeck.io.html import cdn_picker

    places_by_scene: dict[int, list[int]] = {}
    for place, view in enumerate(views):
        places_by_scene.setdefault(id(view.scene), []).append(place)
    max_points = max_points_per_scene(len(places_by_scene))
    clouds: list[dict[str, Any]] = []
    packed_views = {}
    for places in places_by_scene.values():
        scene_views = downsample_views([views[place] for place in places], max_points)
        order = order_by_object(scene_views)
        for place, view in zip(places, scene_views, strict=True):
            packed_views[place] = pack_view(view, len(clouds), order)
        clouds.append(pack_cloud(scene_views, order))
    content = {
        "azimuth": AZIMUTH_DEGREES,
        "elevation": ELEVATION_DEGREES,
        "clouds": clouds,
        "views": [packed_views[place] for place in range(len(views))],
    }
    return render_template(
        "viewer.html",
        made_by=MADE_BY,
        title=views[0].title,
        content=content,
        deck_gl_script=cdn_picker(offline=True),
    )


def render_iframe(views: Sequence[View]) -> str:
    """Render the viewer as an `<iframe>`, to stand inside a notebook or another page.

    Args:
        views: At least one view.
    """
    style = "width: 100%; height: 640px; border: 1px solid #d5d8dc"
    page = html.escape(render_page(views))
    return f'<iframe title="Viewer" style="{style}" srcdoc="{page}"></iframe>'


def render_template(name: str, **variables: Any) -> str:
    """Fill in one of this package's Jinja templates.

    Args:
        name: The template's file name, such as `report.html`.
        **variables: What the template refers to. Text is escaped for HTML.
    """
    return _jinja_environment().get_template(name).render(**variables)


@cache
def _jinja_environment() -> jinja2.Environment:
    """The templates' environment. It is cached, so that each template is compiled once."""
    return jinja2.Environment(loader=jinja2.PackageLoader("pvcap.viz", ""), autoescape=True)
