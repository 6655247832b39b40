"""A worker in a process of its own.

The process is a fresh interpreter, as under multiprocessing's spawn, but it does not run the user's main script
again, so scripts and notebooks need no `__main__` guard. Pickled messages pass over its standard input and output.
Only gailkit's own two ends write them.
"""

import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from gailkit.errors import GailkitError
from gailkit.rollout.worker import Assignment, Worker

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_LEAST_START_SECONDS = 60.0
_ENTRY = "import sys; sys.path[:] = sys.argv[1:]; from gailkit.rollout.process import serve; serve()"


class WorkerTraceback(Exception):
    """Where an error arose in a worker, which `--debug` shows as the cause."""


class WorkerProcess:
    """The learner's end. `send` returns at once, and `receive` waits for the answer."""

    def __init__(self, assignment: Assignment, name: str, timeout: float) -> None:
        self._name, self._timeout, self._started = name, timeout, False
        first_message = _dumps((assignment, min(1.0, timeout / 4)))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _ENTRY, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD},
            start_new_session=True,  # Ctrl-C is for the learner, which then stops its workers in order.
        )
        # Threads do the reading and writing, so that a frozen worker can never block the learner on a pipe.
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=_read_all, args=(self._process.stdout, self._answers), daemon=True).start()
        threading.Thread(target=_write_all, args=(self._process.stdin, self._requests), daemon=True).start()
        self._requests.put(first_message)

    def send(self, method: str, *arguments: Any) -> None:
        self._requests.put(_dumps((method, arguments)))

    def receive(self) -> Any:
        while True:
            kind, content = pickle.loads(self._next_message())
            self._started = True
            if kind == "answer":
                return content
            if kind == "error":
                raise GailkitError(content[0]) from WorkerTraceback(content[1])

    def close(self) -> None:
        self._requests.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        self._process.kill()
        self._process.wait()

    def _next_message(self) -> bytes:
        timeout = self._timeout if self._started else max(self._timeout, _LEAST_START_SECONDS)
        try:
            message = self._answers.get(timeout=timeout)
        except queue.Empty:
            self._process.kill()
            raise GailkitError(
                f"{self._name} made no progress for {timeout:g} s, so the environment seems to hang. "
                "If it is only slow, raise the limit with --set rollout.timeout=SECONDS."
            ) from None
        if message is None:
            self.close()
            status = self._process.returncode
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise GailkitError(
                f"{self._name} {how}. The simulator may have crashed, or memory may have run out; "
                "--workers 0 runs the environment in this process, for debugging."
            )
        return message


def serve() -> None:
    """The worker's end: answer requests until the learner closes the pipe or dies."""
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG ends even a worker that is stuck inside a simulator's C code.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    # The environment may print or read, so the pipes move off the standard streams.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_read_until_orphaned, args=(incoming, requests), daemon=True).start()
    try:
        _answer_requests(requests, outgoing)
    except Exception as error:
        unexpected = f"A worker failed: {type(error).__name__}: {error}. --debug shows where."
        message = str(error) if isinstance(error, GailkitError) else unexpected
        with suppress(OSError):
            _write(outgoing, _dumps(("error", (message, traceback.format_exc()))))
    sys.stdout.flush()
    os._exit(0)


def _answer_requests(requests: "queue.SimpleQueue[bytes | None]", outgoing: IO[bytes]) -> None:
    if (message := requests.get()) is None:
        return
    assignment, beat_seconds = pickle.loads(message)
    last_word = time.monotonic()

    def on_progress() -> None:
        """A long request shows now and then that it still moves, so that slow is never taken for hung."""
        nonlocal last_word
        if time.monotonic() - last_word > beat_seconds:
            _write(outgoing, _dumps(("progress", None)))
            last_word = time.monotonic()

    worker = Worker(assignment, on_progress)
    _write(outgoing, _dumps(("progress", None)))
    while (message := requests.get()) is not None:
        method, arguments = pickle.loads(message)
        last_word = time.monotonic()
        _write(outgoing, _dumps(("answer", getattr(worker, method)(*arguments))))
    worker.close()


def _read_until_orphaned(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    _read_all(pipe, messages)
    time.sleep(1.5)  # Time for the main thread to close its environments, unless it is stuck in one.
    os._exit(0)


def _dumps(content: Any) -> bytes:
    try:
        return cloudpickle.dumps(content)
    except (pickle.PicklingError, TypeError) as error:
        raise GailkitError(
            f"The environment or policy cannot be sent to a worker ({error}). "
            "Make such objects inside the factory, or use --workers 0."
        ) from error


def _write(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8, "little"))
    pipe.write(message)
    pipe.flush()


def _write_all(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    with suppress(OSError), pipe:
        while (message := messages.get()) is not None:
            _write(pipe, message)


def _read_all(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    """Queue each whole message, and then None."""
    with suppress(OSError), pipe:
        while len(header := pipe.read(8)) == 8:
            size = int.from_bytes(header, "little")
            if len(message := pipe.read(size)) < size:
                break
            messages.put(message)
    messages.put(None)
