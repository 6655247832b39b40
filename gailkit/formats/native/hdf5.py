"""Opening HDF5 files safely. Of one that a stranger wrote, nothing outside is opened, and sizes are checked first."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from gailkit.common.errors import GailkitError, MissingDemos
from gailkit.envs.images import is_image_array

MOST_BYTES = 16 * 2**30
MOST_EPISODE_BYTES = 4 * 2**30
MOST_DEPTH = 8
MOST_MEMBERS = 1024
# gzip shrinks data at most about 1,030 times, so a file that declares more does not hold what it declares.
MOST_EXPANSION = 2000
_ALWAYS_PLAUSIBLE_BYTES = 64 * 2**20

Stored: TypeAlias = "h5py.Dataset | dict[str, Stored]"
"""Datasets that have been checked and not yet read."""


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open for reading. Whatever h5py raises inside the block is reported as damage to the file."""
    if not path.exists():
        raise MissingDemos(f"{path} does not exist. Check the path, or record demonstrations with collect-demos.")
    if not path.is_file():
        raise GailkitError(f"{path} is not a file. Name a demonstration file (.h5).")
    try:
        if not h5py.is_hdf5(path):
            refuse_pointer(path)
            raise GailkitError(f"{path} is not an HDF5 file. Convert it with `gailkit import-demos`.")
        with h5py.File(path, "r") as file:
            yield file
    except BlockingIOError as error:
        raise GailkitError(f"{path} is being written by another program. Close it there first.") from error
    except PermissionError as error:
        raise GailkitError(f"Cannot read {path}: permission denied. Check the file's permissions.") from error
    except MemoryError as error:
        raise GailkitError(f"{path} does not fit in memory. Split it into smaller files.") from error
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise GailkitError(f"{path} is damaged or cut short ({error}). Copy or record it again.") from error


def refuse_pointer(path: Path) -> None:
    """Git LFS leaves a small text file in place of each large one that it has not fetched."""
    with path.open("rb") as file:
        if file.read(32).startswith(b"version https://git-lfs"):
            raise GailkitError(f"{path} is a Git LFS pointer, and not the data. Run `git lfs pull` in its repository.")


def member(group: h5py.Group, name: str, where: str) -> h5py.Group | h5py.Dataset | None:
    """The member of that name, if there is one. Soft links are refused too, since they can lead to external ones."""
    link = group.get(name, getlink=True)
    if link is None:
        return None
    if not isinstance(link, h5py.HardLink):
        raise GailkitError(f"{where} is a link, and links are not followed. Copy the data itself into the file.")
    return group[name]


def find_arrays(group: h5py.Group, name: str, where: str) -> "Stored | None":
    """The numeric dataset of that name, or a group of them as nested dicts. `where` names it in messages."""
    visited = 0

    def visit(node: h5py.Group | h5py.Dataset | None, place: str, depth: int) -> Stored:
        nonlocal visited
        visited += 1
        if depth > MOST_DEPTH or visited > MOST_MEMBERS:
            raise GailkitError(
                f"{where} is past the limit of {MOST_DEPTH} levels and {MOST_MEMBERS:,} members. Store fewer arrays."
            )
        if isinstance(node, h5py.Group):
            return {key: visit(member(node, key, f"{place}/{key}"), f"{place}/{key}", depth + 1) for key in node}
        if (dataset := local_dataset(node, place, needs_rows=True)).dtype.kind not in "biuf":
            raise GailkitError(f"{place} holds values of type {dataset.dtype}. Store plain numbers.")
        return dataset

    top = member(group, name, where)
    return None if top is None else visit(top, where, 0)


def local_dataset(node: object, where: str, needs_rows: bool = False) -> h5py.Dataset:
    if not isinstance(node, h5py.Dataset) or node.shape is None or (needs_rows and not node.shape):
        raise GailkitError(f"{where} is not an array. Store one row per step.")
    if node.is_virtual or node.external:
        raise GailkitError(f"{where} is stored outside the file, which is not followed. Copy the data into the file.")
    return node


def read_array(dataset: h5py.Dataset) -> np.ndarray:
    # torch takes only the machine's own byte order.
    return dataset[()].astype(dataset.dtype.newbyteorder("="), copy=False)


def declared_bytes(stored: Stored, counts_images: bool = True) -> int:
    """The memory that reading would take. A chunk is unpacked whole, even where it is larger than its dataset."""
    if isinstance(stored, dict):
        return sum(declared_bytes(part, counts_images) for part in stored.values())
    if not counts_images and holds_images(stored):
        return 0
    return max(math.prod(stored.shape), math.prod(stored.chunks or ())) * stored.dtype.itemsize


def holds_images(values: Any) -> bool:
    """Of anything with a `dtype`, and a `shape` that begins with rows."""
    return (values.dtype == np.uint8 and len(values.shape) >= 3) or is_image_array(values.shape[1:], values.dtype)


def check_size(declared: int, path: Path) -> None:
    if declared > MOST_BYTES:
        raise GailkitError(
            f"{path} declares at least {declared / 2**30:,.1f} GiB of data, past the limit of "
            f"{MOST_BYTES // 2**30} GiB. Split it into smaller files."
        )


def check_episode_size(size: int, where: str) -> None:
    """An import streams a file of any size, but holds each episode whole."""
    if size > MOST_EPISODE_BYTES:
        raise GailkitError(
            f"{where} takes at least {size / 2**30:,.1f} GiB, past the limit of {MOST_EPISODE_BYTES // 2**30} GiB for "
            "one episode. Leave out cameras with --obs-keys, or cut it with --split limit --max-episode-steps N."
        )


def check_plausible(declared: int, path: Path) -> None:
    size = path.stat().st_size
    if declared > max(_ALWAYS_PLAUSIBLE_BYTES, MOST_EXPANSION * size):
        raise GailkitError(
            f"{path} declares {declared:,} bytes of data in a file of {size:,}, past the limit of "
            f"{MOST_EXPANSION:,} times its size. Check that its datasets were written, and not only created."
        )


def text_attribute(node: h5py.Group, name: str, where: str) -> str | None:
    value = node.attrs.get(name)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is not None and not isinstance(value, str):
        raise GailkitError(f"{where}: the attribute '{name}' is not text. Store it as one string.")
    return value or None


def count_attribute(node: h5py.Group, name: str, where: str) -> int | None:
    """A whole number of at least 0. One too large for 64 bits is stored as its digits."""
    value = node.attrs.get(name)
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, str | bytes) and value.isascii() and value.isdigit():
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None and (not isinstance(value, int) or value < 0):
        raise GailkitError(f"{where}: the attribute '{name}' is {value!r:.40}. Store a whole number of at least 0.")
    return value


def flag_attribute(node: h5py.Group, name: str) -> bool | None:
    """True or false, stored as that or as 1 or 0. Anything else is no flag."""
    value = np.asarray(node.attrs.get(name))
    return bool(value.item()) if value.size == 1 and value.dtype.kind in "biuf" and value.item() in (0, 1) else None


class _Disk(io.FileIO):
    """Keeps its first error from HDF5, and writes nothing after it, so that a full disk is one plain error.

    HDF5 writes much of a file as objects are released, where h5py can only print an error and go on.
    """

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def write_hdf5(path: Path, exists: bool = False) -> Iterator[h5py.File]:
    """Raises OSError, at the latest when the block ends, if any write failed."""
    with _Disk(path, "r+" if exists else "w+") as disk:
        try:
            with h5py.File(disk, "r+" if exists else "w") as file:
                yield file
        finally:
            if disk.error is not None:
                raise disk.error
