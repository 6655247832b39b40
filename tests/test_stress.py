"""A small, seeded share of scripts/stress.py, which exits non-zero when a promise is broken."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "stress.py"


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and gives up capabilities")
@pytest.mark.parametrize(
    "parts",
    ["training-kills recording-kills import-kills", "training-faults", "recording-faults mutations"],
)
def test_the_promises_hold(parts):
    result = subprocess.run([sys.executable, SCRIPT, "--quick", *parts.split()], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(result.stdout.splitlines()) == len(parts.split())
