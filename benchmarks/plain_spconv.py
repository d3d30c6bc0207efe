"""SparseUNet as one would write it on spconv's own layers, with the weights of one of ours."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from pvcap.model.backbones.sparse_unet import SparseUNet


class PlainUNet(nn.Module):
    def __init__(self, net: SparseUNet, spconv: ModuleType) -> None:
        super().__init__()
        self.net, self.spconv, self.layers = net, spconv, nn.ModuleDict()
        self._copy(net.stem, spconv.SubMConv3d, "stem")
        for index, stage in enumerate([*net.encoder, *net.decoder]):
            if index < 4:
                self._copy(stage.resample, spconv.SparseConv3d, f"down{index}", stride=2)
            else:
                self._copy(stage.resample, spconv.SparseInverseConv3d, f"down{7 - index}")
            for block in stage.blocks:
                for conv in (block.conv1, block.conv2):
                    self._copy(conv, spconv.SubMConv3d, f"level{min(index + 1, 7 - index)}")

    def _copy(self, ours: Any, kind: Any, key: str, **options: int) -> None:
        _, inputs, outputs = ours.weight.shape
        layer = kind(inputs, outputs, ours.kernel_size, bias=False, indice_key=key, **options)
        layer.weight.data = (
            ours.weight.data.permute(2, 0, 1).reshape(layer.weight.shape).contiguous()
        )
        self.layers[str(id(ours))] = layer

    def _unit(
        self, conv: nn.Module, norm: nn.Module, x: Any, shortcut: Tensor | None = None
    ) -> Any:
        x = self.layers[str(id(conv))](x)
        normed = norm(x.features)
        return x.replace_feature((normed if shortcut is None else normed.add_(shortcut)).relu_())

    def forward(self, features: Tensor, indices: Tensor) -> Any:
        shape = (indices[:, 1:].amax(0) + 96).tolist()
        x = self.spconv.SparseConvTensor(features, indices, shape, 1)
        x, skips = self._unit(self.net.stem, self.net.stem_norm, x), []
        for index, stage in enumerate([*self.net.encoder, *self.net.decoder]):
            if index < 4:
                skips.append(x.features)
            x = self._unit(stage.resample, stage.norm, x)
            if index >= 4:
                x = x.replace_feature(torch.cat([x.features, skips.pop()], 1))
            for block in stage.blocks:
                inner = self._unit(block.conv1, block.norm1, x)
                x = self._unit(block.conv2, block.norm2, inner, block.shortcut(x.features))
        return x
