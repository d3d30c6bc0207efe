"""PseudoCap's teacher: a frozen model that captions the known objects of pseudo frames."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pvcap.config import Config
from pvcap.metrics import References, match_boxes
from pvcap.model.heads.search import draw
from pvcap.model.inputs import Cloud
from pvcap.model.network import FAINTEST, Network
from pvcap.model.results import Candidate
from pvcap.runtime.progress import log
from pvcap.text import Vocabulary
from pvcap.text.facts import Facts


class TeacherConfig(Config):
    min_iou: float = Field(default=0.25, ge=0, lt=1)
    """A detection must overlap a known box by more than this to speak for it."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A caption is dropped if its tokens' geometric mean probability is lower."""
    beams: int = Field(default=3, ge=1, le=32)
    draws: int = Field(default=0, ge=0, le=64)
    """In place of beams: draw so many captions, and take the one that agrees best with the rest."""
    check: bool = False
    """Take the best beam that the frame's names and boxes do not contradict."""
    mend: bool = False
    """With `check`: before passing over a beam, try it with a neighbour that is really there."""
    known_boxes: bool = False
    """Read the features at each known object, so that it need not be detected."""


_FEWEST_DOCUMENTS = 8
_REMARKS = {
    "mended": "For {} of those, the neighbour was mended.",
    "undetected": "It missed {}.",
    "unsure": "It was unsure of {}.",
    "subject": "It misnamed {}.",
    "neighbour": "For {}, it named a neighbour that is not near.",
    "relation": "For {}, the boxes rule out its relation.",
}


class Outcomes(Counter[str]):
    """How many objects were `kept` or `mended`, and how many were dropped for each reason."""

    def __str__(self) -> str:
        reasons = (text.format(f"{self[key]:,}") for key, text in _REMARKS.items() if self[key])
        kept = (
            f"The teacher captioned {self['kept'] + self['mended']:,} of {self.total():,} objects."
        )
        return " ".join([kept, *reasons])

    def warn_if_useless(self) -> None:
        if self.total() and not self["kept"] + self["mended"]:
            log.warning(
                "The teacher kept no caption at all, so these frames teach detection alone. "
                "Train it for longer, or lower teacher.min_confidence."
            )


class Teacher:
    def __init__(self, model: Network, config: TeacherConfig) -> None:
        """`model` becomes the teacher's own: pass a copy of one that is still learning."""
        self.model, self.config = model.eval().requires_grad_(False), config
        self.outcomes = Outcomes()
        """What became of every object so far."""

    def label(
        self, clouds: Sequence[Cloud], names: Sequence[Sequence[str]]
    ) -> list[dict[int, Candidate]]:
        """For each frame, by object row: the captions that are kept. `names` are the objects'."""
        config, model, labels = self.config, self.model, []
        for cloud, own, (rows, features, context) in zip(
            clouds, names, self._prompts(clouds), strict=True
        ):
            boxes = cloud.boxes.cpu().numpy()
            facts = Facts(own, boxes, complete=True) if config.check else None
            search: tuple[Any, ...] = model.search, config.beams, config.beams if facts else 1
            if config.draws:  # a frame gets the same ones, whichever process labels it
                seeded = torch.Generator(model.device).manual_seed(zlib.crc32(boxes.tobytes()))
                search = draw, config.draws, seeded
            offered = zip(rows, model.candidates(features, context, *search), strict=True)
            passed = {row: fit for row, said in offered if (fit := self._vet(said, row, facts))}
            labels.append(self._choose(passed))
            self.outcomes["undetected"] += len(own) - len(rows)
        return labels

    def _prompts(self, clouds: Sequence[Cloud]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """For each frame: the objects that it can speak of, and what the caption head gets."""
        if self.config.known_boxes:
            firsts = np.cumsum([0, *(len(cloud.boxes) for cloud in clouds)])
            found, *prompt = self.model.prompts(clouds, range(firsts[-1]))
            ends = np.searchsorted(found, firsts)
            for first, run in zip(firsts, map(slice, ends, ends[1:]), strict=False):
                yield [k - int(first) for k in found[run]], prompt[0][run], prompt[1][run]
            return
        for cloud, seen in zip(clouds, self.model.detect(clouds, FAINTEST), strict=True):
            matches = match_boxes(seen.boxes, cloud.boxes.cpu().numpy(), self.config.min_iou)
            rows = np.flatnonzero(matches >= 0)
            yield rows.tolist(), *self.model.prompt(seen.take(matches[rows]))

    def _vet(
        self, offered: list[Candidate], row: int, facts: Facts | None
    ) -> list[tuple[Candidate, str]]:
        """Those that will do, as they are or mended. If none will, the first fault is counted."""
        config, faults, passed = self.config, [], []
        for said in (
            own for own in offered if own.tokens and own.confidence >= config.min_confidence
        ):
            if not (fault := facts and facts.objection(said.tokens, row)):
                passed.append((said, "kept"))
            elif facts and config.mend and (tokens := facts.mended(said.tokens, row)):
                known = all(word in self.model.vocabulary for word in tokens)
                passed += [(said._replace(tokens=tokens), "mended")] * known
            faults += [fault] if fault else []
            if passed and not config.draws:
                break
        if not passed:
            self.outcomes[faults[0] if faults else "unsure"] += 1
        return passed

    def _choose(self, passed: dict[int, list[tuple[Candidate, str]]]) -> dict[int, Candidate]:
        """Of an object's captions, the one with the best CIDEr-D against them all."""
        places = [0] * len(passed)
        if self.config.draws > 1 and passed:
            encode = self.model.vocabulary.encode
            ids = [[encode(s.tokens, len(s.tokens) + 1) for s, _ in own] for own in passed.values()]
            # Among few objects, words that all of them have would get no weight at all.
            padding = [[[Vocabulary.PAD]]] * max(_FEWEST_DOCUMENTS - len(ids), 0)
            references = References(ids + padding)
            places = [
                int(references.cider(own, [k] * len(own)).argmax()) for k, own in enumerate(ids)
            ]
        chosen = {row: own[k] for (row, own), k in zip(passed.items(), places, strict=True)}
        self.outcomes.update(how for _, how in chosen.values())
        return {row: said for row, (said, _) in chosen.items()}
