from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gailkit
from gailkit.cli.main import main

BRIEFLY = ["--set=cloning.steps=100", "--set=selection.episodes=1"]
MOUNTAIN_CAR = ["--expert", f"{Path(__file__).parents[2] / 'scripts' / 'controllers.py'}:mountain_car"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collect(*arguments):
    return CliRunner().invoke(main, ["collect-demos", *arguments])


@pytest.mark.slow
def test_as_typed_it_records_a_perfect_cartpole_expert():
    result = collect()
    assert result.stdout.splitlines() == [
        "Wrote 10 episodes of CartPole-v1 (5,000 steps, mean return 500) to demos/CartPole-v1.h5",
        "Next: gailkit train --demos demos/CartPole-v1.h5",
    ]
    assert "stopped early" in result.stderr
    assert "Warning" not in result.stderr
    assert "\x1b" not in result.stderr
    assert gailkit.load_demos("demos/CartPole-v1.h5").returns.tolist() == [500] * 10


def test_a_file_is_kept_added_to_or_replaced_as_asked():
    first = ["--env", "MountainCar-v0", *MOUNTAIN_CAR, "--episodes", "1", "--out", "my demos.h5"]
    assert "--demos 'my demos.h5'" in collect(*first).stdout
    refused = collect(*first)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "--force" in refused.stderr
    assert "which now holds 2" in collect(*first[2:], "--append").stdout
    assert collect(*first, "--force", "--quiet").stderr == ""
    assert len(gailkit.load_demos("my demos.h5").episodes) == 1


def test_a_terminal_gets_a_live_bar(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = collect("--env", "MountainCar-v0", *MOUNTAIN_CAR, "--episodes", "2")
    assert "2/2 episodes" in result.stderr
    assert "\x1b[" in result.stderr
    assert "\x1b[" not in result.stdout


@pytest.mark.slow
def test_a_gailkit_run_is_an_expert_and_names_its_environment():
    collect("--env", "MountainCar-v0", *MOUNTAIN_CAR, "--episodes", "1", "--out", "first.h5")
    trained = CliRunner().invoke(main, ["train", "--demos", "first.h5", "--algo", "bc", "--out", "run", *BRIEFLY])
    assert trained.exit_code == 0, trained.output
    assert collect("--expert", "run", "--episodes", "1").exit_code == 0
    (episode,) = gailkit.load_demos("demos/MountainCar-v0.h5").episodes
    expected, _ = gailkit.load_policy("run").predict(episode.observations[:-1], deterministic=True)
    np.testing.assert_equal(episode.actions, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "CartPol-v1"], "Did you mean 'CartPole-v1'?"),
        (["--env-kwargs", '{"gravity": 1}'], "Check --env-kwargs"),
        (["--env-kwargs", "g=1"], "Give a JSON object"),
        (["--expert-algo", "sac"], "SAC cannot act in Discrete(2)"),
        (["--expert", "model.zip"], "Cannot find the expert"),
        (["--episodes", "0"], "at least 1"),
        (["--out", "."], "is a folder"),
    ],
)
def test_a_mistake_gets_a_short_message_and_no_files(arguments, message):
    result = collect(*arguments)
    assert isinstance(result.exception, SystemExit)
    assert message in result.stderr
    assert list(Path().iterdir()) == []


def test_help_says_that_loading_can_run_code():
    assert "can run code" in " ".join(collect("--help").stdout.split())
