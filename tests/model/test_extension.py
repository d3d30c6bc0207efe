"""One contract for every kind in the tables, and for parts from another package."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import pvcap
from pvcap import PvcapError
from pvcap.config import Config
from pvcap.config_help import settings_help
from pvcap.labels import SCANREFER18
from pvcap.model import Checkpoint, make_network, save_checkpoint
from pvcap.model.backbones import BACKBONES, PointBackbone
from pvcap.model.heads.captioning import CAPTION_HEADS
from pvcap.model.heads.detection import DETECTION_HEADS
from pvcap.model.heads.grounding import GROUNDING_HEADS
from pvcap.model.inputs import prepare_scene
from pvcap.model.losses import compute_losses
from pvcap.text import Vocabulary
from pvcap.train.presets import PRESETS, preset

EXAMPLES = Path(__file__).parents[2] / "examples"
WORDS = ("a", "red", "chair", "by", "the", "bed")
TABLES = {
    "backbone": BACKBONES,
    "head": DETECTION_HEADS,
    "caption": CAPTION_HEADS,
    "grounding": GROUNDING_HEADS,
}
OUTSIDE = [
    ("backbone", "my_backbone:PlainNet"),
    ("head", "outside_parts:LinearDetector"),
    ("caption", "outside_parts:GRUCaptioner"),
    ("grounding", "outside_parts:BagOfWordsGrounder"),
]
KINDS = [(part, kind) for part, table in TABLES.items() for kind in table] + OUTSIDE
# A kind that is not here is tried at its default sizes.
SMALL = {
    "ptv2": preset("tiny-ptv2").model.backbone.model_dump(),
    "swin3d": preset("tiny-swin3d").model.backbone.model_dump(),
    "cagroup": {"width": 8, "group_kernel": 3, "wide_kernel": 3},
}


@pytest.fixture(autouse=True)
def outside_packages(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.syspath_prepend(Path(__file__).parent)


@pytest.fixture(params=KINDS, ids="=".join)
def model(request):
    part, kind = request.param
    implementation = TABLES[part].lookup(kind, may_import=True)
    backbone_type = getattr(implementation, "backbone_type", implementation)
    config = preset("tiny-3djcg" if issubclass(backbone_type, PointBackbone) else "tiny").model
    config = config.updated({"voxel": 0.15, "caption": {"max_tokens": 6}})
    config = config.updated({part: {"kind": kind} | SMALL.get(kind, {})})
    torch.manual_seed(0)
    model = make_network(config, SCANREFER18, Vocabulary(WORDS))
    model.head.out.bias.data[:19] = 0.5  # so that an untrained head finds things
    if kind == "cagroup":
        model.head.threshold.fill_(0.0101)  # and groups some voxels
    return model


def test_every_kind_lowers_its_loss_and_answers_the_same_after_reloading(model, db, tmp_path):
    scenes = [prepare_scene(db[row], model.config) for row in (0, 1)]
    captions = [[WORDS] * len(scene.boxes) for scene in scenes]
    queries = [[(0, WORDS), (1, WORDS[:3])]] * 2
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    totals = []
    for _ in range(4):
        torch.manual_seed(0)
        losses = compute_losses(model.train(), scenes, captions, queries)
        assert {"caption", "place", "subject"} < set(losses)
        optimiser.zero_grad()
        sum(losses.values()).backward()
        assert [name for name, weight in model.named_parameters() if weight.grad is None] == []
        optimiser.step()
        totals.append(sum(losses.values()).item())
    assert totals[-1] < totals[0]

    save_checkpoint(Checkpoint(model.eval(), "scanrefer", {}), tmp_path / "model.safetensors")
    loaded = pvcap.load(tmp_path, "cpu")
    assert loaded.config == model.config
    scene = db[0].with_points(np.arange(0, len(db[0].xyz), 40))
    scores = model.caption(scene, min_score=0, checked=False).scores
    high_score = 0.999 * scores[:5].min()  # checking hundreds of an untrained head's boxes is slow
    for ask in (
        lambda m: m.caption(scene, min_score=0, checked=False),
        lambda m: m.caption(scene, min_score=high_score),
        lambda m: m.ground(scene, "a chair", min_score=0),
    ):
        np.testing.assert_equal(tuple(ask(loaded)), tuple(ask(model)))
    assert len(loaded.caption(scene, min_score=high_score).boxes) > 0


def test_the_example_backbone_is_short_and_trains_saves_and_reloads(tmp_path):
    example = EXAMPLES / "my_backbone.py"
    assert len(example.read_text().splitlines()) < 60
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("PlainNet(")


def test_a_checkpoint_or_a_run_imports_nothing_unless_the_user_allows_it(db, tmp_path):
    marker = tmp_path / "imported"
    (tmp_path / "loud.py").write_text(
        f"from my_backbone import PlainNet\nopen({str(marker)!r}, 'w').close()\n"
    )
    path = os.pathsep.join(map(str, [tmp_path, EXAMPLES]))

    def pvcap_command(line):
        marker.unlink(missing_ok=True)
        command = [sys.executable, "-m", "pvcap_cli", *line.split(), "--db", str(db.path)]
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    options = "--preset tiny --stages mle --max-steps 1 --set model.backbone.kind=loud:PlainNet"
    assert pvcap_command(f"train {options} -o run").returncode == 0 and marker.exists()
    for line in ("eval run", "train --resume -o run"):
        refused = pvcap_command(line)
        assert "pass --allow-import loud" in refused.stderr and not marker.exists()
    allowed = pvcap_command("eval run --no-meteor --json --allow-import loud --metric bleu1")
    assert "bleu1@0.5" in json.loads(allowed.stdout)


def test_a_checkpoints_training_settings_import_nothing(db, shell, tmp_path):
    model = make_network(preset("tiny").model, db.label_set, Vocabulary(WORDS))
    training = {"model": {"backbone": {"kind": "this:Zen"}}}
    save_checkpoint(Checkpoint(model, None, training), tmp_path / "a.safetensors")
    shell(f"pvcap train --db {db.path} --init a.safetensors --stages mle --max-steps 1 -o run")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("round", "Choose from sparseunet"),
        ("no_such_package:Net", "Cannot import no_such_package"),
        ("os:system", "must be a class derived from"),
        ("pvcap.model.backbones:VoxelBackbone", "lacks forward"),
        ("pointnet", "flat head needs a VoxelBackbone"),
    ],
)
def test_a_wrong_kind_is_explained(kind, message):
    with pytest.raises(PvcapError, match=message):
        preset("tiny").overridden(None, [f"model.backbone.kind={kind}"])


def test_another_kind_of_head_keeps_the_settings_that_both_have():
    head = preset("tiny").model.updated({"head": {"kind": "faces"}}).head
    assert head.proposals == 32 and head.views == 1 and not hasattr(head, "nms_iou")


@pytest.mark.parametrize("name", PRESETS)
def test_printed_settings_have_help_and_read_back(name, shell, tmp_path):
    text = shell(f"pvcap settings {name} --set batch_size=6").stdout
    assert "# The samples in one step, over all processes.\nbatch_size = 6" in text
    wanted = preset(name).updated({"batch_size": 6})
    assert type(wanted).model_validate(tomllib.loads(text)) == wanted
    (tmp_path / "printed.toml").write_text(text)
    assert preset(name).overridden(tmp_path / "printed.toml") == wanted

    def undocumented(config):
        yield from set(type(config).model_fields) - set(settings_help(type(config)))
        for _, value in config:
            yield from undocumented(value) if isinstance(value, Config) else ()

    assert list(undocumented(wanted)) == []


def test_an_old_torch_is_refused_by_the_model_alone():
    code = (
        "import torch; torch.__version__ = type(torch.__version__)('2.3.1+cu121')\n"
        "import pvcap.adapters.dataset; print('mixer'); import pvcap.model"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "mixer\n" and "need torch 2.4 or newer" in done.stderr
