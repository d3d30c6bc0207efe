"""Checks of what works on this machine. Each runs in a separate process, since some can crash."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import NamedTuple

from pvcap.runtime.extras import MIN_TORCH_VERSION

_TIMEOUT_SECONDS = 180  # for one probe: a first run compiles kernels
_REPORTED_PACKAGES = ("pvcap", "numpy", "numba", "torch", "triton", "zarr")

_TORCH_SCRIPT = f"""
import re
import torch

def major_and_minor(version):
    return [int(number) for number in re.findall("[0-9]+", version)[:2]]

if major_and_minor(torch.__version__) < major_and_minor("{MIN_TORCH_VERSION}"):
    raise SystemExit(torch.__version__ + " is too old: pvcap needs {MIN_TORCH_VERSION} or later")
print(torch.__version__)
"""
_CONVOLUTION_SCRIPT = """
import torch
from pvcap.model.ops.sparse import VoxelGrid, choose_backend

def convolve(backend_name, device):
    torch.manual_seed(0)
    cells = torch.randint(8, (300, 3)).to(device)
    weight = torch.randn(27, 16, 16).to(device)
    backend = choose_backend(backend_name, torch.device(device))
    grid, _ = VoxelGrid.from_cells(cells[:, 0] * 0, cells, backend)
    features = torch.randn(len(grid), 16).to(device)
    return grid.backend.submanifold_conv(features, weight, grid, 3).cpu()

if "{device}" == "cuda" and not torch.cuda.is_available():
    raise SystemExit("there is no GPU")
actual = convolve("{backend}", "{device}")
expected = convolve("torch", "cpu")
assert (actual - expected).norm() < 0.01 * expected.norm(), "its values are wrong"
print("agrees with the plain one")
"""
_GPU_SCRIPT = """
import torch

if not torch.cuda.is_available():
    raise SystemExit("torch sees none" if torch.version.cuda else "torch is built without CUDA")
gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
print(", ".join(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus))
"""
_JAVA_SCRIPT = """
import shutil
import subprocess

if not shutil.which("java"):
    raise SystemExit("there is no java on the PATH")
process = subprocess.run(["java", "-version"], capture_output=True, text=True, check=True)
print(process.stderr.splitlines()[0])
"""


class Probe(NamedTuple):
    """A check of one dependency or feature."""

    name: str
    """What is checked."""
    code: str
    """A Python script that prints what it finds, or fails with the reason."""
    remedy: str
    """What the user can do if the script fails."""
    needed: bool = False
    """Whether pvcap needs this. If not, it is optional."""


class ProbeResult(NamedTuple):
    """The outcome of one probe. Its fields are the keys in `pvcap doctor --json`."""

    name: str
    """What was checked."""
    works: bool
    """Whether the probe's script succeeded."""
    detail: str
    """The last line that the script printed, such as a version or the reason why it failed."""
    remedy: str | None
    """What the user can do about a failure. None if it works."""
    needed: bool
    """Whether pvcap needs this. If not, it is optional."""


def _import_script(module: str) -> str:
    """A script that imports a module and prints its version."""
    return f"import {module} as module; print(getattr(module, '__version__', 'installed'))"


PROBES = (
    Probe(
        "torch",
        _TORCH_SCRIPT,
        f'pip install --force-reinstall "torch>={MIN_TORCH_VERSION}"',
        needed=True,
    ),
    Probe(
        "numba back end",
        _CONVOLUTION_SCRIPT.format(backend="numba", device="cpu"),
        "pip install --upgrade numba",
        needed=True,
    ),
    Probe(
        "GPUs", _GPU_SCRIPT, "check nvidia-smi, and install a CUDA build of torch from pytorch.org"
    ),
    Probe(
        "triton back end",
        _CONVOLUTION_SCRIPT.format(backend="triton", device="cuda"),
        "with a GPU: pip install triton, and apt install gcc",
    ),
    Probe(
        "spconv back end",
        _CONVOLUTION_SCRIPT.format(backend="spconv", device="cuda"),
        "with a GPU: pip install spconv-triton",
    ),
    Probe("Java, for METEOR", _JAVA_SCRIPT, "apt install default-jre-headless"),
    Probe(
        "METEOR's program",
        _import_script("pycocoevalcap.meteor.meteor"),
        "pip install pycocoevalcap",
    ),
    Probe("PCD files", _import_script("pypcd4"), "pip install pypcd4"),
    Probe(
        "LAS and LAZ files", "import lazrs;" + _import_script("laspy"), "pip install laspy lazrs"
    ),
    Probe(
        "Open3D's window",
        _import_script("open3d"),
        "pip install open3d, and apt install libusb-1.0-0",
    ),
    Probe("Ray", _import_script("ray"), "pip install ray"),
    Probe("S3", _import_script("s3fs"), "pip install s3fs"),
)
"""Everything that `pvcap doctor` checks."""


def installed_versions() -> dict[str, str]:
    """List the versions of Python and of the main packages, without importing them.

    Returns:
        Each one's version, or `not installed`, by name.
    """
    versions = {"python": sys.version.split()[0]}
    for package in _REPORTED_PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            versions[package] = "not installed"
    return versions


def run_probes(
    probes: Iterable[Probe] = PROBES, timeout_seconds: float = _TIMEOUT_SECONDS
) -> Iterator[ProbeResult]:
    """Run each probe in a new Python process.

    Args:
        probes: The checks to run.
        timeout_seconds: How long one probe may take before it counts as failed.

    Yields:
        Each probe's result, as soon as it is known.
    """
    for probe in probes:
        works, detail = _run_script(probe.code, timeout_seconds)
        remedy = None if works else probe.remedy
        yield ProbeResult(probe.name, works, detail, remedy, probe.needed)


def _run_script(code: str, timeout_seconds: float) -> tuple[bool, str]:
    """Whether a script succeeds, and its last line of output without any exception's name."""
    try:
        process = subprocess.run(
            [sys.executable, "-c", code],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {timeout_seconds} seconds"
    if process.returncode < 0:
        return False, f"crashed with signal {-process.returncode}"
    works = process.returncode == 0
    output = process.stdout if works else process.stderr
    lines = output.strip().splitlines() or [""]
    return works, lines[-1].rpartition("Error: ")[2]
