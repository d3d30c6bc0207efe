"""Batched, cached search against a plain one that recomputes each sentence."""

from functools import partial

import pytest
import torch
from torch.nn.functional import pad

from pvcap.model.heads.captioning import CaptionSpec, transformer
from pvcap.model.heads.captioning.compiled import CompiledDecoding
from pvcap.model.heads.captioning.recurrent import RecurrentCaptionConfig, RecurrentCaptionHead
from pvcap.model.heads.captioning.transformer import (
    TransformerCaptionConfig,
    TransformerCaptionHead,
)
from pvcap.model.heads.layers import JointConfig
from pvcap.model.heads.search import GraphedSearch, RandomStream, beam_search, sample
from pvcap.text import Vocabulary

LENGTH, WORDS, END = 7, 9, Vocabulary.END
SMALL = TransformerCaptionConfig(width=16, heads=2, max_tokens=LENGTH)
SPEC = CaptionSpec(5, 4, WORDS, JointConfig(width=8))


@pytest.fixture(autouse=True)
def compile_small_heads(monkeypatch):
    monkeypatch.setattr(transformer, "_MIN_COMPILED_WEIGHTS", 0)


def plain_search(head, feature, context, beams):
    live, ended = [(0.0, [])], []
    for position in range(LENGTH):
        allowed = [END] if position == LENGTH - 1 else range(END + (position == 0), WORDS)
        grown = []
        for total, words in live:
            logits = head(feature[None], context[None], torch.tensor([[*words, 0]]))[0, -1]
            grown += [(total + logits.log_softmax(0)[w].item(), [*words, w]) for w in allowed]
        grown = sorted(grown, reverse=True)[:beams]
        ended += [(total / len(words), words) for total, words in grown if words[-1] == END]
        live = [beam for beam in grown if beam[1][-1] != END]
    return sorted(ended, reverse=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("beams", "keep"), [(1, 1), (3, 1), (3, 3), (12, 4)])
@pytest.mark.parametrize("recurrent", [False, True])
@torch.no_grad()
def test_search_matches_its_plain_twin(beams, keep, device, recurrent):
    torch.manual_seed(3)
    if recurrent:
        head = RecurrentCaptionHead(RecurrentCaptionConfig(width=16, max_tokens=LENGTH), SPEC)
    else:
        head = TransformerCaptionHead(SMALL, SPEC)
    for parameter in head.eval().parameters():
        parameter.add_(0.4 * torch.randn_like(parameter))
    if recurrent:
        head.out.bias[END] += 1
    else:
        head.norm.bias.add_(0.5 * head.embedding.weight[END])
    features, contexts = 2 * torch.randn(16, 5), 2 * torch.randn(16, 6, 4)
    prompts = zip(features, contexts, strict=True)
    wanted = [found for prompt in prompts for found in plain_search(head, *prompt, beams)[:keep]]
    assert len({len(sentence) for _, sentence in wanted}) > 1  # so some objects leave early

    asked = head.to(device), features.to(device), contexts.to(device), beams, keep
    searches = [partial(beam_search, prune_interval=look) for look in (1, 3, 0)]
    searches += [torch.enable_grad()(search) for search in searches]  # in torch, not in Numba
    for search in searches + [GraphedSearch()] * 2 * (device == "cuda"):
        words, means = (part.flatten(0, 1).tolist() for part in search(*asked))
        assert [[w for w in row if w] for row in words] == [sentence for _, sentence in wanted]
        assert means == pytest.approx([mean for mean, _ in wanted], abs=1e-4)

    # A meta tensor has no values, so this would fail if the host ever read one.
    blind = beam_search(*(own.to("meta") for own in asked[:3]), beams, keep, prune_interval=0)
    assert blind[0].shape == (16, keep, LENGTH)


@pytest.mark.parametrize(
    ("width", "heads", "context", "words", "objects", "beams"),
    [
        (256, 4, 128, 700, 3, 5),
        (96, 4, 16, 65, 90, 7),
        (6, 3, 1, 5, 1, 1),
        (136, 1, 70, 128, 2, 13),
    ],
)
@torch.no_grad()
def test_compiled_steps_give_what_whole_sentences_do(width, heads, context, words, objects, beams):
    torch.manual_seed(0)
    head = TransformerCaptionHead(
        TransformerCaptionConfig(width=width, heads=heads), CaptionSpec(5, 11, words)
    ).eval()
    for parameter in head.parameters():
        parameter.add_(width**-0.5 * torch.randn_like(parameter))
    prompt = torch.randn(objects, 5), 3 * torch.randn(objects, context, 11)
    owners, said = torch.arange(objects), torch.zeros(objects, 0, dtype=torch.int64)
    decoding = head.start(*prompt)
    assert isinstance(decoding, CompiledDecoding)
    for _ in range(4):
        whole = head(*(part[owners] for part in prompt), pad(said, (0, 1)))[:, -1]
        torch.testing.assert_close(
            decoding.log_probabilities(), whole.log_softmax(1), atol=1e-4, rtol=1e-4
        )
        so_far, grown = len(owners) // objects, torch.arange(objects).repeat_interleave(beams)
        parents = grown * so_far + torch.randint(so_far, grown.shape)
        owners, newest = grown, torch.randint(words, grown.shape)
        said = torch.cat([said[parents], newest[:, None]], 1)
        decoding.advance(parents, newest, None)


@torch.no_grad()
def test_drawn_captions_follow_the_heads_odds():
    torch.manual_seed(0)
    head = TransformerCaptionHead(SMALL, SPEC).eval()
    head.embedding.weight.mul_(15)
    prompt = torch.randn(2, 5), torch.randn(2, 6, 4)
    words, means = sample(head, *prompt, 1000, [RandomStream(torch.Generator().manual_seed(0), 2)])
    repeated, said = (own.repeat_interleave(1000, 0) for own in prompt), words.flatten(0, 1)
    odds = head(*repeated, said).log_softmax(2)
    wanted = (odds.gather(2, said[..., None])[..., 0] * (said > 0)).sum(1) / (said > 0).sum(1)
    ended = (said == END).any(1)
    torch.testing.assert_close(means.flatten(), wanted.where(ended, -torch.inf))
    for own, first in zip(words, odds[::1000, 0], strict=True):
        shares = own[:, 0].bincount(minlength=WORDS)[END + 1 :] / 1000
        torch.testing.assert_close(shares, first[END + 1 :].softmax(0), atol=0.05, rtol=0)


@torch.no_grad()
def test_with_scheduled_sampling_the_recurrent_head_follows_its_own_words():
    torch.manual_seed(0)
    head = RecurrentCaptionHead(RecurrentCaptionConfig(width=16), SPEC).eval()
    prompt, truth = (torch.randn(3, 5), torch.randn(3, 6, 4)), torch.randint(WORDS, (3, LENGTH))
    free = head(*prompt, truth, sampling=1)
    assert torch.equal(free, head(*prompt, free.argmax(2)))
    assert not torch.equal(free, head(*prompt, truth))
