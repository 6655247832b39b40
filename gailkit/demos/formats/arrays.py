"""The named arrays of an HDF5 or npz file, read from front to back a few rows at a time, and never unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import h5py
import numpy as np
from numpy.lib import format as npy

from gailkit.demos import hdf5
from gailkit.demos.formats.job import listed
from gailkit.demos.formats.rows import Rows
from gailkit.errors import GailkitError

PICKLE_HINT = (
    "gailkit never unpickles, because that can run code. If you trust the file, load it yourself in Python, and pass "
    "its arrays to gailkit.demos_from_arrays and then gailkit.save_demos."
)
_BLOCK_BYTES = 2**23


class Array:
    def __init__(self, where: str, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[int, int], np.ndarray]):
        self.where, self.shape, self._read, self._position = where, shape, read, 0
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, count: int) -> np.ndarray:
        """The next rows, or as many as are left."""
        start, self._position = self._position, min(self._position + count, len(self))
        hdf5.check_episode_size((self._position - start) * self.row_bytes, self.where)
        values = self._read(start, self._position)
        return values.astype(values.dtype.newbyteorder("="), copy=False)


class Arrays:
    def __init__(self, path: Path, names: list[str], open_array: Callable[[str], Array]) -> None:
        self.path, self.names, self._open = path, names, open_array

    def find(self, *names: str) -> Array | None:
        """The first of those names that the file has."""
        return next((self._open(name) for name in names if name in self.names), None)

    def need(self, *names: str) -> Array:
        if (found := self.find(*names)) is None:
            raise GailkitError(f"{self.path} has no '{names[0]}'; it holds {listed(self.names)}. Check --format.")
        return found


def blocks(arrays: Mapping[str, Array]) -> Iterator[Rows]:
    first, *others = arrays.values()
    for array in others:
        check_rows(array, len(first), f"as {first.where} has")
    size = max(1, _BLOCK_BYTES // max(1, sum(array.row_bytes for array in arrays.values())))
    for _ in range(0, len(first), size):
        yield {name: array.take(size) for name, array in arrays.items()}


def check_rows(array: Array, expected: int, reason: str) -> None:
    if len(array) != expected:
        raise GailkitError(
            f"{array.where} has {len(array):,} rows, and needs {expected:,}, {reason}. Save the data again."
        )


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    if h5py.is_hdf5(path):
        with hdf5.open_hdf5(path) as file:
            yield Arrays(path, list(file), lambda name: _hdf5_array(file, name, path))
        return
    with zipfile.ZipFile(path) as archive, ExitStack() as members:
        hdf5.check_plausible(sum(member.file_size for member in archive.infolist()), path)

        def open_member(name: str) -> Array:
            info = archive.getinfo(f"{name}.npy")
            return _npy_array(members.enter_context(archive.open(info)), info.file_size, f"{path}: {name}")

        yield Arrays(path, [name[:-4] for name in archive.namelist() if name.endswith(".npy")], open_member)


def _hdf5_array(file: h5py.File, name: str, path: Path) -> Array:
    where = f"{path}: {name}"
    dataset = hdf5.checked_dataset(hdf5.member(file, name, where), where)
    hdf5.check_plausible(hdf5.declared_bytes(dataset), path)
    return Array(where, dataset.shape, dataset.dtype, lambda start, stop: dataset[start:stop])


def _npy_array(file: IO[bytes], size: int, where: str) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_transposed, dtype = read_header(file)
    if dtype.hasobject:
        raise GailkitError(f"{where} is pickled, as arrays of unequal episodes are. {PICKLE_HINT}")
    if dtype.kind not in "biuf" or not shape:
        raise GailkitError(f"{where} holds {dtype} of shape {shape}. Store plain numbers, with a row for each step.")
    if min(shape) < 0 or math.prod(shape) * dtype.itemsize > size:
        raise GailkitError(f"{where} declares the shape {shape} in only {size:,} bytes. Copy or save the file again.")

    def read(start: int, stop: int) -> np.ndarray:
        content = bytearray(file.read((stop - start) * math.prod(shape[1:]) * dtype.itemsize))
        return np.frombuffer(content, dtype).reshape(stop - start, *shape[1:])

    if not is_transposed:
        return Array(where, shape, dtype, read)
    # In Fortran order a row is spread over the whole array, so that one cannot be streamed.
    hdf5.check_episode_size(size, where)
    whole = read(0, shape[0]).reshape(shape[::-1]).T
    return Array(where, shape, dtype, lambda start, stop: whole[start:stop].copy())
