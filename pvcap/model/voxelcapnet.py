"""VoxelCapNet, which is PVCap's network: a voxel backbone, a detection head and a caption head."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from pvcap.labels import LabelSet
from pvcap.model.config import ModelConfig
from pvcap.model.devices import autocast_type
from pvcap.model.heads.captioning.neighbours import NeighbourContext
from pvcap.model.heads.enhancement import FeatureEnhancement, floor_centres
from pvcap.model.heads.layers import COLOUR_GAIN
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.nearest_voxels import nearest_voxels
from pvcap.model.network import Network
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.points import gather_rows
from pvcap.model.ops.sparse import choose_backend
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.padding import pad_detections, pad_survivors
from pvcap.model.records import (
    CaptionPrompt,
    Detections,
    DetectionTargets,
    NetworkOutput,
    PaddedProposals,
    SceneTensors,
    Tokens,
    Voxels,
)
from pvcap.model.views import mirror_scene, pool_views
from pvcap.scene import Scene
from pvcap.text import Vocabulary


class VoxelCapNet(Network[Voxels]):
    """PVCap's network. With a grounding head, it also has 3DJCG's feature enhancement.

    Args:
        config: The parts and their sizes.
        label_set: The classes that it detects.
        vocabulary: The words of its captions. With none, it only detects.
        extra_words: Further words that only the grounding head knows.
    """

    def __init__(
        self,
        config: ModelConfig,
        label_set: LabelSet,
        vocabulary: Vocabulary,
        extra_words: Tokens = (),
    ) -> None:
        super().__init__(config, label_set, vocabulary, extra_words)
        num_colours = 3 if config.caption.colour_shortcut else 0
        first_colour = config.channels.index("colour") if num_colours else 0
        self._colour_columns = slice(first_colour, first_colour + num_colours)
        feature_width = config.head.width + num_colours
        context_width = self.backbone.width + num_colours
        self._add_language_heads(feature_width, context_width)
        if self.grounder is not None:
            self.enhancement = FeatureEnhancement(config.head.width, config.channels, config.joint)
        self.neighbours = None
        if self.captioner is not None and config.caption.neighbours:
            self.neighbours = NeighbourContext(
                config.caption.neighbours, len(label_set.classes), feature_width, context_width
            )

    @torch.no_grad()
    @in_tf32
    def encode(self, scene: Scene) -> Voxels:
        """The backbone's voxels for one `scene`: their centres `xyz`, and their `features`."""
        return self._run_backbone([prepare_scene(scene, self.config).to(self.device)])

    def _run_backbone(self, scenes: Sequence[SceneTensors]) -> Voxels:
        backend = choose_backend(self.backend, self.device)
        grid, inputs, input_voxel_of_point = voxelise(scenes, backend)
        is_learning = any(weight.requires_grad for weight in self.backbone.parameters())
        dtype = autocast_type(self.precision, self.device)
        with (
            torch.set_grad_enabled(is_learning and torch.is_grad_enabled()),  # for fused kernels
            torch.autocast(self.device.type, dtype) if dtype else nullcontext(),
        ):
            features = self.backbone(inputs, grid).to(inputs.dtype)
        halving = grid.pooling(2)
        coarse = halving.coarse
        origins = torch.stack([scene.origin for scene in scenes])
        return Voxels(
            xyz=origins[coarse.scene] + (coarse.cells + 0.5) * (2 * self.config.voxel),
            features=features,
            grid=coarse,
            origins=origins,
            voxel_of_point=halving.parent[input_voxel_of_point],
            scene_points=[scene.xyz for scene in scenes],
            fine_inputs=inputs,
            voxel_of_fine=halving.parent,
        )

    def forward(self, scenes: Sequence[SceneTensors]) -> NetworkOutput[Voxels]:
        """Run the backbone and the detection head on a batch of `scenes`."""
        voxels = self._run_backbone(scenes)
        return NetworkOutput(voxels, self.head(voxels), len(scenes))

    def propose(self, scenes: Sequence[SceneTensors]) -> NetworkOutput[Voxels]:
        """As `forward` on `scenes`, followed by the proposals of the head's mirrored views."""
        output = self(scenes)
        if self.head.num_views == 1:
            return output
        views = [output.proposals]
        for view in range(1, self.head.num_views):
            mirrored = [mirror_scene(scene, view, self.config) for scene in scenes]
            views.append(self(mirrored).proposals)
        return replace(output, proposals=pool_views(views), num_views=len(views))

    def detection_targets(
        self, scenes: Sequence[SceneTensors], output: NetworkOutput[Voxels]
    ) -> DetectionTargets:
        """The true objects of `scenes`, and which one each voxel of `output` lies on."""
        return DetectionTargets.for_voxels(scenes, output.backbone_output)

    @torch.no_grad()
    def match_proposals(
        self, output: NetworkOutput[Voxels], targets: DetectionTargets, assignment: Tensor
    ) -> Tensor:
        """(K,) for each of `targets`, its best proposal in `output` by `assignment`, or -1.

        In training it is drawn from among the best, since any of those may survive NMS.
        """
        proposals = output.proposals
        positives = (assignment >= 0).nonzero()[:, 0]
        objects = assignment[positives]
        quality = proposals.class_scores()[positives, targets.classes[objects]]
        # With the 0.01, the score still ranks proposals that do not overlap their object.
        quality *= paired_iou(proposals.boxes[positives], targets.boxes[objects]) + 0.01
        if self.training:
            quality *= 1 + torch.rand_like(quality)
        best = quality.new_zeros(len(targets.boxes)).scatter_reduce_(0, objects, quality, "amax")
        winners = torch.where(quality == best[objects], positives, -1)
        return torch.full_like(targets.classes, -1).scatter_reduce_(0, objects, winners, "amax")

    def caption_prompt(self, output: NetworkOutput[Voxels], rows: Tensor) -> CaptionPrompt:
        """The features of these `rows` of `output`'s proposals, and of what is near them."""
        voxels = output.backbone_output
        proposals = output.proposals
        scene = proposals.scene[rows]
        nearest = nearest_voxels(voxels, proposals.xyz[rows], scene, self.config.caption.context)
        features = proposals.features.index_select(0, rows)
        context = gather_rows(voxels.features, nearest)
        if self.config.caption.colour_shortcut:
            colours = COLOUR_GAIN * voxels.input_features[nearest, self._colour_columns]
            features = torch.cat([features, colours[:, 0]], 1)  # of the nearest voxel
            context = torch.cat([context, colours], 2)
        prompt = CaptionPrompt(features.float(), context.float())
        if self.neighbours is None:
            return prompt
        with torch.no_grad():
            padded, _ = pad_survivors(self.head, output)
            boxes = proposals.boxes[rows]
            class_scores = proposals.class_probabilities()[rows]
        return self.neighbours(prompt, boxes, class_scores, scene, padded)

    def grounding_candidates(
        self, output: NetworkOutput[Voxels], detections: Sequence[Detections] | None = None
    ) -> PaddedProposals:
        """The `detections`, or else the best boxes of `output` after NMS, enhanced."""
        proposals = output.proposals
        if detections is None:
            # Twice the slots leave room for objects pasted from other scenes.
            slots_per_box = 2 if self.training and self.config.grounding.paste else 1
            max_slots = self.config.head.proposals
            padded, rows = pad_survivors(self.head, output, slots_per_box, max_slots)
        else:
            padded, rows = pad_detections(detections, proposals.features)
        voxels = output.backbone_output
        xyz = proposals.xyz[rows.flatten()]
        nearest = nearest_voxels(voxels, xyz, proposals.scene[rows.flatten()], count=1)
        input_features = voxels.input_features[nearest.view_as(rows)]
        return self.enhancement(padded, input_features, floor_centres(voxels.xyz_by_scene))
