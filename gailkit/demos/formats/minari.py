"""Minari's HDF5 datasets. Their description is a JSON file beside the data, or in old ones the root's attributes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from gymnasium import spaces

from gailkit.demos import hdf5, layout
from gailkit.demos.episode import Demos, Episode, flat_rewards
from gailkit.demos.formats.groups import Group
from gailkit.demos.formats.job import Job, listed, nest
from gailkit.demos.formats.json_files import json_object, read_json_object
from gailkit.demos.formats.rows import as_flags, ending_of
from gailkit.envs.spaces import check_supported, leaf_spaces, space_from_json
from gailkit.errors import GailkitError, about

DATA_FILE, METADATA_FILE = "main_data.hdf5", "metadata.json"
PLACEHOLDER_MARK = "gailkit_rewards_are_placeholders"
_KEYS = "env_spec", "observation_space", "action_space", "dataset_id", "total_episodes", "total_steps"


def data_folder(path: Path) -> Path | None:
    """People name the dataset's folder, its `data` folder, or a file in that."""
    folders = [path.parent] if path.name in (DATA_FILE, METADATA_FILE) else [path / "data", path]
    return next(
        (
            each
            for each in folders
            if (each / DATA_FILE).is_file() or ((each / METADATA_FILE).is_file() and each.name == "data")
        ),
        None,
    )


def read_minari(job: Job) -> Iterator[Episode]:
    folder, job.states_endings = data_folder(job.path), True
    path = folder / DATA_FILE if folder else job.path
    described = read_json_object(folder / METADATA_FILE) if folder and (folder / METADATA_FILE).exists() else {}
    if described.get("data_format", "hdf5") != "hdf5":
        raise GailkitError(
            f"{job.path} is a Minari dataset stored as {described['data_format']!r:.20}, and only HDF5 ones are read. "
            "Load it with minari, and pass its arrays to gailkit.demos_from_arrays."
        )
    with hdf5.open_hdf5(path) as file:
        described = {key: file.attrs[key] for key in _KEYS if key in file.attrs} | described
        job.header = _header(job, described)
        names, steps = layout.episode_names(file, path), 0
        for name in names:
            episode = _episode(job, Group(hdf5.member(file, name, f"{path}: {name}"), path, name))
            steps += episode.steps
            yield episode
    job.check_total("episodes", described.get("total_episodes"), len(names))
    job.check_total("steps", described.get("total_steps"), steps)


def _header(job: Job, described: dict[str, Any]) -> Demos:
    """Of the environment's spec only the id and arguments are used. Its entry point is never imported."""
    spec = json_object(described.get("env_spec") or {}, f"{job.path}: env_spec")
    env_id = spec["id"] if isinstance(spec.get("id"), str) else None
    kwargs = json_object(spec.get("kwargs") or {}, f"{job.path}: env_spec's kwargs")
    kwargs.pop("render_mode", None)
    registered, limit = gym.registry.get(env_id or ""), spec.get("max_episode_steps")
    if registered and isinstance(limit, int) and limit != registered.max_episode_steps:
        kwargs["max_episode_steps"] = limit
    if spec.get("additional_wrappers"):
        job.note("It was recorded through wrappers, which are not rebuilt. Train in an environment that has them.")
    observation_space, action_space = (_space(job, described, name) for name in ("observation_space", "action_space"))
    if observation_space is not None and action_space is not None:
        with about(job.path):
            check_supported(observation_space, action_space)
    return Demos([], env_id, kwargs, observation_space, action_space, {"dataset_id": str(described.get("dataset_id"))})


def _space(job: Job, described: dict[str, Any], name: str) -> spaces.Space | None:
    if described.get(name) is None:
        return None
    plain = json_object(described[name], f"{job.path}: {name}")
    if name == "observation_space" and plain.get("type") == "Dict":
        members = json_object(plain.get("subspaces"), f"{job.path}: {name}")
        numeric = [key for key, member in members.items() if member.get("type") != "Text"]
        plain = plain | {"subspaces": {key: members[key] for key in job.choose_keys(list(members), numeric)}}
    elif name == "observation_space" and job.obs_keys:
        raise GailkitError(f"{job.path} has no Dict observations, so --obs-keys does not apply. Train with --keep-obs.")
    try:
        return space_from_json(json.dumps(plain))
    except ValueError as error:
        raise GailkitError(f"{job.path}: cannot use its {name}: {error}. --obs-keys can leave parts out.") from error


def _episode(job: Job, group: Group) -> Episode:
    stored, space = group.find("observations"), job.header.observation_space
    wanted = dict.fromkeys(stored) if space is None else {"/".join(path): leaf for path, leaf in leaf_spaces(space)}
    if not stored or wanted.keys() - stored.keys():
        missing = listed(f"observations/{key}".rstrip("/") for key in wanted.keys() - stored.keys() or [""])
        raise GailkitError(f"{group.where} has no {missing}. Copy or record it again.")
    parts = {
        key: _observations(job, group, stored[key], f"observations/{key}".rstrip("/"), leaf)
        for key, leaf in wanted.items()
    }
    actions, rewards = group.needed("actions"), flat_rewards(group.optional("rewards"))
    flags = {"actions": actions}
    for name, meaning in (("terminations", "terminated"), ("truncations", "truncated")):
        if (values := group.optional(name)) is not None:
            flags[meaning] = as_flags(values, f"{group.where}/{name}")
            if len(values) != len(actions):
                raise GailkitError(f"{group.where}/{name} has {len(values)} rows for {len(actions)} steps. Mend it.")
    seed = group.node.attrs.get("seed")
    seed = int(seed) if isinstance(seed, np.integer | str) and str(seed).isdecimal() else None
    rewards = None if PLACEHOLDER_MARK in group.node.attrs else rewards
    return Episode(len(actions), nest(parts), actions, rewards, ending_of(flags), seed)


def _observations(job: Job, group: Group, dataset: h5py.Dataset, name: str, space: spaces.Space | None) -> np.ndarray:
    """Minari's versions disagree on when images are JPEG and how to say so, but the stored shape tells."""
    is_image = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1
    if dataset.dtype.kind == "O" or (is_image and len(dataset.shape or ()) == 2):
        job.note("Its images are JPEG, so they differ a little from what the environment gave.")
        return group.read_frames(dataset, name)
    return group.read(dataset, name)
