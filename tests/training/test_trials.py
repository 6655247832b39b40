from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import gailkit
from gailkit.config.facts import Facts, Machine
from gailkit.config.resolve import resolve
from gailkit.runs.folder import RunFolder
from gailkit.training.measuring import demo_facts
from gailkit.training.trials import hold_out, run_trials
from tests.synthetic import make_demos, make_policy, make_settings
from tests.toy_envs import Stop, outcome, stop_after, tiny_run

LINE = spaces.Box(-1, 1, (1,))


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [([1] * 11, [4, 9]), ([2, 1, 2], [3, 4]), ([20], [2, 7, 12, 17])],
)
def test_whole_episodes_are_held_out_unless_there_is_only_one(lengths, expected):
    assert np.flatnonzero(hold_out(make_demos(make_policy(), lengths).steps)).tolist() == expected


def tried(expert, cores=1, core="mlp", **sections):
    def new_policy(settings=None):
        return make_policy(core, actions=LINE, observations=spaces.Box(-1, 1, (8,)), jitter=0.0, width=8)

    policy = new_policy()
    demos = make_demos(policy, [6] * 5, expert)
    settings = make_settings(**{"cloning": {"steps": 200, "learning_rate": 0.02}} | sections)
    facts = Facts(True, 1, recurrent=core != "mlp", demos=demo_facts(demos, policy), machine=Machine(cores))
    facts = replace(facts, trials=run_trials(settings, facts, demos, new_policy, lambda text: None))
    return resolve(settings, facts)[0], facts.trials


def test_an_exact_controller_gets_the_sparse_fit_and_a_kl_penalty_whatever_the_seed():
    (settings, found), (_, again) = (tried(lambda seen: seen[:, :1], run={"seed": seed}) for seed in (1, 2))
    assert (settings.cloning.fit, found) == ("sparse", again)
    assert settings.cloning.anchor > 0


@pytest.mark.slow
def test_trials_on_other_cores_give_the_same_results():
    alone, aside = (
        tried(lambda seen: seen[:, :1], cores, "gru", cloning={"steps": 500, "batch_size": 8})[1] for cores in (1, 2)
    )
    assert alone == aside


def test_a_demonstrator_whom_nothing_predicts_gets_no_kl_penalty():
    assert tried(None)[0].cloning.anchor == 0


@pytest.mark.parametrize("cloning", [{"fit": "whitened", "anchor": 0.0}, {"enabled": False}, {"steps": 0}])
def test_nothing_is_tried_where_nothing_is_left_to_decide(cloning):
    settings, found = tried(None, cloning=cloning)
    assert (settings.cloning.fit, found) == (cloning.get("fit", "broad"), {})


def test_a_run_with_an_anchor_and_a_history_resumes_exactly(tmp_path):
    settings = {"cloning.anchor": 0.3, "cloning.fit": "whitened", "discriminator.history": True}
    arguments = {"policy": "gru", "steps": 128, "settings": settings}
    with pytest.raises(Stop):
        tiny_run(tmp_path / "stopped", callback=stop_after(2), **arguments)
    whole = tiny_run(tmp_path / "whole", **arguments)
    assert RunFolder(whole).read_settings().discriminator.history
    assert outcome(gailkit.train(resume=tmp_path / "stopped")) == outcome(whole)


def test_airl_refuses_a_history(tmp_path):
    with pytest.raises(gailkit.GailkitError, match=r"Leave out discriminator\.history"):
        tiny_run(tmp_path, algo="airl", settings={"discriminator.history": True})
