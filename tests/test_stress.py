"""A small, seeded share of scripts/stress.py, which exits non-zero when a promise is broken."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "stress.py"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and gives up capabilities")
def test_the_promises_hold():
    """The parts share one process, so that torch is imported once. The output names any part that is broken."""
    parts = ["training-kills", "recording-kills", "import-kills", "training-faults", "recording-faults", "mutations"]
    result = subprocess.run([sys.executable, SCRIPT, "--quick", *parts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(result.stdout.splitlines()) == len(parts)
