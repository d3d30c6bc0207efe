"""A head of each sort, written as another package would write it: only what is required."""

import torch
from torch import nn
from torch.nn.functional import l1_loss

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.heads.detection import DetectionHead
from pvcap.model.heads.detection.losses import focal_loss
from pvcap.model.heads.grounding import GroundingHead, GroundingLogits
from pvcap.model.heads.word_ids import padded_word_ids
from pvcap.model.records import Proposals


class LinearDetector(DetectionHead):
    def __init__(self, config, spec):
        super().__init__(config, spec)
        self.hidden = nn.Linear(spec.in_width, config.width)
        self.out = nn.Linear(config.width, spec.num_classes + 6)

    def forward(self, voxels):
        features = self.hidden(voxels.features)
        classes, offsets, log_sizes = self.out(features).split([self.spec.num_classes, 3, 3], 1)
        boxes = torch.cat([voxels.xyz + offsets, log_sizes.exp()], 1)
        quality = torch.zeros_like(boxes[:, 0])
        return Proposals(voxels.grid.scene, voxels.xyz, features, boxes, classes, quality)

    def losses(self, output, targets, assignment):
        proposals = output.proposals
        one_hot = targets.one_hot(assignment, self.spec.num_classes)
        errors = l1_loss(proposals.boxes, targets.boxes_of(assignment), reduction="none")
        return {
            "class": focal_loss(proposals.class_logits, one_hot).mean(),
            "box": (errors.sum(1) * (assignment >= 0)).mean(),
        }


class GRUCaptioner(CaptionHead):
    def __init__(self, config, spec):
        super().__init__(config, spec)
        self.embedding = nn.Embedding(spec.vocabulary_size, spec.feature_width)
        self.context = nn.Linear(spec.context_width, spec.feature_width)
        self.gru = nn.GRU(spec.feature_width, 16, batch_first=True)
        self.out = nn.Linear(16, spec.vocabulary_size)

    def forward(self, features, context, word_ids):
        features = features + self.context(context.mean(1))
        inputs = torch.cat([features[:, None], self.embedding(word_ids[:, :-1])], 1)
        return self.out(self.gru(inputs)[0])


class BagOfWordsGrounder(GroundingHead):
    def __init__(self, config, spec):
        super().__init__(config, spec)
        self.bag = nn.EmbeddingBag(len(spec.vocabulary), spec.joint.width, padding_idx=0)
        self.subject = nn.Linear(spec.joint.width, spec.num_classes)

    def forward(self, proposals, sentences, scene):
        word_ids = padded_word_ids(sentences, self.vocabulary, self.config.max_tokens, scene.device)
        text = self.bag(word_ids)
        logits = (proposals.features[scene] * text[:, None]).sum(2)
        return GroundingLogits(logits, self.subject(text))
