import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from gailkit import Demos, save_demos
from gailkit.cli.main import main
from tests.demos.samples import arrays, episode, write_bare

MOUNTAIN_CAR = Path(__file__).parents[2] / "demos" / "MountainCar-v0.h5"


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect-demos", *map(str, arguments)])


def test_json_is_alone_on_standard_output(tmp_path):
    result = inspect(write_bare(tmp_path / "a.h5", arrays(3), arrays(3), env_id="CartPole-v1"), "--json")
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("env_id", "episodes", "steps", "return_mean")] == ["CartPole-v1", 2, 6, None]
    assert "Warning: 1 of 2 episodes are exact copies" in result.stderr


def test_summary_ends_with_the_next_command():
    lines = [" ".join(line.split()) for line in inspect(MOUNTAIN_CAR, "--replay").stdout.splitlines()]
    assert {"Environment MountainCar-v0", "Endings 10 terminated", "Replay 10 of 10 episodes match"} <= set(lines)
    assert lines[-1].startswith("Next: gailkit train --demos ")


def test_a_recording_that_does_not_replay_fails(tmp_path):
    save_demos(Demos([episode()], "CartPole-v1"), tmp_path / "a.h5")
    result = inspect(tmp_path / "a.h5", "--replay", "--json")
    assert (result.exit_code, json.loads(result.stdout)["replay"]["matched"]) == (1, 0)
    assert "1 of 1 episodes do not replay (episode_0: the first observation differs" in result.stderr


def test_a_file_that_does_not_fit_the_named_environment_fails():
    result = inspect(MOUNTAIN_CAR, "--env", "CartPole-v1", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Box(2,), but the environment has Box(4,)" in result.stderr


def test_inspecting_and_help_import_no_torch():
    program = (
        "import sys; from gailkit.cli.main import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "main(['inspect-demos', sys.argv[1], '--replay'], standalone_mode=False)\n"
        "print('torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program, MOUNTAIN_CAR], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "False"
