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
from pvcap.model.ops.sums import ordered_dot, ordered_sum

PRINT_CHECKSUMS = """
import zlib, numpy as np, torch
from pvcap.model.heads.captioning import CaptionSpec, transformer
from pvcap.model.ops.attention.kernels import AttentionInputs, forward

torch.manual_seed(0)
torch.set_grad_enabled(False)
config = transformer.TransformerCaptionConfig()
head = transformer.TransformerCaptionHead(config, CaptionSpec(8, 8, 300)).eval()
log_probs = head.start(torch.randn(20, 8), torch.randn(20, 128, 8)).log_probabilities()
inputs = AttentionInputs(
    qkv=torch.randn(60, 576).numpy(),
    tables=torch.randn(60, 576).numpy(),
    window_starts=np.array([0, 60]),
    signal=torch.randn(60, 6).numpy(),
    table_starts=np.arange(7) * 8,
    num_heads=12,
)
attended = np.zeros((60, 192), np.float32)
forward(inputs, 1, attended)
print(zlib.crc32(log_probs.numpy()), zlib.crc32(attended))
"""


@numba.njit
def sum_and_dot(a, b, start, count):
    return ordered_sum(a, (1, start), count), ordered_dot(a, (1, start), b, (start + 1,), count)


@given(st.integers(0, 9), st.integers(0, 70))
def test_sums_of_any_length_equal_numpys(start, count):
    rng = np.random.default_rng(count)
    a = rng.standard_normal((3, 80), np.float32)
    b = rng.standard_normal(80, np.float32)
    a_run = a[1, start:][:count]
    b_run = b[start + 1 :][:count]
    assert sum_and_dot(a, b, start, count) == pytest.approx((a_run.sum(), a_run @ b_run), abs=1e-4)


def test_the_first_run_gives_the_same_bytes_as_later_ones(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", PRINT_CHECKSUMS]
    freshly_compiled = subprocess.check_output(command, env=env)
    assert list(tmp_path.rglob("*.nbc"))
    assert subprocess.check_output(command, env=env) == freshly_compiled


def test_no_kernel_is_cached_by_its_own_file_alone():
    """Numba's own cache misses a change to the sums or the tile. `jit.kernel` follows imports."""
    sources = list(Path(ops.__file__).parent.rglob("*.py"))
    assert sources
    for source in sources:
        assert not re.search(r'cache(=|": )True', source.read_text()), source
