import json

import pytest
from pvcap_cli.main import app
from typer.testing import CliRunner

from pvcap.doctor import PROBES, Probe, run_probes


def test_a_probe_that_crashes_or_hangs_is_reported():
    codes = "import os; os.kill(os.getpid(), 8)", "import time; time.sleep(60)", "import nothing"
    probes = [Probe("it", code, "mend it") for code in (*codes, "print('fine')")]
    results = run_probes(probes, timeout_seconds=2)
    assert [(result.detail, result.remedy) for result in results] == [
        ("crashed with signal 8", "mend it"),
        ("no answer in 2 seconds", "mend it"),
        ("No module named 'nothing'", "mend it"),
        ("fine", None),
    ]


def test_without_java_the_rest_works_and_the_remedy_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(app, ["doctor", "--json"])
    findings = {finding["name"]: finding for finding in json.loads(result.stdout)["findings"]}
    assert result.exit_code == 0 and findings["numba back end"]["works"]
    assert "apt install" in findings["Java, for METEOR"]["remedy"]


@pytest.mark.parametrize(
    ("version", "works"),
    [("1.13.1", False), ("2.3.1+cu121", False), ("2.4.0a0+git1", True), ("2.10.0", True)],
)
def test_an_old_torch_is_reported_with_the_remedy(version, works, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text(f"__version__ = {version!r}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    [result] = run_probes(probe for probe in PROBES if probe.name == "torch")
    assert result.works == works and result.needed
    if works:
        assert result.detail == version
    else:
        assert result.detail == f"{version} is too old: pvcap needs 2.4 or later"
        assert '"torch>=2.4"' in result.remedy
