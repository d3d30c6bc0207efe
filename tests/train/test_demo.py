import json

import pytest

from pvcap import PvcapError
from pvcap.db import open_store
from pvcap.train.demo import run_demo


def test_the_demo_leaves_its_stores_and_run_and_can_be_repeated(tmp_path):
    for _ in range(2):
        run_demo(tmp_path, scenes=5, frames=2, max_steps=1, device="cpu")
    run = tmp_path / "runs" / "demo"
    assert open_store(tmp_path / "frames.zarr").manifest.teacher is not None
    weights = {path.stem for path in run.glob("*.safetensors")}
    assert weights == {"mle", "pseudocap", "scst", "model", "best", "last"}
    scores = json.loads((run / "metrics.json").read_text())
    assert {"cider@0.5", "map@0.25", "baseline_cider@0.5", "class_and_colour@0.25"} <= set(scores)
    assert "scene0004_00" in (run / "report.html").read_text()


def test_the_demo_never_replaces_a_users_database(rooms, build, tmp_path):
    mine = build(rooms)
    with pytest.raises(PvcapError, match="not from an earlier demo"):
        run_demo(tmp_path)
    assert open_store(mine.path).fingerprint == mine.fingerprint
