"""What both networks do with their proposals: choose among them, caption them, and ground."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
import torch
from torch import Tensor, nn

from pvcap.class_map import best_classes
from pvcap.errors import PvcapError, first_few
from pvcap.geometry import nms, smallest_box
from pvcap.labels import LabelSet
from pvcap.model.config import ModelConfig
from pvcap.model.heads import CaptionHead, GroundingHead, Proposals, RecurrentHead, Slate
from pvcap.model.heads.search import beam_search
from pvcap.model.inputs import Cloud, prepare
from pvcap.model.results import Candidate, Described, Grounded, calibrated
from pvcap.model.tiles import once, tiles
from pvcap.runtime.progress import log
from pvcap.scene import Scene
from pvcap.text import Vocabulary, detokenize, tokenize
from pvcap.text.colour_names import object_colours
from pvcap.text.true_sentences import true_sentences

C = TypeVar("C")
"""What a network keeps of a batch, besides its proposals."""

Tokens = Sequence[str]
Query = tuple[int, Tokens]
"""An object's row in its scene, and a sentence that should find it."""

FAINTEST = 0.05
"""A box that scores no more has no say."""

_AT_ONCE = 256  # objects or sentences, to bound the memory
_EMPTY_WORDS = {"a", "an", "the", "this", "that", "it", "is", "there", "of", "to", "and", "find"}
_SAME_OBJECT = 0.25  # IoU


@dataclass(frozen=True, eq=False)
class Detections(Generic[C]):
    """One scene's boxes after NMS, best first, and what it takes to caption them."""

    boxes: np.ndarray
    class_scores: np.ndarray
    rows: np.ndarray
    """Into `proposals`."""
    proposals: Proposals
    context: C

    def take(self, rows: np.ndarray) -> Self:
        boxes, class_scores = self.boxes[rows], self.class_scores[rows]
        return replace(self, boxes=boxes, class_scores=class_scores, rows=self.rows[rows])


