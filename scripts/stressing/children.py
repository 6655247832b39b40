"""Commands in child processes. They are forked, which spares each of thousands the seconds of importing torch."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import torch

from gailkit.cli.main import main
from gailkit.runs.folder import RunFolder

DEMOS = Path(__file__).parents[2] / "demos"
SMALL = {
    "rollout.envs": 4,
    "rollout.steps": 16,
    "policy.width": 16,
    "policy.memory": 8,
    "cloning.steps": 20,
    "cloning.fit": "broad",
    "cloning.anchor": 0.0,
    "trpo.cg_steps": 3,
    "discriminator.width": 16,
    "discriminator.updates": 2,
    "discriminator.replay": 3,
    "critic.width": 16,
    "selection.checks": 2,
    "selection.episodes": 2,
    "run.checkpoint_seconds": 0.03,
}


class Broken(Exception):
    """gailkit broke one of its promises."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise Broken(problem)


def set_flags(settings: dict[str, object]) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def command(*words: object) -> Callable[[], None]:
    return lambda: main([str(word) for word in words])


class Child:
    """Runs `work`, with both output streams in the file `log`."""

    def __init__(self, work: Callable[[], object], log: Path, prepare: Callable[[], object] = lambda: None) -> None:
        self.log, self.status = log, None
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid:
            return
        status = 0
        try:
            file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
            os.dup2(file, 1)
            os.dup2(file, 2)
            prepare()
            work()
        except SystemExit as stop:
            status = int(stop.code or 0)
        except BaseException:
            traceback.print_exc()
            status = 99
        finally:
            sys.stdout.flush()
            os._exit(status)

    @property
    def is_running(self) -> bool:
        if self.status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.status = os.waitstatus_to_exitcode(ended[1])
        return self.status is None

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, condition: Callable[[], object], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while self.is_running and not condition():
            if time.monotonic() > deadline:
                self.kill()
                raise Broken(f"It hung for {seconds:g} s: {self.output[-500:]}")
            time.sleep(0.002)

    def wait(self, seconds: float = 120) -> int | None:
        self.wait_for(lambda: False, seconds)
        return self.status

    def succeed(self) -> None:
        expect(self.wait() == 0, f"It failed: {self.output[-1000:]}")

    def kill(self) -> bool:
        """Whether it was still at work."""
        if self.is_running:
            os.kill(self.pid, signal.SIGKILL)
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status == -signal.SIGKILL


def expect_same_run(run: Path, reference: Path) -> None:
    """Require identical weights, and the same log except for its times."""
    ours, theirs = RunFolder(run), RunFolder(reference)
    for name in ("best", "last"):
        pairs = zip(*(each.read_policy(name).state_dict().values() for each in (ours, theirs)), strict=True)
        expect(all(torch.equal(*pair) for pair in pairs), f"{run}: the {name} weights differ")
    logs = [
        [{name: value for name, value in line.items() if "seconds" not in name} for line in each.metrics.read()]
        for each in (ours, theirs)
    ]
    expect(logs[0] == logs[1], f"{run}: the log differs")
    expect([line["iteration"] for line in logs[0]] == list(range(len(logs[0]))), f"{run}: the log has a gap or repeat")
