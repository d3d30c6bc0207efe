"""Damaged checkpoints, idle settings, and changes that the fused kernels must honour."""

import copy
import json

import pytest
import safetensors.torch
import torch
from torch import nn

import pvcap
from pvcap import PvcapError
from pvcap.train.presets import preset


def test_zeros_in_a_checkpoint_are_noticed(learned, tmp_path):
    data = bytearray(learned("tiny").folder.model.read_bytes())
    data[-50_000 : -50_000 + 4096] = bytes(4096)
    (tmp_path / "a.safetensors").write_bytes(data)
    with pytest.raises(PvcapError, match=r"a\.safetensors: is damaged"):
        pvcap.load(tmp_path / "a.safetensors")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("setting", ["blocks", "widths"])
def test_huge_sizes_in_a_checkpoint_claim_no_memory(learned, tmp_path, version, setting):
    path = learned("tiny").folder.model
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["pvcap"]) | {"format_version": version}
    header["model"]["backbone"][setting][3] = 10**6
    if version == 2:
        del header["checksum"]
    safetensors.torch.save_file(
        safetensors.torch.load_file(path), tmp_path / "a", {"pvcap": json.dumps(header)}
    )
    with pytest.raises(PvcapError, match=r"is damaged|do not fit its weights"):
        pvcap.load(tmp_path / "a")


def test_a_setting_with_no_effect_is_refused_and_order_loses_none():
    with pytest.raises(PvcapError, match=r"caption\.layers: no such setting"):
        preset("tiny-3djcg").overridden(None, ["model.caption.layers=6"])
    with pytest.raises(PvcapError, match="multiview_channels would have no effect"):
        preset("tiny").overridden(None, ["model.multiview_channels=6"])
    given = ["model.backbone.drop_path=0.1", "model.backbone.kind=swin3d"]
    assert preset("tiny-ptv2").overridden(None, given).model.backbone.drop_path == 0.1


def test_hooks_and_swapped_layers_are_honoured(learned, one_room, monkeypatch):
    monkeypatch.setattr("pvcap.model.heads.captioning.transformer._MIN_COMPILED_WEIGHTS", 0)
    model, scene, calls = copy.deepcopy(learned("tiny").model), one_room[0], []
    before = model.caption(scene)
    for part in (model.backbone.stem, model.backbone.encoder[0].norm, model.captioner.layers[0]):
        handle = part.register_forward_hook(lambda module, *_: calls.append(module))
        assert model.caption(scene).captions == before.captions and part in calls
        handle.remove()
    model.captioner.layers[0].feed_forward[2] = nn.Softmin(-1)
    assert model.caption(scene).captions != before.captions


def test_an_s3dis_backbone_is_refused(tmp_path):
    from pvcap.model.backbones.pointcept import read_spunet
    from pvcap.model.backbones.sparse_unet import SparseUNetConfig

    torch.save(
        {"state_dict": {"module.backbone.final.weight": torch.zeros(13, 1, 1, 1, 96)}},
        tmp_path / "a.pth",
    )
    with pytest.raises(PvcapError, match="coordinates and colour"):
        read_spunet(tmp_path / "a.pth", ["colour"] * 3, SparseUNetConfig())
