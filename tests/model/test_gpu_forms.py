"""What only a GPU uses, as far as a CPU can run it: the NMS kernel, and the TF32 setting."""

import numpy as np
import pytest
import torch

from pvcap.geometry import nms
from pvcap.model.ops.tf32 import tf32_products

GPU = torch.device("cuda")
MATMUL = torch.backends.cuda.matmul
INTERPRETED = pytest.mark.skipif(torch.cuda.is_available(), reason="the compiled one is tested")


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=INTERPRETED), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_the_nms_kernel_keeps_what_plain_nms_keeps(device, monkeypatch):
    kernel = pytest.importorskip("pvcap.model.ops.nms", exc_type=ModuleNotFoundError)
    monkeypatch.setattr(kernel, "_BLOCK_BOXES", 16)  # so that a group takes several blocks
    torch.manual_seed(0)
    boxes = torch.cat([torch.rand(80, 3), 0.8 + torch.rand(80, 3)], 1)
    groups = torch.tensor([0, 2, 3])[torch.randint(3, (80,))]  # 1 is empty, and 3 takes no part
    is_kept = kernel.grouped_nms(boxes.to(device), groups.to(device), 3, 0.3).cpu()
    kept = nms(boxes.numpy(), -np.arange(80.0), groups.numpy(), 0.3)
    wanted = [row for row in kept if groups[row] < 3]
    assert 2 < len(wanted) < (groups < 3).sum()
    assert is_kept.nonzero()[:, 0].tolist() == wanted


def test_tf32_is_on_only_within_the_block_even_if_that_fails(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with pytest.raises(ZeroDivisionError), tf32_products(GPU):
        with tf32_products(GPU):
            pass
        assert MATMUL.allow_tf32
        raise ZeroDivisionError
    assert (MATMUL.allow_tf32, MATMUL.fp32_precision) == (False, "none")
    assert torch.get_float32_matmul_precision() == "highest"
    with tf32_products(torch.device("cpu")):
        assert not MATMUL.allow_tf32


def test_a_precision_that_the_user_chose_is_kept(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with tf32_products(GPU):
        assert not MATMUL.allow_tf32
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    try:
        for precision in ("ieee", "tf32"):
            MATMUL.fp32_precision = precision
            with tf32_products(GPU):
                assert MATMUL.fp32_precision == precision
            assert MATMUL.fp32_precision == precision
    finally:
        MATMUL.fp32_precision = "none"  # monkeypatch cannot put this one back


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch is before 2.9")
def test_the_convolution_follows_the_newer_setting_too(monkeypatch):
    kernels = pytest.importorskip(
        "pvcap.model.ops.sparse.block_product", exc_type=ModuleNotFoundError
    )
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert kernels.dot_precision() == "tf32"
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # reading `allow_tf32` now raises
    assert kernels.dot_precision() == "tf32x3"
