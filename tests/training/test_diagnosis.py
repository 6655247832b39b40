"""Each run is built to have one fault. Its diagnosis must name it, and the command that it gives is then run."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import gailkit
from gailkit.runs.folder import RunFolder
from tests.cli.typing_in import gailkit as command
from tests.toy_envs import DelayedCue, RememberCue
from tests.training.sliding import SMALL, Slide, slide

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The expert is poor")]
FLAGS = " ".join(f"--set {name}={value}" for name, value in SMALL.items())


class Lookup(gym.Env):
    """Each episode shows one of twelve signs, and pays for the answer that belongs to it."""

    observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(12))
        return self.sign, {}

    def step(self, action):
        return self.sign, float(action == self.sign % 3), False, False, {}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gym.register("Slide-v0", Slide, max_episode_steps=10)
    gym.register("Cue-v0", DelayedCue, max_episode_steps=6)
    gym.register("Lookup-v0", Lookup, max_episode_steps=8)
    yield
    del gym.registry["Slide-v0"], gym.registry["Cue-v0"], gym.registry["Lookup-v0"]


def record(expert=slide, env="Slide-v0", episodes=30, name="demos.h5", **options):
    gailkit.save_demos(demos := gailkit.collect_demos(env, expert, episodes=episodes, **options), name)
    return demos


def train(flags):
    """The command that the terminal gives for each cause, in their order."""
    return causes(command(f"train --demos demos.h5 {FLAGS} {flags} --out run"))


def causes(result):
    lines = (
        result.stderr.rpartition("Diagnosis: ")[2].rstrip().splitlines()[1:] if "Diagnosis: " in result.stderr else []
    )
    return {said.strip().partition(".")[0]: line.strip() for said, line in zip(lines[::2], lines[1::2], strict=True)}


def is_cured(line):
    return not causes(command(f"{line} --out cured")) and gailkit.evaluate("cured").normalized_score > 0.8


def test_too_few_demos():
    record(lambda sign: sign % 3, "Lookup-v0", episodes=70)
    found = train("--algo bc --max-episodes 1")
    assert list(found) == ["Too few demos"]
    assert is_cured(found["Too few demos"])


@pytest.mark.parametrize("limit", ["", "--max-episodes 4"])
def test_demos_that_do_not_carry_over_to_each_other_are_too_few(limit):
    record(lambda sign: sign % 3, "Lookup-v0", episodes=4)
    record(lambda sign: sign % 3, "Lookup-v0", episodes=70, name="MORE.h5", seed=100)
    found = train(f"--algo bc {limit}")
    assert list(found) == ["Too few demos"]
    assert "where they are held out" in RunFolder("run").read_record().diagnosis.findings[0].evidence
    assert is_cured(found["Too few demos"])


def test_inconsistent_demos():
    generator = np.random.default_rng(0)
    record(lambda seen: generator.choice(np.float32([-1, 1]), 1), env_kwargs={"pushing": True})
    found = train("--algo bc")
    assert list(found) == ["Inconsistent demos"]
    assert is_cured(found["Inconsistent demos"])


def test_an_environment_that_answers_actions_otherwise():
    record()
    found = train("""--algo bc --steps 64 --env-kwargs '{"gain": 0.04}'""")
    assert list(found) == ["The environment cannot reproduce the demos"]
    assert "observation[0] changes by" in RunFolder("run").read_record().diagnosis.findings[0].evidence
    command(f"{found['The environment cannot reproduce the demos']} --out next")
    settings = RunFolder("next").read_settings()
    assert (settings.demos.state_only, settings.run.algo, settings.env.kwargs) == (True, "gail", {"gain": 0.04})


def test_an_environment_that_starts_elsewhere():
    demos = gailkit.collect_demos("Slide-v0", slide, episodes=20)
    shifted = [replace(each, observations=each.observations + np.float32([0, 6])) for each in demos.episodes]
    gailkit.save_demos(replace(demos, episodes=shifted), "demos.h5")
    line = train("--algo bc")["The environment cannot reproduce the demos"]
    assert "start with observation[1] at" in RunFolder("run").read_record().diagnosis.findings[0].evidence
    assert "20" in command(line).stdout


def test_a_saturated_discriminator_is_named_during_training_and_after():
    record(lambda seen: np.float32([1]), env_kwargs={"pushing": True})
    stuck = "--set trpo.max_kl=1e-9 --set policy.log_std=-3 --set discriminator.gradient_penalty=0"
    result = command(f"train --demos demos.h5 {FLAGS} --no-bc {stuck} --steps 1024 --set selection.checks=5 --out run")
    assert result.stderr.count("A saturated discriminator. It was right") == 2
    assert "differ most in action," in result.stderr
    command(f"{causes(result)['A saturated discriminator']} --out next")
    before, after = (RunFolder(name).metrics.read()[-1]["discriminator_loss"] for name in ("run", "next"))
    assert after > 5 * before


def test_rejected_updates():
    record()
    found = train(
        "--steps 704 --set cloning.steps=1 --set cloning.weight=1e3 --set trpo.max_kl=1e6 --set trpo.backtracks=1"
    )
    command(f"{found['Rejected updates']} --out next")
    assert min(each["kl"] for each in RunFolder("next").metrics.read()[1:]) > 0


def test_too_few_steps_until_the_run_goes_on():
    record(lambda seen: np.float32([1]), env_kwargs={"pushing": True})
    ((cause, line),) = train("--no-bc --steps 64 --set trpo.max_kl=0.5 --set selection.averaged_updates=1").items()
    assert cause == "Too few steps"
    assert not causes(command(line))
    assert RunFolder("run").read_record().diagnosis is None


def test_a_hidden_state_from_python_where_the_cure_is_a_call():
    demos = record(RememberCue(), "Cue-v0")
    with pytest.warns(gailkit.GailkitWarning, match="A hidden state") as caught:
        gailkit.train(demos, env=DelayedCue, algo="bc", settings=SMALL)
    _, _, call = str(caught[-1].message).splitlines()
    run = eval(call, {"gailkit": gailkit, "demos": demos, "make_env": DelayedCue})
    assert gailkit.evaluate(run, env=DelayedCue).return_mean == 1


@pytest.mark.parametrize("has_rewards", [True, False])
def test_a_good_run_gets_none_even_from_an_unsteady_hand(has_rewards):
    generator = np.random.default_rng(0)
    demos = record(lambda seen: np.float32(np.clip(slide(seen) + generator.normal(0, 0.6), -1, 1)), name="all.h5")
    unpaid = replace(demos, episodes=[replace(each, rewards=None) for each in demos.episodes])
    gailkit.save_demos(demos if has_rewards else unpaid, "demos.h5")
    assert not train("--algo bc --all-demos")
    assert json.loads(Path("run/run.json").read_text())["diagnosis"] is None
