"""Commands as a user types them, run in this process."""

import shlex
import sys

import gymnasium as gym
import pytest
from click.testing import CliRunner

from gailkit.cli.main import main
from tests.toy_envs import TINY

QUICK = " ".join(f"--set {name}={value}" for name, value in TINY.items()) + " --steps 32"


def gailkit(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line.removeprefix("gailkit ")))
    assert result.exit_code == status, f"{line}\n{result.output}"
    return result


def next_line(result):
    return result.stdout.splitlines()[-1].removeprefix("Next: ")


@pytest.fixture
def restart(tmp_path, monkeypatch):
    """Work in an empty folder. Calling the fixture forgets what was imported from there, as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
                del sys.modules[name]
        for name in [name for name in gym.registry if name.startswith("Own")]:
            del gym.registry[name]

    yield forget
    forget()
