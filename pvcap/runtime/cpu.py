"""What this machine's CPU can compute, as far as Numba is allowed to use it."""

import numba
from numba.core.codegen import get_host_cpu_features

_CPU_FEATURES = numba.config.CPU_FEATURES
if _CPU_FEATURES is None:
    _CPU_FEATURES = get_host_cpu_features()

HAS_AVX512 = "+avx512f" in _CPU_FEATURES
"""Whether the CPU has vectors of 16 floats."""
HAS_BF16_DOT = HAS_AVX512 and "+avx512bf16" in _CPU_FEATURES
"""Whether one instruction multiplies pairs of bf16 values, and adds both products to a sum."""
