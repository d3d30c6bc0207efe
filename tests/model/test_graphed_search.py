"""Searches by CUDA graph against eager ones: on a GPU, and on the stand-in device.

The stand-in cannot be uninstalled, so it gets a process of its own, which runs this file.
"""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from pvcap.model.heads.captioning import CaptionSpec
from pvcap.model.heads.captioning.recurrent import RecurrentCaptionConfig, RecurrentCaptionHead
from pvcap.model.heads.captioning.transformer import (
    TransformerCaptionConfig,
    TransformerCaptionHead,
)
from pvcap.model.heads.layers import JointConfig
from pvcap.model.heads.search import GraphedSearch, RandomStream, beam_search, sample
from pvcap.text import Vocabulary

LENGTH = 5
SPEC = CaptionSpec(5, 4, 9, JointConfig(width=8))
KINDS = ("transformer", "recurrent")


def make_head(kind, device):
    torch.manual_seed(3)
    if kind == "recurrent":
        head = RecurrentCaptionHead(RecurrentCaptionConfig(width=16, max_tokens=LENGTH), SPEC)
    else:
        config = TransformerCaptionConfig(width=16, heads=2, max_tokens=LENGTH)
        head = TransformerCaptionHead(config, SPEC)
    return perturbed(head.to(device).eval())


@torch.no_grad()
def perturbed(head):
    for weight in head.parameters():
        weight.add_(0.3 * torch.randn(weight.shape).to(weight.device))
    return head


def make_prompt(num_objects, device):
    return torch.randn(num_objects, 5).to(device), torch.randn(num_objects, 6, 4).to(device)


def make_streams(seeds_and_sizes, device):
    return [
        RandomStream(torch.Generator(device).manual_seed(seed), size)
        for seed, size in seeds_and_sizes
    ]


def assert_same(found, wanted):
    assert found.word_ids.tolist() == wanted.word_ids.tolist()
    means = [result.mean_log_probs.cpu() for result in (found, wanted)]
    torch.testing.assert_close(*means, atol=1e-4, rtol=0)


def check_beams_as_batches_come_and_go(head, device):
    search = GraphedSearch()
    cases = [(3, 3, 2), (20, 3, 2), (7, 3, 2), (7, 1, 1), (2, 12, 4)]
    calls = [(head, *make_prompt(size, device), beams, keep) for size, beams, keep in cases]
    results = [search(*call) for call in calls]  # so a later call would spoil an earlier result
    for call, found in zip(calls, results, strict=True):
        assert_same(found, beam_search(*call))


def check_weights_that_change_or_move(head, device):
    search = GraphedSearch()
    call = head, *make_prompt(4, device), 2
    with torch.inference_mode():
        search(*call)
    perturbed(head)
    assert_same(search(*call), beam_search(*call))
    head.load_state_dict(perturbed(make_head_like(head)).state_dict(), assign=True)
    assert_same(search(*call), beam_search(*call))
    assert_same(copy.deepcopy(search)(*call), beam_search(*call))


def make_head_like(head):
    return type(head)(head.config, SPEC).to(next(head.parameters()).device)


def check_draws_whatever_shares_their_batch(head, device):
    search = GraphedSearch()
    prompt = make_prompt(7, device)
    together = search.sample(head, *prompt, 4, make_streams([(1, 3), (2, 4)], device))
    assert len(together.word_ids.cpu().flatten(0, 1).unique(dim=0)) > 7
    for seed, rows in ((1, slice(0, 3)), (2, slice(3, 7))):
        part = [tensor[rows] for tensor in prompt]
        for draw in (search.sample, sample):
            alone = draw(head, *part, 4, make_streams([(seed, len(part[0]))], device))
            assert_same(alone, type(together)(*(tensor[rows] for tensor in together)))


def check_half_precision_between_training_steps(head, device):
    """Rounding may swap near ties, so the captions' own probabilities are checked."""
    search = GraphedSearch()
    prompt = make_prompt(4, device)
    for _step in range(2):
        with torch.autocast(device.type, torch.bfloat16):
            word_ids, means = (part[:, 0] for part in search(perturbed(head), *prompt, 2))
            with torch.enable_grad():
                log_probs = head.token_log_probs(*prompt, word_ids)
                gradients = torch.autograd.grad(log_probs.sum(), list(head.parameters()))
        assert all(gradient.isfinite().all() for gradient in gradients)
        is_word = word_ids != Vocabulary.PAD
        wanted = (log_probs * is_word).sum(1) / is_word.sum(1)
        torch.testing.assert_close(means.cpu(), wanted.cpu(), atol=0.05, rtol=0.05)


def check_a_hook_sees_every_word(head, device):
    search = GraphedSearch()
    call = head, *make_prompt(4, device), 2
    search(*call)
    calls = []
    head.embedding.register_forward_hook(lambda *_: calls.append(None))
    search(*call)
    assert len(calls) >= LENGTH - 1


CHECKS = [
    check_beams_as_batches_come_and_go,
    check_weights_that_change_or_move,
    check_draws_whatever_shares_their_batch,
    check_half_precision_between_training_steps,
    check_a_hook_sees_every_word,
]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("check", CHECKS)
@torch.no_grad()
def test_on_a_gpu(check, kind):
    device = torch.device("cuda")
    check(make_head(kind, device), device)


def test_on_the_stand_in_device():
    pytest.importorskip("triton")
    script = f"import runpy; runpy.run_path({__file__!r}, run_name='__main__')"
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script], cwd=root, check=True, timeout=300)


@torch.no_grad()
def run_on_the_stand_in_device():
    from benchmarks import fake_device
    from benchmarks.fake_device.graphs import record_graph
    from benchmarks.fake_device.tensor import DeviceTensor

    device = fake_device.install()
    # The stand-in's addresses are all 0, which `copy.deepcopy` needs. Here weights must move.
    DeviceTensor.data_ptr = lambda tensor: tensor.on_host.data_ptr()
    for kind in KINDS:
        for check in CHECKS:
            check(make_head(kind, device), device)

        search = GraphedSearch()
        call = make_head(kind, device), *make_prompt(4, device), 3
        for _call in range(2):  # the first records
            with fake_device.counting() as counts:
                search(*call)
                search.sample(*call, make_streams([(0, 4)], device))
        replays = sum(count for (*_, name), count in counts.items() if name == "graph")
        assert (counts.waits, replays) == (0, 1 + LENGTH)

    # Those checks mean something only if the stand-in's graphs are strict.
    total = torch.zeros(1, device=device)
    replay = record_graph(lambda: total.add_(1), lambda: None, device)
    replay()
    assert total.item() == 1
    with pytest.raises(RuntimeError, match="capturing"):
        record_graph(total.item, lambda: None, device)


if __name__ == "__main__":
    run_on_the_stand_in_device()
