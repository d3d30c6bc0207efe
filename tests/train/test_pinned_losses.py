"""The seeded losses of each tiny preset, which a refactor must leave as they are.

After a change that is meant to alter them, run this file with PVCAP_PIN=1, and say why.
"""

import json
import os
from pathlib import Path

import pytest

from pvcap.model import Checkpoint
from pvcap.train.presets import preset
from pvcap.train.run import train

PINNED = Path(__file__).with_name("pinned_losses.json")
CASES = {
    "tiny": ("tiny", {"proposals": 1024}),
    "tiny-ptv2": ("tiny-ptv2", {}),
    "tiny-swin3d": ("tiny-swin3d", {}),
    "tiny-3djcg": ("tiny-3djcg", {}),
    "tiny, faces head": ("tiny", {"kind": "faces", "proposals": 1024}),
    "tiny, cagroup head": ("tiny", {"kind": "cagroup", "width": 16, "group_kernel": 3}),
}
# Those run with the papers' language heads, and these with the presets' own.
WITH_OUR_HEADS = {
    "tiny, our heads": ("tiny", {"proposals": 256}),  # fewer, since these heads score every pair
    "tiny-3djcg, our heads": ("tiny-3djcg", {}),
}
PAPERS_HEADS = {"caption": {"neighbours": 0}, "grounding": {"kind": "attention", "paste": 0.1}}
# A low rate keeps another processor's rounding from growing over the steps.
SLOWLY = {"learning_rate": 1e-4}
CHANGES = {
    # Validation is no part of the losses, and checking hundreds of random boxes' captions is slow.
    "model": {"voxel": 0.15, "caption": {"max_tokens": 12}, "score_checked": False},
    "batch_size": 2,
    "teacher": {"min_confidence": 0, "check": False, "mend": False},
    "mle": SLOWLY,
    "pseudocap": SLOWLY,
}


@pytest.mark.parametrize("case", CASES | WITH_OUR_HEADS)
def test_the_seeded_losses_are_those_pinned(case, db, tmp_path, one_thread):
    name, head = (CASES | WITH_OUR_HEADS)[case]
    config = preset(name).updated(CHANGES).updated({"model": {"head": head}})
    if case in CASES:
        config = config.updated({"model": PAPERS_HEADS})
    start = train(db, config, tmp_path / "start", stages="mle", max_steps=1, device="cpu").model
    start.head.out.bias.data[:19] = 0.5  # so that it detects something for the grounding head
    options = {"stages": "mle,pseudocap,scst", "max_steps": 2, "device": "cpu"}
    run = train(db, config, tmp_path / "run", init=Checkpoint(start, None, {}), **options)
    losses = {
        f"{stage}, step {number}: {term}": value
        for stage in ("mle", "pseudocap", "scst")
        for number, step in enumerate(json.loads(run.folder.record(stage).read_text())["losses"])
        for term, value in step.items()
    }
    pinned = json.loads(PINNED.read_text())
    if os.environ.get("PVCAP_PIN"):
        PINNED.write_text(json.dumps(pinned | {case: losses}, indent=1) + "\n")
        pytest.skip("pinned afresh")
    assert losses == pytest.approx(pinned[case], rel=2e-3, abs=2e-4)
