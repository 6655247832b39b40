"""The flags and commands that messages suggest are typed in, and cure what was wrong.

Each case is a command, the words of its message that give the cure, and what must hold once they have been followed.
Cures that need a setting of their own stand beside their subject's tests.
"""

import ast
import json
import re
import shlex
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C

from gailkit import Demos, load_demos, save_demos
from gailkit.cli.main import main
from gailkit.formats.native import hdf5
from gailkit.runs.folder import RunFolder
from tests.cli.typing_in import QUICK, gailkit, restart  # noqa: F401
from tests.formats.readers import dialects
from tests.formats.readers.writers import h5, npz
from tests.formats.samples import episode
from tests.toy_envs import PENDULUM_DEMOS

ROOT = Path(__file__).parents[2]
SEEN = np.random.default_rng(0).uniform(-0.2, 0.2, (9, 4)).astype(np.float32)
ACTED = np.arange(9) % 2
DONE = np.isin(np.arange(9), [3, 8])
STEPS = {"obs": SEEN, "action": ACTED, "done": DONE}
MINE = """
import threading
import gymnasium as gym

def act(observation): return 0
def brief(): return gym.make("CartPole-v1", max_episode_steps=20)
gym.register("OwnPole-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=20)
gym.register("OwnLocked-v0", lambda lock=threading.Lock(): brief().unwrapped, max_episode_steps=20)
"""
TRAIN = f"train {QUICK} --demos pole.h5"
RECORD = "collect-demos --expert mine.py:act --episodes 1"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Small demos of several kinds, and a run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("made"))
        Path("mine.py").write_text(MINE)
        episodes = [episode(seed=seed) for seed in range(3)]
        save_demos(Demos(episodes, "CartPole-v1"), "pole.h5")
        save_demos(Demos([replace(each, ending="unknown") for each in episodes]), "bare.h5")
        save_demos(Demos([replace(each, actions=None) for each in episodes], "CartPole-v1"), "states.h5")
        save_demos(Demos(episodes, "Acrobot-v1"), "other.h5")
        save_demos(Demos([episode(1, observations=SEEN[[row]]) for row in range(3)], "CartPole-v1"), "glimpses.h5")
        gailkit(f"{TRAIN} --out run")
    return folder


@pytest.fixture(autouse=True)
def files(made, restart):  # noqa: F811
    shutil.copytree(made, Path.cwd(), dirs_exist_ok=True)


def cure(line, pattern, status=1):
    output = gailkit(line, status).output
    found = re.search(pattern, output)
    assert found, output
    return found[found.re.groups]


def lengths(path="demos/a.h5"):
    return [each.steps for each in load_demos(path).episodes]


