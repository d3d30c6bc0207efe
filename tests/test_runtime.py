"""The kernel cache, closed pipes, and a local Ray head."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import pvcap
from pvcap import PvcapError
from pvcap.runtime.parallel import run_tasks

KERNEL = "from pvcap.runtime import jit\n{imports}\n@jit.kernel\ndef {name}(): return {value}\n"


@pytest.fixture
def package(tmp_path):
    """A copy of pvcap's top level and runtime, in which one file's kernel calls another's."""
    (copy := tmp_path / "pvcap").mkdir()
    for path in Path(pvcap.__file__).parent.glob("*.py"):
        shutil.copy(path, copy)
    shutil.copytree(
        Path(pvcap.__file__).with_name("runtime"),
        copy / "runtime",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (copy / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=1))
    outer = KERNEL.format(imports="from pvcap.inner import inner", name="outer", value="inner()")
    (copy / "outer.py").write_text(outer)
    return copy


def call(package, **environment):
    """The kernel's value, and whether it came from the cache."""
    script = "from pvcap.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k} | environment
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_the_cache_follows_the_kernels_that_one_calls(package):
    assert [call(package), call(package)] == [["1", "0"], ["1", "1"]]
    (package / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=2))
    assert call(package) == ["2", "0"]


def test_it_runs_where_nothing_can_be_written(package):
    (blocked := package / "__pycache__").touch()  # root could write to a read-only folder
    assert call(package, HOME=str(blocked)) == ["1", "0"]


def test_files_are_written_before_a_closed_pipe_ends_the_table(rooms, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pvcap_cli",
        "caption",
        rooms / "scans/scene0000_00",
        "-o",
        "a.html",
    ]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
    process.stdout.close()
    process.wait()
    assert (tmp_path / "a.html").exists()


def test_a_local_ray_head_is_given_no_reason_to_ask_which_cloud_it_is_on(monkeypatch):
    """With a stand-in for Ray, so that a fault here asks nothing either."""

    def init(address, **_):
        raise ValueError(Path("~/ray_bootstrap_config.yaml").expanduser().read_text())

    home = Path.home()
    monkeypatch.setitem(
        sys.modules, "ray", SimpleNamespace(is_initialized=lambda: False, init=init)
    )
    with pytest.raises(PvcapError, match=r"at local: \{\}"):
        list(run_tasks(print, [()], "", None, 1, ray="local"))
    assert Path.home() == home

    monkeypatch.delenv("HOME", raising=False)
    with pytest.raises(PvcapError, match=r"at local: \{\}"):
        list(run_tasks(print, [()], "", None, 1, ray="local"))
    assert "HOME" not in os.environ
