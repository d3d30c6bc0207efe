"""The pages, in headless Chromium with no network."""

import io
import re
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pvcap.augment import Mixer
from pvcap.scene import Caption
from pvcap.viz import View, save
from pvcap.viz.view import downsample_views

MARKUP = "</script><img src=x onerror=\"document.title='taken'\"> <!-- {{ 1 }} ü"


def picture(frame):
    frame.wait_for_function("viewer.isInitialized")
    frame.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
    return np.asarray(Image.open(io.BytesIO(frame.locator("#stage").screenshot())).convert("RGB"))


def drawn(frame):
    return (picture(frame) < 250).any(axis=2).mean()


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def centre_and_spread(frame):
    """Where the picture's middle is, and its spread, in pixels."""
    rows, columns = np.nonzero((picture(frame)[:-30] < 235).any(axis=2)[4:-4, 4:-4])
    return np.array([columns.mean(), rows.mean()]), np.hypot(columns.std(), rows.std())


def predictions_for(scene, rows, scores, classes=None):
    objects = scene.objects
    classes = objects.classes[rows] if classes is None else classes
    captions = [f"caption {row}" for row in rows]
    return SimpleNamespace(
        boxes=objects.boxes[rows], classes=classes, scores=scores, captions=captions
    )


@pytest.fixture
def crowded(db, tmp_path):
    """A page of the two scans with most objects, thinned since Chromium draws them on the CPU."""
    views = [View.of(db[row]) for row in np.argsort(-db.scene_table.objects)[:2]]
    save([downsample_views([view], 5000)[0] for view in views], tmp_path / "p.html")
    return tmp_path / "p.html"


def test_the_mouse_zooms_pans_and_turns_and_the_view_resets(crowded, opened):
    page = opened(crowded)
    first = picture(page)
    spread = centre_and_spread(page)[1]
    x, y = middle(page.locator("#stage"))
    page.mouse.move(x, y)
    for _ in range(2):
        page.mouse.wheel(0, 120)
        picture(page)
    assert centre_and_spread(page)[1] < 0.8 * spread

    for button, key in (("left", "Shift"), ("right", None)):
        before = centre_and_spread(page)[0]
        if key:
            page.keyboard.down(key)
        page.mouse.down(button=button)
        page.mouse.move(x := x + 60, y, steps=4)
        page.mouse.up(button=button)
        if key:
            page.keyboard.up(key)
        assert 35 < (centre_and_spread(page)[0] - before)[0] < 70

    before = picture(page)
    page.mouse.down()
    page.mouse.move(x - 150, y, steps=4)
    page.mouse.up()
    assert (picture(page) != before).any(axis=2).mean() > 0.02
    page.click("#reset")
    assert (picture(page) != first).any(axis=2).mean() < 0.02
    page.set_viewport_size({"width": 1400, "height": 900})
    assert centre_and_spread(page)[1] > 1.3 * spread


