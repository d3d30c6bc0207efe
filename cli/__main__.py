"""`python -m pvcap_cli` is `pvcap`, for launchers such as torchrun."""

from .main import app

app(prog_name="pvcap")
