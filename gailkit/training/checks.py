"""Refusing, as early as possible, a request that cannot be served."""

import math

import gymnasium as gym
import torch

from gailkit.common.errors import GailkitError, warn
from gailkit.config.schema import DiscriminatorSettings, Settings
from gailkit.data.episode import Episode
from gailkit.envs.actions import ContinuousActions
from gailkit.envs.source import STEPS_WITHOUT_TIME_LIMIT, time_limit
from gailkit.envs.vector.first import batch_of
from gailkit.learners.off_policy import OFF_POLICY, OffPolicyLearner, learner_of
from gailkit.models.heads import FlowHead, Head, LinearHead
from gailkit.models.policy import Policy
from gailkit.rewards.adversarial import PARTS
from gailkit.rollout.episodes import EpisodeResult
from gailkit.rollout.random_play import play_randomly
from gailkit.training.request import Request

_NO_SUCCESS = (
    "--select success needs is_success or success in an episode's last info, and the environment gives neither. "
    "Add --wrapper MarkSuccess, or set the flag in a wrapper of your own."
)
_NO_REWARDS = "--select return needs rewards, and the environment gives none. Leave it out."


def check_request(request: Request, ray: str | None) -> None:
    settings, run = request.settings, request.settings.run
    if run.offline:
        _check_offline(settings, ray)
    if not run.has_optimizer and not settings.cloning.enabled:
        raise GailkitError(f"--algo {run.algo} with --no-bc would learn nothing. Leave out one of them.")
    if settings.demos.all_episodes and settings.demos.endings:
        raise GailkitError("--all-demos keeps every episode, and --endings sets some aside. Leave out one of them.")
    own = settings.discriminator
    for key, registry in PARTS.items():
        if (name := getattr(own, key)) is not None:
            registry[name]
    usual = DiscriminatorSettings()
    changed = [key for key in ("history", "frames", "view", "inputs", "reward") if vars(own)[key] != vars(usual)[key]]
    if run.algo == "airl" and changed:
        key = "--style-obs" if changed[0] == "view" else f"discriminator.{changed[0]}"
        raise GailkitError(f"--algo airl reads one whole step, and pays its logit. Leave out {key}.")
    if not run.takes_view and (run.task_weight or own.view):
        flag = "--task-weight" if run.task_weight else "--style-obs"
        raise GailkitError(f"{flag} is for --algo amp and gail, and not {run.algo}. Leave it out, or use --algo amp.")
    if settings.rollout.demo_starts and not (run.has_optimizer and request.demos):
        raise GailkitError("--demo-starts needs --demos, and an algorithm that learns from a reward. Leave it out.")
    weights, episodes = settings.demos.weights, request.demos.episodes if request.demos else []
    if len(weights) not in (0, len(episodes)):
        raise GailkitError(f"demos.weights has {len(weights)} values for {len(episodes)} episodes. Give one for each.")
    if run.algo == "airl" and own.rest_until:
        raise GailkitError("--algo airl has its own absorbing state. Leave out discriminator.rest_until.")
    lacks_actions = request.demos is not None and all(each.actions is None for each in request.demos.episodes)
    if (lacks_actions or settings.demos.state_only) and run.algo not in ("gail", "amp", "rl"):
        cause = f"there are none in {request.demos_name}" if lacks_actions else "--state-only hides them"
        raise GailkitError(f"--algo {run.algo} needs the demonstrated actions, and {cause}. Use --algo gail.")
    if lacks_actions and not run.imitates:
        warn(
            f"There are no actions in {request.demos_name}, so --algo rl has nothing to clone, and learns from the "
            "reward alone. The demos only scale the inputs and the score. To imitate their states, use --algo gail."
        )
    elif lacks_actions and not (settings.demos.state_only or run.algo == "amp"):
        warn(f"There are no actions in {request.demos_name}, so training matches states alone, as with --state-only.")
    if run.device == "cuda" and not torch.cuda.is_available():
        raise GailkitError(
            "--device cuda needs a GPU and a CUDA build of torch, and torch finds none. Use --device cpu."
        )
    if run.device == "mps" and not torch.backends.mps.is_available():
        raise GailkitError("--device mps needs a Mac's GPU, and torch finds none. Use --device cpu.")


