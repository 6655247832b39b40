"""What a run writes as it goes: its log and its checkpoints."""

import time
from typing import Any

import torch

from gailkit.errors import GailkitError, missing_extra
from gailkit.runs.checkpoints import Checkpoint, pack_policy, unpacking, write_checkpoint
from gailkit.runs.folder import RunFolder
from gailkit.runs.metrics import Metrics
from gailkit.runs.snapshots import capture, restore
from gailkit.training.best import BestPolicy
from gailkit.training.rewards import Reward
from gailkit.training.task import Task

_LARGEST_SAVING_SHARE = 0.05


class Journal:
    def __init__(self, folder: RunFolder, task: Task) -> None:
        self.folder, self.task = folder, task
        self._started = self._saved_at = time.perf_counter()
        self._save_seconds = 0.0
        self._best_written: Metrics | None = None
        self._board: Any = None
        self._board_type = _summary_writer() if task.settings.run.tensorboard else None

    @property
    def seconds(self) -> float:
        """Time spent training, over all the processes that have worked on the run."""
        return round(time.perf_counter() - self._started, 3)

    @property
    def save_is_due(self) -> bool:
        """A replay of images takes seconds to write, so it is saved less often."""
        wish = self.task.settings.run.checkpoint_seconds
        return not wish or time.perf_counter() - self._saved_at >= max(wish, self._save_seconds / _LARGEST_SAVING_SHARE)

    def log(self, metrics: Metrics) -> None:
        self.folder.metrics.append(metrics)
        if self._board_type is not None:
            steps = metrics["env_steps"]
            self._board = self._board or self._board_type(self.folder.tensorboard_path, purge_step=steps)
            for name, value in metrics.items():
                self._board.add_scalar(name, value, steps)

    def save(self, trainer: object, best: BestPolicy, reward: Reward, position: Metrics) -> None:
        """`resume` is written first. The others follow from it, so a resumed run can write them again."""
        started, state = time.perf_counter(), capture(trainer)
        for name in ("policy", "reward", "critic", "optimizer"):
            if not _is_finite(state[name]):
                raise GailkitError(
                    f"The {name} holds NaN or infinity after iteration {position['iteration']}, so it is not saved. "
                    "Look for extreme values in the demos and the environment, or lower its learning rate."
                )
        self.folder.metrics.sync()
        self._write("resume", {**position, "seconds": self.seconds, "trainer": state, "random": torch.get_rng_state()})
        if best.position not in (None, self._best_written):
            self._write("best", {**(best.position or {}), "policy": pack_policy(best.chosen)})
            self._best_written = best.position
        policy = {**position, "policy": pack_policy(self.task.policy)}
        if position["iteration"] == 0:
            self._write("start", policy | {"demos": capture(self.task.demo_summary)})
        if best.position is not None:
            self._write("last", policy | reward.pack())
        self._saved_at = time.perf_counter()
        self._save_seconds = self._saved_at - started

    def load(self, trainer: object, checkpoint: Checkpoint | None) -> None:
        """Put a new trainer, the clock and the log back to where the checkpoint was, or else to the beginning."""
        if checkpoint is None:
            self.folder.metrics.rewind(0)
            return
        with unpacking(checkpoint):
            content = checkpoint.content
            restore(trainer, content["trainer"])
            self._started -= content["seconds"]
            logged = content["iteration"] + (content["trainer"]["unlogged"] is None)
            random = torch.Generator().set_state(content["random"])
        torch.set_rng_state(random.get_state())
        self.folder.metrics.rewind(logged)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()

    def _write(self, name: str, content: dict[str, Any]) -> None:
        write_checkpoint(self.folder.checkpoint_path(name), content)


def _is_finite(saved: Any) -> bool:
    if isinstance(saved, dict | list):
        return all(map(_is_finite, saved.values() if isinstance(saved, dict) else saved))
    return not (isinstance(saved, torch.Tensor) and saved.is_floating_point()) or bool(saved.isfinite().all())


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise missing_extra("--tensorboard", "tensorboard") from error
    return SummaryWriter
