"""Beam search beside transformers' GPT-2 of the same size, with every caption 24 words long."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import floors
from benchmarks.timing import Row, compare, waited
from pvcap.model.heads.captioning import CaptionSpec
from pvcap.model.heads.captioning.transformer import (
    TransformerCaptionConfig,
    TransformerCaptionHead,
)
from pvcap.model.heads.search import GraphedSearch, beam_search

_OBJECTS, _BEAMS, _WORDS, _VOCABULARY = 48, 5, 24, 3433


@torch.no_grad()
def rows(device: torch.device) -> Iterator[Row]:
    torch.manual_seed(0)
    config = TransformerCaptionConfig(max_tokens=_WORDS)
    head = (
        TransformerCaptionHead(config, CaptionSpec(config.width, config.width, _VOCABULARY))
        .to(device)
        .eval()
    )
    objects = torch.randn(_OBJECTS, config.width, device=device)
    context = torch.randn(_OBJECTS, config.context, config.width, device=device)

    peer = None
    if find_spec("transformers"):
        from transformers import GPT2Config, GPT2LMHeadModel

        sizes = {"n_embd": config.width, "n_layer": config.layers, "n_head": config.heads}
        marks = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
        own = GPT2Config(vocab_size=_VOCABULARY, add_cross_attention=True, **sizes, **marks)
        gpt = GPT2LMHeadModel(own).to(device).eval()
        length = {"min_new_tokens": _WORDS, "max_new_tokens": _WORDS}
        prompt = {"inputs_embeds": objects[:, None], "encoder_hidden_states": context}
        prompt["attention_mask"] = torch.ones(_OBJECTS, 1, device=device)
        peer = waited(lambda: gpt.generate(**prompt, **length, num_beams=_BEAMS, use_cache=True))
    else:
        logging.warning("transformers is left out, since it is not installed.")

    with torch.enable_grad(), FlopCounterMode(display=False) as counter:  # so that torch does it
        words, _ = beam_search(head, objects, context, _BEAMS)
    assert words[..., -1].count_nonzero() > 0.9 * _OBJECTS, "The captions ended early"
    work = f"Decode {_OBJECTS} objects, beam {_BEAMS}, {_WORDS} words, {device.type}"
    ours = waited(lambda: beam_search(head, objects, context, _BEAMS))
    row = compare(work, ours, "transformers' `generate`, cached", peer, 15)
    yield row._replace(floor=floors.arithmetic(counter.get_total_flops(), device))
    if device.type == "cuda":
        search = GraphedSearch()
        graphed = waited(lambda: search(head, objects, context, _BEAMS))
        yield compare("The same, as a CUDA graph", graphed, "without one", ours, 20)
