"""Checkpoints from a stand-in for the Hugging Face Hub, and the model card that goes there."""

import hashlib
import json
import os
import re
import sys
import threading
import tomllib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
import safetensors.torch
import torch
from huggingface_hub import ModelCard, constants
from markdown_it import MarkdownIt

import pvcap
from benchmarks.scan_files import write
from pvcap import PvcapError
from pvcap.db import build_database
from pvcap.model import load_checkpoint
from pvcap.train.presets import preset
from pvcap.train.run import train


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, by repository, revision and path, with the hub's headers."""

    def do_GET(self):
        parts = re.fullmatch(r"/(.+?)/resolve/(.+?)/(.+)", self.path)
        key = tuple(map(unquote, parts.groups())) if parts else ("", "", "")
        files = self.server.files
        body = files.get(key, b"")
        self.send_response(200 if body else 404)
        if not any(other[0] == key[0] for other in files):
            self.send_header("X-Error-Code", "RepoNotFound")
        elif not any(other[:2] == key[:2] for other in files):
            self.send_header("X-Error-Code", "RevisionNotFound")
        elif not body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", hashlib.sha1(key[1].encode()).hexdigest())
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def run(one_room, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    return train(one_room, preset("tiny"), folder, stages="mle", max_steps=1, device="cpu")


@pytest.fixture
def hub(run, tmp_path, monkeypatch):
    """The files of a hub on this machine, which has that run's model as lab/rooms."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.files = {("lab/rooms", "main", "model.safetensors"): run.folder.model.read_bytes()}
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    settings = {  # the library reads its environment once, on import
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    yield server.files
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("address", "revision", "file"),
    [
        ("hf://lab/rooms/", "main", "model.safetensors"),
        (Path("hf://lab/rooms@v1.0"), "v1.0", "model.safetensors"),
        ("hf://lab/rooms/runs/a", "main", "runs/a/model.safetensors"),
        ("hf://lab/rooms@refs/pr/3/best.safetensors", "refs/pr/3", "best.safetensors"),
        ("hf://lab/rooms@new%2Fhead", "new/head", "model.safetensors"),
    ],
)
def test_an_address_names_a_revision_and_a_file(hub, run, address, revision, file):
    hub["lab/rooms", revision, file] = hub.popitem()[1]
    loaded = pvcap.load(address, "cpu").state_dict()
    assert all(tensor.equal(loaded[name]) for name, tensor in run.model.state_dict().items())


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://rooms", "should be hf://owner/name"),
        ("hf://lab/rooms/../../a", "should be hf://owner/name"),
        ("hf://lab/my rooms", "only letters"),
        ("hf://lab/gone", "no such model repository"),
        ("hf://lab/rooms@v9", "no branch, tag or commit called v9"),
        ("hf://lab/pickled", "has no model.safetensors"),
        ("hf://lab/bert", "not a pvcap checkpoint: .*another library"),
    ],
)
def test_what_cannot_be_loaded_is_named_with_its_cause(hub, address, cause):
    hub["lab/pickled", "main", "pytorch_model.bin"] = b"pickle"
    hub["lab/bert", "main", "model.safetensors"] = safetensors.torch.save({"a": torch.ones(1)})
    with pytest.raises(PvcapError, match=f"^{re.escape(address)}: .*{cause}"):
        pvcap.load(address)


def test_offline_only_an_earlier_download_loads(hub, monkeypatch):
    pvcap.load("hf://lab/rooms")
    hub.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    pvcap.load("hf://lab/rooms")
    with pytest.raises(PvcapError, match="hf://lab/other: the hub cannot be reached"):
        pvcap.load("hf://lab/other")


def test_without_the_extra_its_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(PvcapError, match=r'pip install ".\[hub\]"'):
        pvcap.load("hf://lab/rooms")


def test_a_checkpoint_from_the_hub_imports_nothing(hub, run, tmp_path, monkeypatch):
    (tmp_path / "their_parts.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with safetensors.safe_open(run.folder.model, "pt") as file:
        header = json.loads(file.metadata()["pvcap"]) | {"format_version": 2}
    del header["checksum"]
    header["model"]["backbone"]["kind"] = "their_parts:Backbone"
    data = safetensors.torch.save({}, {"pvcap": json.dumps(header)})
    hub["lab/theirs", "main", "model.safetensors"] = data
    with pytest.raises(PvcapError, match=r"hf://lab/theirs: .*--allow-import"):
        pvcap.load("hf://lab/theirs")
    assert "their_parts" not in sys.modules


def test_every_command_takes_an_address(hub, one_room, shell):
    write(Path("a.ply"), one_room[0].xyz, one_room[0].rgb, None)
    result = shell("pvcap caption a.ply --checkpoint hf://lab/rooms --json")
    assert "Using hf://lab/rooms." in result.stderr
    assert json.loads(result.stdout)["checkpoint"] == "hf://lab/rooms"
    shell(f"pvcap eval hf://lab/rooms --db {one_room.path} --split train --no-meteor")
    shell(f"pvcap-mix build {one_room.path} -n 1")
    shell("pvcap label hf://lab/rooms")
    shell(f"pvcap train --db {one_room.path} --init hf://lab/rooms --stages mle --max-steps 1 -o b")
    assert ModelCard.load("b/README.md").data.base_model == "lab/rooms"
    shell("pvcap train --init b --stages pseudocap --max-steps 1 -o b --db " + str(one_room.path))
    assert "**Started from:** `hf://lab/rooms`." in Path("b/README.md").read_text()


def test_the_card_has_the_runs_scores_classes_and_settings(run, one_room):
    card = ModelCard.load(run.folder.card)
    scores = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert scores == pytest.approx(run.evaluation.scores, abs=0.005)
    assert {result.dataset_split for result in card.data.eval_results} == {"train"}
    assert "The model learned these scans" in card.text and "random weights" in card.text
    assert all(f"`{name}`" in card.text for name in one_room.label_set.classes)
    settings = tomllib.loads(re.search("```toml(.*)```", card.text, re.DOTALL)[1])
    assert preset("small").updated(settings).model == preset("tiny").model


def test_the_card_keeps_text_as_text_and_has_no_local_path(run, one_room, tmp_path):
    name = "a` <img src=x> [b](c) *d*: #"
    labels = one_room.label_set
    labels = replace(labels, name=f"{name}\n---\n# e", classes=(name, *labels.classes[1:]))
    db = build_database([replace(one_room[0], label_set=labels)], tmp_path / f"{name}.zarr")
    (tmp_path / "words.txt").write_text("chair " + " ".join(["0.5"] * 8))
    config = preset("tiny-3djcg").updated({"glove": str(tmp_path / "words.txt")})
    folder = train(db, config, tmp_path / name, stages="mle", max_steps=1).folder
    card = ModelCard.load(folder.card)
    assert card.data.model_name == name
    assert "words.txt" in card.text and f"{tmp_path.name}{os.sep}" not in card.content
    page = MarkdownIt().enable("table").render(card.text)
    assert not re.search("<(img|a|em|hr)\\b", page) and page.count("<h1>") == 1
    assert load_checkpoint(run.folder.path).source == "first/model.safetensors"


def test_a_readme_that_the_user_wrote_or_edited_is_kept(run, one_room):
    card = run.folder.card.read_text()
    for text in ("My notes\n", card.replace("No licence is declared here.", "CC-BY-4.0.")):
        run.folder.card.write_text(text)
        run.folder.write_results(run.evaluation, one_room)
        assert run.folder.card.read_text() == text
    run.folder.card.write_text(card)
