"""Reading an episode's group in an HDF5 file: its arrays by name, and JPEG frames."""

import io
from pathlib import Path

import h5py
import numpy as np

from gailkit.demos import hdf5
from gailkit.demos.formats.job import listed
from gailkit.errors import GailkitError, missing_extra


class Group:
    """Nothing is read until it is asked for, so cameras that are left out cost nothing."""

    def __init__(self, node: h5py.Group | h5py.Dataset | None, path: Path, name: str = "") -> None:
        self.path, self.where, self._bytes = path, f"{path}: {name}" if name else str(path), 0
        if not isinstance(node, h5py.Group):
            raise GailkitError(f"{self.where} is not a group of arrays. Check --format.")
        self.node = node

    def find(self, name: str) -> dict[str, h5py.Dataset]:
        """The datasets at or under that name, by the rest of their path."""
        return hdf5.find_datasets(self.node, name, f"{self.where}/{name}")

    def optional(self, name: str) -> np.ndarray | None:
        found = self.find(name)
        if found.keys() - {""}:
            raise GailkitError(f"{self.where}/{name} is a group of {listed(found)}. Only one array is supported there.")
        return self.read(found[""], name) if found else None

    def needed(self, name: str) -> np.ndarray:
        if (values := self.optional(name)) is None:
            raise GailkitError(f"{self.where} has no '{name}'; it holds {listed(self.node)}. Check --format.")
        return values

    def read(self, dataset: h5py.Dataset, name: str) -> np.ndarray:
        self._count(hdf5.checked_dataset(dataset, f"{self.where}/{name}"))
        return hdf5.read_array(dataset)

    def read_frames(self, dataset: h5py.Dataset, name: str) -> np.ndarray:
        """JPEG files, as rows of bytes of any length or padded to one -> [T, H, W] or [T, H, W, 3] uint8."""
        try:
            from PIL import Image
        except ImportError as error:
            raise missing_extra("Reading JPEG frames", "formats") from error
        where = f"{self.where}/{name}"
        self._count(hdf5.checked_dataset(dataset, where, ragged=True))
        frames: list[np.ndarray] = []
        for step, row in enumerate(dataset):
            try:
                with Image.open(io.BytesIO(row.tobytes()), formats=["JPEG", "PNG"]) as image:
                    hdf5.check_episode_size(len(dataset) * image.width * image.height * len(image.getbands()), where)
                    frames.append(np.asarray(image))
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                raise GailkitError(f"{where} has no readable JPEG at step {step}. Copy or record it again.") from error
            if frames[-1].shape != frames[0].shape:
                raise GailkitError(f"{where} changes its size at step {step}. Keep frames of one size.")
        return np.array(frames)

    def _count(self, dataset: h5py.Dataset) -> None:
        self._bytes += hdf5.declared_bytes(dataset)
        hdf5.check_plausible(self._bytes, self.path)
        hdf5.check_episode_size(self._bytes, self.where)
