"""`gailkit.train`: gather the settings, check the task, and run it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch

from gailkit.demos.episode import Demos
from gailkit.demos.importing import load_any
from gailkit.demos.store import merge
from gailkit.envs.source import EnvLike, EnvSource
from gailkit.errors import GailkitError
from gailkit.maths.seeds import derived_seed
from gailkit.rollout.collector import Collector
from gailkit.rollout.worker import Assignment
from gailkit.runs.folder import RunFolder
from gailkit.settings.schema import Settings
from gailkit.settings.toml import read_changes, with_changes
from gailkit.training.task import Task, prepare_task
from gailkit.training.trainer import Metrics, Trainer

DemosLike: TypeAlias = str | os.PathLike[str] | Demos


def train(
    demos: DemosLike | Sequence[DemosLike] | None = None,
    *,
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    policy: str | None = None,
    optimizer: str | None = None,
    algo: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    config: str | os.PathLike[str] | None = None,
    force: bool = False,
    callback: Callable[[Metrics], object] | None = None,
) -> Path:
    """Train a policy to imitate `demos`, and return the run's folder.

    `env` is a Gymnasium id or a function that makes an environment; by default it is the one that the demos name.
    `settings` maps "section.key" to a value. It overrides the `config` file, and the named arguments override both.
    `callback` gets each iteration's metrics.
    """
    named = {
        "env.kwargs": None if env_kwargs is None else dict(env_kwargs),
        "policy.core": policy,
        "run.optimizer": optimizer,
        "run.algo": algo,
        "run.steps": steps,
        "run.seed": seed,
    }
    task = plan(demos, env, gather_settings(config, settings or {}, named))
    folder = choose_folder(out, force, task)
    run_task(task, folder, callback or (lambda metrics: None))
    return folder.path


def gather_settings(
    config: str | os.PathLike[str] | None, changes: Mapping[str, Any], flags: Mapping[str, Any]
) -> Settings:
    """Defaults, then the file, then `--set`, then the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}
    return with_changes(Settings(), {**(read_changes(Path(config)) if config else {}), **changes, **given})


def plan(demos: DemosLike | Sequence[DemosLike] | None, env: EnvLike | None, settings: Settings) -> Task:
    given = [demos] if isinstance(demos, str | os.PathLike | Demos) else list(demos or settings.demos.files)
    if not given:
        raise GailkitError(
            "There are no demonstrations to learn from. Pass --demos FILE, or run `gailkit collect-demos`."
        )
    chosen = EnvSource.choose(env, settings.env.kwargs, settings.env.id, {}) if env or settings.env.id else None
    named = [("the demos", each) if isinstance(each, Demos) else (str(each), load_any(each, chosen)) for each in given]
    files = [str(Path(each).absolute()) for each in given if not isinstance(each, Demos)]
    settings = with_changes(settings, {"demos.files": files if len(files) == len(given) else []})
    with torch_threads(1):
        return prepare_task(settings, merge(named), " + ".join(name for name, _ in named), env)


def choose_folder(out: str | os.PathLike[str] | None, force: bool, task: Task) -> RunFolder:
    if out is None:
        run = task.settings.run
        method = run.algo if run.algo == "bc" else run.optimizer
        return RunFolder.claim_new(f"{task.source.id or 'env'}-{task.settings.policy.core}-{method}")
    folder = RunFolder(out)
    folder.check_free(force)
    return folder


def run_task(task: Task, folder: RunFolder, callback: Callable[[Metrics], object]) -> None:
    settings, policy = task.settings, task.policy
    seed, envs = settings.run.seed, settings.rollout.envs
    assignment = Assignment(
        task.source, policy.observations, policy.actions, policy.state_size, seed, range(envs), envs
    )
    with (
        closing(Collector(assignment, settings.rollout.workers or 0, settings.rollout.timeout)) as collector,
        torch_threads(settings.run.threads or 1),
        torch.random.fork_rng(devices=[]),
    ):
        torch.manual_seed(derived_seed(seed, "networks"))
        trainer = Trainer(task, collector, folder, callback)
        folder.start(settings, task.record)
        trainer.run()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
