"""Each test works in an empty folder of its own."""

import shutil
from pathlib import Path

import pytest

from gailkit.demos.episode import Demos
from gailkit.demos.recording import Recording
from tests.demos.samples import episode
from tests.ownership.helpers import DATA


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    return Path(shutil.copytree(DATA / "run-v1", "run"))


@pytest.fixture
def pending(monkeypatch):
    """A file with one episode, and nine more that a killed recording left waiting."""
    with monkeypatch.context() as patch:
        patch.setattr("gailkit.demos.recording._LARGEST_COPYING_SHARE", 1e-9)
        growing = Recording(Path("pend.h5"))
        for seed in range(10):
            growing.add(episode(seed=seed), Demos([], "CartPole-v1"))
    assert len(list(Path("pend.h5.pending").iterdir())) == 9
    return growing.path
