"""A vector for each word of a sentence: learned, GloVe's, or from a pretrained text encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pvcap.errors import PvcapError
from pvcap.model.heads.grounding.interface import GroundingHeadConfig, GroundingSpec
from pvcap.model.heads.layers import WordVectors
from pvcap.model.heads.word_ids import padded_word_ids
from pvcap.model.records import Tokens
from pvcap.runtime.extras import import_optional
from pvcap.runtime.progress import log
from pvcap.text import Vocabulary
from pvcap.text.erasing import ERASED


class VocabularyWords(WordVectors):
    """A table of vectors for the vocabulary of `spec`. Sentences are cut as `config` says."""

    def __init__(self, config: GroundingHeadConfig, spec: GroundingSpec) -> None:
        super().__init__(len(spec.vocabulary), spec.joint)
        self.width = spec.joint.word_width
        self._vocabulary = spec.vocabulary
        self._max_tokens = config.max_tokens

    def encode(self, sentences: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
        """(S, T, width) vectors on `device` for S `sentences`, and (S, T) which are not padding."""
        word_ids = padded_word_ids(sentences, self._vocabulary, self._max_tokens, device)
        return self(word_ids), word_ids != Vocabulary.PAD


class PretrainedWords(nn.Module):
    """The frozen last layer of the Hugging Face model that `config` names as its `text_encoder`.

    Its weights are no part of the network, and are not saved with it. They are read only from
    safetensors, and no code of the model's repository is run.
    """

    def __init__(self, config: GroundingHeadConfig) -> None:
        super().__init__()
        name = config.text_encoder
        transformers = import_optional("transformers", "text", "model.grounding.text_encoder")
        log.info("Loading the text encoder %s. It is downloaded if it is not cached.", name)
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            encoder = transformers.AutoModel.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise PvcapError(
                f"Cannot load the text encoder {name}: {str(error).splitlines()[0]} "
                "Give a Hugging Face id such as FacebookAI/roberta-base, or a folder."
            ) from error
        self.width = encoder.config.hidden_size
        self._unregistered = [encoder.eval().requires_grad_(False)]  # a list hides it from torch
        self._max_tokens = min(config.max_tokens, self._tokenizer.model_max_length)

    @torch.no_grad()
    def encode(self, sentences: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
        """(S, T, width) vectors on `device` for S `sentences`, and (S, T) which are not padding."""
        mask_token = self._tokenizer.mask_token or ""  # for the words that training erased
        texts = [
            " ".join(mask_token if word == ERASED else word for word in words)
            for words in sentences
        ]
        batch = self._tokenizer(
            texts,
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=self._max_tokens,
            return_tensors="pt",
        ).to(device)
        states = self._unregistered[0].to(device)(**batch).last_hidden_state
        return states.float(), batch["attention_mask"].bool()


def make_word_encoder(
    config: GroundingHeadConfig, spec: GroundingSpec
) -> VocabularyWords | PretrainedWords:
    """The word encoder that a head's `config` and `spec` ask for. It has `width` and `encode`."""
    return PretrainedWords(config) if config.text_encoder else VocabularyWords(config, spec)
