"""Exporting a Minari dataset. The episode groups are the same, so it is mostly a copy and one JSON file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from gymnasium import spaces

from gailkit.demos import hdf5, layout, store
from gailkit.demos.episode import Demos, Episode
from gailkit.demos.formats.minari import DATA_FILE, METADATA_FILE, PLACEHOLDER_MARK
from gailkit.demos.hdf5_writing import write_hdf5
from gailkit.demos.validation import Validator
from gailkit.envs.nested import Nested
from gailkit.envs.source import EnvLike, EnvSource
from gailkit.envs.spaces import space_to_json
from gailkit.errors import GailkitError, warn
from gailkit.files import atomic_path, write_atomically
from gailkit.marks import MINARI_EXPORT, MINARI_KEY
from gailkit.ownership import OutputFolder
from gailkit.version import __version__

# Minari accepts only versions that it knows, so an old one suits the most readers.
_MINARI_VERSION = "0.5.0"


def export_demos(
    demos: str | os.PathLike[str], out: str | os.PathLike[str], *, env: EnvLike | None = None, force: bool = False
) -> str:
    """Write the file as a Minari dataset in the folder `out`, and return its dataset id. `env` supplies the spaces."""
    path, output = Path(demos), OutputFolder(Path(out), MINARI_EXPORT)
    _check_free(output, path, force)
    with hdf5.open_hdf5(path) as file:
        header = layout.read_header(file, path)
        header = _with_spaces(header, next(layout.read_episodes(file, path))[1], env, path)
    dataset_id, folder = _dataset_id(output.path), output.path / "data"
    busy = f"Another process is writing {out}. Wait for it to end."
    with output.held(busy), atomic_path(folder / DATA_FILE) as temporary:
        episodes, steps = _write_episodes(path, header, temporary)
        _check_free(output, path, force)  # Again, since writing may have taken long.
        totals = {"dataset_id": dataset_id, "total_episodes": episodes, "total_steps": steps}
        mark = {MINARI_KEY: {"version": __version__, "episodes": episodes}}
        # The metadata proves the folder to be gailkit's, so it is in place before the data is.
        write_atomically(folder / METADATA_FILE, json.dumps(totals | _metadata(header) | mark))
    return dataset_id


def _check_free(output: OutputFolder, source: Path, force: bool) -> None:
    output.check([source])
    if output.is_ours and not force:
        raise GailkitError(
            f"{output.path} already holds a dataset. Choose another --out, or pass --force to replace it."
        )


def _dataset_id(out: Path) -> str:
    name = re.sub(r"[^\w-]+", "-", out.absolute().name)
    return name if re.search(r"-v\d+$", name) else f"{name}-v0"


def _write_episodes(source: Path, header: Demos, path: Path) -> tuple[int, int]:
    """Returns the numbers of episodes and steps."""
    episodes = steps = 0
    with write_hdf5(path) as file:
        for episode in _complete_episodes(source, header):
            _write(file, episodes, episode)
            episodes, steps = episodes + 1, steps + episode.steps
    if not episodes:
        raise GailkitError(f"{source} has no step whose next observation was kept, which Minari needs.")
    return episodes, steps


def _with_spaces(header: Demos, first: Episode, env: EnvLike | None, path: Path) -> Demos:
    if first.actions is None:
        raise GailkitError(f"{path} has no actions, and a Minari dataset needs them. Export a file that has them.")
    if env is None and header.observation_space is not None and header.action_space is not None:
        return header
    try:
        source = EnvSource.choose(env, None, header.env_id, header.env_kwargs)
        with source.make() as made:
            return Demos([], source.id, source.kwargs, made.observation_space, made.action_space)
    except GailkitError:
        if env is not None:
            raise
    warn(f"{path} does not state its spaces, so they are written as unbounded Boxes. Pass --env for the true ones.")
    return replace(header, observation_space=_any_values(first.observations), action_space=_any_values(first.actions))


def _any_values(values: Nested) -> spaces.Space:
    if isinstance(values, dict):
        return spaces.Dict({key: _any_values(member) for key, member in values.items()})
    if values.dtype == np.uint8:
        return spaces.Box(0, 255, values.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, values.shape[1:], np.float32 if values.dtype == np.float32 else np.float64)


def _complete_episodes(path: Path, header: Demos) -> Iterator[Episode]:
    """Minari expects T + 1 observations. Where the final one was not kept, the last action has to go."""
    validator, shortened, unrewarded = Validator(header.observation_space, header.action_space), 0, 0
    for where, episode in store.stream_episodes(path):
        episode = validator.check(episode, where)
        unrewarded += episode.rewards is None
        if not episode.has_final_observation:
            shortened += 1
            columns = {name: getattr(episode, name) for name in ("actions", "rewards", "action_masks")}
            shorter = {name: values[:-1] for name, values in columns.items() if values is not None}
            episode = replace(episode, steps=episode.steps - 1, ending="truncated", **shorter)
        if episode.steps:
            yield episode
    if shortened:
        warn(
            f"{shortened:,} episodes lack their final observation, so each loses its last step and counts as truncated."
        )
    if unrewarded:
        warn(f"{unrewarded:,} episodes have no rewards, which Minari requires. Zeros stand in, marked as placeholders.")


def _write(file: h5py.File, index: int, episode: Episode) -> None:
    layout.write_episode(file, index, episode)
    group = file[f"episode_{index}"]
    if episode.rewards is None:
        group["rewards"], group.attrs[PLACEHOLDER_MARK] = np.zeros(episode.steps), True
    if episode.ending == "unknown":
        for name in ("terminations", "truncations"):
            group[name] = np.zeros(episode.steps, bool)


def _metadata(header: Demos) -> dict[str, Any]:
    assert header.observation_space is not None
    assert header.action_space is not None
    metadata = {
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "minari_version": _MINARI_VERSION,
        "observation_space": space_to_json(header.observation_space),
        "action_space": space_to_json(header.action_space),
    }
    if spec := gym.registry.get(header.env_id or ""):
        kwargs = dict(header.env_kwargs)
        limit = kwargs.pop("max_episode_steps", spec.max_episode_steps)
        with suppress(ValueError, TypeError):  # A spec whose entry point is a class has no JSON form.
            metadata["env_spec"] = replace(spec, kwargs=spec.kwargs | kwargs, max_episode_steps=limit).to_json()
    return metadata
