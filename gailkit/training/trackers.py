"""`--tracker`: a run's settings and metrics, sent to Weights & Biases or MLflow as well as to its folder.

Where they go is for each package's own configuration to say. They get no secret, and nothing of the machine.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gailkit.common.errors import GailkitError, in_brief, missing_extra, warn
from gailkit.common.secrets import hidden
from gailkit.config.schema import Settings
from gailkit.config.toml import flattened
from gailkit.runs.metrics import Metrics, step_of

_PROJECT = "gailkit"
# By default it also sends the command line, the host, paths, the git remote, the code, packages and the machine's load.
_WANDB_PRIVACY: dict[str, Any] = {
    "console": "off",
    "host": "",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class WeightsAndBiases:
    def __init__(self, run_id: str, name: str, settings: dict[str, Any]) -> None:
        import wandb

        self._is_ours = wandb.run is None  # A caller's own run, as under a sweep agent, is logged to and left open.
        self._run = wandb.run or wandb.init(
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            name=os.environ.get("WANDB_NAME", name),
            id=run_id,
            resume=None if os.environ.get("WANDB_MODE") == "offline" else "allow",
            settings=wandb.Settings(quiet=True, **_WANDB_PRIVACY),
        )
        self._run.config.update(settings, allow_val_change=True)
        # Its own steps must rise, but a resumed run repeats those that came after its checkpoint.
        self._axis = "cloning_steps" if settings["run.offline"] else "env_steps"
        self._with_axis = {self._axis}

    def log(self, metrics: Metrics) -> None:
        for name in metrics.keys() - self._with_axis:  # By name, so that a caller's own metrics keep their axes.
            self._run.define_metric(name, step_metric=self._axis)
            self._with_axis.add(name)
        self._run.log(metrics)

    def finish(self, error: BaseException | None) -> None:
        if self._is_ours:
            self._run.finish(exit_code=int(error is not None))


class MLflow:
    def __init__(self, run_id: str, name: str, settings: dict[str, Any]) -> None:
        import mlflow
        from mlflow.entities import Param

        logging.getLogger("mlflow.store").setLevel(logging.WARNING)
        self._client, active = mlflow.MlflowClient(), mlflow.active_run()
        self._is_ours = active is None
        run = active or self._find_or_create(run_id, name)
        self._id = run.info.run_id
        # MLflow lets no parameter change, so a resumed run keeps those that it began with.
        new = [Param(key, str(value)) for key, value in settings.items() if key not in run.data.params]
        self._client.log_batch(self._id, params=new)

    def _find_or_create(self, run_id: str, name: str) -> Any:
        client, experiment = self._client, os.environ.get("MLFLOW_EXPERIMENT_ID")
        if experiment is None:
            title = os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT)
            if client.get_experiment_by_name(title) is None:
                try:
                    client.create_experiment(title)
                except Exception:
                    if client.get_experiment_by_name(title) is None:  # Else another run of a sweep was quicker.
                        raise
            experiment = client.get_experiment_by_name(title).experiment_id  # type: ignore[union-attr]
        for earlier in client.search_runs([experiment], f"tags.gailkit_run = '{run_id}'"):
            client.update_run(earlier.info.run_id, status="RUNNING")
            return earlier
        return client.create_run(experiment, tags={"gailkit_run": run_id}, run_name=name)

    def log(self, metrics: Metrics) -> None:
        from mlflow.entities import Metric

        now, steps = int(1000 * time.time()), step_of(metrics)
        self._client.log_batch(self._id, metrics=[Metric(name, value, now, steps) for name, value in metrics.items()])

    def finish(self, error: BaseException | None) -> None:
        if self._is_ours:
            status = "FINISHED" if error is None else "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
            self._client.set_terminated(self._id, status)


TRACKERS: dict[str, type[WeightsAndBiases | MLflow]] = {"wandb": WeightsAndBiases, "mlflow": MLflow}
"""Each is made from an id that a resumed run keeps, the run's name, and its settings."""
_CURES = {
    "wandb": "Run `wandb login`, or set WANDB_MODE=offline.",
    "mlflow": "Check MLFLOW_TRACKING_URI, or unset it to write mlflow.db in the working folder.",
}


def _shareable(settings: Settings) -> dict[str, Any]:
    """Paths show a user's name and folders, so only their last part is sent."""
    paths = {"run.init_from": settings.run.init_from, "robot.model": settings.robot.model}
    names: dict[str, Any] = {name: Path(path).name for name, path in paths.items() if path}
    names["demos.files"] = [Path(file).name for file in settings.demos.files]
    return hidden(flattened(settings) | names)


@contextmanager
def tracking(settings: Settings, run_id: str, name: str) -> Iterator[Callable[[Metrics], None]]:
    """A function that sends one iteration's metrics. A tracker that fails once it has started never stops the run."""
    kind = settings.run.tracker
    assert kind is not None
    try:
        tracker = TRACKERS[kind](run_id, name, _shareable(settings))
    except ImportError as error:
        raise missing_extra(f"--tracker {kind}", kind) from error
    except Exception as error:
        raise GailkitError(f"--tracker {kind} could not start ({in_brief(error)}). {_CURES[kind]}") from error
    has_failed = False

    def attempt(method: Callable[[Any], None], argument: Any) -> None:
        nonlocal has_failed
        try:
            method(argument)
        except Exception as error:
            has_failed = True
            warn(f"{kind} failed ({in_brief(error)}), and gets no more metrics. They are all in metrics.jsonl.")

    def log(metrics: Metrics) -> None:
        if not has_failed:
            attempt(tracker.log, {key: float(value) for key, value in metrics.items() if math.isfinite(value)})

    try:
        yield log
    except BaseException as error:
        attempt(tracker.finish, error)
        raise
    attempt(tracker.finish, None)
