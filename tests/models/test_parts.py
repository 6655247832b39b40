"""The contracts of heads, trunks and image encoders, for the built-in ones and for some as users write them."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from scipy.stats import gumbel_r, norm
from torch import nn
from torch.testing import assert_close

import gailkit
from gailkit.config.schema import PolicySettings
from gailkit.envs.actions import ContinuousActions
from gailkit.learners.optimizers.fisher import GeneralFisher
from gailkit.maths.descent import Adam
from gailkit.models.cameras import ENCODERS
from gailkit.models.heads import HEADS
from gailkit.models.networks import TRUNKS
from gailkit.models.policy import Policy
from gailkit.models.predictor import Predictor
from tests.synthetic import CAMERA, VECTOR, draw, flat_weights, make_batch, make_policy
from tests.toy_envs import PENDULUM_DEMOS, AnySpaces, Stop, outcome, stop_after, tiny_run, weights


class Regression(gailkit.Head):
    """It has no distribution, and its loss is random, as a generative head's is."""

    ACTIONS = (ContinuousActions,)

    @dataclass
    class OwnSettings:
        spread: float = 0.1

    def __init__(self, feature_size, actions, settings, spread=0.1):
        super().__init__(feature_size, actions, settings)
        self.layer, self.spread = nn.Linear(feature_size, self.size), spread

    def loss(self, features, actions):
        return (self.layer(features) - self.normalized(actions) + 0.01 * torch.randn_like(actions)).square().sum(-1)

    def sample(self, features, noise):
        return self.denormalized(self.layer(features) + self.spread * noise)

    def mode(self, features):
        return self.denormalized(self.layer(features))


class Skewed(Regression):
    def sample(self, features, noise):
        unit = -torch.log(-torch.special.log_ndtr(noise))
        return super().sample(features, unit)

    def distribution(self, features):
        mean = self.layer(features)
        return self.family(torch.distributions.Gumbel, mean, torch.full_like(mean, self.spread))


def normed(input_size, width):
    return nn.Sequential(nn.Linear(input_size, 7), nn.BatchNorm1d(7), nn.Dropout(0.1), nn.ELU())


class Patches(nn.Sequential):
    @dataclass
    class OwnSettings:
        is_trained: bool = True

    def __init__(self, shape, size, is_trained=True):
        super().__init__(nn.Conv2d(shape[0], 2, 4, 4), nn.BatchNorm2d(2))
        self.requires_grad_(is_trained)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for registry in (HEADS, TRUNKS, ENCODERS):
        monkeypatch.setattr(registry, "_parts", dict(registry._parts))
    gailkit.register_head("regression", Regression)
    gailkit.register_head("gumbel", Skewed)
    gailkit.register_trunk("normed", normed)
    gailkit.register_encoder("patches", Patches)


def policy_with(head, **changes):
    actions = "multi" if head == "categorical" else "box"
    return make_policy(actions=actions, head=head, modes=3 if head == "mixture" else 1, jitter=0.0, **changes)


every_head = pytest.mark.parametrize("name", [*HEADS.names(), "regression", "gumbel"])


PLAIN_HEADS = [name for name in HEADS.names() if name != "flow"]  # It has no density, and test_flow.py fits it.


@pytest.mark.parametrize("name", [*PLAIN_HEADS, "regression", "gumbel"])
@pytest.mark.parametrize("chunk", [1, 3])
def test_descending_a_heads_loss_brings_its_mode_to_the_actions(name, chunk):
    policy = policy_with(name, chunk=chunk)
    head, features = policy.head, torch.eye(5)[:4]
    policy.actions.space.seed(0)
    actions = policy.tensor(policy.actions.from_env(draw(policy.actions.space, 4 * chunk))).reshape(4, head.size)
    adam = Adam(head, "head")
    assert head.loss(features[None], actions[None]).shape == (1, 4)
    for _ in range(120):
        adam.descend(head.loss(features, actions).mean(), 0.03)
    assert_close(head.mode(features), actions, atol=0.1, rtol=0)


@every_head
def test_a_heads_only_randomness_is_the_noise_that_it_is_given(name):
    policy = policy_with(name)
    head, features = policy.head, torch.randn(50, policy.feature_size)
    one, other = (policy.tensor(head.noise(np.random.default_rng(seed), 50)) for seed in range(2))
    assert one.shape == (50, head.noise_size)
    assert torch.equal(head.sample(features, one), head.sample(features, one))
    assert not torch.equal(head.sample(features, one), head.sample(features, other))
    assert torch.equal(head.mode(features), head.mode(features))


@pytest.mark.parametrize("name", [*PLAIN_HEADS, "gumbel"])
def test_a_heads_samples_come_from_its_distribution(name):
    policy = policy_with(name)
    head, features = policy.head, torch.randn(5).expand(20_000, -1)
    drawn = head.sample(features, policy.tensor(head.noise(np.random.default_rng(0), 20_000)))
    distribution = head.distribution(features)
    assert -distribution.log_prob(drawn).mean().item() == pytest.approx(distribution.entropy().mean().item(), abs=0.03)
    assert distribution.kl_from(distribution.outputs).abs().max() < 1e-6


def test_trpos_curvature_is_the_fisher_information_of_a_torch_distribution():
    """That of a Gumbel distribution's location is 1 / scale^2."""
    policy = policy_with("gumbel")
    direction = torch.zeros_like(flat_weights(policy))
    direction[-1] = 1  # The bias of one entry's location.
    assert GeneralFisher(policy, make_batch(policy))(direction)[-1].item() == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize(("name", "family", "scale"), [("gaussian", norm, np.exp(-1)), ("gumbel", gumbel_r, 0.1)])
