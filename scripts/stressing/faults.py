"""Faults in the machine and the environment. Each must give a clear message, and leave a run that resumes."""

import ctypes
import os
import resource
import signal
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

import gailkit
from stressing.children import DEMOS, SMALL, Broken, Child, command, expect, expect_same_run, set_flags


def _limit_files(size: int) -> Callable[[], None]:
    """Writes beyond the size then fail halfway, as they do on a full disk, and it needs no privilege."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _obey_permissions() -> None:
    """Root may write anywhere, until it gives up its capabilities."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        expect(ctypes.CDLL(None).capset(header, nothing) == 0, "Cannot give up root's capabilities")


def training(folder: Path, count: int, generator: np.random.Generator) -> str:
    log, sign, env = folder / "log", folder / "sign", ["--env", "stressing.faulty_env:Faulty-v0"]
    settings = SMALL | {"demos.other_env": True, "selection.episodes": 1, "run.checkpoint_seconds": 1000}
    # The only check after the start is at the end, so that the fault comes in a rollout, where every worker is busy.
    settings |= {"selection.checks": 1, "demos.max_episodes": 1}
    flags = [*env, "--demos", DEMOS / "CartPole-v1.h5", "--policy=gru", "--no-bc", "--steps=384"]
    train, reference = ["train", *flags, *set_flags(settings), "--out"], folder / "reference"
    Child(command(*train, reference, "--workers=0"), log).succeed()

    def in_env(fault: str) -> Callable[[], None]:
        return lambda: os.environ.update(FAULT=fault, SIGN=str(sign))

    def signalled(number: int) -> Callable[[Child], None]:
        return lambda child: os.kill(child.pid, number)

    # The limit lets the first checkpoint through, and stops one that has a full replay.
    size = (reference / "checkpoints" / "resume.pt").stat().st_size - 3000
    trials = {
        "a full disk": (_limit_files(size), None, "Check the folder's free space"),
        "an environment that raises": (in_env("raise"), None, "ValueError: the solver diverged"),
        "a NaN": (in_env("nan"), None, "NaN or infinity in entry 0"),
        "a hang": (in_env("hang"), None, "made no progress for 3 s"),
        "a killed worker": (in_env("wait"), lambda child: psutil.Process(child.pid).children()[0].kill(), "signal 9"),
        "Ctrl-C": (in_env("wait"), signalled(signal.SIGINT), "Stopped."),
        "SIGTERM": (in_env("wait"), signalled(signal.SIGTERM), "Stopped."),
    }
    for number, (name, (prepare, act, message)) in enumerate(list(trials.items())[:count]):
        run = folder / str(number)
        sign.unlink(missing_ok=True)
        # A second worker matters where it is left behind by the first, or has to be stopped along with it.
        workers = f"--workers={2 if name in ('a hang', 'a killed worker', 'Ctrl-C') else 1}"
        child = Child(command(*train, run, workers, *["--set=rollout.timeout=3"] * (name == "a hang")), log, prepare)
        if act is not None:
            child.wait_for(sign.exists)
            act(child)
        _expect_refusal(child, name, message, f"To go on: gailkit train --resume {run} {' '.join(env)}")
        resume = command("train", "--resume", run, *env, "--workers=0")
        run.chmod(0o555)
        _expect_refusal(Child(resume, log, _obey_permissions), "a read-only folder", "Permission denied")
        run.chmod(0o755)
        Child(resume, log).succeed()
        expect_same_run(run, reference)
    return f"{', '.join(list(trials)[:count])}, a read-only folder: a clear message each, and then identical weights"


def recording(folder: Path, count: int, generator: np.random.Generator) -> str:
    out, log = folder / "demos.h5", folder / "log"
    expert = f"{DEMOS.parent / 'scripts' / 'controllers.py'}:cart_runaway"
    record = ["collect-demos", "--expert", expert, "--episodes", 20, "--out", out]
    Child(command(*record), log).succeed()
    whole = out.read_bytes()
    for size in generator.integers(1000, len(whole), count):
        _expect_refusal(Child(command(*record, "--force"), log, _limit_files(size)), "a full disk", "free space")
        expect(out.read_bytes() == whole, "A failed write harmed the file")
        for file in folder.rglob("*.h5"):
            gailkit.load_demos(file)
    return f"a disk that fills at {count} points of a recording: a clear message, and no file harmed"


def _expect_refusal(child: Child, name: str, *messages: str) -> None:
    try:
        status, output = child.wait(60), child.output
    except Broken as error:
        raise Broken(f"{name}: {error}") from error
    expect(status is not None and 0 < status != 99 and "Traceback" not in output, f"{name}: status {status}. {output}")
    expect(all(message in output for message in messages), f"{name}: the message is not clear. {output}")
