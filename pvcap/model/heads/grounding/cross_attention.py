"""3DJCG's grounding head: each proposal attends to a sentence's words, and is given a score."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pvcap.model.config import GroundingConfig, JointConfig
from pvcap.model.heads.detection.losses import FOUND, paired_iou
from pvcap.model.heads.enhancement import Slate
from pvcap.model.heads.layers import Attention, WordVectors
from pvcap.model.ops.points import gather_points
from pvcap.text import Vocabulary


class GroundingHead(nn.Module):
    def __init__(
        self, words: int, classes: int, config: GroundingConfig, joint: JointConfig
    ) -> None:
        super().__init__()
        width, self._paste = joint.width, config.paste
        self.embedding = WordVectors(words, joint)
        self.reader = nn.GRU(joint.word_width, config.state, batch_first=True)
        self.words = nn.Sequential(
            nn.Linear(config.state, width),
            nn.ReLU(),
            nn.Dropout(joint.dropout),
            nn.LayerNorm(width),
        )
        self.attention, self.subject = Attention(joint), nn.Linear(config.state, classes)
        hidden = ([nn.Linear(width, width), nn.LayerNorm(width), nn.PReLU()] for _ in range(2))
        self.score = nn.Sequential(*(part for own in hidden for part in own), nn.Linear(width, 1))

    def forward(self, features: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """For S padded sentences, each with (M, width) proposals: their logits, and its class's."""
        states, said = self.reader(self.embedding(words))[0], words != Vocabulary.PAD
        memory = self.attention.memory(self.words(states))
        logits = self.score(self.attention(features, memory, said[:, None, None]))[..., 0]
        return logits.float(), self.subject(
            gather_points(states, said.sum(1, True) - 1)[:, 0]
        ).float()

    def losses(
        self, slate: Slate, words: Tensor, scene: Tensor, boxes: Tensor, classes: Tensor
    ) -> dict[str, Tensor]:
        """Each sentence is of a `scene`, and about the object with that row of `boxes`."""
        features, present, own = slate.features, slate.present, slate.present
        if torch.rand(()) < self._paste:
            features, pasted = paste(slate)
            present, own = present | pasted, own & ~pasted
        logits, subject = self(features.index_select(0, scene), words)
        iou, best = (paired_iou(slate.boxes[scene], boxes[:, None]) * own[scene]).max(1)
        logits = logits.masked_fill(~present[scene], -torch.inf)
        place = cross_entropy(logits, best, reduction="none") * (iou >= FOUND)
        return {"place": place.mean(), "subject": cross_entropy(subject, classes)}


def paste(slate: Slate) -> tuple[Tensor, Tensor]:
    """The features, with the other scenes' objects in the background's places; and those places."""
    (scenes, size), objects = slate.present.shape, slate.foreground
    rows = torch.arange(scenes * size, device=objects.device).view(scenes, size)
    donors, counts = rows[objects], objects.sum(1)
    turn = (~objects).cumsum(1) - 1
    pasted = ~objects & (turn < len(donors) - counts[:, None])
    if len(donors):  # each scene takes from the next one on
        rows = donors[(counts.cumsum(0)[:, None] + turn) % len(donors)].where(pasted, rows)
    return slate.features.flatten(0, 1).index_select(0, rows.flatten()).view_as(
        slate.features
    ), pasted