def test_log_probabilities_are_densities_in_the_environments_units(name, family, scale):
    predictor, observations = Predictor(policy_with(name, core="gru")), draw(VECTOR, 4)
    state, means = None, []
    for observation in observations:
        mean, state = predictor.predict(observation, state, deterministic=True)
        means.append(mean)
    actions = np.array(means) + np.random.default_rng(0).normal(0, 0.1, (4, 2))
    expected = family.logpdf(actions, np.array(means), scale * np.array([1, 2.5])).sum(1)
    assert predictor.module.log_prob(observations, actions).tolist() == pytest.approx(expected, abs=1e-3)


def test_predict_follows_a_change_to_the_module():
    predictor = Predictor(policy_with("gaussian"))
    nn.init.constant_(predictor.module.head.linear.bias, 9)
    assert predictor.predict(np.zeros(3), deterministic=True)[0].tolist() == [1, 5]


@pytest.mark.parametrize("core", ["mlp", "gru"])
@pytest.mark.parametrize("trunk", [{}, {"depth": 4, "activation": "silu"}, {"trunk": "normed"}], ids=str)
def test_every_weight_of_a_trunk_learns_and_rows_are_independent(core, trunk):
    policy = make_policy(core, **trunk)
    batch = make_batch(policy)
    log_probs = batch.distribution(policy).log_prob(batch.raw_actions)
    assert all(each.any() for each in torch.autograd.grad(log_probs.sum(), list(policy.parameters())))
    alone = batch.take(np.array([1]))
    assert_close(alone.distribution(policy).log_prob(alone.raw_actions), log_probs[:, [1]])
    assert policy.is_built_in == (not trunk)


@pytest.mark.parametrize("name", [*ENCODERS.names(), "patches"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_encoder_is_saved_with_the_policy_and_among_its_parameters_unless_frozen(name, is_frozen):
    policy, twin = (Policy(CAMERA, VECTOR, PolicySettings(encoder=name, frozen_encoder=is_frozen)) for _ in range(2))
    cameras = policy.perception if is_frozen else policy.encoder.images
    assert {*cameras.parameters()}.isdisjoint(policy.parameters()) == is_frozen
    assert policy.train().core.training
    assert cameras.training != is_frozen
    twin.load_state_dict(policy.state_dict())
    seen = draw(CAMERA, 3)
    ours, theirs = (Predictor(each).predict(seen, deterministic=True)[0] for each in (policy, twin))
    assert ours.tolist() == theirs.tolist()
    assert (
        Predictor(policy).predict(seen | {"image": 0 * seen["image"]}, deterministic=True)[0].tolist() != ours.tolist()
    )


def rig():
    return AnySpaces(CAMERA, spaces.Box(-1, 1, (2,)))


@pytest.mark.filterwarnings("ignore:The expert is poor")
@pytest.mark.parametrize("is_trained", [True, False])
def test_gail_with_three_parts_of_ones_own_resumes_exactly(tmp_path, is_trained):
    demos = gailkit.collect_demos(rig, lambda seen: seen["joints"][:2], episodes=2)
    own = {"policy.trunk": "normed", "policy.encoder": "patches", "image_encoder.is_trained": is_trained}
    options = {"settings": own | {"head.spread": 0.3}, "env": rig, "head": "gumbel", "steps": 64}
    whole = tiny_run(tmp_path / "whole", demos, **options)
    with pytest.raises(Stop):
        tiny_run(tmp_path / "stopped", demos, callback=stop_after(1), **options)
    assert outcome(gailkit.train(demos, resume=tmp_path / "stopped", env=rig)) == outcome(whole)
    start, last = weights(whole, "start"), weights(whole, "last")
    assert {name.partition(".")[0] for name in start if start[name] != last[name]} == {"network", "head"}
    module = gailkit.load_policy(whole).module
    assert module.head.spread == 0.3
    assert module.perception[0].network[1].running_mean.any() == is_trained


@pytest.mark.filterwarnings("ignore::gailkit.GailkitWarning")
@pytest.mark.parametrize(
    "how", [{"offline": True}, {"algo": "dagger", "expert": lambda seen: -seen[2:]}], ids=["offline", "dagger"]
)
def test_a_head_without_a_distribution_clones_plays_and_exports(tmp_path, how):
    settings = {"policy.trunk": "normed", "dagger.least_updates": 2} | (
        {"policy.chunk": 2} if "offline" in how else {"rollout.envs": 1}
    )
    run = tiny_run(tmp_path, PENDULUM_DEMOS, settings, head="regression", steps=20, **how)
    assert np.isfinite(gailkit.evaluate(run, episodes=1, stochastic=True).return_mean)
    session, seen = onnxruntime.InferenceSession(gailkit.export_policy(run, opset=15)), draw(VECTOR, 4)
    feed = {"observation": seen} | {each.name: np.zeros((4, 2), np.float32) for each in session.get_inputs()[1:]}
    assert session.run(None, feed)[0] == pytest.approx(
        gailkit.load_policy(run).predict(seen, deterministic=True)[0], abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "regression"}, "no distribution.*--algo bc"),
        ({"head": "regression", "optimizer": "ppo"}, "no distribution.*--algo bc"),
        ({"head": "gumbel", "optimizer": "sac"}, "only a gaussian, mixture or categorical head"),
        ({"head": "categorical"}, "cannot give actions"),
        ({"head": "gausian"}, "Did you mean 'gaussian'"),
        ({"head": "gaussian", "settings": {"policy.modes": 2}}, "does not go with"),
        ({"settings": {"head.spread": 1.0}}, "has no setting head.spread"),
    ],
)
def test_a_head_that_does_not_suit_the_run_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(gailkit.GailkitError, match=message):
        tiny_run(tmp_path / "run", PENDULUM_DEMOS, **options)
    assert not (tmp_path / "run").exists()
