"""A stand-in accelerator, `fake:0`, that computes on the CPU and is as strict as CUDA.

    from benchmarks import fake_device

    fake_device.install()  # in a process of its own, since it cannot be undone
    model = pvcap.load("indoor", device="fake")
    with fake_device.counting() as counts:
        model.caption(scene)
    print(counts.report())

It raises when devices meet, on `.numpy()`, and on a generator of the wrong device. Autocast follows
CUDA's own lists, and pvcap chooses the back end that it would on an H100.

A launch is one Triton kernel, or one ATen operator that is no view. On CUDA, some operators are
several kernels. A wait is a read by the host, a shape that depends on values, or a blocking upload.

It knows nothing of time, memory, streams, cuDNN, fused attention or NCCL. It rests on private parts
of torch, and is tested with torch 2.13.
"""

from benchmarks.fake_device.counts import Counts, counting
from benchmarks.fake_device.registration import install

__all__ = ["Counts", "counting", "install"]
