"""Writing files so that a failure never harms what was there."""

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
        raise GailkitError(f"Cannot write {path}: {ancestor} is not a writable folder. Choose another --out.")


def write_failure(path: Path, error: OSError) -> GailkitError:
    reason = os.strerror(error.errno) if error.errno else str(error)
    return GailkitError(f"Could not write {path}: {reason}. Check the folder's free space and permissions.")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block ends without an error."""
    temporary = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        # After a success there is no temporary file, so nothing at all is removed.
        with suppress(OSError):
            temporary.unlink()
            for folder in new_folders:
                folder.rmdir()


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
