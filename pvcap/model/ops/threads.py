"""Makes Numba's kernels follow `torch.set_num_threads`."""

import numba
import torch


def match_torch_threads() -> int:
    """Give Numba as many threads as torch has. Call this before every parallel kernel.

    Returns:
        Numba's number of threads, which is at most `NUMBA_NUM_THREADS`.
    """
    torch_threads = torch.get_num_threads()
    numba_threads = min(torch_threads, numba.config.NUMBA_NUM_THREADS)
    if numba.get_num_threads() != numba_threads:
        numba.set_num_threads(numba_threads)
    # The two share one OpenMP pool, since torch loads first, and Numba resets its size on starting.
    if torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)
    return numba_threads