def check_environment(settings: Settings, env: gym.Env, ray: str | None) -> None:
    rollout, batch = settings.rollout, batch_of(env)
    if settings.policy.action_masks and isinstance(env.action_space, gym.spaces.Box):
        raise GailkitError("Continuous actions have no masks. Leave out policy.action_masks.")
    if ray is not None and (batch or rollout.single_env or settings.run.asks_expert):
        raise GailkitError("--ray runs workers, and one instance or a vector environment has none. Leave it out.")
    if ray is not None and not settings.given("rollout.workers", 1):
        raise GailkitError("--ray runs the workers, and --workers 0 has none. Give --workers a larger number.")
    if settings.run.asks_expert or not (batch or rollout.single_env):
        return
    count, subject = (batch.count, "The vector environment has") if batch else (1, "--single-env has")
    if rollout.workers:
        raise GailkitError(f"{subject} one instance, which steps in this process. Leave out --workers.")
    if settings.given("rollout.envs", count) != count:
        raise GailkitError(
            f"{subject} {count} environment{'s' * (count > 1)}, and rollout.envs is {rollout.envs}. "
            "Leave that setting out. A resumed run needs as many environments as it began with."
        )
    if batch and batch.resets_late and rollout.steps == 1:
        raise GailkitError("This vector environment spends some steps on resets. Give rollout.steps at least 2.")


def check_learner(settings: Settings, policy: Policy) -> None:
    if (workers := settings.rollout.workers) > (envs := settings.rollout.envs):
        raise GailkitError(
            f"{workers} workers cannot share {envs} environments. Lower --workers, or raise rollout.envs with --set."
        )
    if (learner := learner_of(settings)) and (reason := refusal(settings, policy, learner)):
        raise GailkitError(f"--optimizer {settings.run.optimizer} {reason}")
    if settings.run.is_guided or settings.policy.candidates > 1:
        _check_guidance(settings, policy)
    elif settings.run.has_optimizer and isinstance(policy.head, FlowHead):
        raise GailkitError(
            f"A flow head has no probabilities, and --optimizer {settings.run.optimizer} needs them. Leave out "
            "--optimizer, and a critic learns to choose among its chunks."
        )
    elif settings.run.has_optimizer and type(policy.head).distribution is Head.distribution:
        raise GailkitError(
            f"The head '{settings.policy.head}' has no distribution, and --optimizer {settings.run.optimizer} needs "
            "its probabilities. Use --algo bc or --algo dagger, or give the head a `distribution` method."
        )


def _check_guidance(settings: Settings, policy: Policy) -> None:
    run = settings.run
    if not run.is_guided:
        raise GailkitError("Only --optimizer guided learns to choose among chunks. Leave out policy.candidates.")
    if settings.policy.head != "flow":
        raise GailkitError("--optimizer guided needs the flow head, and so continuous actions. Leave out --optimizer.")
    if settings.policy.candidates == 1:
        raise GailkitError("--optimizer guided needs several chunks to choose from. Leave out policy.candidates.")
    if run.algo == "airl":
        raise GailkitError("--algo airl needs the policy's probabilities, and a flow head has none. Use --algo gail.")
    if policy.observations.images:
        raise GailkitError(
            "--optimizer guided takes images only through a frozen encoder. Leave out policy.frozen_encoder and "
            "--init-from, or clone alone with --algo bc."
        )


