"""Every space, from recording through training to evaluation and `predict`."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from gymnasium import spaces
from scipy.spatial.distance import pdist

import gailkit
from tests.learning import learning_run
from tests.pairs import every_pair
from tests.toy_envs import AnySpaces, tiny_run, weights

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
CAMERA = spaces.Box(0, 255, (16, 12, 3), np.uint8)
OBSERVATIONS = {
    "scalar": spaces.Box(-1, 1, ()),
    "matrix": spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    "discrete": spaces.Discrete(4, start=-2),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
    "multi-binary": spaces.MultiBinary([2, 2]),
    "tuple": spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
    "dict": spaces.Dict(z=spaces.Discrete(2), a=spaces.Dict(camera=CAMERA, pair=spaces.Tuple([spaces.MultiBinary(2)]))),
    "image": CAMERA,
    "grey image": spaces.Box(0, 255, (40, 33), np.uint8),
    "stacked frames": spaces.Box(0, 255, (2, 14, 14), np.uint8),
}
ACTIONS = {
    "lopsided": spaces.Box(np.float32([0, -5]), np.float32([0.1, 100])),
    "unbounded": spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
    "half-bounded": spaces.Box(1, np.inf, ()),
    "whole numbers": spaces.Box(0, 5, (2,), np.int32),
    "discrete": spaces.Discrete(3, start=-1),
    "multi-discrete": spaces.MultiDiscrete([2, 4], start=[3, -1]),
    "multi-binary": spaces.MultiBinary(3),
}
POLICIES, OPTIMIZERS = ("mlp", "gru", "lstm"), ("trpo", "ppo", "a2c")
PAIRS = [(name, list(ACTIONS)[index % len(ACTIONS)]) for index, name in enumerate(OBSERVATIONS)]
QUIZ = {
    "rollout.envs": 8,
    "rollout.steps": 8,
    "critic.gamma": 0.0,
    "critic.epochs": 1,
    "trpo.max_kl": 0.05,
    "trpo.cg_steps": 5,
    "discriminator.batch_size": 24,
    "discriminator.gradient_penalty": 0.01,
    "discriminator.replay": 24,
}


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "policy", "optimizer"), every_pair(PAIRS, POLICIES, OPTIMIZERS), ids=str)
def test_every_space_works_with_every_policy_and_optimizer(tmp_path, pair, policy, optimizer):
    observations, actions = pair
    make = partial(AnySpaces, OBSERVATIONS[observations], ACTIONS[actions])
    env = make()
    env.action_space.seed(0)
    gailkit.collect_demos(make, lambda _: env.action_space.sample(), episodes=3, out=tmp_path / "demos.h5")
    run = tiny_run(tmp_path / "run", tmp_path / "demos.h5", env=make, policy=policy, optimizer=optimizer, steps=64)
    assert all(np.isfinite(values).all() for values in weights(run).values())
    action, _ = gailkit.load_policy(run, "last").predict(env.reset(seed=0)[0])
    assert env.action_space.contains(np.asarray(action))
    if policy == "gru":
        assert gailkit.evaluate(run, env=make, episodes=2, stochastic=True).length_mean == 5


@pytest.mark.parametrize(
    ("observations", "actions", "name"),
    [
        (spaces.Dict(mission=spaces.Text(5)), ACTIONS["discrete"], r"Text observations \(at 'mission'\)"),
        (spaces.Sequence(CAMERA), ACTIONS["discrete"], "Sequence observations"),
        (CAMERA, spaces.Tuple([ACTIONS["discrete"]]), "Tuple actions"),
    ],
)
def test_any_other_space_is_refused_by_name(tmp_path, observations, actions, name):
    with pytest.raises(gailkit.GailkitError, match=name):
        tiny_run(tmp_path / "run", env=partial(AnySpaces, observations, actions))
    assert list(tmp_path.iterdir()) == []


class Quiz(AnySpaces):
    """Each step shows one of three fixed observations, and the expert has a fixed answer to each."""

    def __init__(self, observation_space, action_space, questions):
        super().__init__(observation_space, action_space)
        self.questions = questions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.questions[self.np_random.integers(3)], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.questions[self.np_random.integers(3)], 0.0, False, self.steps == 8, {}


def as_rows(space, values):
    return np.array([spaces.flatten(space, value) for value in values], float)


def three_far_apart(space):
    space.seed(0)
    values = [space.sample() for _ in range(12)]
    rows = as_rows(space, values)
    rows /= rows.std(0) + 1e-9
    return [values[index] for index in max(combinations(range(12), 3), key=lambda three: pdist(rows[[*three]]).min())]


@pytest.mark.slow
@pytest.mark.parametrize(("observations", "actions"), PAIRS)
def test_every_space_is_learned_from_the_discriminator_alone(tmp_path, observations, actions):
    observation_space, action_space = OBSERVATIONS[observations], ACTIONS[actions]
    questions, answers = three_far_apart(observation_space), three_far_apart(action_space)
    make, known = partial(Quiz, observation_space, action_space, questions), as_rows(observation_space, questions)

    def expert(observation):
        return answers[np.abs(known - as_rows(observation_space, [observation])).sum(1).argmin()]

    demos = gailkit.collect_demos(make, expert, episodes=10)
    policy = gailkit.load_policy(learning_run(tmp_path, demos, QUIZ, env=make, steps=24 * 64), "last")
    given = as_rows(action_space, [policy.predict(question, deterministic=True)[0] for question in questions])
    wanted = as_rows(action_space, answers)
    # A policy that ignores the question leaves at least the answers' whole variance unexplained, which is 1 here.
    varied = wanted.var(0) > 0
    unexplained = (np.square(given - wanted).mean(0)[varied] / wanted.var(0)[varied]).mean()
    assert unexplained < 0.4
