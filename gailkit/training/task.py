"""From a request to a task: check it, measure the facts, resolve the settings, and make the untrained policy."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import gymnasium as gym
import numpy as np

from gailkit.common.errors import GailkitError
from gailkit.config.decision import Decision
from gailkit.config.declared import with_declared
from gailkit.config.resolve import resolve
from gailkit.config.rules.budget import evaluation_horizon
from gailkit.config.schema import Settings
from gailkit.config.toml import with_changes
from gailkit.data.expert_data import ExpertData
from gailkit.data.trajectories import Trajectories
from gailkit.envs.checked import note_left_out, try_one_step
from gailkit.envs.demo_starts import DemoStarts
from gailkit.envs.instances import make_another
from gailkit.envs.observations import ObservationLayout
from gailkit.envs.source import STEPS_WITHOUT_TIME_LIMIT, EnvSource
from gailkit.evaluation.horizons import warn_if_longer
from gailkit.experts.expert import Expert
from gailkit.learners.off_policy import optimizer_named
from gailkit.models.parts import with_parts
from gailkit.models.policy import Policy
from gailkit.rollout.on_device import can_act_on_device, gpu_of
from gailkit.runs.folder import RunFolder, RunRecord
from gailkit.training import checks, measuring
from gailkit.training.encoding import encode_target, encoded, held_out_mask, target_of
from gailkit.training.first_policy import new_policy, scale_by_random_steps
from gailkit.training.memory import check_memory
from gailkit.training.pixels import with_encoder
from gailkit.training.record import record_of
from gailkit.training.request import Request
from gailkit.training.style import read_style
from gailkit.training.trials import run_trials

_SUMMARY_STEPS = 1000
_SUMMARY_FRAMES = 20_000


@dataclass(frozen=True)
class Task:
    settings: Settings
    source: EnvSource
    time_limit: int | None
    horizon: int
    """The steps after which an episode of an evaluation during training is cut."""
    policy: Policy
    """The policy of `--init-from`, or else an untrained one whose inputs and outputs are scaled to the demos."""
    demos: ExpertData | None
    """The episodes that are the target. None only for an algorithm that does not imitate."""
    record: RunRecord
    held_out: Trajectories | None = None
    """[N, 1] the episodes that an offline run judges by. They are not among the `demos`."""
    instance: gym.Env | None = None
    """A vector environment, or the one of `--single-env`. It is open already, and stays so until `close`."""
    expert: Expert | None = None
    """Whom DAgger asks, in the `instance`."""
    close: Callable[[], None] = lambda: None
    earlier_demos: dict[str, Any] | None = None
    """Without demos, the `demo_summary` of the run that it starts from, against whose expert it is scored."""
    cloned: ExpertData | None = None
    """Those of the `demos` that have actions, or for `amp` all of them, with guessed ones."""
    starts: DemoStarts | None = None
    episodes_at_hand: int = 0
    """How many episodes the files hold, whether or not the run uses them all."""

    @property
    def acting_layout(self) -> ObservationLayout:
        """Where the environments step in this process, a frozen image encoder stays on the learner's device."""
        return self.policy.observations.on_cpu() if self.settings.rollout.workers else self.policy.observations

    @property
    def demo_summary(self) -> dict[str, Any] | None:
        """What a report shows of the demos, so that it does not need their files."""
        if (demos := self.demos) is None:
            return self.earlier_demos and self.earlier_demos | {"check_horizon": self.horizon}
        shown = demos.transitions[np.random.default_rng(0).permutation(len(demos.transitions))[:_SUMMARY_STEPS]]
        return {
            "observations": shown.observations.vector,
            "actions": self.policy.actions.features(shown.raw_actions) if demos.has_actions else None,
            "returns": demos.returns,
            "lengths": demos.endings.lengths.tolist(),
            "terminated": demos.endings.terminated.tolist(),
            "return_curve": demos.return_curve,
            "check_horizon": self.horizon,
        } | self._clips(demos)

    def _clips(self, demos: ExpertData) -> dict[str, Any]:
        """Where the discriminator has a view: its first frames [N, V] in order, and the episode [N] of each."""
        if (view := self.policy.observations.view) is None:
            return {}
        steps = demos.transitions[:_SUMMARY_FRAMES]
        frames = {"frames": steps.observations.view, "episodes": steps.extras["episode"]}
        return {"clips": {"view": view.pack(), **frames, "pose_columns": demos.pose_columns}}


