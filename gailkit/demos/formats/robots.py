"""Robot demonstrations in HDF5: robomimic, with Isaac Lab's dialect, and ALOHA.

An operator ends these episodes, so how they ended stays unknown. robomimic's `dones` marks success, not an end.
"""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from gailkit.demos import hdf5
from gailkit.demos.episode import Demos, Episode, flat_rewards
from gailkit.demos.formats.groups import Group
from gailkit.demos.formats.job import Job, listed, natural_order
from gailkit.demos.formats.json_files import json_object
from gailkit.errors import GailkitError, suggest

_ROBOMIMIC_KEYS = "robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos", "object"


def read_robomimic(job: Job) -> Iterator[Episode]:
    with hdf5.open_hdf5(job.path) as file:
        data = Group(hdf5.member(file, "data", f"{job.path}: data"), job.path, "data").node
        if name := json_object(data.attrs.get("env_args", {}), f"{job.path}: env_args").get("env_name"):
            job.header = Demos([], provenance={"env_name": str(name)})
            job.note(f"It was recorded in '{name}', which is not taken as a Gymnasium id.")
        keys: list[str] = []
        for name in _masked(job, file, sorted(data, key=natural_order)):
            group = Group(hdf5.member(data, name, f"{job.path}: {name}"), job.path, f"data/{name}")
            now, following = group.find("obs"), group.find("next_obs")
            if not now:
                raise GailkitError(
                    f"{group.where} has no 'obs', as raw recordings do not. "
                    "Add them with robomimic's dataset_states_to_obs.py."
                )
            keys = keys or job.choose_keys(list(now), _default_keys(now))
            parts = {key: group.read(_part(now, key, group), f"obs/{key}") for key in keys}
            if following.keys() >= set(keys):
                last = {key: group.read(following[key], f"next_obs/{key}")[-1:] for key in keys}
                parts = {key: np.concatenate([parts[key], last[key]]) for key in keys}
            actions, rewards = group.needed("actions"), group.optional("rewards")
            if not np.all(group.node.attrs.get("success", True)):
                job.note("Some episodes are marked as failures. They are imported too.")
            job.check_total(f"samples in {name}", group.node.attrs.get("num_samples"), len(actions))
            yield Episode(len(actions), job.combine(parts, group.where), actions, flat_rewards(rewards))


def _default_keys(stored: dict[str, h5py.Dataset]) -> list[str]:
    """robomimic's own choice, or else every vector. Isaac Lab's `actions` is the previous action, which a policy
    would learn to copy."""
    if stored.keys() >= set(_ROBOMIMIC_KEYS):
        return list(_ROBOMIMIC_KEYS)
    return [key for key, dataset in stored.items() if dataset.ndim <= 2 and key.rpartition("/")[2] != "actions"]


def _masked(job: Job, file: h5py.File, names: list[str]) -> list[str]:
    masks = hdf5.find_datasets(file, "mask", f"{job.path}: mask")
    if job.mask is None:
        if masks:
            job.note(f"Every episode is imported. --mask can choose: {listed(masks)}.")
        return names
    if job.mask not in masks:
        cure = suggest(job.mask, masks) if masks else "Leave out --mask."
        raise GailkitError(f"{job.path} has no mask '{job.mask}'. {cure}")
    hdf5.check_plausible(hdf5.declared_bytes(masks[job.mask]), job.path)
    chosen = {each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in masks[job.mask][()]}
    if missing := chosen - set(names):
        raise GailkitError(f"{job.path}: mask/{job.mask} lists {listed(sorted(missing))}, which it lacks. Mend it.")
    return [name for name in names if name in chosen]


def _part(stored: dict[str, h5py.Dataset], key: str, group: Group) -> h5py.Dataset:
    if key not in stored:
        raise GailkitError(
            f"{group.where} lacks the observation '{key}', which the first episode has. Mend or remove it."
        )
    return stored[key]


def aloha_files(path: Path) -> list[Path]:
    files = [*path.glob("episode_*.hdf5"), *path.glob("episode_*.h5")] if path.is_dir() else [path]
    return sorted(files, key=natural_order)


def read_aloha(job: Job) -> Iterator[Episode]:
    """A file for each episode."""
    keys: list[str] = []
    for path in aloha_files(job.path):
        with hdf5.open_hdf5(path) as file:
            group = Group(file, path)
            stored, actions, base = group.find("observations"), group.needed("action"), group.optional("base_action")
            keys = keys or job.choose_keys(list(stored), [key for key in stored if key == "qpos"])
            parts = {key: _aloha_part(job, group, key, _part(stored, key, group)) for key in keys}
            if base is not None:
                if len(base) != len(actions):
                    raise GailkitError(f"{path}: base_action has {len(base)} rows for {len(actions)} steps. Mend it.")
                job.note("An action is `action` followed by `base_action`.")
                actions = np.concatenate([actions, base], axis=1)
            if not file.attrs.get("sim", True):
                job.note("Actions are kept as recorded. ACT's own loader shifts a real robot's by one step.")
            yield Episode(len(actions), job.combine(parts, str(path)), actions)


def _aloha_part(job: Job, group: Group, key: str, dataset: h5py.Dataset) -> np.ndarray:
    if key.startswith("images/") and dataset.ndim <= 2:
        # OpenCV takes the array that it encodes for BGR, so a JPEG reader returns the channels reversed.
        job.note("JPEG frames are returned in the channel order that OpenCV was given.")
        frames = group.read_frames(dataset, f"observations/{key}")
        return frames[..., ::-1].copy() if frames.ndim == 4 else frames
    return group.read(dataset, f"observations/{key}")
