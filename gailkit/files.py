"""Writing files so that a failure never harms what was there."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gailkit.errors import GailkitError


def check_output(path: Path, force: bool) -> None:
    """Refuse, before any work is done, an output file that exists or cannot be written."""
    if path.is_dir():
        raise GailkitError(f"{path} is a folder. Give --out a file name.")
    if path.exists() and not force:
        raise GailkitError(f"{path} already exists. Choose another --out, or pass --force to replace it.")
    check_parent(path)


def check_parent(path: Path) -> None:
    ancestor = next(folder for folder in path.absolute().parents if folder.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK | os.X_OK):
        raise GailkitError(
            f"Cannot write {path}: {ancestor} is not a writable folder. Make it writable, or work in another."
        )


def write_failure(path: Path, error: OSError) -> GailkitError:
    reason = os.strerror(error.errno) if error.errno else str(error)
    return GailkitError(f"Could not write {path}: {reason}. Check the folder's free space and permissions.")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_failure(path, error) from error


@contextmanager
def _parents_while_needed(path: Path) -> Iterator[None]:
    """Make the path's folders. Those that are still empty afterwards go again."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


@contextmanager
def atomic_path(path: Path, keep_as: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block ends without an error.

    The file that it replaces moves to `keep_as`, if that is given.
    """
    temporary = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    with _parents_while_needed(path), writing_to(path):
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if keep_as is not None and path.exists():
                path.replace(keep_as)
            temporary.replace(path)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_leftovers(folder: Path, name: str | None = None) -> None:
    """Delete the temporary files that a killed writer left, of one file or of all. Hold the lock for this."""
    for leftover in folder.glob(f".{glob.escape(name[:100]) if name else '*'}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(OSError):
            leftover.unlink()


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock file `path`, or raise `refusal` if another process does. A killed process holds nothing."""
    import filelock

    lock = filelock.FileLock(path, blocking=False)
    with _parents_while_needed(path):
        with writing_to(path.parent):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise GailkitError(refusal) from None
        try:
            yield
        finally:
            # Deleted while it is still held, so that nobody can be left holding a file that is gone.
            with suppress(OSError):
                path.unlink()
            lock.release()


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    with locked(path.with_name(f".{path.name[:100]}.lock"), f"Another process is writing {path}. Wait for it to end."):
        remove_leftovers(path.parent, path.name)
        yield