def prepare_task(request: Request, ray: str | None = None, on_stage: Callable[[str], None] = lambda text: None) -> Task:
    """`on_stage` is told of a stage that takes some seconds, before it begins. Offline, `env` has only spaces."""
    requested, source = _with_names_checked(request), request.source
    checks.check_request(request, ray)
    with ExitStack() as opened:
        env = opened.enter_context(source.make_drawing() if request.asking.is_person else source.make())
        keeps_env = measuring.has_one_instance(requested, env)
        if not (keeps_env or requested.run.offline):
            make_another(source, [env]).close()  # So that an environment that allows only one is refused now.
            try_one_step(env)
            if request.in_sweep and not requested.is_given("rollout.workers"):
                # One worker, so that a simulator's crash cannot cost the run's progress.
                requested = with_changes(requested, {"rollout.workers": 1})
        note_left_out(env)
        checks.check_environment(requested, env, ray)
        style = read_style(request.demos, request.demos_name, env, requested)
        view = style.view if style else None
        target = target_of(request, style.demos if style else request.demos, env)
        episodes = target.episodes if target else []
        checks.check_selection(requested, episodes, env)
        check_memory(requested, env, ray in (None, "local"))  # Before any network is built.

        # Some facts can be measured only on encoded demos, or with a network. A draft says how to make those.
        facts = measuring.task_facts(requested, env, request.demos, target)
        draft, _ = resolve(requested, facts)
        check_memory(draft, env, ray in (None, "local"), episodes)
        policy = new_policy(request, env, view, None, draft)
        checks.check_learner(draft, policy)
        is_held_out = held_out_mask(request, target, draft)
        request = with_encoder(request, policy, list(compress(episodes, ~is_held_out)), env, draft, on_stage)
        data = encode_target(request, target, style, policy, draft, is_held_out)
        facts = measuring.with_measured(facts, requested, env, policy, style, data)
        make_policy = partial(new_policy, request, env, view, data.for_scaling)
        spare = None if keeps_env or requested.run.offline else env
        facts = replace(facts, trials=run_trials(requested, facts, data.tried, make_policy, on_stage, spare))

        settings, decisions = resolve(requested, facts)
        if settings.policy.head != draft.policy.head:
            # A flow head holds out fewer episodes, and may read the images themselves.
            check_memory(settings, env, ray in (None, "local"), episodes)
            policy = new_policy(request, env, view, None, settings)
            is_held_out = held_out_mask(request, target, settings)
            del data, make_policy  # Or the two encodings would be in memory together.
            data = encode_target(request, target, style, policy, settings, is_held_out)
        demos, policy = data.demos, new_policy(request, env, view, data.for_scaling, settings)
        if request.start is None and demos is None and not (settings.rollout.single_env or settings.run.asks_expert):
            scale_by_random_steps(policy, env, settings)  # A single instance's steps are announced first.
        check_memory(settings, env, ray in (None, "local"), episodes)
        if target is not None and demos is not None:
            if settings.run.algo != "amp":
                warn_if_longer(demos.endings.lengths, facts.time_limit, source)
            decisions = [*target.decisions, *_usual_end(demos, settings), *decisions]
        if request.resumed and request.resumed.decisions:  # Every setting is given now, so none was decided anew.
            decisions = request.resumed.decisions
        record = record_of(request, target, demos, env, decisions)
        horizon = evaluation_horizon(settings, facts) or STEPS_WITHOUT_TIME_LIMIT
        held_out = None
        if target is not None and settings.run.offline:
            held_out = encoded(target.episodes, target.endings, policy, settings, is_held_out).steps
        task = Task(
            settings,
            source,
            facts.time_limit,
            horizon,
            policy,
            demos,
            record,
            held_out,
            cloned=data.cloned,
            episodes_at_hand=len(request.demos.episodes) if request.demos else 0,
        )
        if style is not None and target is not None:
            task = replace(task, starts=style.starts(settings, target.preferred))
        if demos is None and record.expert_return is not None:
            task = replace(task, earlier_demos=_earlier_demos(settings))
        if not keeps_env:
            return task
        if settings.run.device != "cpu" and not settings.run.asks_expert and can_act_on_device(policy):
            policy.acting_device = gpu_of(env)
        expert = opened.enter_context(request.asking.opened(env)) if settings.run.asks_expert else None
        return replace(task, instance=env, expert=expert, close=opened.pop_all().close)


def _with_names_checked(request: Request) -> Settings:
    """The user's settings, with the environment that they come to, and with what their own parts declare."""
    settings, source = request.settings, request.source
    if settings.run.device == "auto":
        settings = with_changes(settings, {"run.device": None})
    if not settings.run.offline:
        names = {"env.id": source.id, "env.kwargs": source.kwargs, "env.wrappers": source.stored.env_wrappers}
        settings = with_changes(settings, names)
    settings = with_declared(settings, "optimizer", settings.run.optimizer, optimizer_named(settings.run.optimizer))
    return with_parts(settings)


def _usual_end(demos: ExpertData, settings: Settings) -> list[Decision]:
    if demos.usual_end is None or not settings.run.is_adversarial:
        return []
    reason = (
        f"{len(demos.usual_end.columns)} of the inputs settle where the demos end, so other ends count as failures."
    )
    return [Decision("usual end", reason)]


def _earlier_demos(settings: Settings) -> dict[str, Any] | None:
    with suppress(GailkitError):  # The mean in that run's record is then all that is known.
        return RunFolder(str(settings.run.init_from)).read_checkpoint("start").content["demos"]
    return None
