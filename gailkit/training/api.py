"""`gailkit.train`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from gailkit.envs.source import EnvLike
from gailkit.envs.wrappers import WrapperLike
from gailkit.errors import GailkitError
from gailkit.runs.folder import RunFolder
from gailkit.runs.metrics import Metrics
from gailkit.training.build import build
from gailkit.training.request import DemosLike, gather_changes, read_request
from gailkit.training.resuming import read_resumed_request
from gailkit.training.runner import Runner

PathLike: TypeAlias = str | os.PathLike[str]


def train(
    demos: DemosLike = None,
    *,
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[WrapperLike] = (),
    single_env: bool | None = None,
    out: PathLike | None = None,
    policy: str | None = None,
    optimizer: str | None = None,
    algo: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    successful_only: bool | None = None,
    min_return: float | None = None,
    select: str | None = None,
    init_from: PathLike | None = None,
    resume: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    config: PathLike | None = None,
    tracker: str | None = None,
    ray: str | None = None,
    force: bool = False,
    callback: Callable[[Metrics], object] | None = None,
) -> Path:
    """Train a policy to imitate `demos`, and return the run's folder.

    `env` is a Gymnasium id or a function that makes an environment; by default it is the one that the demos name.
    `wrappers` are what `--wrapper` takes, or functions from an environment to an environment.
    `single_env` opens one instance, once, and uses it for everything.
    `settings` maps "section.key" to a value. It overrides the `config` file, and the named arguments override both.
    `callback` gets each iteration's metrics. If it raises, the run is saved, and `resume` can go on with it.
    """
    named = {
        "env.kwargs": None if env_kwargs is None else dict(env_kwargs),
        "rollout.single_env": single_env,
        "policy.core": policy,
        "run.optimizer": optimizer,
        "run.algo": algo,
        "run.steps": steps,
        "run.seed": seed,
        "run.tracker": tracker,
        "selection.by": select,
        "demos.successful_only": successful_only,
        "demos.min_return": min_return,
        "run.init_from": None if init_from is None else os.fspath(init_from),
    }
    changes = gather_changes(config, settings or {}, named)
    runner = prepare_run(changes, demos, env, out, resume, force, ray, config, wrappers)
    runner.run(callback or (lambda metrics: None))
    return runner.folder.path


def prepare_run(
    changes: Mapping[str, Any],
    demos: DemosLike,
    env: EnvLike | None,
    out: PathLike | None,
    resume: PathLike | None,
    force: bool,
    ray: str | None,
    config: PathLike | None = None,
    wrappers: Sequence[WrapperLike] = (),
    on_trials: Callable[[], None] = lambda: None,
) -> Runner:
    if resume is None:
        request = read_request(changes, demos, env, wrappers=wrappers)
        if out is not None:
            given = [demos] if isinstance(demos, str | os.PathLike) else demos if isinstance(demos, Sequence) else []
            inputs = [*given, *request.settings.demos.files, request.settings.run.init_from, config]
            RunFolder(out).output.check([Path(each) for each in inputs if isinstance(each, str | os.PathLike)])
        return build(request, None if out is None else RunFolder(out), force=force, ray=ray, on_trials=on_trials)
    if force or (out is not None and Path(out).resolve() != Path(resume).resolve()):
        raise GailkitError("--resume goes on in the run's own folder. Leave out --out and --force.")
    folder = RunFolder(resume)
    return build(read_resumed_request(folder, changes, demos, env, wrappers), folder, resumes=True, ray=ray)
