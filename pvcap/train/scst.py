"""Self-critical sequence training (Rennie et al., 2017), in Vote2Cap-DETR's form."""

import numpy as np
import torch
from torch import Tensor

from pvcap.db import Store
from pvcap.metrics import References
from pvcap.metrics.records import described_objects
from pvcap.model import Network
from pvcap.model.inference.decoding import search_words
from pvcap.model.matching import prompts_for_objects
from pvcap.model.ops.download import download
from pvcap.text import Vocabulary
from pvcap.train.config import SCSTConfig
from pvcap.train.objectives import Objective, StepMetrics
from pvcap.train.samples import Sample


class CiderReward:
    """CIDEr-D against all of an object's training sentences, weighted by the whole training set.

    The end marker counts as a word. Otherwise a caption gains by stopping at 'with a'.

    Args:
        db: The database, whose `train` split has the references.
        corpus: Whose sentences they are.
        vocabulary: The caption head's.

    Attributes:
        row_of_object: For each described object's scan and id, its row among the references.
    """

    def __init__(self, db: Store, corpus: str | None, vocabulary: Vocabulary) -> None:
        extra_ids: dict[str, int] = {}  # so that two unknown words do not match each other

        def encode(tokens: tuple[str, ...]) -> list[int]:
            ids = vocabulary.encode(tokens, len(tokens) + 1)
            for position, word in enumerate(tokens):
                if ids[position] == Vocabulary.UNKNOWN:
                    ids[position] = extra_ids.setdefault(word, len(vocabulary) + len(extra_ids))
            return ids

        # An object's `source` is its scan's name and its id there.
        references = {
            objects.source[row]: [encode(caption.tokens) for caption in captions]
            for objects in map(db.objects, db.split("train"))
            for _, row, captions in described_objects(objects, corpus)
            if row >= 0
        }
        self.row_of_object = {source: row for row, source in enumerate(references)}
        self._references = References(list(references.values()))

    def __call__(self, word_ids: Tensor, rows: list[int]) -> Tensor:
        """(objects, captions) the rewards.

        Args:
            word_ids: (objects, captions, tokens), padded.
            rows: Each object's row among the references.
        """
        candidates = word_ids.masked_fill(word_ids == Vocabulary.PAD, -1).flatten(0, 1)
        candidate_rows = [row for row in rows for _ in range(word_ids.shape[1])]
        scores = self._references.cider(candidates.cpu().numpy(), candidate_rows)
        return torch.from_numpy(scores).float().view(word_ids.shape[:2]).to(word_ids.device)


class SelfCriticalObjective(Objective):
    """Each beam is made likelier or less likely, by how its reward compares with greedy search's.

    Args:
        model: All but its caption head is frozen.
        config: The number of beams, and of objects from each scan.
        reward: It scores the captions.
    """

    def __init__(self, model: Network, config: SCSTConfig, reward: CiderReward) -> None:
        assert model.captioner is not None
        super().__init__(model.eval().requires_grad_(False))
        model.captioner.requires_grad_(True)
        self._config = config
        self._reward = reward

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, StepMetrics]:
        """The policy-gradient loss on `batch`, at any `progress`, and the greedy reward."""
        head = self.model.captioner
        assert head is not None
        sources = [source for sample in batch for source in sample.sources]
        reference_rows = [self._reward.row_of_object.get(source, -1) for source in sources]
        objects = self._draw_objects(batch, reference_rows)
        scenes = [sample.scene for sample in batch]
        objects, prompt = prompts_for_objects(self.model, scenes, objects)
        if not objects:
            return self._zero_loss("captioner"), {}

        rows = [reference_rows[index] for index in objects]  # among the reward's references
        num_beams = self._config.beams
        head.eval()
        greedy = search_words(self.model, prompt, beams=1, keep=1)
        beams = search_words(self.model, prompt, beams=num_beams, keep=num_beams)
        # Each object's greedy caption comes first, and then its beams.
        [all_word_ids] = download(torch.cat([greedy.word_ids, beams.word_ids], 1))
        rewards = self._reward(torch.from_numpy(all_word_ids), rows)
        baseline = rewards[:, :1]
        advantage = (rewards[:, 1:] - baseline).to(self.model.device, non_blocking=True)
        advantage *= beams.mean_log_probs.isfinite()  # a search may end with fewer than it keeps

        longest = int(np.sum(all_word_ids[:, 1:] != Vocabulary.PAD, axis=2).max())
        word_ids = beams.word_ids.flatten(0, 1)[:, :longest]
        is_word = word_ids != Vocabulary.PAD
        features, context = (part.repeat_interleave(num_beams, 0) for part in prompt)
        log_probs = head.train().token_log_probs(features, context, word_ids) * is_word
        loss = -(advantage.flatten() * log_probs.sum(1) / is_word.sum(1).clamp(min=1)).mean()
        return loss, {"reward": baseline.mean().item()}

    def _draw_objects(self, batch: list[Sample], reference_rows: list[int]) -> list[int]:
        """Up to `config.objects` described objects of each sample, numbered through the batch."""
        drawn = []
        first_object = 0
        for sample in batch:
            shuffled = (first_object + torch.randperm(len(sample.sources))).tolist()
            described = [index for index in shuffled if reference_rows[index] >= 0]
            drawn += described[: self._config.objects]
            first_object += len(shuffled)
        return drawn
