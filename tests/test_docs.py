"""The manual's examples run, and what it says of commands and files is true."""

import re
import shutil
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import pytest
from pvcap_cli import db as db_cli
from pvcap_cli import main, mix
from typer.main import get_command

import pvcap
from pvcap.train.evaluate import evaluate

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^( *)(`{3,})(\w*)([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
SNIPPET = re.compile(r'^--8<-- "(.+)"$', re.MULTILINE)
# Code for another framework's files cannot run alone. Its fence says so, in a title.
FRAGMENT_TITLE = 'title="Fragment of '


def code_blocks(text, language):
    """The blocks of one language, in order, with the files of their snippets filled in."""
    blocks = []
    for indent, _, block_language, options, code in FENCE.findall(text):
        if block_language == language and FRAGMENT_TITLE not in options:
            code = re.sub(f"(?m)^{indent}", "", code)
            blocks.append(SNIPPET.sub(lambda match: (ROOT / match[1]).read_text(), code))
    return blocks


def page_name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def submission(db, tmp_path_factory):
    path = tmp_path_factory.mktemp("submission") / "pred.json"
    evaluate(pvcap.load(device="cpu"), db, protocol="scan2cap", output=path)
    return path


@pytest.fixture
def example_folder(db, rooms, submission, tmp_path, monkeypatch):
    """Make the current folder one that holds the files that the examples assume."""
    shutil.copytree(db.path, tmp_path / "pvcap-work" / "db.zarr")
    shutil.copy(next(rooms.rglob("scene0004_00_vh_clean_2.ply")), tmp_path / "room.ply")
    for name in ("pred.json", "new.json", "old.json"):
        shutil.copy(submission, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setitem(sys.modules, "wandb", MagicMock())  # the real one calls a service


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_blocks(page.read_text(), "python")], ids=page_name
)
def test_a_pages_python_examples_run_in_order(page, example_folder, monkeypatch):
    module = ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # dataclasses look their module up
    for number, code in enumerate(code_blocks(page.read_text(), "python"), start=1):
        exec(compile(code, f"{page_name(page)}, block {number}", "exec"), vars(module))


def test_the_tutorial_works_as_typed_after_installing(shell):
    _, steps = (DOCS / "tutorial.md").read_text().split("\n## 2. ")
    output = "".join(
        shell(line).output for block in code_blocks(steps, "sh") for line in block.splitlines()
    )
    assert "15 (train 12, val 3)" in output
    for name in ("room.html", "pvcap-work/preview.png", "run/report.html", "pred.json"):
        assert Path(name).stat().st_size > 1000, name


def test_the_command_reference_has_exactly_the_real_options():
    page = (DOCS / "reference" / "commands.md").read_text()
    for program, app in {"pvcap": main.app, "pvcap-db": db_cli.app, "pvcap-mix": mix.app}.items():
        for name, command in get_command(app).commands.items():
            [row] = re.findall(rf"^\| `{program} {name}\b.*", page, re.MULTILINE)
            options = {(option.secondary_opts or option.opts)[0] for option in command.params}
            long_options = {option for option in options if option.startswith("--")}
            assert set(re.findall(r"`(--[\w-]+)`", row)) == long_options, name


def test_the_map_of_the_papers_names_real_code():
    page = (DOCS / "architecture.md").read_text()
    rows = re.findall(r"\| `(\S+\.py)` \| `(\w+)` \|", page)
    assert len(rows) > 30
    for file, name in rows:
        source = (ROOT / "pvcap" / file).read_text()
        assert re.search(rf"^(class |def )?{name}\b", source, re.MULTILINE), (file, name)


def test_links_outside_the_site_lead_to_files():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "pvcap/weights/indoor.md"):
        for target in re.findall(r"\](?:\(|: )(?!https?:)([^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), (page_name(page), target)
