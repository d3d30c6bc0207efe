"""Importing this refuses a torch that is too old for the networks.

The package declares no lower bound, so that installing it never replaces a user's torch.
"""

import torch

from pvcap.errors import PvcapError

if torch.__version__ < (2, 4):  # type: ignore[operator]
    raise PvcapError(
        f"pvcap's networks need torch 2.4 or newer, and this is {torch.__version__}. Run: "
        "pip install --upgrade torch. The database, the mixer and the scorer work as they are."
    )
