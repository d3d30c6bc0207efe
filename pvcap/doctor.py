"""What works on this machine. Each probe runs in a process of its own, since some can crash one."""

import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

SECONDS = 180
"""For one probe. A first run compiles kernels."""

_CONVOLUTION = """
import torch
from pvcap.model.ops.sparse import Grid, choose_backend
def run(name, device):
    torch.manual_seed(0)
    cells, weight = torch.randint(8, (300, 3)).to(device), torch.randn(27, 16, 16).to(device)
    grid, _ = Grid.of(cells[:, 0] * 0, cells, choose_backend(name, torch.device(device)))
    return grid.backend.submanifold(torch.randn(len(grid), 16).to(device), weight, grid, 3).cpu()
if "{device}" == "cuda" and not torch.cuda.is_available():
    raise SystemExit("there is no GPU")
got, wanted = run("{name}", "{device}"), run("torch", "cpu")
assert (got - wanted).norm() < 0.01 * wanted.norm(), "its values are wrong"
print("agrees with the plain one")
"""
_GPUS = """
import torch
if not torch.cuda.is_available():
    raise SystemExit("torch sees none" if torch.version.cuda else "torch is built without CUDA")
gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
print(", ".join(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus))
"""
_JAVA = """
import shutil, subprocess
if not shutil.which("java"):
    raise SystemExit("there is no java on the PATH")
done = subprocess.run(["java", "-version"], capture_output=True, text=True, check=True)
print(done.stderr.splitlines()[0])
"""


class Probe(NamedTuple):
    name: str
    code: str
    """It prints what it found, or fails."""
    remedy: str
    needed: bool = False


class Finding(NamedTuple):
    name: str
    works: bool
    detail: str
    remedy: str | None
    needed: bool


def _imports(module: str) -> str:
    return f"import {module} as m; print(getattr(m, '__version__', 'installed'))"


PROBES = (
    Probe("torch", _imports("torch"), "pip install --force-reinstall torch", needed=True),
    Probe(
        "numba back end",
        _CONVOLUTION.format(name="numba", device="cpu"),
        "pip install --upgrade numba",
        needed=True,
    ),
    Probe("GPUs", _GPUS, "check nvidia-smi, and install a CUDA build of torch from pytorch.org"),
    Probe(
        "triton back end",
        _CONVOLUTION.format(name="triton", device="cuda"),
        "with a GPU: pip install triton, and apt install gcc",
    ),
    Probe(
        "spconv back end",
        _CONVOLUTION.format(name="spconv", device="cuda"),
        "with a GPU: pip install spconv-triton",
    ),
    Probe("Java, for METEOR", _JAVA, "apt install default-jre-headless"),
    Probe("METEOR's program", _imports("pycocoevalcap.meteor.meteor"), "pip install pycocoevalcap"),
    Probe("PCD files", _imports("pypcd4"), "pip install pypcd4"),
    Probe("LAS and LAZ files", "import lazrs;" + _imports("laspy"), "pip install laspy lazrs"),
    Probe(
        "Open3D's window", _imports("open3d"), "pip install open3d, and apt install libusb-1.0-0"
    ),
    Probe("Ray", _imports("ray"), "pip install ray"),
    Probe("S3", _imports("s3fs"), "pip install s3fs"),
)


def versions() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for name in ("pvcap", "numpy", "numba", "torch", "triton", "zarr"):
        found[name] = next((d.version for d in metadata.distributions(name=name)), "not installed")
    return found


def examine(probes: tuple[Probe, ...] = PROBES) -> Iterator[Finding]:
    for name, code, remedy, needed in probes:
        try:
            done = subprocess.run(
                [sys.executable, "-c", code],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            yield Finding(name, False, f"no answer in {SECONDS} seconds", remedy, needed)
            continue
        works = done.returncode == 0
        lines = (done.stdout if works else done.stderr).strip().splitlines() or [""]
        detail = f"crashed with signal {-done.returncode}" if done.returncode < 0 else lines[-1]
        yield Finding(
            name, works, detail.rpartition("Error: ")[2], None if works else remedy, needed
        )
