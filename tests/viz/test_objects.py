"""Colours by object, relations, search and ids, on a made-up room of four flat squares."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pvcap.graph import SceneGraph
from pvcap.results import CaptionResult, GroundingResult
from pvcap.scene import Objects, Scene
from pvcap.viz import View, save, viewer

NAMES = ["table", "lamp", "chair", "portable heater"]
CAPTIONS = ["a wooden table.", "it is on the table.", "a red <b>chair</b>.", "a white one."]
BOXES = np.float32(
    [
        [0, 0, 0.35, 1, 1, 0.7],
        [0, 0, 0.9, 0.3, 0.3, 0.4],
        [1.1, 0, 0.4, 0.8, 0.8, 0.8],
        [4, 3, 0.3, 0.8, 0.8, 0.6],
    ]
)
HEATER = 3
GREEN = (0, 200, 0)


@pytest.fixture
def room():
    """The scene has the top of each box, with its points shuffled. No mask covers the heater."""
    square = np.mgrid[-0.45:0.45:15j, -0.45:0.45:15j, 0.45:0.45:1j].reshape(3, -1).T
    order = np.random.default_rng(0).permutation(len(BOXES) * len(square))
    xyz = np.float32(np.concatenate([box[:3] + square * box[3:] for box in BOXES]))[order]
    rows = np.arange(len(BOXES), dtype=np.int32).repeat(len(square))[order]
    rgb = np.uint8(np.where(rows[:, None] == 1, 0, GREEN))
    result = CaptionResult(
        BOXES,
        classes=np.arange(len(BOXES)),
        scores=np.array([0.9, 0.8, 0.7, 0.6]),
        captions=CAPTIONS,
        names=NAMES,
        instance=np.where(rows == HEATER, -1, rows),
        _make_graph=lambda: SceneGraph(NAMES, BOXES),
    )
    return Scene.unlabelled("room", xyz, rgb, None), result, rows


@pytest.fixture
def show(opened, tmp_path):
    def show_(views):
        save(views, tmp_path / "page.html")
        page = opened(tmp_path / "page.html")
        page.wait_for_function("viewer.isInitialized")
        return page

    return show_


def pixel_of(page, row):
    """A place on the page where an object's points are, clear of its box's edges."""
    place = (BOXES[row, :3] + BOXES[row, 3:] * [0.25, -0.2, 0.45]).tolist()
    page.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
    x, y, _ = page.evaluate("place => viewer.getViewports()[0].project(place)", place)
    return round(x), round(y + page.locator("#stage").bounding_box()["y"])


def colours(page):
    """The colour on the screen of the table, the chair and the heater."""
    page.uncheck("#labels")
    pixels = [pixel_of(page, row) for row in (0, 2, HEATER)]
    image = Image.open(io.BytesIO(page.screenshot(style="#tags { display: none }"))).convert("RGB")
    return [image.getpixel(pixel) for pixel in pixels]


def is_grey(colour):
    return np.ptp(colour) < 10


def listed(page):
    return page.locator("li:visible .tag").all_text_contents()


def layer_size(page, name):
    return page.evaluate("id => viewer.props.layers.find(l => l.id == id).props.data.length", name)


def test_points_take_their_masks_colours_even_when_thinned(room, show, monkeypatch):
    scene, result, _ = room
    monkeypatch.setattr(viewer, "_MAX_POINTS_PER_SCENE", len(scene.xyz) - 50)
    page = show(View.of(scene, result, NAMES))
    assert colours(page) == [GREEN] * 3
    page.select_option("#colours", "object")
    table, chair, heater = colours(page)
    assert len({table, chair, GREEN}) == 3 and not is_grey(table) and not is_grey(chair)
    assert is_grey(heater)

    page.mouse.click(*pixel_of(page, 2))
    expect(page.locator("li[aria-selected=true] .tag")).to_have_text("3 chair")
    _, selected, faded = colours(page)
    assert selected == (255, 176, 0) and min(faded) > max(heater)


def test_a_scan_without_colour_or_masks_is_coloured_by_box(room, show):
    scene, result, _ = room
    thinned = replace(scene, rgb=None).with_points(np.arange(1, len(scene.xyz)))
    found = colours(show(View.of(thinned, result, NAMES)))
    assert len(set(found)) == 3 and not any(map(is_grey, found))


def test_relations_are_the_graphs_and_lead_to_hidden_anchors(room, show):
    scene, result, _ = room
    page = show(View.of(scene, result, NAMES))
    page.fill("#search", "lamp")
    page.keyboard.press("Enter")
    expected = [
        f"It is {phrase} {anchor + 1} {NAMES[anchor]}"
        for row, phrase, anchor in result.graph.relations
        if row == 1
    ]
    assert "It is on top of 1 table" in expected
    assert page.locator("#anchors p").all_text_contents() == expected
    assert layer_size(page, "relations") == len(expected)

    page.locator("#anchors button", has_text="table").click()
    expect(page.locator("li[aria-selected=true]:visible .tag")).to_have_text("1 table")
    page.click("summary")
    expect(page.locator("#mentions")).to_contain_text("2 lamp is on top of it")
    page.locator("li").nth(HEATER).click()
    expect(page.locator("#anchors")).to_have_text("None was found.")
    page.keyboard.press("Escape")
    expect(page.locator("#relations")).to_be_hidden()


def test_search_filters_the_list_and_the_boxes_and_leaves_the_camera(room, show):
    scene, result, _ = room
    page = show(View.of(scene, result, NAMES))
    place = pixel_of(page, 0)
    page.focus("#stage")
    page.keyboard.type("/-10")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#empty")).to_have_text("No caption, class or id matches “-10”.")
    assert pixel_of(page, 0) == place and layer_size(page, "boxes") == 0
    page.keyboard.press("Escape")
    expect(page.locator("#count")).to_have_text("4 objects")

    for text, ids in {"Tables": "12", "heat": "4", "#3, 1": "13", "(red* chair": "3"}.items():
        page.fill("#search", text)
        assert "".join(label[0] for label in listed(page)) == ids
        assert layer_size(page, "boxes") == len(ids)
        expect(page.locator("#count")).to_have_text(f"{len(ids)} of 4 objects")
    assert page.locator("li:visible .text").text_content() == CAPTIONS[2]

    page.fill("#score", "0.85")
    expect(page.locator("#empty")).to_have_text("No object passes the filters.")
    page.click("#reveal")
    assert listed(page) == ["3 chair"]


def test_true_objects_have_their_own_ids_masks_and_relations(room, show):
    scene, _, rows = room
    ids = np.int32([40, 0, 7, 12])
    sources = tuple(("room", number) for number in ids)
    objects = Objects(ids, BOXES, np.arange(4), tuple(NAMES), sources)
    instance = np.where(rows == HEATER, -1, ids[rows])
    page = show(View.of(replace(scene, objects=objects, instance=instance, labelled=True)))
    assert listed(page) == ["40 table", "0 lamp", "7 chair", "12 portable heater"]
    page.select_option("#colours", "object")
    assert list(map(is_grey, colours(page))) == [False, False, True]
    page.locator("li").nth(1).click()
    expect(page.locator("#anchors")).to_contain_text("It is on top of 40 table")


def test_a_guess_is_never_called_the_answer(room, show):
    scene, result, _ = room
    unchecked = GroundingResult.from_log_probs(
        np.log([0.4, 0.05, 0.5, 0.05]), BOXES, result.classes
    )
    results = [
        unchecked,
        replace(unchecked, is_match=np.array([False, True, False, False])),
        replace(unchecked, reason="No chair is blue."),
        replace(GroundingResult.empty(), reason="There is no bed."),
    ]
    page = show([View.of(scene, each, NAMES) for each in results])
    assert listed(page) == ["Answer: 3 chair, 0.50", "Guess: 1 table, 0.40"]
    page.select_option("#view", index=1)
    assert listed(page) == ["Guess: 3 chair, 0.50", "Answer: 1 table, 0.40"]
    page.select_option("#view", index=2)
    assert listed(page) == ["Guess: 3 chair, 0.50", "Guess: 1 table, 0.40"]
    expect(page.locator("#warning")).to_contain_text("Nothing fits. No chair is blue.")
    page.select_option("#view", index=3)
    assert listed(page) == []
    expect(page.locator("#warning")).to_have_text("Nothing fits. There is no bed.")