class Network(nn.Module, Generic[C]):
    """With an empty vocabulary it has neither a caption nor a grounding head, and only detects."""

    backbone: Any
    head: Any

    def __init__(
        self, config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary, heard: Tokens = ()
    ) -> None:
        """The grounding head also knows the words `heard`, which the caption head never says."""
        super().__init__()
        self.config, self.label_set, self.vocabulary = config, label_set, vocabulary
        self.understood = Vocabulary([*vocabulary.words, *heard])
        self.backend = "auto"
        """The kernels to use: `auto`, `torch`, `numba`, `triton` or `spconv`."""
        self.search: Callable[..., tuple[Tensor, Tensor]] = beam_search
        """On a GPU, it may be a `GraphedSearch`."""
        self.seen: frozenset[str] = frozenset()
        """Records of the scans that it was trained on, so that none is used to score it."""
        self.captioner: CaptionHead | RecurrentHead | None = None
        self.grounder: GroundingHead | None = None

    def _add_heads(self, prompt: int, context: int) -> None:
        """The caption head gets an object's feature and its context in these widths."""
        config, words = self.config, len(self.vocabulary)
        if self.vocabulary.words and config.caption.enabled:
            self.captioner = (
                CaptionHead(prompt, context, words, config.caption)
                if config.caption.kind == "transformer"
                else RecurrentHead(prompt, context, words, config.caption, config.joint)
            )
        if self.vocabulary.words and config.grounding.enabled:
            sizes = len(self.understood), len(self.label_set.classes)
            self.grounder = GroundingHead(*sizes, config.grounding, config.joint)

    def _propose(self, clouds: Sequence[Cloud]) -> tuple[Proposals, C]:
        raise NotImplementedError

    def _learn(self, clouds: Sequence[Cloud]) -> tuple[Proposals, C, list[int], dict[str, Tensor]]:
        """As `_propose`; then the proposal that speaks for each object, or -1; the losses."""
        raise NotImplementedError

    def _prompt(self, proposals: Proposals, context: C, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For the caption head: the features of the proposals `rows`, and of what is near each."""
        raise NotImplementedError

    def _slate(self, proposals: Proposals, context: C) -> Slate:
        """For the grounding head: each scene's candidates, with enhanced features."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return self.head.out.weight.device

    def caption(self, scene: Scene, *, min_score: float | None = None, beams: int = 5) -> Described:
        """Find the scene's objects, and describe each. A large scene is read in tiles.

        Args:
            scene: In metres, with z up, as `read_scan` gives it.
            min_score: Fainter boxes are left out. By default the model's `head.min_score`.
            beams: The width of the search for each caption.
        """
        min_score = self.config.head.min_score if min_score is None else min_score
        parts, captions = [], list[str]()
        instance = np.full(len(scene.xyz), -1, np.int32)
        for number, tile in enumerate(tiles(scene)):
            [found] = self.detect([prepare(tile.scene, self.config)], min(min_score, FAINTEST))
            classes, scores = self._best(found.class_scores)
            rows = nms(found.boxes, scores, classes, _SAME_OBJECT)
            found = found.take(rows[scores[rows] > min_score])
            masks = self._masks(found, tile.scene.xyz)
            sentences = self._captions(found, masks, tile.scene.rgb, beams)

            owned = np.flatnonzero(tile.owns(found.boxes))
            masks = _renumbered(masks, owned, len(found.boxes), first=len(captions))[tile.places]
            instance[tile.rows[masks >= 0]] = masks[masks >= 0]
            captions += [detokenize(sentences[row]) for row in owned]
            parts.append(
                (found.boxes[owned], found.class_scores[owned], np.full(len(owned), number))
            )

        boxes, class_scores, tile_of = map(np.concatenate, zip(*parts, strict=True))
        classes, scores = self._best(class_scores)
        rows, stands_for = once(boxes, classes, scores, tile_of)
        return Described(
            boxes=boxes[rows],
            classes=classes[rows],
            scores=scores[rows],
            captions=[captions[row] for row in rows],
            names=[self.label_set.classes[category] for category in classes[rows]],
            instance=np.append(stands_for, -1).astype(np.int32)[instance],
        )

    def _best(self, class_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each box's class and score, as `caption` reports them."""
        classes, scores = best_classes(class_scores, self.label_set)
        return classes, calibrated(scores, self.config.head.even_odds)

    def _masks(self, found: Detections[C], xyz: np.ndarray) -> np.ndarray:
        """(N,) each point's row in `found`, or -1. By default, of the smallest box round it."""
        of_any_class = np.full(len(xyz), -2, np.int32)
        return smallest_box(xyz, of_any_class, found.boxes, np.zeros(len(found.boxes), np.int32))

    @torch.no_grad()
    def _captions(
        self, found: Detections[C], masks: np.ndarray, rgb: np.ndarray | None, beams: int
    ) -> list[tuple[str, ...]]:
        """As `describe`. With `caption.constrained`, the likeliest of the true sentences."""
        if self.captioner is None or not self.config.caption.constrained:
            return self.describe(found, beams)
        classes, scores = best_classes(found.class_scores, self.label_set)
        names = [self.label_set.classes[category] for category in classes]
        colours = [None] * len(names) if rgb is None else object_colours(rgb, masks, len(names))
        options = true_sentences(names, colours, found.boxes, scores)
        chosen = []
        for sentences, *prompt in zip(options, *self.prompt(found), strict=True):
            repeated = [part.expand(len(sentences), *part.shape) for part in prompt]
            chosen.append(sentences[self._log_likelihoods(repeated, sentences).argmax()])
        return chosen

    def _log_likelihoods(self, prompt: Sequence[Tensor], sentences: Sequence[Tokens]) -> np.ndarray:
        """(S,) of each sentence, given its row of the prompt. Unknown words do not count."""
        assert self.captioner is not None
        ids = self._ids(sentences, self.vocabulary, self.config.caption.max_tokens)
        log_probs = self.captioner(*prompt, ids).float().log_softmax(2).gather(2, ids[..., None])
        return (log_probs[..., 0] * (ids >= Vocabulary.END)).sum(1).cpu().numpy()

    @overload
    def ground(self, scene: Scene, text: str, *, top: int = 5) -> Grounded: ...  # type: ignore[overload-overlap]

    @overload
    def ground(self, scene: Scene, text: Sequence[str], *, top: int = 5) -> list[Grounded]: ...

    def ground(
        self, scene: Scene, text: str | Sequence[str], *, top: int = 5
    ) -> Grounded | list[Grounded]:
        """Find the object that a sentence means. For a list of them, the scene is read once."""
        if top < 1:
            raise PvcapError(f"Ask for at least one box, not {top}.")
        sentences = [self._readable(own) for own in ([text] if isinstance(text, str) else text)]
        parts = []
        for tile in tiles(scene) if sentences else ():
            [found] = self.detect([prepare(tile.scene, self.config)], FAINTEST)
            columns = self._ask(found, sentences)
            parts.append([column[tile.owns(columns[0])] for column in columns])
        answers = _ranked(top, *map(np.concatenate, zip(*parts, strict=True))) if parts else []
        return answers[0] if isinstance(text, str) else answers

    def cannot_read(self, text: str) -> str | None:
        """Why a sentence would tell it nothing, if so."""
        words = {token for token in tokenize(text) if token.isalnum()} - _EMPTY_WORDS
        if self.vocabulary.words and not any(word in self.understood for word in words):
            return f"The model knows no word of {text[:80]!r} that could tell objects apart."
        return None

    def _readable(self, text: str) -> Tokens:
        if fault := self.cannot_read(text):
            raise PvcapError(fault)
        if warning := self.unknown_words(text):
            log.warning("%s", warning)
        return tokenize(text)

    def unknown_words(self, text: str) -> str:
        """A warning that names those of a sentence. Empty if there are none."""
        unknown = [
            word for word in tokenize(text) if word.isalnum() and word not in self.understood
        ]
        return (
            f"In {text[:80]!r}, the model does not know: {first_few(unknown)}." if unknown else ""
        )

    @torch.no_grad()
    def detect(self, clouds: Sequence[Cloud], min_score: float) -> list[Detections[C]]:
        """Each scene's boxes that score above `min_score` and survive NMS within their class."""
        proposals, context = self._propose([cloud.to(self.device) for cloud in clouds])
        return self._select(proposals, context, len(clouds), min_score)

    @torch.no_grad()
    def _select(
        self, proposals: Proposals, context: C, scenes: int, min_score: float
    ) -> list[Detections[C]]:
        class_scores = proposals.class_scores()
        kept = (class_scores.amax(1) > min(min_score, FAINTEST)).nonzero()[:, 0]
        columns = proposals.scene, proposals.boxes, proposals.xyz, class_scores
        scene, boxes, xyz, scores = (column[kept].cpu().numpy() for column in columns)
        candidates = Detections(boxes, scores, kept.cpu().numpy(), proposals, context)
        found = []
        for index in range(scenes):
            own = np.flatnonzero(scene == index)
            chosen = self._suppress(candidates.take(own), xyz[own])
            best = chosen.class_scores.max(axis=1)
            found.append(chosen.take(np.argsort(-best, kind="stable")[: (best > min_score).sum()]))
        return found

    def _suppress(self, found: Detections[C], xyz: np.ndarray) -> Detections[C]:
        """`xyz` is where each box was proposed from."""
        scores, iou = found.class_scores, self.config.head.nms_iou
        return found.take(nms(found.boxes, scores.max(axis=1), scores.argmax(axis=1), iou))

    def describe(self, found: Detections[C], beams: int) -> list[tuple[str, ...]]:
        """Each box's tokens."""
        if beams < 1:
            raise PvcapError(f"Search needs at least one beam, not {beams}.")
        if self.captioner is None:
            return [()] * len(found.rows)
        return [best.tokens for [best] in self.candidates(*self.prompt(found), self.search, beams)]

    @torch.no_grad()
    def prompt(self, found: Detections[C]) -> tuple[Tensor, Tensor]:
        rows = torch.from_numpy(found.rows).to(self.device)
        return self._prompt(found.proposals, found.context, rows)

    @torch.no_grad()
    def candidates(
        self, features: Tensor, context: Tensor, search: Callable[..., Any], *options: object
    ) -> list[list[Candidate]]:
        """For each prompt, the captions that `search` finds with those `options`."""
        assert self.captioner is not None
        found = []
        for first in range(0, len(features), _AT_ONCE):
            prompt = features[first : first + _AT_ONCE], context[first : first + _AT_ONCE]
            words, means = search(self.captioner, *prompt, *options)
            for rows, odds in zip(words.tolist(), means.exp().tolist(), strict=True):
                found.append(list(map(Candidate, map(self.vocabulary.decode, rows), odds)))
        return found

    def locate(self, found: Detections[C], sentences: Sequence[Tokens], top: int) -> list[Grounded]:
        """For a batch of one scene."""
        return _ranked(top, *self._ask(found, sentences)) if sentences else []

    @torch.no_grad()
    def _ask(self, found: Detections[C], sentences: Sequence[Tokens]) -> tuple[np.ndarray, ...]:
        """M candidates' boxes and class scores, and (M, sentences) logits."""
        if self.grounder is None and self.captioner is None:
            raise PvcapError("This model only detects, so it cannot ground sentences.")
        ask = self._ask_grounder if self.grounder else self._ask_captioner
        boxes, class_scores, logits = ask(found, sentences)
        return boxes, class_scores, logits.T

    def _ask_grounder(
        self, found: Detections[C], sentences: Sequence[Tokens]
    ) -> tuple[np.ndarray, ...]:
        assert self.grounder is not None
        slate = self._slate(found.proposals, found.context)
        rows = (slate.foreground if slate.foreground.any() else slate.present)[0]
        words = self._ids(sentences, self.understood, self.config.grounding.max_tokens)
        logits = [
            self.grounder(slate.features[:, rows].expand(len(own), -1, -1), own)[0]
            for own in words.split(_AT_ONCE)
        ]
        columns = slate.boxes[0, rows], slate.class_scores[0, rows], torch.cat(logits)
        return tuple(column.cpu().numpy() for column in columns)

    def _ask_captioner(
        self, found: Detections[C], sentences: Sequence[Tokens]
    ) -> tuple[np.ndarray, ...]:
        """The log-probability that a box is an object, and that its caption is the sentence."""
        assert self.captioner is not None
        logits = np.tile(np.log(found.class_scores.max(axis=1)), (len(sentences), 1))
        if len(rows := found.rows):
            prompt = self.prompt(found)
            for box_logits, sentence in zip(logits, sentences, strict=True):
                box_logits += self._log_likelihoods(prompt, [sentence] * len(rows))
        return found.boxes, found.class_scores, logits

    def losses(
        self,
        clouds: Sequence[Cloud],
        sentences: Sequence[Sequence[Tokens]],
        queries: Sequence[Sequence[Query]] = (),
    ) -> dict[str, Tensor]:
        """The detector's; `caption`; and the grounding head's `place` and `subject`.

        For each scene, `sentences` holds each object's tokens or none.
        """
        clouds = [cloud.to(self.device) for cloud in clouds]
        proposals, context, speakers, losses = self._learn(clouds)
        # On a CPU, half precision would compile a kernel for every new length of sentence.
        with torch.autocast("cpu", enabled=False):
            proposals = replace(proposals, features=proposals.features.float())
            losses |= self._caption_loss(proposals, context, speakers, sentences)
            losses |= self._grounding_losses(proposals, context, clouds, queries)
        return losses

    def _caption_loss(
        self,
        proposals: Proposals,
        context: C,
        speakers: Sequence[int],
        sentences: Sequence[Sequence[Tokens]],
    ) -> dict[str, Tensor]:
        losses = {}
        tokens = [sentence for scene in sentences for sentence in scene]
        lessons = {row: own for row, own in zip(speakers, tokens, strict=True) if row >= 0 and own}
        if self.captioner is not None and lessons:
            prompt = self._prompt(proposals, context, proposals.scene.new_tensor(list(lessons)))
            words = self._ids([*lessons.values()], self.vocabulary, self.config.caption.max_tokens)
            losses["caption"] = self.captioner.loss(prompt[0].float(), prompt[1].float(), words)
        return losses

    def _grounding_losses(
        self,
        proposals: Proposals,
        context: C,
        clouds: Sequence[Cloud],
        queries: Sequence[Sequence[Query]],
    ) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        asked = [(scene, *query) for scene, own in enumerate(queries) for query in own]
        if self.grounder is not None and asked:
            scenes, rows, texts = zip(*asked, strict=True)
            scene = proposals.scene.new_tensor(scenes)
            firsts = scene.new_tensor([0, *(len(cloud.boxes) for cloud in clouds)]).cumsum(0)
            objects = firsts[scene] + scene.new_tensor(rows)
            slate = self._slate(proposals, context)
            losses |= self.grounder.losses(
                slate._replace(features=slate.features.float()),
                self._ids(texts, self.understood, self.config.grounding.max_tokens),
                scene,
                torch.cat([cloud.boxes for cloud in clouds])[objects],
                torch.cat([cloud.classes for cloud in clouds])[objects],
            )
        return losses

    @torch.no_grad()
    def prompts(
        self, clouds: Sequence[Cloud], objects: Sequence[int]
    ) -> tuple[list[int], Tensor, Tensor]:
        """Those of the batch's `objects` that have a proposal, and each one's prompt."""
        proposals, context, speakers, _ = self._learn([own.to(self.device) for own in clouds])
        found = [k for k in objects if speakers[k] >= 0]
        rows = proposals.scene.new_tensor([speakers[k] for k in found])
        return found, *self._prompt(proposals, context, rows)

    def _ids(self, sentences: Sequence[Tokens], vocabulary: Vocabulary, most: int) -> Tensor:
        ids = [vocabulary.encode(sentence, most) for sentence in sentences]
        longest = max(map(len, ids))
        padded = [own + [Vocabulary.PAD] * (longest - len(own)) for own in ids]
        return torch.tensor(padded, device=self.device)


def _renumbered(masks: np.ndarray, kept: np.ndarray, objects: int, first: int) -> np.ndarray:
    """The masks of the rows `kept`, numbered from `first`. All other points get -1."""
    numbers = np.full(objects + 1, -1, np.int32)
    numbers[kept] = first + np.arange(len(kept))
    return numbers[masks]


def _ranked(top: int, *candidates: np.ndarray) -> list[Grounded]:
    """Of boxes that cover one object, the likeliest stands for it."""
    boxes, class_scores, logits = candidates
    answers, classes = [], class_scores.argmax(axis=1)
    for own in logits.T:
        rows = nms(boxes, own, np.zeros_like(classes), _SAME_OBJECT)
        odds = np.exp(own[rows] - own[rows[:1]])
        answers.append(Grounded(boxes[rows[:top]], classes[rows[:top]], odds[:top] / odds.sum()))
    return answers
