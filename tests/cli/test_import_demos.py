import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gailkit
from gailkit.cli.main import main
from tests.toy_envs import CARTPOLE_DEMOS, tiny_run, weights


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    episodes = gailkit.load_demos(CARTPOLE_DEMOS).episodes[:2]
    rows = [np.column_stack([each.observations[:-1], each.actions, np.arange(500) == 499]) for each in episodes]
    np.savetxt("my log.csv", np.concatenate(rows), delimiter=",", header="s0,s1,s2,s3,a,done")


def run(command):
    return CliRunner().invoke(main, shlex.split(command))


def test_it_prints_what_it_found_and_assumed_and_the_next_command():
    result = run("import-demos 'my log.csv' --env CartPole-v1")
    assert result.stdout.splitlines() == [
        "my log.csv (csv): 2 episodes, 1,000 steps, no rewards",
        "  Endings: 2 truncated.",
        "  Columns, between commas. observations: s0, s1, s2, s3; actions: a; done: done.",
        "  Episodes of exactly 500 steps are taken to have met the time limit.",
        "Wrote demos/my log.h5",
        "Next: gailkit train --demos 'demos/my log.h5'",
    ]
    again = run("import-demos 'my log.csv'")
    assert (again.exit_code, "--force" in again.stderr) == (1, True)


def test_columns_are_named_by_flags():
    assert run("import-demos 'my log.csv' --obs-keys s0,s2 --column actions=s1,s3 --out a.h5").exit_code == 0
    summary = json.loads(run("inspect-demos a.h5 --json").stdout)
    assert (summary["observations"], summary["actions"]) == ("shape (2,)", "shape (2,)")


def test_training_on_a_foreign_file_equals_training_on_its_import():
    run("import-demos 'my log.csv' --env CartPole-v1 --out a.h5")
    with pytest.warns(gailkit.GailkitWarning, match=r"my log.csv \(csv\)"):
        direct = tiny_run("direct", "my log.csv", env="CartPole-v1")
    assert weights(direct) == weights(tiny_run("imported", "a.h5"))


def test_an_export_imports_again():
    assert run(f"export-demos {shlex.quote(str(CARTPOLE_DEMOS))}").exit_code == 0
    assert "4 episodes, 2,000 steps, mean return 500" in run("import-demos datasets/CartPole-v1-v0").stdout
    assert Path("demos/CartPole-v1-v0.h5").is_file()
