"""3DJCG: VoteNet's proposals, enhanced once for both the caption head and the grounding head.

Seeds are the points that the backbone keeps. Shapes: B scenes, S seeds and M proposals in each, and
K true objects. A proposal's slot is its place among the M of its scene.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pvcap.labels import LabelSet
from pvcap.model.config import ModelConfig
from pvcap.model.heads.detection.losses import MATCH_IOU
from pvcap.model.heads.enhancement import FeatureEnhancement, floor_centres
from pvcap.model.inputs import prepare_scene
from pvcap.model.network import Network
from pvcap.model.ops.boxes import paired_iou
from pvcap.model.ops.points import gather_points, gather_rows
from pvcap.model.ops.sparse import choose_backend
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.ops.upload import upload
from pvcap.model.padding import pad_detections
from pvcap.model.records import (
    CaptionPrompt,
    Detections,
    DetectionTargets,
    NetworkOutput,
    PaddedProposals,
    SceneTensors,
    Seeds,
    Tokens,
)
from pvcap.scene import Scene
from pvcap.text import Vocabulary

_DISTANCE_PENALTY = 1e3  # metres, added to a proposal's distance to put it behind all others
_DUPLICATE_IOU = 0.5  # a proposal that overlaps the captioned one this much is its duplicate


class JCG(Network[Seeds]):
    """The network of 3DJCG (Cai et al., 2022), for joint captioning and grounding.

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
        self.enhancement = FeatureEnhancement(config.head.width, config.channels, config.joint)
        self._add_language_heads(feature_width=config.joint.width, context_width=config.joint.width)

    @torch.no_grad()
    @in_tf32
    def encode(self, scene: Scene) -> Seeds:
        """The backbone's seeds for one `scene`: their (S, 3) places `xyz`, and their `features`."""
        seeds, _, _ = self._run_backbone([prepare_scene(scene, self.config).to(self.device)])
        return Seeds(seeds.xyz[0], seeds.features[0], seeds.point_indices[0], seeds.backend)

    def _run_backbone(self, scenes: Sequence[SceneTensors]) -> tuple[Seeds, Tensor, Tensor]:
        """The seeds, their (B, S, channels) inputs, and the (B, 3) middles of the floors."""
        samples = upload(torch.stack([self._sample_points(scene) for scene in scenes]), self.device)
        pairs = list(zip(scenes, samples, strict=True))
        xyz = torch.stack([scene.xyz[rows] for scene, rows in pairs])
        inputs = torch.stack([scene.features[rows] for scene, rows in pairs])
        seeds = self.backbone(xyz, inputs, choose_backend(self.backend, self.device))
        seed_inputs = gather_points(inputs, seeds.point_indices)
        seeds = seeds._replace(point_indices=samples.gather(1, seeds.point_indices))
        return seeds, seed_inputs, floor_centres(xyz)

    def _sample_points(self, scene: SceneTensors) -> Tensor:
        """The rows that the backbone gets. Outside training they are always the same."""
        generator = None if self.training else torch.Generator().manual_seed(0)
        order = torch.randperm(len(scene.xyz), generator=generator)
        return order[torch.arange(self.backbone.config.points) % len(order)]

    def forward(self, scenes: Sequence[SceneTensors]) -> NetworkOutput[Seeds]:
        """Run the backbone, the detection head and the feature enhancement on `scenes`."""
        seeds, seed_inputs, room_centres = self._run_backbone(scenes)
        proposals = self.head(seeds)
        by_scene = len(scenes), -1  # the shape (B, M)
        is_foreground = proposals.quality_logits.view(by_scene) > 0
        padded = PaddedProposals(
            features=proposals.features.unflatten(0, by_scene),
            boxes=proposals.boxes.detach().unflatten(0, by_scene),
            class_scores=proposals.class_scores().detach().unflatten(0, by_scene),
            is_present=torch.ones_like(is_foreground),
            is_foreground=is_foreground,
        )
        mean_inputs = _mean_inside(padded.boxes, seeds.xyz, seed_inputs)
        enhanced = self.enhancement(padded, mean_inputs, room_centres)
        return NetworkOutput(seeds, proposals, len(scenes), enhanced)

    def detection_targets(
        self, scenes: Sequence[SceneTensors], output: NetworkOutput[Seeds]
    ) -> DetectionTargets:
        """The true objects of `scenes`, and which one each seed of `output` lies on."""
        return DetectionTargets.for_seeds(scenes, output.backbone_output)

    def match_proposals(
        self, output: NetworkOutput[Seeds], targets: DetectionTargets, assignment: Tensor
    ) -> Tensor:
        """(K,) for each of `targets`, the proposal of `output` that overlaps it most, or -1.

        As in the paper, the detector's `assignment` plays no part.
        """
        boxes = self.grounding_candidates(output).boxes
        best_iou, best_slot = paired_iou(targets.boxes[:, None], boxes[targets.scene]).max(1)
        return (targets.scene * boxes.shape[1] + best_slot).where(best_iou > MATCH_IOU, -1)

    def caption_prompt(self, output: NetworkOutput[Seeds], rows: Tensor) -> CaptionPrompt:
        """The enhanced features of these `rows` of `output`, and of their nearest proposals.

        A proposal is its own nearest. Background and its own duplicates come last.
        """
        enhanced = self.grounding_candidates(output)
        num_slots = enhanced.boxes.shape[1]
        scene = output.proposals.scene[rows]
        boxes = output.proposals.boxes[rows, None].detach()
        other_boxes = enhanced.boxes[scene]
        distances = (other_boxes[..., :3] - boxes[..., :3]).norm(dim=2)
        is_duplicate = paired_iou(boxes, other_boxes) >= _DUPLICATE_IOU
        distances += _DISTANCE_PENALTY * (~enhanced.is_foreground[scene] | is_duplicate)
        distances.scatter_(1, rows[:, None] % num_slots, -1)  # puts each one's own slot first
        nearest = distances.topk(min(self.config.caption.context, num_slots), largest=False).indices
        context = gather_rows(enhanced.features.flatten(0, 1), nearest + num_slots * scene[:, None])
        return CaptionPrompt(context[:, 0], context)

    def grounding_candidates(
        self, output: NetworkOutput[Seeds], detections: Sequence[Detections] | None = None
    ) -> PaddedProposals:
        """The `detections`, or else all the proposals of `output`, with enhanced features."""
        assert output.enhanced is not None
        if detections is None:
            return output.enhanced
        return pad_detections(detections, output.enhanced.features.flatten(0, 1))[0]


def _mean_inside(boxes: Tensor, xyz: Tensor, values: Tensor) -> Tensor:
    """(B, M, C) for each box, the mean of the points' `values` in it, or else the nearest one's."""
    offsets = (xyz[:, None] - boxes[:, :, None, :3]).abs()
    distance_outside = (offsets - boxes[:, :, None, 3:] / 2).amax(3)
    is_inside = distance_outside <= distance_outside.amin(2, keepdim=True).clamp(min=0)
    weights = is_inside.to(values.dtype)
    return weights @ values / weights.sum(2, keepdim=True)
