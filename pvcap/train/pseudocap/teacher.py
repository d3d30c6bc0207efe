"""PseudoCap's teacher: a frozen model that captions the known objects of pseudo frames.

A pseudo frame is a mixed scene, so its objects' boxes and names are known. A row is an object's
place among those of its frame.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field

from pvcap.config import Config
from pvcap.graph import SceneGraph
from pvcap.metrics import match_boxes
from pvcap.model import Network
from pvcap.model.heads.search import sample
from pvcap.model.inference.decoding import search_captions
from pvcap.model.inference.detection import detect
from pvcap.model.matching import prompts_for_objects
from pvcap.model.records import CaptionPrompt, SceneTensors
from pvcap.results import ScoredCaption
from pvcap.runtime.progress import log
from pvcap.train.pseudocap.consensus import consensus_indices

# The summary's sentence for each outcome. The last three are the scene graph's objections.
_OUTCOME_TEXTS = {
    "mended": "For {} of those, the caption was mended.",
    "undetected": "It missed {}.",
    "unsure": "It was unsure of {}.",
    "subject": "It misnamed {}.",
    "neighbour": "For {}, it named a neighbour that is not near.",
    "relation": "For {}, the boxes rule out its relation.",
}


class TeacherConfig(Config):
    """How a teacher finds and chooses its captions. The defaults are the paper's."""

    min_iou: float = Field(default=0.25, ge=0, lt=1)
    """A detection must overlap a known box by more than this to be captioned for it."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A caption is dropped if its tokens' geometric mean probability is lower."""
    beams: int = Field(default=3, ge=1, le=32)
    """The width of the teacher's beam search."""
    draws: int = Field(default=0, ge=0, le=64)
    """In place of beams: sample so many captions, and take the one most like the rest."""
    check: bool = False
    """Pass over captions that the frame's names and boxes contradict."""
    mend: bool = False
    """With `check`: before passing over a caption, try to repair it."""
    known_boxes: bool = False
    """Read the features at each known object, so that it need not be detected."""


class TeacherOutcomes(Counter[str]):
    """How many objects' captions were `kept` or `mended`, and how many dropped for each reason."""

    @property
    def num_captioned(self) -> int:
        """How many objects got a caption."""
        return self["kept"] + self["mended"]

    def __str__(self) -> str:
        sentences = [f"The teacher captioned {self.num_captioned:,} of {self.total():,} objects."]
        for outcome, text in _OUTCOME_TEXTS.items():
            if self[outcome]:
                sentences.append(text.format(f"{self[outcome]:,}"))
        return " ".join(sentences)

    def warn_if_useless(self) -> None:
        """Log a warning if no object at all got a caption."""
        if self.total() and not self.num_captioned:
            log.warning(
                "The teacher kept no caption at all, so these frames teach detection alone. "
                "Train it for longer, or lower teacher.min_confidence."
            )


class _AcceptedCaption(NamedTuple):
    caption: ScoredCaption
    outcome: str
    """`kept` or `mended`."""


class Teacher:
    """Captions pseudo frames.

    Args:
        model: It is frozen, so pass a copy of one that is still learning.
        config: How it finds and chooses its captions.

    Attributes:
        outcomes: What became of every object so far.
    """

    def __init__(self, model: Network, config: TeacherConfig) -> None:
        self.model = model.eval().requires_grad_(False)
        self.config = config
        self.outcomes = TeacherOutcomes()

    def label(
        self, frames: Sequence[SceneTensors], names: Sequence[Sequence[str]]
    ) -> list[dict[int, ScoredCaption]]:
        """For each of `frames`, whose objects have these `names`: the kept captions by row."""
        labels = []
        prompts = self._prompts(frames)
        for frame, frame_names, (rows, prompt) in zip(frames, names, prompts, strict=True):
            boxes = frame.boxes.cpu().numpy()
            graph = SceneGraph(frame_names, boxes, complete=True) if self.config.check else None
            accepted = {}
            for row, candidates in zip(rows, self._candidates(prompt, boxes), strict=True):
                if acceptable := self._acceptable(candidates, row, graph):
                    accepted[row] = acceptable
            labels.append(self._choose(accepted))
            self.outcomes["undetected"] += len(frame_names) - len(rows)
        return labels

    @torch.no_grad()
    def _prompts(self, frames: Sequence[SceneTensors]) -> Iterator[tuple[list[int], CaptionPrompt]]:
        """For each frame: the rows of the objects that can be captioned, and their prompt."""
        if self.config.known_boxes:
            # Here objects are numbered through the batch, and these are each frame's first number.
            first_objects = np.cumsum([0, *(len(frame.boxes) for frame in frames)]).tolist()
            objects, prompt = prompts_for_objects(self.model, frames, range(first_objects[-1]))
            starts = np.searchsorted(objects, first_objects)
            for index in range(len(frames)):
                in_frame = slice(starts[index], starts[index + 1])
                rows = [number - first_objects[index] for number in objects[in_frame]]
                yield rows, prompt.take(in_frame)
            return
        output, all_detections = detect(self.model, frames)
        for frame, detections in zip(frames, all_detections, strict=True):
            matches = match_boxes(detections.boxes, frame.boxes.cpu().numpy(), self.config.min_iou)
            detected = np.flatnonzero(matches >= 0)
            prompt = self.model.prompt_for(output, detections.take(matches[detected]))
            yield detected.tolist(), prompt

    def _candidates(self, prompt: CaptionPrompt, boxes: np.ndarray) -> list[list[ScoredCaption]]:
        """For each object of `prompt`, its sampled captions, or its best by beam search."""
        config = self.config
        if config.draws:  # seeded by the frame, so that any process would draw the same
            generator = torch.Generator(self.model.device).manual_seed(zlib.crc32(boxes.tobytes()))
            return search_captions(self.model, prompt, sample, config.draws, generator)
        num_kept = config.beams if config.check else 1
        return search_captions(self.model, prompt, self.model.search, config.beams, num_kept)

    def _acceptable(
        self, candidates: list[ScoredCaption], row: int, graph: SceneGraph | None
    ) -> list[_AcceptedCaption]:
        """The candidates that will do: of beams, only the first. If none, a fault is counted."""
        config = self.config
        accepted = []
        first_fault = None
        for caption in candidates:
            if not caption.tokens or caption.confidence < config.min_confidence:
                continue
            fault = None if graph is None else graph.objection(caption.tokens, row)
            first_fault = first_fault or fault
            if not fault:
                accepted.append(_AcceptedCaption(caption, "kept"))
            elif graph is not None and config.mend:
                repaired = graph.repair(caption.tokens, row)
                if repaired and all(word in self.model.vocabulary for word in repaired):
                    accepted.append(_AcceptedCaption(caption._replace(tokens=repaired), "mended"))
            if accepted and not config.draws:
                break
        if not accepted:
            self.outcomes[first_fault or "unsure"] += 1
        return accepted

    def _choose(self, accepted: dict[int, list[_AcceptedCaption]]) -> dict[int, ScoredCaption]:
        """One caption for each object: the consensus of sampled ones, or else the first."""
        choices = [0] * len(accepted)
        if self.config.draws > 1 and accepted:
            sentences = [[caption.tokens for caption, _ in group] for group in accepted.values()]
            choices = consensus_indices(sentences, self.model.vocabulary)
        chosen = {}
        for (row, group), choice in zip(accepted.items(), choices, strict=True):
            chosen[row] = group[choice].caption
            self.outcomes[group[choice].outcome] += 1
        return chosen
