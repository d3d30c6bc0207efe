import json

from pvcap_cli.main import app
from typer.testing import CliRunner

from pvcap import doctor
from pvcap.doctor import Probe, examine


def test_a_probe_that_crashes_or_hangs_is_a_finding(monkeypatch):
    monkeypatch.setattr(doctor, "SECONDS", 2)
    codes = "import os; os.kill(os.getpid(), 8)", "import time; time.sleep(60)", "import nothing"
    found = list(examine([Probe("it", code, "mend it") for code in (*codes, "print('fine')")]))
    assert [(finding.detail, finding.remedy) for finding in found] == [
        ("crashed with signal 8", "mend it"),
        ("no answer in 2 seconds", "mend it"),
        ("No module named 'nothing'", "mend it"),
        ("fine", None),
    ]


def test_without_java_the_rest_works_and_the_remedy_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = CliRunner().invoke(app, ["doctor", "--json"])
    found = {finding["name"]: finding for finding in json.loads(result.stdout)["findings"]}
    assert result.exit_code == 0 and found["numba back end"]["works"]
    assert "apt install" in found["Java, for METEOR"]["remedy"]
