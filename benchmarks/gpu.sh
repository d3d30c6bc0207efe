#!/usr/bin/env bash
# Everything that needs a GPU: its tests, then its benchmarks. Arguments go to the benchmarks.
# Run it from the repository's root, with pvcap's `dev` extra and one of its CUDA extras installed.
set -euo pipefail
python -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
python -m pytest -q -m gpu tests/model tests/train
python -m benchmarks --only points,decoding,network "$@"