def refusal(settings: Settings, policy: Policy, learner: type[OffPolicyLearner]) -> str | None:
    """Why the learner cannot serve this run, and the cure."""
    if not isinstance(policy.actions, learner.ACTIONS):
        fitting = ", ".join(name for name, each in OFF_POLICY.items() if isinstance(policy.actions, each.ACTIONS))
        kind = "continuous" if learner.ACTIONS is ContinuousActions else "discrete"
        return f"needs {kind} actions, and these are {policy.actions.space}. Use {fitting} or trpo."
    if not isinstance(policy.head, LinearHead):
        return "takes only a gaussian, mixture or categorical head. Leave out --head, or use trpo."
    if policy.observations.images:
        return (
            "takes images only through a frozen encoder. Pass --demos and leave out policy.frozen_encoder, or use trpo."
        )
    if settings.run.algo == "airl":
        return (
            f"replays old steps, and --algo {settings.run.algo} judges a step by the policy that took it. "
            "Use trpo or ppo, or --algo gail."
        )
    return None


def check_same_task(request: Request) -> None:
    """Refuse demos from another Gymnasium task. A user's own environment may be a variant, and gets a warning."""
    env_id = request.source.id
    recorded_in = ((request.demos and request.demos.env_id) or "").rpartition(":")[2]
    if not env_id or recorded_in in ("", env_id) or request.settings.demos.other_env:
        return
    problem = f"{request.demos_name} was recorded in {recorded_in}, not in {env_id}."
    specs = [gym.registry.get(name) for name in (recorded_in, env_id)]
    if len({spec.name for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.")}) == 2:
        raise GailkitError(f"{problem} Leave out --env, or pass --set demos.other_env=true if you mean it.")
    warn(f"{problem} Their spaces fit, so training goes on.")


def check_selection(settings: Settings, episodes: list[Episode], env: gym.Env) -> None:
    by = settings.selection.by
    if by == "distance" and not episodes:
        raise GailkitError("--select distance measures the distance to demonstrations. Pass --demos, or leave it out.")
    may_try = not settings.rollout.single_env  # The one instance takes no step that was not announced.
    # Some environments set the flag only on success. If the demos have it, the environment is taken to know it.
    lacks_success, lacks_rewards = (
        all(each.success is None for each in episodes),
        all(each.rewards is None for each in episodes),
    )
    if by == "success" and may_try and lacks_success and _random_episode(env)[1] is None:
        raise GailkitError(_NO_SUCCESS)
    if by == "return" and may_try and lacks_rewards and math.isnan(_random_episode(env)[0]):
        raise GailkitError(_NO_REWARDS)


def check_first_evaluation(settings: Settings, played: list[EpisodeResult], expert_has_success: bool) -> None:
    """It comes before any step of training, and shows what `check_selection` could not try or took on trust."""
    by = settings.selection.by
    if by == "return" and all(math.isnan(episode.env_return) for episode in played):
        raise GailkitError(_NO_REWARDS)
    if by == "success" and all(episode.success is None for episode in played):
        if settings.rollout.single_env and not expert_has_success:
            raise GailkitError(_NO_SUCCESS)
        warn(
            "No episode of the first evaluation had is_success or success in its last info. Until one has, "
            "--select success counts them all as failures. If the environment never sets it, add --wrapper MarkSuccess."
        )


def _check_offline(settings: Settings, ray: str | None) -> None:
    if settings.demos.state_only:
        raise GailkitError("--offline clones the demonstrated actions. Leave out --state-only.")
    if not (settings.cloning.enabled and settings.cloning.steps):
        raise GailkitError("--offline only clones, so without cloning it would learn nothing. Leave out --no-bc.")
    if ray is not None or settings.rollout.workers or settings.rollout.single_env:
        raise GailkitError("--offline opens no environment. Leave out --ray, --workers and --single-env.")
    if settings.selection.by not in ("auto", "last"):
        raise GailkitError(
            f"--select {settings.selection.by} needs episodes to be played. With --offline, the held-out error chooses "
            "the checkpoint. Leave out --select."
        )


def _random_episode(env: gym.Env) -> tuple[float, bool | None]:
    """Its return and its success."""
    env.action_space.seed(0)
    total = 0.0
    for step in play_randomly(env, 0, time_limit(env) or STEPS_WITHOUT_TIME_LIMIT):
        total += step.reward
        if step.success is not None:
            break
    return total, step.success
