import json

import pytest
import torch
import transformers

from pvcap.synth import write_dataset

TOWER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="session")
def make_image_model(tmp_path_factory):
    """Save a tiny model of a real architecture, with random weights, and return its folder."""

    def make(model_type="dinov2", seed=0):
        settings = TOWER | {"image_size": 56, "patch_size": 14, "intermediate_size": 32}
        if model_type in ("clip", "siglip"):
            settings = {"vision_config": settings, "text_config": TOWER | {"intermediate_size": 8}}
        config = transformers.AutoConfig.for_model(model_type, **settings)
        folder = tmp_path_factory.mktemp("models") / model_type
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            transformers.AutoModel.from_config(config).save_pretrained(folder)
        statistics = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.25, 0.5]}
        (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
        return folder

    return make


@pytest.fixture(scope="session")
def image_model(make_image_model):
    return make_image_model()


@pytest.fixture(scope="session")
def photographed_rooms(tmp_path_factory):
    """Three coarse rooms, each with three frames. Tests must not change them."""
    folder = tmp_path_factory.mktemp("photographed")
    write_dataset(folder, 3, seed=39, spacing=0.07, frames=3)
    return folder
