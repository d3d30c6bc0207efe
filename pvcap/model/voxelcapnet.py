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
from pvcap.model.inference.detection import MIN_SCORE, select_detections
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.network import Network
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.points import gather_rows, nearest_in_scene
from pvcap.model.ops.sparse import choose_backend
from pvcap.model.padding import pad_detections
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
        self._colour_columns = []
        if config.caption.colour_shortcut:
            first = config.channels.index("colour")
            self._colour_columns = [first, first + 1, first + 2]
        feature_width = config.head.width + len(self._colour_columns)
        context_width = self.backbone.width + len(self._colour_columns)
        self._add_language_heads(feature_width, context_width)
        if self.grounder is not None:
            self.enhancement = FeatureEnhancement(config.head.width, config.channels, config.joint)
        self.neighbours = None
        if self.captioner is not None and config.caption.neighbours:
            self.neighbours = NeighbourContext(
                config.caption.neighbours, len(label_set.classes), feature_width, context_width
            )

    @torch.no_grad()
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
        voxel_of_point = halving.parent[input_voxel_of_point]
        points = torch.cat([scene.xyz for scene in scenes])
        return Voxels(
            xyz=origins[coarse.scene] + (coarse.cells + 0.5) * (2 * self.config.voxel),
            features=features,
            grid=coarse,
            origins=origins,
            voxel_of_point=voxel_of_point,
            input_features=backend.mean_by(inputs, halving.parent, len(coarse)),
            centroids=backend.mean_by(points, voxel_of_point, len(coarse)),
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
        nearest = _nearest_voxels(output, rows, self.config.caption.context)
        context = gather_rows(voxels.features, nearest)
        # Without `colour_shortcut` this has no columns. The first row is the nearest voxel's.
        colours = COLOUR_GAIN * voxels.input_features[:, self._colour_columns][nearest]
        features = output.proposals.features.index_select(0, rows)
        prompt = CaptionPrompt(
            features=torch.cat([features, colours[:, 0]], 1),
            context=torch.cat([context, colours], 2),
        )
        if self.neighbours is None:
            return prompt
        proposals = output.proposals
        detections = select_detections(self.head, output, MIN_SCORE)
        padded, _ = pad_detections(detections, proposals.features.detach())
        boxes = proposals.boxes[rows].detach()
        class_scores = proposals.class_probabilities()[rows].detach()
        return self.neighbours(prompt, boxes, class_scores, proposals.scene[rows], padded)

    def grounding_candidates(
        self, output: NetworkOutput[Voxels], detections: Sequence[Detections] | None = None
    ) -> PaddedProposals:
        """The `detections`, or else the best boxes of `output` after NMS, enhanced."""
        num_slots = None
        if detections is None:
            detections = select_detections(self.head, output, MIN_SCORE)
            num_slots = max(*map(len, detections), 1)
            if self.training and self.config.grounding.paste:
                num_slots *= 2  # room for objects pasted from other scenes
            num_slots = min(num_slots, self.config.head.proposals)
        proposals, rows = pad_detections(detections, output.proposals.features, num_slots)
        voxels = output.backbone_output
        voxel_of_slot = _nearest_voxels(output, rows.flatten(), count=1).view_as(rows)
        room_centres = floor_centres([voxels.xyz[scene] for scene in voxels.scene_slices])
        return self.enhancement(proposals, voxels.input_features[voxel_of_slot], room_centres)


def _nearest_voxels(output: NetworkOutput[Voxels], rows: Tensor, count: int) -> Tensor:
    """(rows, count) the voxels nearest to where each of these proposals came from."""
    voxels = output.backbone_output
    proposals = output.proposals
    return nearest_in_scene(
        voxels.xyz, voxels.grid.scene, proposals.xyz[rows], proposals.scene[rows], count
    )
