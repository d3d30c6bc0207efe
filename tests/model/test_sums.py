"""The fixed-order sums, and that kernels round alike when freshly compiled and when cached."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap.model import ops
from pvcap.model.ops.sums import dot, total

KERNELS = """
import zlib, numpy as np, torch
from pvcap.model import CaptionConfig
from pvcap.model.ops.attention.kernels import Given, forward
from pvcap.model.heads import CaptionHead

torch.manual_seed(0)
torch.set_grad_enabled(False)
head = CaptionHead(8, 8, 300, CaptionConfig()).eval()
odds = head.start(torch.randn(20, 8), torch.randn(20, 128, 8)).log_probabilities()
qkv, tables, signal = (torch.randn(60, width).numpy() for width in (576, 576, 6))
attended = np.zeros((60, 192), np.float32)
forward(Given(qkv, tables, np.array([0, 60]), signal, np.arange(7) * 8, 12), 1, attended)
print(zlib.crc32(odds.numpy()), zlib.crc32(attended))
"""


@numba.njit
def sums(a, b, start, count):
    return total(a, (1, start), count), dot(a, (1, start), b, (start + 1,), count)


@given(st.integers(0, 9), st.integers(0, 70))
def test_sums_of_any_length_equal_numpys(start, count):
    rng = np.random.default_rng(count)
    a, b = rng.standard_normal((3, 80), np.float32), rng.standard_normal(80, np.float32)
    left, right = a[1, start:][:count], b[start + 1 :][:count]
    assert sums(a, b, start, count) == pytest.approx((left.sum(), left @ right), abs=1e-4)


def test_the_first_run_gives_the_same_bytes_as_later_ones(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (subprocess.check_output([sys.executable, "-c", KERNELS], env=env) for _ in "12")
    assert first == later and list(tmp_path.rglob("*.nbc"))


def test_no_kernel_is_cached_by_its_own_file_alone():
    """Numba's own cache misses a change to the sums or the tile. `jit.kernel` follows imports."""
    sources = list(Path(ops.__file__).parent.rglob("*.py"))
    assert sources
    for source in sources:
        assert not re.search(r'cache(=|": )True', source.read_text()), source
