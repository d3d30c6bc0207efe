"""PseudoCap's teacher: a frozen model that captions the known objects of pseudo frames.

A pseudo frame is a mixed scene, so its objects' boxes and names are known. A row is an object's
place among those of its frame.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field

from pvcap.config import Config
from pvcap.metrics import match_boxes
from pvcap.model import Network
from pvcap.model.inference.decoding import sample_words, search_words, to_arrays
from pvcap.model.inference.detection import detect
from pvcap.model.matching import prompts_for_objects
from pvcap.model.records import CaptionPrompt, SceneTensors
from pvcap.results import ScoredCaption
from pvcap.runtime.progress import log
from pvcap.train.pseudocap.choice import DraftChooser, FrameDrafts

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


class KnownFrame(NamedTuple):
    """A pseudo frame with K objects."""

    scene: SceneTensors
    """On any device."""
    names: Sequence[str]
    """Each object's name."""
    boxes: np.ndarray
    """(K, 6) the scene's boxes, on the host."""


class Teacher:
    """Captions pseudo frames.

    Args:
        model: It is frozen, so pass a copy of one that is still learning.
        config: How it finds and chooses its captions.

    Attributes:
        chooser: It turns drafts into labels.
        outcomes: What became of every object so far.
    """

    def __init__(self, model: Network, config: TeacherConfig) -> None:
        self.model = model.eval().requires_grad_(False)
        self.config = config
        self.chooser = DraftChooser(config, model.vocabulary)
        self.outcomes = TeacherOutcomes()

    def label(
        self, frames: Sequence[SceneTensors], names: Sequence[Sequence[str]]
    ) -> list[dict[int, ScoredCaption]]:
        """For each of `frames`, whose objects have these `names`: the kept captions by row."""
        known_frames = [
            KnownFrame(frame, frame_names, frame.boxes.cpu().numpy())
            for frame, frame_names in zip(frames, names, strict=True)
        ]
        all_labels = [self.chooser.choose(drafts) for drafts in self.draft(known_frames)]
        for labels in all_labels:
            self.outcomes.update(labels.outcomes)
        return [labels.captions for labels in all_labels]

    @torch.no_grad()
    def draft(self, frames: Sequence[KnownFrame]) -> list[FrameDrafts]:
        """The network's part of `label`: unchecked captions for all the `frames`, in one batch."""
        if not frames:
            return []
        find = self._known_objects if self.config.known_boxes else self._detected_objects
        rows, prompt = find(frames)
        counts = [len(frame_rows) for frame_rows in rows]
        word_ids, confidences = self._decode(prompt, frames, counts)
        ends = np.cumsum(counts)[:-1]
        per_frame = zip(
            frames, rows, np.split(word_ids, ends), np.split(confidences, ends), strict=True
        )
        return [FrameDrafts(frame.names, frame.boxes, *found) for frame, *found in per_frame]

    def _known_objects(self, frames: Sequence[KnownFrame]) -> tuple[list[list[int]], CaptionPrompt]:
        """For each frame, the rows of the objects that have a proposal; and the prompt of all."""
        # Here objects are numbered through the batch, and these are each frame's first number.
        first_objects = np.cumsum([0, *(len(frame.boxes) for frame in frames)]).tolist()
        scenes = [frame.scene for frame in frames]
        objects, prompt = prompts_for_objects(self.model, scenes, range(first_objects[-1]))
        rows = [
            [number - first for number in objects if first <= number < end]
            for first, end in pairwise(first_objects)
        ]
        return rows, prompt

    def _detected_objects(
        self, frames: Sequence[KnownFrame]
    ) -> tuple[list[list[int]], CaptionPrompt]:
        """For each frame, the rows of the objects that are detected; and the prompt of all."""
        output, all_detections = detect(self.model, [frame.scene for frame in frames])
        rows = []
        proposals = []
        for frame, detections in zip(frames, all_detections, strict=True):
            matches = match_boxes(detections.boxes, frame.boxes, self.config.min_iou)
            rows.append(np.flatnonzero(matches >= 0).tolist())
            proposals.append(detections.proposal_indices[matches[matches >= 0]])
        indices = torch.from_numpy(np.concatenate(proposals)).to(self.model.device)
        return rows, self.model.caption_prompt(output, indices)

    def _decode(
        self, prompt: CaptionPrompt, frames: Sequence[KnownFrame], counts: list[int]
    ) -> list[np.ndarray]:
        """The word ids and confidences of sampled captions, or of the best by beam search."""
        config = self.config
        if not any(counts):
            return [np.empty((0, 0, 0), np.int64), np.empty((0, 0), np.float32)]
        if config.draws:  # seeded by the frame, so that any process would draw the same
            seeds = [zlib.crc32(frame.boxes.tobytes()) for frame in frames]
            groups = list(zip(seeds, counts, strict=True))
            return to_arrays(sample_words(self.model, prompt, config.draws, groups))
        num_kept = config.beams if config.check else 1
        return to_arrays(search_words(self.model, prompt, config.beams, num_kept))
