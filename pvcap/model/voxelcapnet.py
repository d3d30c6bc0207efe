"""VoxelCapNet: points in, boxes and captions out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from pvcap.errors import PvcapError
from pvcap.geometry import consensus, nms
from pvcap.labels import LabelSet
from pvcap.model.backbones import make_backbone
from pvcap.model.config import ModelConfig
from pvcap.model.heads import CAGroupHead, CaptionHead, FlatHead, Proposals, Truth, Voxels
from pvcap.model.heads.losses import paired_iou
from pvcap.model.heads.search import beam_search
from pvcap.model.inputs import Cloud, prepare, voxelise
from pvcap.model.sparse import choose_backend, mean_by
from pvcap.scene import Scene
from pvcap.text import Vocabulary, detokenize

_SHORTCUT_GAIN = 4  # so that three channels of colour are not lost among the features
_AGREEING_IOU, _FAINTEST_VOTE = 0.25, 0.05
_OBJECTS_AT_ONCE = 256  # bounds the memory of beam search


class Described(NamedTuple):
    """A scene's objects, best first."""

    boxes: np.ndarray
    """(K, 6)."""
    classes: np.ndarray
    """(K,) indices into the model's `label_set.classes`."""
    scores: np.ndarray
    """(K,) from 0 to 1."""
    captions: list[str]
    """Empty strings, if the model only detects."""


@dataclass(frozen=True, eq=False)
class Detections:
    """One scene's boxes after NMS, best first, and what it takes to caption them."""

    boxes: np.ndarray
    class_scores: np.ndarray
    rows: np.ndarray
    """Into `proposals`."""
    proposals: Proposals
    voxels: Voxels

    def take(self, rows: np.ndarray) -> Self:
        boxes, class_scores = self.boxes[rows], self.class_scores[rows]
        return replace(self, boxes=boxes, class_scores=class_scores, rows=self.rows[rows])


