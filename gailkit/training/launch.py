"""Wiring a task to its folder, its workers and the loop."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from gailkit.errors import GailkitError
from gailkit.interrupts import Interrupts
from gailkit.maths.seeds import derived_seed
from gailkit.processes.cluster import ray_pool
from gailkit.processes.handles import InProcessPool, Pool
from gailkit.processes.local import LocalPool
from gailkit.rollout.collector import Collector
from gailkit.rollout.worker import Assignment
from gailkit.runs.folder import RunFolder
from gailkit.runs.metrics import Metrics
from gailkit.training.journal import Journal
from gailkit.training.request import Request
from gailkit.training.resuming import read_saved_state
from gailkit.training.task import Task, prepare_task
from gailkit.training.trainer import Trainer


@dataclass
class Launch:
    """A run that is ready to go. Making one refuses what can be refused, and harms no file."""

    task: Task
    folder: RunFolder
    resumes: bool
    force: bool
    ray: str | None
    made_folder: bool
    has_started: bool = False
    """Whether the folder holds this run, which can then be resumed."""

    @classmethod
    def prepare(
        cls,
        request: Request,
        folder: RunFolder | None,
        resumes: bool = False,
        force: bool = False,
        ray: str | None = None,
    ) -> "Launch":
        if ray is not None and request.settings.rollout.workers == 0:
            raise GailkitError("--ray runs the workers, and --workers 0 has none. Give --workers a larger number.")
        with torch_threads(1):
            task = prepare_task(request, workers_are_local=ray in (None, "local"))
        made_folder = folder is None
        if folder is None:
            run = task.settings.run
            method = run.optimizer if run.algo == "gail" else run.algo
            folder = RunFolder.claim_new(f"{task.source.id or 'env'}-{task.settings.policy.core}-{method}")
        return cls(task, folder, resumes, force, ray, made_folder)

    def run(self, callback: Callable[[Metrics], object]) -> None:
        task, folder = self.task, self.folder
        with ExitStack() as stack:
            if self.made_folder:
                stack.callback(_remove_if_empty, folder.path)
            if not self.resumes and not folder.has_begun:
                folder.check_free(self.force)  # Before the lock file appears in a folder that is not ours.
            stack.enter_context(folder.held())
            if not self.resumes:
                folder.check_free(self.force)
            saved = read_saved_state(folder, task) if self.resumes else None
            collector = self._open_collector(stack)
            stack.enter_context(torch_threads(task.settings.run.threads or 1))
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.manual_seed(derived_seed(task.settings.run.seed, "networks"))
            journal, interrupts = stack.enter_context(closing(Journal(folder, task))), stack.enter_context(Interrupts())
            trainer = Trainer(task, collector, journal, interrupts)
            if self.resumes:
                journal.load(trainer, saved)
                folder.write_settings(task.settings)
            else:
                folder.start(task.settings, task.record)
            self.has_started = True
            if saved is None:
                trainer.begin()
            else:
                trainer.carry_on()
            trainer.run(callback)

    def _open_collector(self, stack: ExitStack) -> Collector:
        source, policy, settings = self.task.source, self.task.policy, self.task.settings
        envs, workers = settings.rollout.envs, settings.rollout.workers or 0
        pool: Pool = LocalPool() if workers else InProcessPool()
        if self.ray is not None:
            pool = stack.enter_context(ray_pool(self.ray, [*source.modules, type(policy.core).__module__]))
        layouts = policy.observations, policy.actions
        assignment = Assignment(source, *layouts, policy.state_size, settings.run.seed, range(envs), envs)
        return stack.enter_context(closing(Collector(assignment, max(1, workers), pool, settings.rollout.timeout)))


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
