import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest

import gailkit
from gailkit.common.processes.local import ProcessHandle, calling_aside
from tests.toy_envs import CARTPOLE_DEMOS, PENDULUM_DEMOS, Faulty, Stop, tiny_run, weights

ROOT = Path(__file__).parents[3]
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.slow
def test_the_number_of_workers_changes_no_weight(tmp_path, monkeypatch):
    monkeypatch.setattr("gailkit.training.pacing.usable_cores", lambda: 2)  # The critic then has its own thread.
    runs = [
        tiny_run(tmp_path / str(count), PENDULUM_DEMOS, {"rollout.workers": count, "rollout.envs": 3}, policy="gru")
        for count in (0, 2)
    ]
    assert weights(runs[0]) == weights(runs[1])
    assert weights(runs[0], "best") == weights(runs[1], "best")


@pytest.mark.slow
def test_workers_build_an_environment_that_only_the_learner_registered(tmp_path, monkeypatch, capfd):
    class Local(Faulty):
        def step(self, action):
            assert self.steps < 12 or "torch" not in sys.modules
            return super().step(action)

    monkeypatch.setitem(gym.registry, "Local-v0", gym.envs.registration.EnvSpec("Local-v0", lambda: Local("print")))
    run = tiny_run(tmp_path, env="Local-v0", settings={"rollout.workers": 1, "demos.other_env": True})
    assert (run / "checkpoints" / "last.pt").is_file()
    assert "more chatter" in capfd.readouterr().err


@pytest.mark.slow
@needs_proc
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"raised an error in step\(\): ValueError: the cart left the table"),
        ("die", "Worker 1 was killed by signal 9"),
        ("hang", r"(?s)Worker 1 made no progress for 2 s.*toy_envs.py\", line \d+ in step"),
        ("nan", "NaN or infinity in entry 2"),
    ],
)
def test_a_failing_worker_ends_the_run_and_leaves_no_process(tmp_path, fault, message):
    settings = {"rollout.workers": 2, "rollout.timeout": 2 if fault == "hang" else 60}
    with pytest.raises(gailkit.GailkitError, match=message):
        tiny_run(tmp_path / "run", env=partial(Faulty, fault, tmp_path), settings=settings)
    pids = [path.name for path in tmp_path.glob("[0-9]*")]
    assert pids
    assert not any(map(is_running, pids))


@pytest.mark.slow
@needs_proc
def test_a_stuck_worker_does_not_outlive_a_killed_learner(tmp_path):
    script = f"""
from tests.toy_envs import Faulty, tiny_run
tiny_run({str(tmp_path / "run")!r}, env=lambda: Faulty("hang", {str(tmp_path)!r}), settings={{"rollout.workers": 1}})
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as learner:
        try:
            assert wait_until(lambda: any(tmp_path.glob("[0-9]*")))
            pid = next(tmp_path.glob("[0-9]*")).name
            assert is_running(pid)
        finally:
            learner.kill()
    assert wait_until(lambda: not is_running(pid))


def test_a_factory_that_cannot_travel_names_the_cure(tmp_path):
    lock = threading.Lock()
    with pytest.raises(gailkit.GailkitError, match="--workers 0"):
        tiny_run(tmp_path / "run", CARTPOLE_DEMOS, {"rollout.workers": 1}, env=lambda: lock and gym.make("CartPole-v1"))
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_worker_is_outside_the_group_that_ctrl_c_reaches():
    served = SimpleNamespace(group=os.getpgrp, close=int)
    with closing(ProcessHandle(lambda beat: served, "Worker", 60)) as handle:
        handle.send("group")
        assert handle.receive() != os.getpgrp()


def test_on_windows_a_worker_is_started_in_a_process_group_of_its_own(monkeypatch):
    asked = {}

    def popen(words, **options):
        asked.update(options)
        raise Stop

    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(subprocess, "Popen", popen)
    with pytest.raises(Stop):
        ProcessHandle(print, "Worker", 60)
    assert asked["creationflags"] == 0x200


@needs_proc
def test_a_call_aside_begins_unasked_and_ends_with_its_block(tmp_path):
    file = tmp_path / "pid"
    with calling_aside(lambda: time.sleep(600 * file.write_text(str(os.getpid()))), "The call"):
        wait_until(lambda: file.exists() and file.read_text())
        assert is_running(file.read_text())
    assert not is_running(file.read_text())


def test_a_call_aside_that_dies_names_a_cure():
    message = r"The call exited with status 3\..*--workers 0"
    with pytest.raises(gailkit.GailkitError, match=message), calling_aside(lambda: os._exit(3), "The call") as result:
        result()
