"""Importing this refuses a torch that is too old for the networks."""

import torch

from pvcap.errors import PvcapError
from pvcap.runtime.extras import MIN_TORCH_VERSION

if torch.__version__ < MIN_TORCH_VERSION:  # it compares as a version, not as text
    raise PvcapError(
        f"pvcap's networks need torch {MIN_TORCH_VERSION} or newer, and this is "
        f"{torch.__version__}. Run: pip install --upgrade torch. "
        "The database, the mixer and the scorer work as they are."
    )
