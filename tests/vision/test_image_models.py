"""Loading pretrained image models, from a folder and from the hub."""

import json
import shutil
import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from pvcap import PvcapError
from pvcap.vision.choice import pin_settings
from pvcap.vision.model_files import ModelFiles
from pvcap.vision.patches import PatchEncoder
from pvcap.vision.pretrained import ARCHITECTURES, ImageModel
from pvcap.vision.recipe import FeatureSettings

PHOTO = np.random.default_rng(0).integers(256, size=(56, 84, 3), dtype=np.uint8)


@pytest.fixture
def own_model(image_model, tmp_path):
    return shutil.copytree(image_model, tmp_path / "kept" / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("model_type", ["clip", "dinov2", "dinov2_with_registers", "siglip"])
@torch.no_grad()
def test_patches_are_the_models_last_tokens_row_by_row(make_image_model, model_type):
    assert model_type in ARCHITECTURES
    folder = make_image_model(model_type)
    settings = pin_settings(FeatureSettings(model=str(folder), image_side=56))
    network = transformers.AutoModel.from_pretrained(folder)
    pixels = (PHOTO / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.25, 0.5]
    pixels = torch.tensor(pixels).float().permute(2, 0, 1)[None]
    if model_type.startswith("dinov2"):
        output = network(pixels)
    else:
        output = network.vision_model(pixels, interpolate_pos_encoding=True)
    num_special = {"siglip": 0, "dinov2_with_registers": 5}.get(model_type, 1)
    expected = output.last_hidden_state[0, num_special:].reshape(4, 6, 16)
    np.testing.assert_allclose(PatchEncoder(settings).encode(PHOTO), expected, atol=1e-4)


def test_a_models_files_cannot_choose_code_to_run(own_model):
    (own_model / "code.py").write_text(f"open({str(own_model / 'ran')!r}, 'w')")
    edit_config(
        own_model,
        auto_map={"AutoModel": "code.Model", "AutoConfig": "code.Config"},
        attn_implementation="no_such_kernel",
        _attn_implementation_internal="no_such_kernel",
        quantization_config={"quant_method": "gptq"},
        transformers_weights="other.bin",
    )
    assert type(ImageModel(own_model).network) is transformers.Dinov2Model
    edit_config(own_model, model_type="custom")
    with pytest.raises(PvcapError, match=r"of type custom\. Name one of these types: clip"):
        ImageModel(own_model)
    assert not (own_model / "ran").exists()


def test_damaged_and_pickled_weights_are_refused_by_name(own_model):
    weights = own_model / "model.safetensors"
    safetensors.torch.save_file({"layernorm.bias": torch.ones(16)}, weights)
    with pytest.raises(PvcapError, match=r"model\.safetensors: lacks"):
        ImageModel(own_model)
    weights.write_bytes(b"damaged")
    with pytest.raises(PvcapError, match="not a safetensors file"):
        ImageModel(own_model)
    weights.rename(own_model / "pytorch_model.bin")
    with pytest.raises(PvcapError, match=r"has no model\.safetensors"):
        ImageModel(own_model)


def test_a_pinned_model_may_move_but_not_change(own_model, tmp_path, monkeypatch):
    settings = pin_settings(own_model)
    moved = own_model.rename(tmp_path / "model")
    with pytest.raises(PvcapError, match="Put a copy of it there, or in the current folder"):
        PatchEncoder(settings)
    monkeypatch.chdir(tmp_path)
    assert PatchEncoder(settings).width == 16
    edit_config(moved, layer_norm_eps=0.1)
    with pytest.raises(PvcapError, match="is not the image model that the features were made"):
        PatchEncoder(settings)


def test_without_the_extra_or_a_network_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(PvcapError, match=r"(?s)dinov2-small: the hub cannot be reached.*A folder"):
        pin_settings("default")
    with pytest.raises(PvcapError, match=r"is neither a folder nor .* owner/name"):
        pin_settings("./absent")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(PvcapError, match=r'pip install ".\[images\]"'):
        pin_settings("default")


def test_a_download_is_announced_with_its_size(tmp_path, monkeypatch, caplog):
    def download(_, file, revision):
        assert file == "config.json" or "(88 MB)" in caplog.text
        return tmp_path / "commit" / file

    metadata = SimpleNamespace(size=88_249_960)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda _: metadata)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    files = ModelFiles.find("lab/eyes")
    assert (files.revision, caplog.text) == ("commit", "")
    files.path("model.safetensors")
    assert "Downloading model.safetensors of lab/eyes (88 MB)" in caplog.text
