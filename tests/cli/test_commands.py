import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from pvcap import PvcapError


def test_the_three_commands_work_as_typed(shell):
    shell("pvcap synth scannet --scenes 5 --spacing 0.08")
    assert "train 4, val 1" in shell("pvcap-db build scannet/").stdout
    shell("pvcap-mix preview")
    assert Image.open("pvcap-work/preview.png").format == "PNG"
    for run in ("small", "small-2"):
        assert "preset 'small'" in shell("pvcap train --max-steps 1 --device cpu").stderr
        assert Path("pvcap-work/runs", run, "report.html").exists()


def test_the_stored_path(shell, rooms):
    Path("mine.toml").write_text("[model]\nvoxel = 0.12\n")
    shell(f"pvcap-db build {rooms}")
    shell("pvcap train --preset tiny --config mine.toml --set mle.epochs=0.5 --stages mle -o run")
    shell("pvcap-mix build -n 3 --set per_class=2")
    assert "The teacher captioned" in shell("pvcap label run/model.safetensors").stdout
    second = shell(
        "pvcap train --init run/model.safetensors --frames pvcap-work/frames.zarr"
        " --stages pseudocap --max-steps 1 -o run"
    )
    assert "no teacher runs" in second.stderr
    scores = json.loads(shell("pvcap eval run/model.safetensors --json --no-meteor").stdout)
    assert scores == pytest.approx(json.loads(Path("run/metrics.json").read_text()), abs=0.5)
    about = json.loads(shell("pvcap-db info pvcap-work/frames.zarr --json").stdout)
    assert (about["scenes"], about["database"]["mix"]["per_class"]) == (3, 2)


def test_mix_export_and_train_on_the_export_which_is_unaligned(shell, rooms):
    shell(f"pvcap-db build {rooms}")
    table = shell("pvcap-mix build -n 4 --mode plausible --set counts.chair=40").stdout.splitlines()
    assert table[-3].split() == ["class", "placed", "rejected"]
    name, placed, rejected = table[-2].split()
    assert name == "chair" and int(placed) + int(rejected) == 160 and int(rejected) > 0
    assert "Wrote 4 scenes" in shell("pvcap-mix export --format pointcept").stdout
    shell("pvcap-mix export pvcap-work/db.zarr -o plys")
    assert "train 8, val 2" in shell("pvcap-db build plys -o own.zarr").stdout
    train = "pvcap train --db own.zarr --preset tiny --set mix.mode=plausible --max-steps 2 -o run"
    assert "vote2cap-unaligned" in shell(train).stdout
    assert json.loads(Path("run/metrics.json").read_text())["protocol"] == "vote2cap-unaligned"
    assert "vote2cap-unaligned" in Path("run/report.html").read_text()


def test_each_command_for_a_papers_row_is_understood(shell, db, monkeypatch):
    def refuse(db, config, *_, **__):
        raise PvcapError(config.model_dump_json())

    monkeypatch.setattr("pvcap.train.launch.train", refuse)
    page = (Path(__file__).parents[2] / "docs" / "reference" / "papers.md").read_text()
    commands = re.findall(r"\| `((?:pvcap-|3djcg).*?)` \|", page)
    printed = [shell(f"pvcap train --db {db.path} --preset {c}", 1).stderr for c in commands]
    assert len(commands) >= 15 and all(text.startswith('Error: {"model"') for text in printed)


def test_verify_fails_on_damage(shell, rooms):
    shell(f"pvcap-db build {rooms}")
    assert json.loads(shell("pvcap-db verify --json").stdout)["ok"]
    chunk = next(Path("pvcap-work").rglob("rgb/c.0.0"))
    chunk.unlink()
    assert str(chunk) in shell("pvcap-db verify", 1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pvcap-db build nowhere", "nowhere: no such folder"),
        ("pvcap-db build .", "holds no scans"),
        ("pvcap-db info", "no such store"),
        ("pvcap-mix build {db} --mode best", "mode"),
        ("pvcap-mix preview {db} -o view.gif", "must end in .png"),
        ("pvcap train --db {db} --preset huge", "no preset 'huge'"),
        ("pvcap train --db {db} --set mle.epoch=3", "mle.epoch: no such setting"),
        ("pvcap train --db {db} --set model.head.kind=round", "cagroup, faces, flat"),
        ("pvcap train --db {db} --set epochs", "key=value"),
        ("pvcap train --db {db} --config none.toml", "none.toml: No such file"),
        ("pvcap train --db {db} --device tpu", "no device 'tpu'"),
        ("pvcap eval none.safetensors --db {db}", "no such checkpoint"),
    ],
)
def test_a_mistake_gets_a_short_message(shell, db, line, message):
    last = shell(line.format(db=db.path), 1).stderr.splitlines()[-1]
    assert last.startswith("Error: ") and message in last


@pytest.mark.parametrize(
    ("imported", "absent"),
    [
        ("pvcap_cli.main, pvcap_cli.db, pvcap_cli.mix", "numpy"),
        ("pvcap.adapters.pointcept, pvcap.metrics.files, pvcap.synth, pvcap.viz", "torch"),
        ("pvcap.train.evaluate, pvcap.train.pseudocap.label", "tensorboard"),
    ],
)
def test_imports_stay_light(imported, absent):
    code = f"import sys, {imported}; sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
