"""A checkpoint with Pointcept's names and spconv's layouts, against the same weights on spconv."""

import argparse
import json

import pytest
import torch
from torch import nn

from pvcap import PvcapError
from pvcap.model.backbones import InputSpec
from pvcap.model.backbones.pointcept import read_spunet
from pvcap.model.backbones.sparse_unet import SparseUNet, SparseUNetConfig
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.ops.sparse import VoxelGrid, choose_backend
from pvcap.train.presets import tiny
from pvcap.train.run import train

spconv = pytest.importorskip("spconv.pytorch")

WIDTH, CONFIG = 8, tiny().model.updated({"inputs": ["colour", "normal"], "voxel": 0.1})


def unit(kind, inputs, size, key=None, **options):
    conv = kind(inputs, WIDTH, size, bias=False, indice_key=key, **options)
    return spconv.SparseSequential(conv, nn.BatchNorm1d(WIDTH, 1e-3, None))


def relu(x):
    return x.replace_feature(x.features.relu())


class Block(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.conv1, self.bn1 = unit(spconv.SubMConv3d, inputs, 3).children()
        self.conv2, self.bn2 = unit(spconv.SubMConv3d, WIDTH, 3).children()
        self.proj = unit(spconv.SubMConv3d, inputs, 1) if inputs != WIDTH else nn.Identity()

    def forward(self, x):
        y = self.conv1(x)
        y = self.conv2(y.replace_feature(self.bn1(y.features).relu()))
        return y.replace_feature((self.bn2(y.features) + self.proj(x).features).relu())


class SpUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_input = unit(spconv.SubMConv3d, 6, 5)
        self.down, self.up, self.enc, self.dec = (nn.ModuleList() for _ in range(4))
        for key in "abcd":
            self.down.append(unit(spconv.SparseConv3d, WIDTH, 2, key, stride=2))
            self.up.append(unit(spconv.SparseInverseConv3d, WIDTH, 2, key))
            self.enc.append(nn.ModuleDict({"block0": Block(WIDTH)}))
            self.dec.append(nn.ModuleDict({"block0": Block(2 * WIDTH)}))

    def forward(self, grid, features):
        indices = torch.column_stack([grid.scene, grid.cells]).int()
        x = relu(self.conv_input(spconv.SparseConvTensor(features, indices, [256] * 3, 4)))
        skips = []
        for down, blocks in zip(self.down, self.enc, strict=True):
            skips.append(x.features)
            x = blocks.block0(relu(down(x)))
        for level in (3, 2, 1):
            x = relu(self.up[level](x))
            x = self.dec[level].block0(x.replace_feature(torch.cat([x.features, skips[level]], 1)))
        return x


def batch(db, colours="signed"):
    clouds = [prepare_scene(db[row], CONFIG.updated({"colours": colours})) for row in range(4)]
    return voxelise(clouds, choose_backend("numba", torch.device("cpu")))[:2]


@pytest.fixture
def saved(db, tmp_path, one_thread):
    """Its norms have seen colours of the given range."""

    @torch.no_grad()
    def save(colours="signed"):
        torch.manual_seed(0)
        (net := SpUNet())(*batch(db, colours))
        weights = {f"module.backbone.{name}": value for name, value in net.state_dict().items()}
        torch.save({"state_dict": weights, "other": argparse.Namespace(a=1)}, tmp_path / "a.pth")
        return net.eval(), tmp_path / "a.pth"

    return save


@torch.no_grad()
def test_outputs_equal_those_on_spconv(saved, db):
    (theirs, path), (grid, x) = saved(), batch(db)
    config, weights = read_spunet(path, ["height", *CONFIG.channels], SparseUNetConfig())
    (ours := SparseUNet(config, InputSpec(["height"] * 7, 0.02)).eval()).load_state_dict(weights)
    wanted = theirs(grid, x)
    _, rows = VoxelGrid.from_cells(
        wanted.indices[:, 0].long(), wanted.indices[:, 1:].long(), grid.backend
    )
    got = ours(torch.cat([torch.rand(len(x), 1), x], 1), grid)
    torch.testing.assert_close(got[rows], wanted.features, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("colours", ["signed", "unit"])
def test_training_takes_its_widths_and_its_range_of_colours(saved, db, tmp_path, colours):
    changes = {"pretrained": str(saved(colours)[1]), "model": {"voxel": 0.1}}
    run = train(db, tiny().updated(changes), tmp_path / "run", stages="mle", max_steps=1)
    assert (run.model.config.colours, run.model.backbone.width) == (colours, WIDTH)


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.pth").write_text(json.dumps({}))
    torch.save({"weight": torch.ones(2)}, tmp_path / "other.pth")
    for name in ("text.pth", "other.pth", "none.pth"):
        with pytest.raises(PvcapError, match=name):
            read_spunet(tmp_path / name, CONFIG.channels, SparseUNetConfig())
