"""Our grounding head, which compares the proposals with each other after reading the sentence.

3DJCG's head scores each proposal alone, from a feature that was made before the sentence was known.
For "the chair closest to the door", that feature would have to hold the distance to every kind of
object. Here the sentence picks an anchor and a relation, and each pair of boxes is scored by them.

The subject is the object that a sentence means, and an anchor one that it is placed by: the door.

Shapes: B scenes, M slots for proposals, S sentences, T tokens, R relations, C classes.
"""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import one_hot

from pvcap.model.heads.grounding.interface import (
    GroundingHead,
    GroundingHeadConfig,
    GroundingLogits,
    GroundingSpec,
)
from pvcap.model.heads.grounding.words import make_word_encoder
from pvcap.model.ops.pair_geometry import PAIR_GEOMETRY_WIDTH, middle_of_boxes, pair_geometry
from pvcap.model.records import PaddedProposals, Tokens

_PAIR_WIDTH = 19  # learned features of a pair, beside the given ones
_NOUN_PRIOR_WEIGHT = 3  # how strongly an anchor's attention is drawn to words that name a class
_MIN_CLASS_MATCH = 1e-4  # added before the log, to keep it finite
_MASKED_LOGIT = -1e4  # Minus infinity would give NaN where every slot has it.


class RelationalConfig(GroundingHeadConfig):
    """The relational head's settings."""

    kind: str = "relational"
    paste: float = Field(default=0, ge=0, le=1)
    """The chance that each scene gains other scenes' objects. They would spoil its relations."""
    state: PositiveInt = 128
    """The width of the GRU that reads the sentence."""
    relations: PositiveInt = 3
    """How many relations it can take from one sentence, each with an anchor of its own."""


class RelationalHead(GroundingHead):
    """Scores a proposal as the sentence's subject, plus each relation to its likely anchors.

    Attention over the words finds the phrases: the subject, and an anchor for each relation. The
    subject and the anchors are matched to proposals by the same layers, so anchors need no labels.

    Args:
        config: Its sizes.
        spec: The vocabulary, the number of classes and the shared sizes.
    """

    config_class = RelationalConfig
    per_word_weights = ("embedding.weight",)

    def __init__(self, config: RelationalConfig, spec: GroundingSpec) -> None:
        super().__init__(config, spec)
        state = config.state
        self.embedding = make_word_encoder(config, spec)
        self.local_words = nn.Conv1d(self.embedding.width, state, 3, padding=1)
        self.reader = nn.GRU(state, state, batch_first=True)
        self.phrase_attention = nn.Linear(2 * state, 1 + config.relations)
        self.phrase_class = nn.Linear(state, spec.num_classes)
        self.phrase_feature = nn.Linear(2 * state, spec.joint.width)
        self.subject_feature = nn.Linear(state, spec.joint.width)
        self.relation_weights = nn.Sequential(
            nn.Linear(2 * state, state),
            nn.GELU(),
            nn.Linear(state, PAIR_GEOMETRY_WIDTH + _PAIR_WIDTH),
        )
        self.pair_features = nn.Sequential(nn.Linear(PAIR_GEOMETRY_WIDTH, _PAIR_WIDTH), nn.GELU())
        self.dropout = nn.Dropout(spec.joint.dropout)

    def forward(
        self, proposals: PaddedProposals, sentences: Sequence[Tokens], scene: Tensor
    ) -> GroundingLogits:
        """For each of `sentences`, score the `proposals` of the `scene` that it is about."""
        vectors, is_word = self.embedding.encode(sentences, scene.device)
        vectors = self.dropout(vectors) * is_word[..., None]
        words = self.local_words(vectors.mT).mT.relu()  # each with its neighbours: "trash can"
        states, _ = self.reader(words)
        tokens = torch.cat([words, states], 2)
        phrases = self._phrase_weights(tokens, is_word).mT @ tokens  # (S, 1 + R, 2 * state)
        whole_sentence = states[torch.arange(len(states)), is_word.sum(1) - 1]

        # How well each proposal fits each phrase: by the detector's classes, and by its feature.
        class_logits = self.phrase_class(phrases[..., : self.config.state]).float()
        class_match = class_logits.softmax(2) @ proposals.class_scores[scene].mT
        queries = self.phrase_feature(phrases)
        subject_query = queries[:, :1] + self.subject_feature(whole_sentence)[:, None]
        queries = torch.cat([subject_query, queries[:, 1:]], 1)
        features = proposals.features.index_select(0, scene)
        feature_match = queries @ features.mT * features.shape[2] ** -0.5
        fits = (class_match + _MIN_CLASS_MATCH).log() + feature_match.float()

        is_padding = ~proposals.is_present[scene, None]
        anchor_log_probs = fits[:, 1:].masked_fill(is_padding, _MASKED_LOGIT).log_softmax(2)
        pair_logits = self._pair_logits(proposals, self.relation_weights(phrases[:, 1:]), scene)
        relation_logits = (pair_logits + anchor_log_probs[:, :, None]).logsumexp(3)
        return GroundingLogits(fits[:, 0] + relation_logits.sum(1), class_logits[:, 0])

    def _phrase_weights(self, tokens: Tensor, is_word: Tensor) -> Tensor:
        """(S, T, 1 + R) attention over the words, for the subject and then for each anchor.

        An anchor has no label, and no gradient until its relation is learned too. So its attention
        starts on the words that clearly name a class and that the subject has not taken.
        """
        logits = self.phrase_attention(tokens).masked_fill(~is_word[..., None], _MASKED_LOGIT)
        subject = logits[..., :1].softmax(1)
        with torch.no_grad():
            word_classes = self.phrase_class(tokens[..., : self.config.state]).log_softmax(2)
            names_a_class = word_classes.amax(2, keepdim=True)
            prior = _NOUN_PRIOR_WEIGHT * (names_a_class + (1.01 - subject).log())
        return torch.cat([subject, (logits[..., 1:] + prior).softmax(1)], 2)

    def _pair_logits(self, proposals: PaddedProposals, relations: Tensor, scene: Tensor) -> Tensor:
        """(S, R, M, M) how well each relation holds from each proposal to each anchor."""
        boxes = proposals.boxes
        num_scenes, num_slots, _ = boxes.shape
        # Left and right are judged from the middle of the room.
        viewer = middle_of_boxes(boxes, proposals.class_scores.sum(2))
        geometry = pair_geometry(boxes[:, :, None], boxes[:, None], viewer[:, None, None])
        pairs = torch.cat([geometry, self.pair_features(geometry)], 3).flatten(1, 2)

        # The sentences are laid out by scene, so that no scene's pairs need be copied for each.
        sentence_in_scene = one_hot(scene, num_scenes).cumsum(0).gather(1, scene[:, None])[:, 0] - 1
        by_scene = relations.new_zeros(
            num_scenes, int(sentence_in_scene.max()) + 1, *relations.shape[1:]
        )
        by_scene = by_scene.index_put((scene, sentence_in_scene), relations)
        logits = (by_scene.flatten(1, 2) @ pairs.mT).view(
            -1, relations.shape[1], num_slots, num_slots
        )
        return logits.index_select(0, scene * by_scene.shape[1] + sentence_in_scene).float()
