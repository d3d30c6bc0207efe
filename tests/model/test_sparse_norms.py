"""The batch norms against torch's, in one process and across several."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pvcap.model.ops import sparse
from pvcap.model.ops.sparse import (
    BatchNorm,
    GroupedBatchNorm,
    VoxelGrid,
    synchronise_batch_norms,
)
from tests.model.grouped_grids import grouped_and_separate_grids


def test_a_grouped_norm_is_one_batch_norm_per_group():
    grouped, separate = grouped_and_separate_grids(sparse.Backend())
    norm = GroupedBatchNorm(5, 3)
    twins = torch.nn.ModuleList(torch.nn.BatchNorm1d(5) for _ in separate)
    for name, weight in norm.named_parameters():
        for twin, values in zip(twins, weight.data.normal_().view(3, 5), strict=True):
            twin.get_parameter(name).data.copy_(values)
    x = (3 * torch.randn(len(grouped), 5) + grouped.group[:, None]).requires_grad_()
    for training in (True, False):
        norm.train(training)
        twins.train(training)
        parts = x.split([len(grid) for grid in separate])
        actual = norm(x, grouped)
        expected = torch.cat([twin(part) for twin, part in zip(twins, parts, strict=True)])
        torch.testing.assert_close(actual, expected)
        gradients = torch.autograd.grad(actual.sin().sum(), (x, norm.weight, norm.bias))
        grad_x, *by_twin = torch.autograd.grad(expected.sin().sum(), (x, *twins.parameters()))
        wanted = grad_x, torch.cat(by_twin[0::2]), torch.cat(by_twin[1::2])
        torch.testing.assert_close(gradients, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"track_running_stats": False}])
def test_a_plain_norm_is_that_of_torch(options):
    norm = BatchNorm(5, **options)
    twin = torch.nn.BatchNorm1d(5, **options)
    assert norm.state_dict().keys() == twin.state_dict().keys()
    for training in (True, True, False):
        x = 3 + torch.randn(9, 5)
        assert norm.train(training)(x).equal(twin.train(training)(x))


class BothNorms(torch.nn.Module):
    """The sum of the two kinds of norm, with rows 0 to 4 in one group and 5 to 8 in another."""

    def __init__(self):
        super().__init__()
        self.plain = BatchNorm(4)
        self.grouped = GroupedBatchNorm(4, 2)

    def forward(self, x, rows):
        cells = rows[:, None].repeat(1, 3)
        grid, _ = VoxelGrid.from_cells(rows // 5, cells, sparse.Backend(), num_groups=2)
        return self.plain(x[rows]) + self.grouped(x[rows], grid)


@pytest.mark.parametrize("rows_per_process", [(2, 7), (1, 8)])
def test_synchronised_norms_use_the_whole_batch_though_a_process_lacks_a_group(rows_per_process):
    torch.manual_seed(0)
    x = (3 + torch.randn(9, 4)).requires_grad_()
    shards = torch.arange(9).split(rows_per_process)
    barrier = threading.Barrier(len(shards), timeout=60)
    terms = [None] * len(shards)
    grad_out = torch.randn_like(x)

    def run_process(rank):
        class SumOverThreads(torch.autograd.Function):
            @staticmethod
            def forward(_, term):
                terms[rank] = term
                barrier.wait()
                total = sum(terms)
                barrier.wait()
                return total

            backward = forward

        norms = BothNorms()
        synchronise_batch_norms(norms, SumOverThreads.apply)
        out = norms(x, shards[rank])
        return (
            out,
            torch.autograd.grad(out, (x, *norms.parameters()), grad_out[shards[rank]]),
            norms,
        )

    with ThreadPoolExecutor(len(shards)) as pool:
        outputs, gradients, all_norms = zip(*pool.map(run_process, range(len(shards))), strict=True)

    single = BothNorms()
    expected = single(x, torch.arange(9))
    torch.testing.assert_close(torch.cat(outputs), expected)
    torch.testing.assert_close(
        [sum(shares) for shares in zip(*gradients, strict=True)],
        torch.autograd.grad(expected, (x, *single.parameters()), grad_out),
    )
    for norms in all_norms:
        for norm, twin in zip(norms.children(), single.children(), strict=True):
            torch.testing.assert_close(norm.running_mean, twin.running_mean)
            torch.testing.assert_close(norm.running_var, twin.running_var)


def test_only_synchronised_norms_in_training_call_the_other_processes():
    calls = []

    def record_call(term):
        calls.append(term)
        return term

    x = torch.randn(9, 4)
    rows = torch.arange(9)
    norms = BothNorms()
    synchronise_batch_norms(norms, record_call)
    BothNorms()(x, rows)
    norms.eval()(x, rows)
    assert not calls

    norms.train()(x, rows)
    assert len(calls) == 3  # one for the plain norm, and two for the grouped one
    synchronise_batch_norms(norms, None)
    norms(x, rows)
    assert len(calls) == 3
