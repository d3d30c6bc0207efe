"""A backbone of your own. Run this file to train it, save it and load it again.

From the command line, with this folder on PYTHONPATH:

    pvcap train --preset tiny --set model.backbone.kind=my_backbone:PlainNet -o run
    pvcap eval run --allow-import my_backbone
"""

from torch import Tensor, nn

from pvcap.model.backbones import BackboneConfig, InputSpec, VoxelBackbone
from pvcap.model.ops.sparse import BatchNorm, StridedConv, SubmanifoldConv, VoxelGrid


class PlainNetConfig(BackboneConfig):
    width: int = 32
    """The width of every layer."""
    depth: int = 3
    """The residual convolutions at half resolution."""


class PlainNet(VoxelBackbone):
    """One halving, and then a stack of sparse convolutions."""

    config_class = PlainNetConfig

    def __init__(self, config: PlainNetConfig, inputs: InputSpec) -> None:
        super().__init__(config, inputs)
        self.width = width = config.width
        self.down = StridedConv(len(inputs.channels), width, 2)
        self.convs = nn.ModuleList(SubmanifoldConv(width, width, 3) for _ in range(config.depth))
        self.norms = nn.ModuleList(BatchNorm(width) for _ in range(config.depth))

    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        halving = grid.pooling(2)
        features = self.down(features, halving)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            features = features + norm(conv(features, halving.coarse)).relu()
        return features


if __name__ == "__main__":
    import pvcap
    from pvcap.db import open_store
    from pvcap.synth import write_database
    from pvcap.train.presets import preset
    from pvcap.train.run import train

    write_database("rooms.zarr", 10, spacing=0.06)
    db = open_store("rooms.zarr")
    backbone = {"kind": "my_backbone:PlainNet", "depth": 2}
    run = train(db, preset("tiny").updated({"model": {"backbone": backbone}}), "run", max_steps=5)
    print(pvcap.load(run.folder.model).backbone)