def test_every_flag_command_and_extra_that_the_source_names_exists():
    trees = [ast.parse(path.read_text()) for path in ROOT.glob("gailkit/**/*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    text = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    # These belong to other programs.
    text = re.sub(r"ray start --head|replay_trajectory.*\n.*", "", text)
    flags = {flag for each in main.commands.values() for one in each.params for flag in one.opts + one.secondary_opts}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", text)) - {"--help"} <= flags
    assert set(re.findall(r"`gailkit ([a-z-]+)", text)) <= main.commands.keys()
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith("_extra")]
    extras = {call.args[-1].value for call in calls if isinstance(call.args[-1], ast.Constant)}
    offered = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {"formats", "onnx"} <= extras <= offered.keys()


NEEDLESS = {
    f"{TRAIN} --out new": [
        "--all-demos --endings bad",
        "--algo bc --no-bc",
        "--validation 0.5",
        "--offline --algo gail",
        "--single-env --workers 1",
        "--single-env --ray local",
        "--keys left=0",
        "--successful-only",
        "--env CartPole-v0 --env Pendulum-v1 --resume run",
    ],
    f"{TRAIN} --out new --offline": ["--no-bc", "--state-only", "--select return", "--workers 1", "--env CartPole-v1"],
    f"{RECORD} --out new.h5": [
        "--keys left=0",
        "--expert-steps 5",
        "--expert-algo ppo",
        "--vec-normalize none",
        "--frame-stack 2",
        "--successful-only",
    ],
    "evaluate run --demos pole.h5": ["--stochastic", "--min-score 1"],
    "inspect-demos states.h5": ["--replay"],
    "import-demos pole.h5": ["--mask train", "--transpose", "--decimal comma", "--wxyz none"],
    "report run --episodes 1 --out report.csv": ["--video"],
}


@pytest.mark.parametrize("line", NEEDLESS, ids=lambda line: line.split()[0])
def test_a_refusal_that_says_to_leave_flags_out_names_them_and_the_rest_works(line):
    for flags in NEEDLESS[line]:
        message = cure(f"{line} {flags}", r"Error: .*[Ll]eave .*out.*")
        assert any(word in message for word in flags.split() if word.startswith("--")), message
    gailkit(line)


@pytest.mark.parametrize(
    ("line", "out"),
    [
        ("import-demos pole.h5", "bare.h5"),
        (RECORD, "bare.h5"),
        (f"{TRAIN} --seed 1", "run"),
        ("export-demos pole.h5", "set-v0"),
    ],
    ids=lambda each: each.split()[0],
)
def test_an_output_that_exists_is_replaced_by_force(line, out):
    if out == "set-v0":
        gailkit(f"export-demos bare.h5 --out {out}")
    file = Path(out, {"run": "config.toml", "set-v0": "data/main_data.hdf5"}.get(out, ""))
    before = file.read_bytes()
    gailkit(f"{line} --out {out} {cure(f'{line} --out {out}', 'Choose another --out, or .*(--force)')}")
    assert file.read_bytes() != before


@pytest.mark.parametrize(
    ("first", "pattern", "completed", "setting"),
    [
        ("--demos bare.h5", "Pass (--env) ID", "{} CartPole-v1", 'id = "CartPole-v1"'),
        ("--demos states.h5 --algo bc", "Use (--algo gail)", "{}", "state_only = true"),
        ("--demos states.h5 --algo airl", "Use (--algo gail)", "{}", 'algo = "gail"'),
        ("--demos pole.h5 --algo airl --optimizer dqn", "or (--algo gail)", "{}", 'optimizer = "dqn"'),
        ("--demos pole.h5 --algo dagger", "Pass (--expert) with", "{} mine.py:act", 'algo = "dagger"'),
        ("--demos pole.h5 --set policy.chunk=2", "Use (--algo bc)", "{}", 'algo = "bc"'),
        ("--demos pole.h5 --select success", r"Add (--wrapper \w+)", "{}", 'by = "success"'),
        ("--demos pole.h5 --env mine:OwnLocked-v0 --workers 1", "use (--workers 0)", "{}", "workers = 0"),
        ("--demos pole.h5 --optimizer sac", "Use dqn or (trpo)", "--optimizer {}", 'optimizer = "trpo"'),
        ("--demos pole.h5 --expert mine.py:act", "is for (--algo dagger)", "{}", 'algo = "dagger"'),
        ("--demos pole.h5 --workers 3", "Lower (--workers)", "{} 0", "workers = 0"),
        ("--demos other.h5 --env CartPole-v1", r"pass (--set \S+=true)", "{}", "other_env = true"),
        ("--demos glimpses.h5 --keep-obs 0:2", r"with (--set \S+=false)", "{}", "motion = false"),
        ("--demos pole.h5 --keep-obs x", r"(--keep-obs) cannot .* such as 0,2", "{} 0,2", 'keep_obs = "0,2"'),
    ],
    ids=lambda each: each.split()[-1] if each.startswith("--") else "",
)
def test_a_refused_training_works_with_the_flags_that_are_given(first, pattern, completed, setting):
    line = f"train {QUICK} --out new {first}"
    gailkit(f"{line} {completed.format(cure(line, pattern))}")
    assert setting in Path("new/config.toml").read_text()


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_run_that_lacks_its_gpu_trains_on_the_device_that_is_given(monkeypatch, device):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    line = f"{TRAIN} --out new --device {device}"
    gailkit(f"{line} {cure(line, 'Use (--device cpu)')}")
    assert RunFolder("new").read_settings().run.device == "cpu"


def test_a_slow_environment_trains_with_the_optimizer_that_is_given(monkeypatch):
    monkeypatch.setattr("gailkit.training.advice._SLOW_STEP_SECONDS", 0)
    monkeypatch.setattr("gailkit.training.advice._LONG_WAIT_SECONDS", 0)
    line = f"train {QUICK} --demos {shlex.quote(str(PENDULUM_DEMOS))} --out new --force"
    second = gailkit(f"{line} {cure(line, '(--optimizer sac) often needs', status=0)}")
    assert RunFolder("new").read_settings().run.optimizer == "sac"
    assert "often needs" not in second.output


def test_demos_without_actions_train_in_both_ways_that_are_given():
    table("a.csv", obs=SEEN, pressed=ACTED, done=DONE)
    gailkit("import-demos a.csv --column actions=")
    line = f"train {QUICK} --demos demos/a.h5 --force --out new"
    gailkit(f"{line} {cure(f'{line} --offline', 'states alone, pass (--env) ID')} CartPole-v1")
    assert RunFolder("new").read_settings().demos.state_only
    command = cure(f"{line} --offline", "`(gailkit import-demos .*?)`").replace("NAME", "pressed")
    gailkit(f"{command} a.csv --force")
    gailkit(f"{line} --offline")
    assert RunFolder("new").read_settings().run.algo == "bc"


def test_a_file_that_training_cannot_read_is_imported_with_the_command_that_is_given():
    table("a.csv", obs=SEEN, pressed=ACTED, done=DONE)
    line = f"train {QUICK} --env CartPole-v1 --out new --demos"
    flag, command = (cure(f"{line} a.csv", each) for each in ("(--column actions=)NAMES", "belong to `(.*?)`"))
    gailkit(f"{command} a.csv {flag}pressed")
    gailkit(f"{line} demos/a.h5")
    assert not RunFolder("new").read_settings().demos.state_only


def test_a_lone_episode_is_cut_with_the_command_that_is_given():
    save_demos(Demos([episode(4)], "CartPole-v1"), "one.h5")
    line = f"train {QUICK} --offline --validation 0.5 --out new --demos"
    gailkit(f"{cure(f'{line} one.h5', '`(gailkit import-demos .*?) N`')} 2 one.h5")
    gailkit(f"{line} demos/one.h5")
    assert lengths("demos/one.h5") == [2, 2]


def test_a_held_out_copy_is_named_by_the_command_that_is_given():
    save_demos(Demos([episode(seed=seed) for seed in (0, 1, 0)], "CartPole-v1"), "copies.h5")
    command = cure(f"train {QUICK} --offline --out new --demos copies.h5", "`(gailkit .*?)` names a copy", status=0)
    assert "episode_2 repeats episode_0" in gailkit(f"{command} copies.h5").output


def test_a_training_without_demos_gets_them_in_the_way_that_is_given():
    line = f"train {QUICK} --out new"
    gailkit(f"{line} {cure(line, 'Pass (--demos) FILE')} pole.h5")
    assert Path(RunFolder("new").read_settings().demos.files[0]).name == "pole.h5"


def test_an_expert_that_names_no_environment_plays_in_the_one_that_is_asked_for():
    gailkit(f"train {QUICK} --demos bare.h5 --offline --out new")
    line = "collect-demos --expert new --episodes 1 --out a.h5"
    gailkit(f"{line} {cure(line, 'Pass (--env)')} CartPole-v1")
    assert load_demos("a.h5").env_id == "CartPole-v1"


def test_a_model_of_another_algorithm_is_recorded_through_a_file_of_ones_own(monkeypatch):
    A2C("MlpPolicy", gym.make("CartPole-v1")).save("model.zip")
    monkeypatch.setattr("gailkit.experts.sb3.loading._TELLTALE_SETTINGS", {})
    line = "collect-demos --env CartPole-v1 --episodes 1 --out a.h5"
    Path("file.py").write_text("from stable_baselines3 import A2C\nmodel = A2C.load('model.zip')\n")
    gailkit(f"{line} {cure(f'{line} --expert model.zip', 'pass (--expert file.py:model)')}")
    assert len(lengths("a.h5")) == 1


def test_unknown_ends_count_as_the_flag_that_is_given_says():
    line = f"train {QUICK} --demos bare.h5 --env CartPole-v1 --force --out run"
    flags = cure(line, r"pass (--set \S+=\w+)", status=0)
    assert RunFolder("run").read_record().expert_termination_rate == 0
    gailkit(f"{line} {flags}")
    assert RunFolder("run").read_record().expert_termination_rate == 1


def test_a_run_goes_on_in_the_ways_that_are_given():
    flag = cure("train --resume run --demos pole.h5", "A larger (--steps)", status=0)
    gailkit(f"train --resume run --demos pole.h5 {flag} 64")
    assert cure("train --resume run --steps 32", "Give --steps a larger total")
    Path("pole.h5").rename("moved.h5")
    config = Path("run/config.toml")
    config.write_text(re.sub(r'"[^"]*pole.h5"', '"pole.h5"', config.read_text()))  # The run was copied here.
    gailkit(f"train --resume run --steps 96 {cure('train --resume run', 'name them with (--demos)')} moved.h5")
    assert RunFolder("run").metrics.read()[-1]["env_steps"] == 96
    flag = cure("train --resume run --demos moved.h5 --seed 1", "policy with (--init-from)")
    gailkit(f"train {QUICK} --demos moved.h5 --seed 1 --out new {flag} run")
    start, best = (RunFolder(run).read_checkpoint(name) for run, name in (("new", "start"), ("run", "best")))
    assert all(
        each.equal(best.content["policy"]["weights"][key]) for key, each in start.content["policy"]["weights"].items()
    )


def test_an_offline_run_is_evaluated_in_both_ways_that_are_given():
    gailkit(f"train {QUICK} --demos bare.h5 --offline --out new")
    played = cure("evaluate new", "Pass (--env ID)").replace("ID", "CartPole-v1")
    assert json.loads(gailkit(f"evaluate new {played} --episodes 1 --json").stdout)["episodes"] == 1
    compared = cure("evaluate new", "`(gailkit evaluate .*?)`").replace("RUN", "new").replace("FILE", "pole.h5")
    assert json.loads(gailkit(f"{compared} --json").stdout)["steps"] == 15


def test_the_missing_demos_are_recorded_with_the_command_that_is_given():
    line = f"train {QUICK} --out new --env mine:OwnPole-v0"
    gailkit(f"{cure(line, '`(gailkit collect-demos.*?)`')} --expert mine.py:act --episodes 2")
    gailkit(line)
    assert RunFolder("new").read_record().env_id == "OwnPole-v0"


def test_a_recording_is_added_to_with_its_own_meaning_of_success():
    line = f"{RECORD} --out a.h5 --wrapper MarkSuccess"
    gailkit(f"{line} --success any")
    gailkit(f"{line} --append {cure(f'{line} --append --success last', 'Pass (--success any)')}")
    assert (len(lengths("a.h5")), load_demos("a.h5").success_rule) == (2, "any")


def test_a_model_that_was_given_to_import_is_recorded_instead():
    A2C("MlpPolicy", gym.make("CartPole-v1")).save("model.zip")
    command = cure("import-demos model.zip", "`(gailkit collect-demos.*?)`").replace("ID", "CartPole-v1")
    gailkit(f"{command} --episodes 1")
    assert load_demos("demos/CartPole-v1.h5").provenance["recordings"][0]["expert"] == "model.zip"


def test_waiting_episodes_are_joined_by_the_command_that_is_given(monkeypatch):
    with monkeypatch.context() as patch:  # As if it were killed while its episodes wait.
        patch.setattr("gailkit.formats.native.recording._LARGEST_COPYING_SHARE", 1e-9)
        patch.setattr("gailkit.formats.native.recording.discard_pending", lambda path: None)
        patch.setattr("gailkit.formats.native.store.append_episodes", lambda *arguments: None)
        gailkit(f"{RECORD} --episodes 3 --out a.h5")
    command = cure("inspect-demos a.h5", "`(gailkit collect-demos.*?)`", status=0)
    gailkit(f"{command} --expert mine.py:act --episodes 1")
    assert (len(lengths("a.h5")), Path("a.h5.pending").exists()) == (4, False)


def table(name, **arrays):
    Path(name).parent.mkdir(exist_ok=True)
    dialects.table(Path(name), dialects.columns(arrays))


def folder_of_fields():
    table("a/obs.csv", obs=SEEN, done=DONE)
    table("a/reward.csv", reward=np.ones(9))
    table("a/keys.csv", pressed=ACTED)


def two_files():
    table("a/1.csv", obs=SEEN[:4], action_left=ACTED[:4], done=DONE[:4])
    table("a/2.csv", obs=SEEN[4:], action_left=ACTED[4:], action_horn=np.zeros(5), done=DONE[4:])


def robomimic(**names):
    parts = {"demo_0": slice(4), "demo_1": slice(4, 9)}
    return {f"data/{demo}/{name}": each[rows] for demo, rows in parts.items() for name, each in names.items()}


IMPORTS = {
    "unnamed observations": (lambda: npz(Path("a.npz"), {"x": SEEN, "y": ACTED[:2], "done": DONE}), "a.npz"),
    "no header": (lambda: np.savetxt("a.csv", np.c_[SEEN, ACTED]), "a.csv --split 4"),
    "unnamed actions": (lambda: table("a.csv", obs=SEEN, pressed=ACTED, done=DONE), "a.csv"),
    "two actions": (lambda: table("a.csv", obs=SEEN, action=ACTED, u=ACTED * 2, done=DONE), "a.csv"),
    "other names in a later file": (two_files, "a"),
    "a file of actions with no such name": (folder_of_fields, "a"),
    "an episode without a task": (lambda: table("a.csv", **STEPS, task=np.array(["", "", "", "", *"ababa"])), "a.csv"),
    "a raw recording": (lambda: h5(Path("a.h5"), robomimic(states=SEEN, actions=ACTED)), "a.h5"),
    "no limit": (lambda: npz(Path("a.npz"), STEPS), "a.npz --split limit"),
}
IMPORT_CURES = {
    "unnamed observations": (r"as in (--obs-keys \w+)", "{}"),
    "no header": (r"as in (--obs-keys \S+ --column actions=\d)", "{}"),
    "unnamed actions": (r"Pass (--column actions=)NAMES", "{}pressed"),
    "two actions": (r"with (--column actions=)NAMES", "{}action"),
    "other names in a later file": (r"with (--column actions=)NAMES", "{}action_left"),
    "a file of actions with no such name": (r"(--actions) FILE", "{} a/keys.csv"),
    "an episode without a task": (r"pass (--column task=)", "{}"),
    "a raw recording": (r"with (--obs-keys states)", "{}"),
    "no limit": (r"Pass (--max-episode-steps) N", "{} 5"),
}


@pytest.mark.parametrize("case", IMPORTS)
def test_a_refused_import_works_with_the_flags_that_are_given(case):
    (write, source), (pattern, template) = IMPORTS[case], IMPORT_CURES[case]
    write()
    gailkit(f"import-demos {source} {template.format(cure(f'import-demos {source}', pattern))}")
    episodes = load_demos("demos/a.h5").episodes
    assert sorted(lengths()) == [4, 5]
    assert np.concatenate([each.observations for each in episodes]) == pytest.approx(SEEN)
    if case != "unnamed observations":
        assert np.concatenate([each.actions.ravel() for each in episodes]).tolist() == ACTED.tolist()


def test_what_an_import_left_out_is_added_with_the_flag_that_is_given():
    h5(
        Path("a.h5"),
        {f"episode_0/{key}": each for key, each in {"observations": SEEN, "actions": ACTED, "pay": ACTED}.items()},
    )
    gailkit(f"import-demos a.h5 --force {cure('import-demos a.h5', 'pay. (--column) can', status=0)} rewards=pay")
    assert load_demos("demos/a.h5").returns.tolist() == [4]


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_a_foreign_file_is_converted_by_the_command_that_is_given(name):
    (npz if name == "a.npz" else h5)(Path(name), STEPS)
    gailkit(f"{cure(f'export-demos {name}', '`(gailkit import-demos)`')} {name}")
    assert lengths() == [4, 5]


def test_an_episode_past_the_limit_is_cut_with_the_flags_that_are_given(monkeypatch):
    monkeypatch.setattr(hdf5, "MOST_EPISODE_BYTES", 5000)
    h5(Path("a.h5"), {"data/demo_0/obs/camera": np.ones((9, 16, 16, 3), np.uint8), "data/demo_0/actions": ACTED})
    gailkit(f"import-demos a.h5 {cure('import-demos a.h5', 'cut it with (--.*) N')} 5")
    assert lengths() == [5, 4]


def test_maniskills_replay_gives_a_file_that_imports():
    """The stand-in takes the flags of ManiSkill 3.0's script, and writes what that writes for them."""
    recorded = {"actions": SEEN, "env_states/actors/cube": np.ones((10, 13)), "terminated": DONE & (ACTED == 0)}
    h5(Path("my run.h5"), {f"traj_0/{key}": each for key, each in recorded.items()})
    *command, path = shlex.split(cure("import-demos 'my run.h5'", "`(python .*?)`"))[:5]
    flags = shlex.split(cure("import-demos 'my run.h5'", "`python .*?h5'(.*?)`"))
    assert (command, path) == (["python", "-m", "mani_skill.trajectory.replay_trajectory", "--traj-path"], "my run.h5")
    assert set(flags) <= {"--obs-mode", "state", "--use-env-states", "--save-traj", "--record-rewards"}
    recorded |= {"obs": np.r_[SEEN, SEEN[:1]]} if "--obs-mode state" in " ".join(flags) else {}
    recorded |= {"rewards": np.ones(9)} if "--record-rewards" in flags else {}
    if "--save-traj" in flags:
        h5(Path("a.h5"), {f"traj_0/{key}": each for key, each in recorded.items()})
    gailkit("import-demos a.h5")
    assert (lengths(), load_demos("demos/a.h5").returns.tolist()) == ([9], [9])


def test_an_export_gets_its_spaces_from_the_environment_that_is_asked_for():
    flag = cure("export-demos bare.h5 --out set-v0", "Pass (--env) for", status=0)
    gailkit(f"export-demos bare.h5 --out set-v0 --force {flag} CartPole-v1")
    assert "Discrete" in json.loads(Path("set-v0/data/metadata.json").read_text())["action_space"]


def test_a_replay_needs_the_environment_that_is_asked_for():
    gailkit(f"{RECORD} --out a.h5")
    save_demos(Demos(load_demos("a.h5").episodes), "b.h5")
    flag = cure("inspect-demos b.h5 --replay", "Pass (--env)")
    assert "1 of 1 episodes match" in gailkit(f"inspect-demos b.h5 --replay {flag} CartPole-v1").stdout
