"""3DJCG's caption head: one attention layer over an object's neighbours, run once for each word."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pvcap.model.config import CaptionConfig, JointConfig
from pvcap.model.heads.layers import Attention, WordVectors
from pvcap.text import Vocabulary


class RecurrentHead(nn.Module):
    """It is used as `CaptionHead` is. The end marker also stands before the first word."""

    def __init__(
        self, inputs: int, context: int, words: int, config: CaptionConfig, joint: JointConfig
    ) -> None:
        super().__init__()
        width, self.config = joint.width, config
        self.embedding = WordVectors(words, joint)
        self.target = nn.Linear(inputs, width)
        self.query = nn.Linear(joint.word_width + config.width, width, bias=False)
        self.context = nn.Sequential(
            nn.Linear(context, width), nn.ReLU(), nn.Dropout(joint.dropout), nn.LayerNorm(width)
        )
        self.attention = Attention(joint)
        self.state, self.out = nn.Linear(width, config.width), nn.Linear(config.width, words)

    def forward(
        self, objects: Tensor, context: Tensor, words: Tensor, sampling: float = 0.0
    ) -> Tensor:
        """(B, T, vocabulary). With the chance `sampling`, it goes on from its own guess."""
        decoding, logits = self.start(objects, context), []
        guessed = torch.rand(words.shape, device=words.device) < sampling if sampling else None
        for position, word in enumerate(words.T):
            logits.append(decoding.logits())
            decoding.word = (
                word if guessed is None else logits[-1].argmax(1).where(guessed[:, position], word)
            )
        return torch.stack(logits, 1)

    def loss(self, objects: Tensor, context: Tensor, words: Tensor) -> Tensor:
        logits = self(objects, context, words, self.config.sampling).flatten(0, 1)
        return cross_entropy(logits, words.flatten(), ignore_index=Vocabulary.PAD)

    def start(self, objects: Tensor, context: Tensor) -> "Recurrence":
        return Recurrence(self, objects, context)


class Recurrence:
    """The state of B objects' W beams. At first W is 1."""

    def __init__(self, head: RecurrentHead, objects: Tensor, context: Tensor) -> None:
        self._head, self._target = head, head.target(objects)[:, None]
        self._memory = head.attention.memory(head.context(context)).contiguous()
        self._state = objects.new_zeros(len(objects), head.config.width)
        self.word = torch.full((len(objects),), Vocabulary.END, device=objects.device)

    def logits(self) -> Tensor:
        """(B * W, vocabulary), for the word after `word`."""
        head = self._head
        query = head.query(torch.cat([head.embedding(self.word), self._state], 1))
        query = (query.unflatten(0, (len(self._target), -1)) + self._target).relu()
        self._state = head.state(head.attention(query, self._memory)).flatten(0, 1).relu()
        return head.out(self._state)

    def log_probabilities(self) -> Tensor:
        return self.logits().float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        """Continue the rows `beams` with `words`. If some objects are done, only `objects` stay."""
        self._state, self.word = self._state[beams], words
        if objects is not None:
            self._target, self._memory = self._target[objects], self._memory[:, objects]
