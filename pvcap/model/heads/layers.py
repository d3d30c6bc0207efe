"""What 3DJCG's three parts after the detector are made of."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention

from pvcap.model.config import JointConfig


class Attention(nn.Module):
    """Multi-head attention, a residual and a norm. There is no feed-forward layer."""

    def __init__(self, config: JointConfig) -> None:
        super().__init__()
        width, self._heads = config.width, config.heads
        self.query, self.keys = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out = nn.Sequential(nn.Linear(width, width), nn.Dropout(config.dropout))
        self.norm = nn.LayerNorm(width)

    def memory(self, context: Tensor) -> Tensor:
        """(B, K, width) -> (2, B, heads, K, width / heads): its keys and values."""
        return self.keys(context).unflatten(2, (2, self._heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor | None = None) -> Tensor:
        """`bias` is added to the logits, or says which of them count."""
        query = self.query(x).unflatten(2, (self._heads, -1)).transpose(1, 2)
        attended = scaled_dot_product_attention(query, memory[0], memory[1], bias)
        return self.norm(x + self.out(attended.transpose(1, 2).flatten(2)))


class WordVectors(nn.Module):
    """Learned, or else fixed: GloVe's are copied in when training starts."""

    def __init__(self, words: int, config: JointConfig) -> None:
        super().__init__()
        weight = 0.4 * torch.randn(words, config.word_width)  # about GloVe's spread
        if config.fixed_words:
            self.register_buffer("weight", weight)
        else:
            self.weight = nn.Parameter(weight)

    def forward(self, words: Tensor) -> Tensor:
        return embedding(words, self.weight)
