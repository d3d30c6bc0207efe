import re
import shutil
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from pvcap import PvcapError
from pvcap.adapters.dataset import SceneDataset, collate
from pvcap.augment import MixConfig, Mixer


def test_a_store_gives_one_split_in_packed_batches(tagged):
    assert len(SceneDataset(tagged.path)) == 8
    [batch] = DataLoader(SceneDataset(tagged, split="val"), 2, collate_fn=collate)
    second = tagged[9]
    points = batch["offset"][0]
    objects = batch["object_offset"][0]
    assert batch["name"] == ["scene0004_00", "scene0009_00"]
    assert (batch["xyz"][points:].numpy() == second.xyz).all() and batch["xyz"].equal(batch["home"])
    assert (batch["boxes"][objects:].numpy() == second.objects.boxes).all()
    assert batch["semantic"].dtype == batch["classes"].dtype == torch.int64


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("pasting", [False, True])
def test_each_epoch_is_new_also_in_workers_that_persist(db, pasting):
    mixer = Mixer(db, MixConfig(mode="plausible"))
    dataset = SceneDataset(db, 3, paste=mixer) if pasting else SceneDataset(mixer, 3)
    loader = DataLoader(dataset, None, num_workers=2, persistent_workers=True, timeout=120)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        for row, sample in enumerate(loader):
            index = 3 * epoch + row
            wanted = mixer.paste(db[row], index) if pasting else mixer.frame(index)
            assert (sample["xyz"].numpy() == wanted.xyz).all()
        assert row == 2


def test_validation_data_is_never_mixed(db):
    with pytest.raises(PvcapError, match="cannot be val data"):
        SceneDataset(db, split="val", paste=Mixer(db))


def test_the_manuals_recipes_run(db, tmp_path, monkeypatch):
    docs = Path(__file__).parents[2] / "docs" / "how-to"
    shutil.copytree(db.path, tmp_path / "pvcap-work" / "db.zarr")
    monkeypatch.chdir(tmp_path)
    blocks = {
        page: re.findall(r"```python\n(.*?)```", (docs / page).read_text(), re.S)
        for page in ("mix.md", "other-frameworks.md")
    }
    namespace = {}
    exec("".join([*blocks["mix.md"], *blocks["other-frameworks.md"][-2:]]), namespace)
    assert len(namespace["new"]["boxes"]) > len(db[0].objects) < len(namespace["scene"].objects)
    assert len(namespace["batch"]["offset"]) == 8
