"""The pages, in headless Chromium with no network."""

import io
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from pvcap.augment import Mixer
from pvcap.scene import Caption
from pvcap.viz import View, save

NASTY = "</script><img src=x onerror=\"document.title='taken'\"> <!-- {{ 1 }} ü"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    context, faults = browser.new_context(viewport={"width": 900, "height": 600}, offline=True), []

    def open_(path):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_
    context.close()
    assert faults == []


def picture(frame):
    frame.wait_for_function("viewer.isInitialized")
    frame.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
    return np.asarray(Image.open(io.BytesIO(frame.locator("#stage").screenshot())).convert("RGB"))


def drawn(frame):
    return (picture(frame) < 250).any(axis=2).mean()


def test_it_draws_selects_filters_and_keeps_text_as_text(db, opened, tmp_path):
    scene, rows = replace(db[0], name=NASTY), np.argsort(-db[0].objects.boxes[:, 3:].prod(axis=1))
    own, rows = scene.objects, rows[:3]
    found = SimpleNamespace(
        boxes=own.boxes[rows],
        classes=own.classes[rows],
        scores=[0.9, 0.6, 0.3],
        captions=[NASTY, "second", "third"],
    )
    save(View.of(scene, found), tmp_path / "page.html")
    page = opened(tmp_path / "page.html")
    listed, chosen = page.locator("li:visible"), page.locator("li[aria-selected=true]")
    assert 0.15 < (whole := drawn(page)) < 0.8
    assert listed.locator(".text").all_text_contents() == found.captions
    assert page.title() == f"pvcap: {NASTY}" and page.locator("img").count() == 0

    before = picture(page)
    listed.nth(1).click()
    expect(chosen).to_contain_text("second")
    assert (picture(page) != before).any()
    label = (own.boxes[rows[0], :3] + own.boxes[rows[0], 3:] * [0, 0, 0.5]).tolist()
    x, y, _ = page.evaluate("xyz => viewer.getViewports()[0].project(xyz)", label)
    page.locator("#stage").click(position={"x": x, "y": y})
    expect(chosen).to_contain_text("</script>")

    page.fill("#score", "0.5")
    assert listed.count() == 2
    page.select_option("#show", "both")
    assert listed.count() == 2 + len(own)
    page.select_option("#kind", scene.label_set.classes[category := own.classes[rows[0]]])
    assert listed.count() == (found.classes[:2] == category).sum() + (own.classes == category).sum()
    page.evaluate("const c = ceiling; c.value = c.min; c.dispatchEvent(new Event('input'))")
    assert drawn(page) < whole / 3

    with page.expect_download() as download:
        page.click("#save")
    saved = np.asarray(Image.open(download.value.path()).convert("RGB"))
    assert saved.shape[1] > 2500 and saved[:, :1500].min() < 200 and saved[:, -1100:].min() < 200


def test_a_frame_shows_its_sources_and_the_teachers_confidence(db, opened, tmp_path):
    frame = Mixer(db).frame(0)
    said = Caption(frame.name, int(frame.objects.ids[0]), "teacher", "0", "a thing", (), 0.75)
    own = said._replace(corpus="scanrefer", text="its scan's sentence", confidence=1)
    frame = replace(frame, objects=replace(frame.objects, caption_table=(own, said)))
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


def test_a_scene_shows_itself_in_a_notebook(db, opened, tmp_path):
    cell = replace(db[0], name=NASTY)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{cell}", encoding="utf-8")
    page = opened(tmp_path / "notebook.html")
    assert page.frames[1].locator("h1").text_content() == NASTY
    assert page.locator("img").count() == 0


def test_a_page_of_150_000_points_is_under_10_megabytes(db, tmp_path):
    scene = db[0].with_points(np.arange(150_000) % len(db[0].xyz))
    save([View.of(scene)] * 5, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10e6
