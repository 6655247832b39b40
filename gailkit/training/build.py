"""The builder: from a request to a run that is ready to go. This is the one place where parts are wired together."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress

import torch

from gailkit.algorithms import recipe_of
from gailkit.algorithms.base import Parts
from gailkit.collectors.base import Environments
from gailkit.collectors.single import SingleEnvironment
from gailkit.collectors.vector import VectorEnvironments
from gailkit.collectors.worker import Assignment
from gailkit.collectors.workers import Workers
from gailkit.data.history import with_history
from gailkit.data.trajectories import Trajectories
from gailkit.errors import GailkitError, announce
from gailkit.learners.base import Learner
from gailkit.learners.cloning import Cloning
from gailkit.learners.on_policy import OnPolicyLearner
from gailkit.maths.seeds import derived_seed, stream
from gailkit.processes.cluster import ray_pool
from gailkit.processes.handles import InProcessPool, Pool
from gailkit.processes.local import LocalPool
from gailkit.runs.folder import RunFolder
from gailkit.runs.replay_files import ReplayFiles
from gailkit.runs.snapshots import capture
from gailkit.training.checkpointer import RunState
from gailkit.training.health import HealthWatch
from gailkit.training.off_policy import learner_of
from gailkit.training.one_instance import announcement, random_steps
from gailkit.training.pacing import PacedCollector
from gailkit.training.request import Request
from gailkit.training.runner import Runner
from gailkit.training.schedule import Schedule, evaluation_horizon
from gailkit.training.selection import Selection
from gailkit.training.stopwatch import Stopwatch, TimedReward
from gailkit.training.task import Task, prepare_task, scale_by_random_steps
from gailkit.training.torch_state import torch_seeded, torch_threads


def build(
    request: Request,
    folder: RunFolder | None,
    resumes: bool = False,
    force: bool = False,
    ray: str | None = None,
    on_trials: Callable[[], None] = lambda: None,
) -> Runner:
    """Check the request and make the parts. This writes no file and starts no process; `Runner.run` does."""

    def before_trials() -> None:
        if folder is not None and not resumes:  # The user should not wait for a refusal.
            with folder.held() if folder.has_begun else nullcontext():
                folder.check_free(force)
        on_trials()

    with torch_threads(1):
        task = prepare_task(request, ray, before_trials)
    try:
        if task.settings.rollout.single_env:
            _begin_single(task, request, folder if resumes else None)
        return _wire(task, folder, resumes, force, ray)
    except BaseException:
        task.close()
        raise


def _begin_single(task: Task, request: Request, resumed: RunFolder | None) -> None:
    """Say how many steps the one instance will take, before it takes the first."""
    assert task.instance is not None
    has_weights = request.start is not None or (resumed is not None and resumed.has_checkpoint("resume"))
    at_random = random_steps(task.settings) if task.demos is None and not has_weights else 0
    done = 0
    if resumed is not None:
        with suppress(GailkitError):  # `last` is small, and never ahead of the checkpoint that the run goes on from.
            done = resumed.read_checkpoint("last").content["env_steps"]
    horizon = evaluation_horizon(task.settings, task.demos, task.time_limit)
    announce(announcement(task.settings, done, horizon, at_random))
    if at_random:
        scale_by_random_steps(task.policy, task.instance, task.settings)


def _wire(task: Task, folder: RunFolder | None, resumes: bool, force: bool, ray: str | None) -> Runner:
    settings, demos, seed = task.settings, task.demos, task.settings.run.seed
    recipe, policy = recipe_of(settings), task.policy.to(settings.run.device)
    collector = PacedCollector(_environments(task, ray), Schedule(settings), Stopwatch())

    cloning = discriminator = replay_files = None
    learner: Learner | None = None
    with torch_threads(settings.run.threads), torch_seeded(derived_seed(seed, "networks")):
        if demos is not None and demos.has_actions and settings.cloning.enabled:
            cloning = Cloning(policy, demos.steps, settings.cloning, stream(seed, "cloning"))
        if demos is not None and recipe.discriminator is not None:
            discriminator = recipe.discriminator(policy, demos, settings)
        if off_policy := learner_of(settings):
            learner = off_policy(policy, settings, _replayed_demos(task), recipe.imitates, collector.meanwhile)
            replays = {"learner": learner.draws.replay}
            replay_files = ReplayFiles(replays | ({"discriminator": discriminator.replay} if discriminator else {}))
        elif recipe.takes_steps:
            learner = OnPolicyLearner(policy, settings, cloning, publish=collector.prefetch)
        random_state = torch.get_rng_state()

    timed = discriminator and TimedReward(discriminator, collector.clock)
    algorithm = recipe.algorithm(Parts(collector, learner, timed, cloning, settings.run.init_from is not None))
    state = RunState(
        algorithm=algorithm,
        policy=policy,
        discriminator=discriminator,
        learner=learner,
        cloning=cloning,
        environments=collector.environments,
        schedule=collector.schedule,
        selection=Selection(task),
        health=HealthWatch(cloning is not None),
        replay_files=replay_files,
    )
    capture(state.parts)  # A plug-in whose state cannot be saved is refused now, and not after it has trained.
    return Runner(task, state, collector, random_state, folder, resumes, force)


def _replayed_demos(task: Task) -> Trajectories | None:
    """The demonstrated steps that an off-policy learner mixes into its batches."""
    if task.demos is None or not task.demos.has_actions:
        return None
    return with_history(task.demos.steps) if task.settings.discriminator.history else task.demos.steps


def _environments(task: Task, ray: str | None) -> Environments:
    source, policy, settings = task.source, task.policy, task.settings.rollout
    pool: AbstractContextManager[Pool] = nullcontext(LocalPool() if settings.workers else InProcessPool())
    if ray is not None:
        pool = ray_pool(ray, [*source.modules, type(policy.core).__module__])
    layouts, seed = (policy.observations, policy.actions), task.settings.run.seed
    assignment = Assignment(source, *layouts, policy.state_size, seed, range(settings.envs), settings.envs)
    if task.instance is not None and task.record.vector_env:
        return VectorEnvironments(task.instance, assignment, replays=not settings.single_env)
    if task.instance is not None:
        return SingleEnvironment(task.instance, assignment)
    return Workers(assignment, max(1, settings.workers), pool, settings.timeout)
