"""A small pretrained sentence encoder, for words outside the lexicon."""

import json
from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.runtime.extras import import_optional
from pvcap.runtime.progress import log

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
"""An ONNX copy of sentence-transformers/all-MiniLM-L6-v2, under the Apache 2.0 licence."""

_DEFAULT_MEGABYTES = 90
_FILES = ("tokenizer.json", "onnx/model.onnx")
_MAX_WORD_PIECES = 128
_PURPOSE = "Understanding words outside the lexicon"


class SentenceEncoder:
    """Embeds short texts with a BERT-style ONNX model. It needs the extra `language`.

    Args:
        model: A Hugging Face id, or a folder, with `tokenizer.json` and `onnx/model.onnx`.

    Raises:
        PvcapError: If the extra is missing, or the model cannot be fetched or read.
    """

    def __init__(self, model: str | PathLike[str] = DEFAULT_MODEL) -> None:
        onnxruntime = import_optional("onnxruntime", "language", _PURPOSE)
        tokenizers = import_optional("tokenizers", "language", _PURPOSE)
        size = f" ({_DEFAULT_MEGABYTES} MB, downloaded once)" if model == DEFAULT_MODEL else ""
        log.info("Loading the sentence encoder %s%s.", model, size)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the texts are too short to share out
        try:
            tokenizer_file, model_file = (_locate(model, name) for name in _FILES)
            settings = json.loads(Path(tokenizer_file).read_bytes()) | {"padding": None}
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
            # From version 1.0, only a compiled tokenizer encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            self._session = onnxruntime.InferenceSession(
                model_file, options, providers=["CPUExecutionProvider"]
            )
        except PvcapError:
            raise
        except Exception as error:  # these libraries' errors have no narrower common class
            raise PvcapError(
                f"{model}: the sentence encoder could not be loaded ({type(error).__name__}). "
                f"Connect to huggingface.co, or give SentenceEncoder a folder with {_FILES[0]} "
                f"and {_FILES[1]}."
            ) from error
        self._input_names = [node.name for node in self._session.get_inputs()]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return (T, D) embeddings of unit length, for one or more `texts`."""
        embeddings = []
        for text in texts:
            ids = np.array([list(self._tokenizer.encode(text).ids)[:_MAX_WORD_PIECES]], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            states = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
            embeddings.append(states[0].mean(axis=0))
        return np.array(embeddings) / np.linalg.norm(embeddings, axis=1, keepdims=True)


def _locate(model: str | PathLike[str], name: str) -> str:
    if not isinstance(model, str) or Path(model).is_dir():
        return str(Path(model, name))
    hub = import_optional("huggingface_hub", "language", _PURPOSE)
    cached = hub.try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hub.hf_hub_download(model, name)


@cache
def default_encoder() -> SentenceEncoder | PvcapError:
    """Return the default encoder, or why it cannot be had. It is tried once in a process."""
    try:
        return SentenceEncoder()
    except PvcapError as error:
        return error
