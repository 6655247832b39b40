"""An object in a process of its own, on this machine.

The process is a fresh interpreter, as under multiprocessing's spawn, but it does not run the user's main script
again, so scripts and notebooks need no `__main__` guard. Pickled messages pass over its standard input and output.
"""

import ctypes
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import IO, Any, TypeVar

from gailkit.common.errors import GailkitError, warning_line
from gailkit.common.processes import handles
from gailkit.common.processes.handles import HandleLost, Maker, dumps, error_message, opened
from gailkit.common.processes.stacks import dump_stack_on_signal, place_of_hang

_ENTRY = "import sys; sys.path[:] = sys.argv[1:]; from gailkit.common.processes.local import serve; serve()"
T = TypeVar("T")


class ProcessHandle:
    """The parent's end."""

    def __init__(self, make: Maker, name: str, timeout: float | None) -> None:
        self._name, self._timeout, self._started = name, timeout, False
        self._stack_file = tempfile.TemporaryFile()  # noqa: SIM115
        shared = [self._stack_file.fileno()] if os.name == "posix" else []
        first_message = dumps((make, min(1.0, (timeout or 4) / 4), shared))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _ENTRY, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=shared,
            env={**os.environ, **handles.ONE_THREAD},
            # Ctrl-C is for the parent, which then stops its children in order. Windows has groups, and no sessions.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        # Threads do the reading and writing, so that a frozen child can never block its parent on a pipe.
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=_read_all, args=(self._process.stdout, self._answers), daemon=True).start()
        threading.Thread(target=_write_all, args=(self._process.stdin, self._requests), daemon=True).start()
        self._requests.put(first_message)

    def send(self, method: str, *arguments: Any) -> None:
        self._requests.put(dumps((method, arguments)))

    def receive(self) -> Any:
        while True:
            kind, content = opened(self._next_message())
            self._started = True
            if kind == "answer":
                return content

    def close(self, patience: float = 2.0) -> None:
        self._requests.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=patience)
        self._process.kill()
        self._process.wait()
        self._stack_file.close()

    def _next_message(self) -> bytes:
        timeout = self._timeout and max(self._timeout, 0 if self._started else handles.LEAST_START_SECONDS)
        try:
            message = self._answers.get(timeout=timeout)
        except queue.Empty:
            if os.name == "posix":
                self._process.send_signal(signal.SIGVTALRM)
                time.sleep(0.5)
            self._process.kill()
            self._stack_file.seek(0)
            place = place_of_hang(self._stack_file.read().decode().splitlines())
            raise HandleLost(f"{self._name} made no progress for {timeout:g} s.", place) from None
        if message is None:
            self.close()
            status = self._process.returncode
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise HandleLost(f"{self._name} {how}.")
        return message


@contextmanager
def calling_aside(function: Callable[[], T], name: str) -> Iterator[Callable[[], T]]:
    """Start `function` in another process, and yield a way to wait for its result. The process ends with the block."""
    handle = ProcessHandle(lambda on_progress: SimpleNamespace(call=function, close=lambda: None), name, None)
    try:
        handle.send("call")
        yield handle.receive
    except HandleLost as error:
        raise GailkitError(f"{error} If memory ran out, --workers 0 keeps all the work in one process.") from None
    finally:
        handle.close(patience=0)


def serve() -> None:
    """The child's end: answer requests until the parent closes the pipe or dies."""
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG ends even a worker that is stuck inside a simulator's C code.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    # The environment may print or read, so the pipes move off the standard streams.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.formatwarning = lambda message, *_, **__: warning_line(message) + "\n"
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_read_until_orphaned, args=(incoming, requests), daemon=True).start()
    try:
        _answer_requests(requests, outgoing)
    except Exception as error:
        with suppress(OSError):
            _write(outgoing, error_message(error))
    sys.stdout.flush()
    os._exit(0)


def _answer_requests(requests: "queue.SimpleQueue[bytes | None]", outgoing: IO[bytes]) -> None:
    if (message := requests.get()) is None:
        return
    make, beat_seconds, stack_files = pickle.loads(message)
    for descriptor in stack_files:
        dump_stack_on_signal(descriptor)
    last_word = time.monotonic()

    def on_progress() -> None:
        """A long request shows now and then that it still moves, so that slow is never taken for hung."""
        nonlocal last_word
        if time.monotonic() - last_word > beat_seconds:
            _write(outgoing, dumps(("progress", None)))
            last_word = time.monotonic()

    served = make(on_progress)
    _write(outgoing, dumps(("progress", None)))
    while (message := requests.get()) is not None:
        method, arguments = pickle.loads(message)
        last_word = time.monotonic()
        _write(outgoing, dumps(("answer", getattr(served, method)(*arguments))))
    served.close()


def _read_until_orphaned(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    _read_all(pipe, messages)
    time.sleep(1.5)  # Time for the main thread to close its environments, unless it is stuck in one.
    os._exit(0)


def _write(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _write_all(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    with suppress(OSError), pipe:
        while (message := messages.get()) is not None:
            _write(pipe, message)


def _read_all(pipe: IO[bytes], messages: "queue.SimpleQueue[bytes | None]") -> None:
    """Queue each whole message, and then None."""
    with suppress(OSError, EOFError, pickle.UnpicklingError), pipe:
        while True:
            messages.put(pickle.load(pipe))
    messages.put(None)