def test_a_phone_shows_it_all_and_pinches(crowded, opened):
    page = opened(crowded, viewport={"width": 390, "height": 760}, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    x, y = middle(page.locator("#stage"))
    spread = centre_and_spread(page)[1]
    session = page.context.new_cdp_session(page)
    for step, reach in enumerate(range(130, 40, -15)):
        fingers = [{"x": x - reach, "y": y}, {"x": x + reach, "y": y}]
        kind = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert centre_and_spread(page)[1] < 0.75 * spread


def test_all_can_be_done_by_keyboard_and_the_browsers_keys_are_left_alone(crowded, opened):
    page = opened(crowded)
    page.evaluate(
        "cancelled = []; onkeydown = e => { if (e.defaultPrevented) cancelled.push(e.key) }; 0"
    )
    place, spread = centre_and_spread(page)
    visited = []
    while "stage" not in visited and len(visited) < 12:
        page.keyboard.press("Tab")
        visited.append(page.evaluate("document.activeElement.id"))
    assert visited == [
        "view",
        "colours",
        "class",
        "ceiling",
        "walls",
        "labels",
        "reset",
        "save",
        "stage",
    ]
    for key in ("Control+c", "Control+f", "a"):
        page.keyboard.press(key)
    assert page.evaluate("cancelled") == []

    for key in ("-", "-", "Shift+ArrowRight"):
        page.keyboard.press(key)
    moved, smaller = centre_and_spread(page)
    assert smaller < 0.7 * spread and moved[0] > place[0] + 25
    before = picture(page)
    page.keyboard.press("ArrowLeft")
    assert (picture(page) != before).any(axis=2).mean() > 0.02

    for key in [*["Shift+ArrowDown"] * 12, "Tab", "Tab", "ArrowDown"]:  # away, then into the list
        page.keyboard.press(key)
    expect(page.locator("li").nth(1)).to_have_attribute("aria-selected", "true")
    expect(page.locator("#tags .tag").first).to_have_text(
        page.locator("li .tag").nth(1).inner_text()
    )
    page.keyboard.press("Escape")
    expect(page.locator("li[aria-selected=true]")).to_have_count(0)


def test_labels_never_overlap_and_going_back_keeps_the_controls_true(crowded, opened):
    page = opened(crowded)
    picture(page)
    tags = page.evaluate("[...tags.children].map(tag => tag.getBoundingClientRect().toJSON())")
    assert len(tags) > 12
    for a, b in combinations(tags, 2):
        assert (
            min(a["right"], b["right"]) <= max(a["left"], b["left"]) or abs(a["y"] - b["y"]) >= 18
        )

    page.select_option("#view", index=1)
    page.goto("data:text/html,elsewhere")
    page.go_back()
    picture(page)
    assert page.input_value("#view") == page.locator("h1").text_content()


def test_verdicts_need_the_class_and_follow_the_filters(one_room, opened, tmp_path):
    scene = one_room[0]
    classes = scene.objects.classes[[0, 1, 0, 2]]
    total = len(scene.objects)
    classes[3] = next(k for k in range(18) if k not in scene.objects.classes)
    save(
        View.of(scene, predictions_for(scene, [0, 1, 0, 2], [0.9, 0.3, 0.25, 0.2], classes)),
        tmp_path / "p.html",
    )
    page = opened(tmp_path / "p.html")

    def verdict_counts():
        return [
            int(page.locator(f"#{name}").text_content()) for name in ("right", "wrong", "missed")
        ]

    page.select_option("#show", "both")
    assert verdict_counts() == [2, 2, total - 2]
    colours = "[...list.children].map(row => row.style.getPropertyValue('--colour'))"
    assert len(set(page.evaluate(colours))) == 4
    page.fill("#score", "0.5")
    assert verdict_counts() == [1, 0, total - 1]


def test_a_saved_picture_has_the_title_and_the_captions_of_what_is_drawn(crowded, opened):
    page = opened(crowded)
    picture(page)
    page.evaluate("""() => {
        const draw = CanvasRenderingContext2D.prototype.fillText;
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
            written.push(text);
            draw.call(this, text, ...rest);
        };
        ceiling.value = +ceiling.min + 0.5;
        ceiling.dispatchEvent(new Event("input"));
    }""")
    drawn_numbers = {text.split()[0] for text in page.locator("#tags .tag").all_text_contents()}
    assert 0 < len(drawn_numbers) < page.locator("li").count()
    with page.expect_download():
        page.click("#save")
    title, *lines = page.evaluate("written")
    assert title.strip() == page.locator("h1").text_content()
    assert {line.split()[0] for line in lines if re.match(r"\d+ .*:", line)} == drawn_numbers


def test_a_grounding_page_sets_the_answer_apart_and_keeps_warnings(shell, rooms, opened, tmp_path):
    long = "the zorblax door " + "that is next to the wall " * 8
    shell(f"pvcap ground {rooms}/scans/scene0004_00 '{long}' the -o found.html", status=1)
    page = opened(tmp_path / "found.html")
    expect(page.locator("h1")).to_have_text(long)
    assert page.evaluate("title.scrollWidth <= title.clientWidth")
    expect(page.locator("#warning")).to_contain_text("does not know: zorblax")
    expect(page.locator("#tags .tag").first).to_have_text(re.compile(r"Answer: .*, [01]\.\d\d"))
    page.select_option("#view", index=1)
    expect(page.locator("#warning")).to_contain_text("knows no word")


def test_it_draws_selects_filters_and_keeps_text_as_text(db, opened, tmp_path):
    scene = replace(db[0], name=MARKUP)
    rows = np.argsort(-db[0].objects.boxes[:, 3:].prod(axis=1))
    objects = scene.objects
    rows = rows[:3]
    predictions = SimpleNamespace(
        boxes=objects.boxes[rows],
        classes=objects.classes[rows],
        scores=[0.9, 0.6, 0.3],
        captions=[MARKUP, "second", "third"],
    )
    save(View.of(scene, predictions), tmp_path / "page.html")
    page = opened(tmp_path / "page.html")
    listed = page.locator("li:visible")
    chosen = page.locator("li[aria-selected=true]")
    assert 0.15 < (whole := drawn(page)) < 0.8
    assert listed.locator(".text").all_text_contents() == predictions.captions
    assert page.title() == f"pvcap: {MARKUP}" and page.locator("img").count() == 0

    before = picture(page)
    listed.nth(1).click()
    expect(chosen).to_contain_text("second")
    assert (picture(page) != before).any()
    page.mouse.click(*middle(page.locator("#tags .tag", has_text="1 ").first))
    expect(chosen).to_contain_text("</script>")

    page.fill("#score", "0.5")
    assert listed.count() == 2
    page.select_option("#show", "both")
    assert listed.count() == 2 + len(objects)
    class_id = objects.classes[rows[0]]
    page.select_option("#class", scene.label_set.classes[class_id])
    assert (
        listed.count()
        == (predictions.classes[:2] == class_id).sum() + (objects.classes == class_id).sum()
    )
    page.evaluate("const c = ceiling; c.value = c.min; c.dispatchEvent(new Event('input'))")
    assert drawn(page) < whole / 3

    with page.expect_download() as download:
        page.click("#save")
    saved = np.asarray(Image.open(download.value.path()).convert("RGB"))
    assert saved.shape[1] > 2500 and saved[:, :1500].min() < 200 and saved[:, -1100:].min() < 200


def test_a_frame_shows_its_sources_and_the_teachers_confidence(db, opened, tmp_path):
    frame = Mixer(db).frame(0)
    pseudo_caption = Caption(
        frame.name, int(frame.objects.ids[0]), "teacher", "0", "a thing", (), 0.75
    )
    original = pseudo_caption._replace(corpus="scanrefer", text="its scan's sentence", confidence=1)
    frame = replace(frame, objects=replace(frame.objects, caption_table=(original, pseudo_caption)))
    save([View.of(db[0]), View.of(frame)], tmp_path / "page.html")
    page = opened(tmp_path / "page.html")
    page.select_option("#view", index=1)
    assert page.locator("li").count() == len(frame.objects)
    first = page.locator("li").first.text_content()
    assert "a thing" in first and "0.75" in first and frame.objects.source[0][0] in first


def test_a_report_has_curves_examples_and_the_viewer(learned, opened):
    page = opened(learned("tiny").folder.report)
    assert page.locator("polyline").count() == 3
    assert {"Best captions", "Worst captions"} < set(page.locator("h2").all_text_contents())
    page.locator("iframe").scroll_into_view_if_needed()
    assert drawn(page.frames[1]) > 0.15
    expect(page.frames[1].locator("li").first).to_contain_text("IoU")

    page.set_viewport_size({"width": 390, "height": 760})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("svg text").first.bounding_box()["height"] >= 12


def test_a_scene_shows_itself_in_a_notebook(db, opened, tmp_path):
    cell = replace(db[0], name=MARKUP)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{cell}", encoding="utf-8")
    page = opened(tmp_path / "notebook.html")
    assert page.frames[1].locator("h1").text_content() == MARKUP
    assert page.locator("img").count() == 0


def test_a_page_of_150_000_points_is_under_10_megabytes(db, tmp_path):
    scene = db[0].with_points(np.arange(150_000) % len(db[0].xyz))
    save([View.of(scene)] * 5, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10e6