class VoxelCapNet(nn.Module):
    """With an empty vocabulary it has no caption head, and only detects."""

    def __init__(self, config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.label_set, self.vocabulary = config, label_set, vocabulary
        self.backend = "auto"
        """The sparse convolution back end: `auto`, `torch`, `numba`, `triton` or `spconv`."""
        self.seen: frozenset[str] = frozenset()
        """The checksums of the scans that it was trained on, so that none is used to score it."""
        self.backbone = make_backbone(config)
        shared = self.backbone.width, len(label_set.classes), config.head
        self.head: FlatHead | CAGroupHead = (
            FlatHead(*shared)
            if config.head.kind == "flat"
            else CAGroupHead(*shared, 2 * config.voxel)
        )
        extra = 3 * config.caption.colour_shortcut
        self._shortcut = [i for i, name in enumerate(config.channels) if name == "colour"][:extra]
        self.captioner: CaptionHead | None = None
        if vocabulary.words:
            self.captioner = CaptionHead(
                config.head.width + extra,
                self.backbone.width + extra,
                len(vocabulary),
                config.caption,
            )

    @property
    def device(self) -> torch.device:
        return self.head.out.weight.device

    def caption(self, scene: Scene, *, min_score: float = 0.25, beams: int = 5) -> Described:
        """Find the scene's objects, and describe each."""
        [found] = self.detect([prepare(scene, self.config)], min_score)
        sentences, _ = self.describe(found, beams)
        scores = found.class_scores
        return Described(
            found.boxes, scores.argmax(axis=1), scores.max(axis=1), list(map(detokenize, sentences))
        )

    @torch.no_grad()
    def encode(self, scene: Scene) -> Voxels:
        """The backbone's voxels: their centres `xyz`, and their `features`."""
        return self([prepare(scene, self.config)])

    def forward(self, clouds: Sequence[Cloud]) -> Voxels:
        clouds = [cloud.to(self.device) for cloud in clouds]
        grid, inputs, voxel = voxelise(clouds, choose_backend(self.backend, self.device))
        features, half = self.backbone(inputs, grid), grid.pooling(2)
        origins = torch.stack([cloud.origin for cloud in clouds])
        xyz = origins[half.coarse.scene] + (half.coarse.cells + 0.5) * (2 * self.config.voxel)
        shortcut = _SHORTCUT_GAIN * mean_by(inputs[:, self._shortcut], half.parent, len(xyz))
        return Voxels(xyz, features, half.coarse, origins, half.parent[voxel], shortcut)

    @torch.no_grad()
    def detect(self, clouds: Sequence[Cloud], min_score: float) -> list[Detections]:
        """Each scene's boxes that score above `min_score` and survive NMS within their class."""
        voxels = self(clouds)
        proposals: Proposals = self.head(voxels)
        class_scores = proposals.class_scores()
        kept = (class_scores.amax(1) > min(min_score, _FAINTEST_VOTE)).nonzero()[:, 0]
        rows, scene, boxes, xyz, scores = (
            tensor.cpu().numpy()
            for tensor in (
                kept,
                *(column[kept] for column in (proposals.scene, proposals.boxes, proposals.xyz)),
                class_scores[kept],
            )
        )
        candidates = Detections(boxes, scores, rows, proposals, voxels)
        found = []
        for index in range(len(clouds)):
            own = np.flatnonzero(scene == index)
            chosen = self._suppress(candidates.take(own), xyz[own])
            best = chosen.class_scores.max(axis=1)
            found.append(chosen.take(np.argsort(-best, kind="stable")[: (best > min_score).sum()]))
        return found

    def _suppress(self, found: Detections, xyz: np.ndarray) -> Detections:
        columns = found.boxes, found.class_scores.max(axis=1), found.class_scores.argmax(axis=1)
        kept = nms(*columns, self.config.head.nms_iou)
        if isinstance(self.head, CAGroupHead):
            return found.take(kept)
        # In the flat head all of an object's voxels propose its box. Their mean is better than
        # the best of them, and a box that the voxels inside it don't agree with is a stray.
        boxes, shares = consensus(*columns, xyz, kept, _AGREEING_IOU, self.config.voxel)
        found = found.take(kept)
        return replace(found, boxes=boxes, class_scores=found.class_scores * shares[:, None] ** 0.5)

    @torch.no_grad()
    def describe(self, found: Detections, beams: int) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """Each box's tokens, and the confidence in them: their geometric mean probability."""
        if beams < 1:
            raise PvcapError(f"Search needs at least one beam, not {beams}.")
        if self.captioner is None or len(found.rows) == 0:
            return [()] * len(found.rows), np.zeros(len(found.rows), np.float32)
        searches = [
            beam_search(self.captioner, *self._prompt(found.proposals, found.voxels, rows), beams)
            for rows in torch.from_numpy(found.rows).to(self.device).split(_OBJECTS_AT_ONCE)
        ]
        words, means = (torch.cat(column)[:, 0].cpu() for column in zip(*searches, strict=True))
        return list(map(self.vocabulary.decode, words.tolist())), means.exp().numpy()

    @torch.no_grad()
    def likelihoods(self, found: Detections, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """(sentences, boxes): the log-probability that the caption head says each of each."""
        assert self.captioner is not None
        prompt = self._prompt(
            found.proposals, found.voxels, torch.from_numpy(found.rows).to(self.device)
        )
        rows = []
        for sentence in sentences:
            ids = self.vocabulary.encode(sentence, self.config.caption.max_tokens)
            words = torch.tensor(ids, device=self.device).expand(len(found.rows), -1)
            odds = self.captioner(*prompt, words).float().log_softmax(2).gather(2, words[..., None])
            rows.append(odds[..., 0][:, words[0] != Vocabulary.UNKNOWN].sum(1))
        return torch.stack(rows).cpu().numpy()

    def losses(
        self, clouds: Sequence[Cloud], sentences: Sequence[Sequence[Sequence[str]]]
    ) -> dict[str, Tensor]:
        """The head's losses and `caption`. `sentences` holds each object's tokens, or none."""
        clouds = [cloud.to(self.device) for cloud in clouds]
        voxels = self(clouds)
        truth = Truth.of(clouds, voxels)
        proposals, owner, losses = self.head.losses(voxels, truth)
        tokens = [sentence for scene in sentences for sentence in scene]
        if self.captioner is None or not any(tokens):
            return losses

        speakers = _speakers(proposals, owner, truth).tolist()
        length = self.config.caption.max_tokens
        lessons = {
            row: torch.tensor(self.vocabulary.encode(sentence, length))
            for row, sentence in zip(speakers, tokens, strict=True)
            if row >= 0 and sentence
        }
        if lessons:
            words = nn.utils.rnn.pad_sequence(list(lessons.values()), batch_first=True)
            prompt = self._prompt(proposals, voxels, owner.new_tensor(list(lessons)))
            losses["caption"] = self.captioner.loss(*prompt, words.to(self.device))
        return losses

    @torch.no_grad()
    def prompts(
        self, clouds: Sequence[Cloud], objects: Sequence[int]
    ) -> tuple[list[int], Tensor, Tensor]:
        """Those of the batch's `objects` that have a proposal, and each one's prompt."""
        voxels = self(clouds)
        truth = Truth.of(clouds, voxels)
        proposals, owner, _ = self.head.losses(voxels, truth)
        speakers = _speakers(proposals, owner, truth).tolist()
        found = [k for k in objects if speakers[k] >= 0]
        return found, *self._prompt(
            proposals, voxels, owner.new_tensor([speakers[k] for k in found])
        )

    def _prompt(self, proposals: Proposals, voxels: Voxels, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The features of the proposals `rows`, and of the voxels nearest each in its scene."""
        wanted, xyz, scene = self.config.caption.context, proposals.xyz[rows], proposals.scene[rows]
        nearest = rows.new_empty(len(rows), wanted)
        for index in scene.unique().tolist():
            run, own = voxels.runs[index], scene == index
            squared = sum((xyz[own, axis, None] - voxels.xyz[run, axis]) ** 2 for axis in range(3))
            assert isinstance(squared, Tensor)
            found = squared.topk(min(wanted, squared.shape[1]), largest=False).indices
            # A scene with too few voxels repeats them.
            nearest[own] = run.start + found[:, torch.arange(wanted) % found.shape[1]]
        context = voxels.features.index_select(0, nearest.flatten()).unflatten(0, nearest.shape)
        own_features, colours = proposals.features.index_select(0, rows), voxels.shortcut[nearest]
        return torch.cat([own_features, colours[:, 0]], 1), torch.cat([context, colours], 2)


@torch.no_grad()
def _speakers(proposals: Proposals, owner: Tensor, truth: Truth) -> Tensor:
    """(K,) for each object, the one of its proposals that learns its caption, or -1.

    It is drawn from the best, since one of those will survive NMS and have to speak.
    """
    rows = (owner >= 0).nonzero()[:, 0]
    own = owner[rows]
    merit = proposals.class_scores()[rows, truth.classes[own]]
    merit *= paired_iou(proposals.boxes[rows], truth.boxes[own]) + 0.01
    merit *= 1 + torch.rand_like(merit)
    best = merit.new_zeros(len(truth.boxes)).scatter_reduce_(0, own, merit, "amax")
    winners = torch.where(merit == best[own], rows, -1)
    return torch.full_like(truth.classes, -1).scatter_reduce_(0, own, winners, "amax")
