"""`caption` and `ground` use nothing that Windows or macOS lacks."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("without_linux.py")
OUTPUTS = [f"-oa.{suffix}" for suffix in ("json", "csv", "ply", "glb", "html", "png")]


@pytest.mark.parametrize(
    ("command", "scan", "texts"), [("caption", "部屋.ply", []), ("ground", "部屋.obj", ["the bed"])]
)
def test_without_what_only_linux_has(command, scan, texts, room_mesh, tmp_path):
    room_mesh.export(tmp_path / scan)
    process = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", SCRIPT, command, scan, *texts, *OUTPUTS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},  # as a pipe has on Windows
        capture_output=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr.decode("cp1252")
    assert process.stdout.count(b"Wrote ") == len(OUTPUTS)
    assert "部屋" in (tmp_path / "a.csv").read_text(encoding="utf-8")


def test_a_file_that_another_program_holds_is_named(shell, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    Path("boxes.csv").write_text("class,x,y,z,dx,dy,dz\nbed,0,0,0,2,1,1\n", encoding="utf-8")
    monkeypatch.setattr(Path, "replace", refuse)
    printed = shell("pvcap ground --boxes boxes.csv 'the bed' -o a.csv", 1).stderr
    assert "a.csv: cannot be replaced" in printed and "close it" in printed
