"""The resolver is a pure function, so these tests need no environment. They check relations, and no tuned value."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gailkit.config.facts import DemoFacts, Facts, Machine, Trial
from gailkit.config.resolve import RULES, resolve
from gailkit.config.schema import BY_TASK, Settings
from gailkit.config.toml import all_fields, flattened, with_changes

DEMOS = DemoFacts(mean_length=200, longest=200, terminated_share=0.0, actions=2000, spacing=1.0)
GAIT = Facts(continuous=True, action_size=3, time_limit=200, demos=DEMOS, trials={"broad": Trial(0.3, 0.3)})
SAC = replace(GAIT, learner="actor-critic")


def resolved(facts, changes=None):
    return resolve(with_changes(Settings(), changes or {}), facts)[0]


@st.composite
def requests(draw):
    algo = draw(st.sampled_from(["gail", "airl", "bc", "dagger", "rl"]))
    changes = {"run.algo": algo, "run.offline": algo == "bc" and draw(st.booleans())}
    optional = {
        "run.steps": st.integers(1, 10**7),
        "cloning.anchor": st.floats(0, 2),
        "cloning.fit": st.sampled_from(["broad", "sparse", "whitened"]),
        "rollout.single_env": st.booleans(),
        "rollout.steps": st.integers(2, 500),
        "discriminator.history": st.booleans(),
    }
    changes |= draw(st.fixed_dictionaries({}, optional=optional))
    flags = {name: draw(st.booleans()) for name in ("continuous", "recurrent", "images", "goals", "masks")}
    error, length = draw(st.floats(0, 2)), draw(st.integers(1, 5000))
    facts = Facts(
        action_size=draw(st.integers(1, 60)),
        learner=None
        if algo in ("bc", "dagger")
        else draw(st.sampled_from(["on-policy", "actor-critic", "q-learning"])),
        batch=draw(st.none() | st.integers(1, 8192)),
        demos=DemoFacts(length, length, draw(st.floats(0, 1)), draw(st.integers(0, 10**6)), draw(st.floats(0, 2))),
        trials={"broad": Trial(error, error)},
        machine=Machine(draw(st.integers(1, 64)), step_seconds=draw(st.none() | st.floats(0, 1))),
        **flags,
    )
    return with_changes(Settings(), changes), facts


@settings(max_examples=60)
@given(requests())
def test_what_was_asked_stays_and_each_other_change_has_one_decision_with_a_reason(request):
    requested, facts = request
    found, decisions = resolve(requested, facts)
    decided = [name for decision in decisions for name in decision.settings]
    changed = {name for name, value in flattened(found).items() if value != flattened(requested)[name]}
    assert len(decided) == len(set(decided))
    assert changed <= set(decided)
    assert not any(map(requested.is_given, decided))
    assert all(decision.reason.endswith(".") for decision in decisions)
    assert all(BY_TASK in all_fields()[name].metadata for name in decided)
    # A resumed run, or one from a run's config.toml, asks for the resolved settings.
    stored = with_changes(Settings(), flattened(found))
    assert flattened(resolve(stored, replace(facts, trials={}))[0]) == flattened(found)


def test_there_are_few_rules():
    assert len(RULES) <= 17  # Three more decisions concern the demos, and set nothing.


@pytest.mark.parametrize("base", [GAIT, SAC], ids=["trpo", "sac"])
@pytest.mark.parametrize(
    "vary",
    [
        lambda facts, x: (replace(facts, action_size=round(15 + 40 * x)), {}),
        lambda facts, x: (replace(facts, demos=replace(DEMOS, actions=round(2000 * 8**x))), {}),
        lambda facts, x: (replace(facts, demos=replace(DEMOS, terminated_share=x)), {}),
        lambda facts, x: (replace(facts, trials={"broad": Trial(0.1, 0.04 + 0.08 * x)}), {}),
        lambda facts, x: (facts, {"run.steps": round(20_000 * 20**x), "rollout.steps": 16}),
    ],
    ids=["action size", "demos", "terminations", "held-out error", "steps"],
)
def test_a_small_change_in_an_amount_makes_a_small_change_in_every_setting(base, vary):
    series = [flattened(resolved(*vary(base, step / 40))) for step in range(41)]
    for name in series[0]:
        values = [each[name] for each in series]
        if isinstance(values[0], bool) or not isinstance(values[0], int | float):
            assert values == values[:1] * len(values), name
            continue
        jumps = [abs(after - before) for before, after in pairwise(values)]
        least_step = 1 if isinstance(values[0], int) else 0
        assert max(jumps) <= max(least_step, 0.15 * max(map(abs, values))), name


def test_a_better_clone_is_held_more_firmly():
    exact, rough = (resolved(replace(GAIT, trials={"broad": Trial(error, error)})) for error in (0.001, 0.9))
    assert exact.cloning.anchor > rough.cloning.anchor == 0
    assert exact.trpo.max_kl < rough.trpo.max_kl
    assert exact.cloning.weight > rough.cloning.weight


def test_a_clone_that_ends_unlike_the_demos_is_not_held_however_small_its_error():
    trials = [{"broad": Trial(0.001, 0.001, ending_gap=gap)} for gap in (0, 0.1, 0.5)]
    assert [resolved(replace(GAIT, trials=each)).cloning.anchor for each in trials] == [0.3, 0.18, 0]


@pytest.mark.parametrize("facts", [GAIT, SAC])
def test_more_demos_give_cloning_more_weight(facts):
    few, many = (resolved(replace(facts, demos=replace(DEMOS, actions=count))) for count in (200, 20_000))
    assert many.cloning.weight > few.cloning.weight
    assert many.cloning.noise < few.cloning.noise


def test_noise_stays_below_the_spacing_of_demos_that_crowd_together():
    assert (
        resolved(replace(GAIT, demos=replace(DEMOS, spacing=0.1))).cloning.noise <= 0.1 < resolved(GAIT).cloning.noise
    )


@pytest.mark.parametrize(("second", "expected"), [(0.19, "broad"), (0.05, "sparse")])
def test_a_later_fit_must_be_far_better(second, expected):
    trials = {"broad": Trial(0.2, 0.2), "sparse": Trial(second, second)}
    assert resolved(replace(GAIT, trials=trials)).cloning.fit == expected


def test_a_clone_that_plays_far_better_wins_though_its_error_is_a_little_larger():
    trials = {"broad": Trial(0.1, 0.1, distance=2.0), "sparse": Trial(0.12, 0.12, distance=0.3)}
    assert resolved(replace(GAIT, trials=trials)).cloning.fit == "sparse"


def test_a_clone_that_errs_more_does_not_win_by_a_few_lucky_episodes():
    trials = {"broad": Trial(0.5, 0.5, distance=1.4), "sparse": Trial(0.55, 0.55, distance=0.8)}
    assert resolved(replace(GAIT, trials=trials)).cloning.fit == "broad"


def test_a_fit_that_keeps_a_cue_wins_though_the_hand_is_unsteady_and_all_play_alike():
    trials = {"broad": Trial(0.55, 0.55, distance=0.17), "whitened": Trial(0.42, 0.42, distance=0.3)}
    assert resolved(replace(GAIT, recurrent=True, trials=trials)).cloning.fit == "whitened"


def test_a_start_is_hastened_only_where_training_goes_on_from_a_small_network():
    def schedule(changes, **facts):
        found = resolved(replace(GAIT, demos=replace(DEMOS, actions=10_000), **facts), changes).cloning
        return found.steps, found.learning_rate

    assert schedule({}) == (1000, 0.006)
    assert schedule({"run.algo": "bc"}, learner=None) == schedule({}, images=True) == (3000, 0.002)
    assert schedule({"cloning.learning_rate": 0.001}) == (3000, 0.001)
    for part in ("trunk", "core", "head"):
        assert schedule({f"policy.{part}": "my_own"}) == (3000, 0.002)


def test_the_variants_of_a_chunk_shrink_as_the_episodes_grow_in_number_and_not_in_length():
    def shift(episodes, length=200):
        demos = replace(DEMOS, mean_length=length, steps=episodes * length)
        return resolved(replace(GAIT, demos=demos), {"policy.head": "flow"}).policy.candidate_shift

    assert shift(1) == shift(10) > shift(100) == shift(100, length=2000) > shift(1000) > 0


def test_a_long_off_policy_run_is_slower_and_looks_further_with_the_same_network():
    short, long = (resolved(SAC, {"run.steps": steps}) for steps in (10_000, 500_000))
    assert long.off_policy.updates_per_step < short.off_policy.updates_per_step
    assert long.off_policy.learning_rate < short.off_policy.learning_rate
    assert long.critic.gamma > short.critic.gamma
    assert long.policy == short.policy


def test_a_short_run_with_long_episodes_is_evaluated_less_often():
    facts = replace(GAIT, demos=replace(DEMOS, mean_length=1000))
    short, long = (resolved(facts, {"run.steps": steps}).selection.checks for steps in (100_000, 2_000_000))
    assert short < long


@pytest.mark.parametrize(
    ("cores", "step_seconds", "envs", "expected"),
    [(2, 1e-4, 16, 2), (8, 5e-6, 16, 1), (64, 1e-2, 16, 16), (7, 1e-2, 16, 6), (8, 1e-2, 3, 3)],
)
def test_the_workers_suit_cores_and_cost(cores, step_seconds, envs, expected):
    facts = replace(GAIT, machine=Machine(cores, step_seconds=step_seconds))
    assert resolved(facts, {"rollout.envs": envs}).rollout.workers == expected


@pytest.mark.parametrize(
    ("has_cuda", "images", "env_is_on_gpu", "expected"),
    [(True, True, False, "cuda"), (True, False, True, "cuda"), (True, False, False, "cpu"), (False, True, True, "cpu")],
)
def test_a_gpu_is_taken_only_where_it_helps(has_cuda, images, env_is_on_gpu, expected):
    assert resolved(replace(GAIT, images=images, machine=Machine(2, has_cuda, env_is_on_gpu))).run.device == expected
