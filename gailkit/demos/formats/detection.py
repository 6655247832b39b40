"""Which format a file or folder has, by its content. Names mislead: imitation's folders are often called .npz."""

import re
import zipfile
from pathlib import Path

import h5py

from gailkit.demos import hdf5
from gailkit.demos.formats import FORMATS, flat, minari, robots
from gailkit.demos.formats.arrays import PICKLE_HINT
from gailkit.demos.formats.job import listed
from gailkit.demos.formats.tables.files import table_files
from gailkit.demos.formats.tables.text import is_text
from gailkit.errors import GailkitError

# The first that fits wins: d3rlpy's files also have all of D4RL's names.
_BY_NAMES = (
    ("gail", {"obs_B_T_Do"}),
    ("d3rlpy", {"episode_terminals"}),
    ("stable-baselines", {"episode_starts"}),
    ("imitation", {"acts", "indices"}),
    ("baselines", {"obs", "acs"}),
    ("aloha", {"action", "observations"}),
    ("robomimic", {"data"}),
    *(("d4rl", {name}) for name in flat.OBSERVATIONS),
)


def detect(path: Path) -> str:
    if minari.data_folder(path):
        return "minari"
    if path.is_dir():
        return _folder_format(path)
    if h5py.is_hdf5(path):
        with hdf5.open_hdf5(path) as file:
            if any(re.fullmatch(r"episode_[0-9]+", str(name)) for name in file) or not len(file):
                return "minari" if {"minari_version", "env_spec"} & file.attrs.keys() else "gailkit"
            return _by_names(path, list(file))
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PK"):
        return _archive_format(path)
    if re.match(rb"\x80[\x02-\x05]", start) or path.suffix.lower() in (".pkl", ".pickle", ".p"):
        raise GailkitError(f"{path} is a pickle. {PICKLE_HINT}")
    if path.suffix == ".arrow" or path.name in ("state.json", "dataset_info.json"):
        return "imitation-arrow"
    if path.suffix.lower() in (".h5", ".hdf5", ".npz"):
        raise GailkitError(
            f"{path} is not an HDF5 or npz file. It may be damaged, or a Git LFS pointer. Copy it again."
        )
    if is_text(start):
        return "csv"
    raise _unknown(path, "it is neither HDF5, npz nor text")


def _folder_format(path: Path) -> str:
    if (path / "meta" / "info.json").is_file():
        return "lerobot"
    if (path / "state.json").is_file():
        return "imitation-arrow"
    if robots.aloha_files(path):
        return "aloha"
    if table_files(path):
        return "csv"
    raise _unknown(path, f"it holds {listed(sorted(each.name for each in path.iterdir()))}")


def _archive_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith(".pkl") for name in names):
        raise GailkitError(f"{path} was written by torch.save, which pickles. {PICKLE_HINT}")
    if "xl/workbook.xml" in names:
        raise GailkitError(f"{path} is an Excel workbook. Save the sheet as CSV, and import that.")
    return _by_names(path, [name.removesuffix(".npy") for name in names])


def _by_names(path: Path, names: list[str]) -> str:
    for name, needed in _BY_NAMES:
        if needed <= set(names):
            return name
    raise _unknown(path, f"it holds {listed(names)}")


def _unknown(path: Path, reason: str) -> GailkitError:
    return GailkitError(
        f"Cannot tell the format of {path}: {reason}. gailkit reads {', '.join(FORMATS)}. "
        "For anything else, pass the arrays to gailkit.demos_from_arrays."
    )
