"""Loading a saved model and its VecNormalize statistics. Both hold pickles, so only files the user named are loaded."""

import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from gailkit.envs.spaces import describe
from gailkit.errors import GailkitError, warn
from gailkit.experts.sb3.agent import Agent
from gailkit.experts.sb3.algorithms import Algorithm, find_algorithm

NO_STATISTICS = "none"
# A setting that each algorithm saves and those after it do not. DDPG is TD3 with other defaults, and loads as it.
_TELLTALE_SETTINGS = {
    "clip_range": "ppo",
    "gae_lambda": "a2c",
    "target_entropy": "sac",
    "policy_delay": "td3",
    "exploration_fraction": "dqn",
}
# Acting needs none of these. Schedules are pickled functions, which often fail under another Python version.
_UNNEEDED: dict[str, Any] = {
    "learning_rate": 0.0,
    "lr_schedule": None,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "exploration_schedule": None,
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
}


def load_agent(path: Path, algorithm_name: str | None, vec_normalize: str | Path | None) -> Agent:
    algorithm = _identify(path, algorithm_name)
    try:
        model = algorithm.model_class.load(path, device="cpu", custom_objects=dict(_UNNEEDED))
    except Exception as error:
        raise GailkitError(
            f"Cannot load {path} as a {algorithm.name} model: {type(error).__name__}: {error}. "
            "Check that it loads in Stable-Baselines3 itself, with the packages installed here."
        ) from error
    if vec_normalize is None:
        _notice_missing_statistics(model, path)
    return with_statistics(model, vec_normalize)


def with_statistics(model: BaseAlgorithm, vec_normalize: str | Path | None) -> Agent:
    """The model with the named statistics, or else with those of the VecNormalize that it is attached to."""
    if vec_normalize is None:
        return Agent(model, model.get_vec_normalize_env())
    if vec_normalize == NO_STATISTICS:
        return Agent(model)
    return Agent(model, _load_statistics(Path(vec_normalize), model.observation_space))


def as_environment_gives(seen: spaces.Space, given: spaces.Space) -> spaces.Space:
    """The model's observation space, with images turned back to channels last where the environment has them so."""
    if isinstance(seen, spaces.Dict) and isinstance(given, spaces.Dict):
        return spaces.Dict({key: as_environment_gives(seen[key], given.get(key, seen[key])) for key in seen.spaces})
    is_image = isinstance(seen, spaces.Box) and len(seen.shape) == 3 and seen.dtype == np.uint8
    return given if is_image and seen.shape and given.shape == (*seen.shape[1:], seen.shape[0]) else seen


def _identify(path: Path, algorithm_name: str | None) -> Algorithm:
    settings = _read_settings(path)
    policy = settings.get("policy_class")
    found = next((name for setting, name in _TELLTALE_SETTINGS.items() if setting in settings), None)
    if found is None or (isinstance(policy, dict) and str(policy.get("__module__")).startswith("sb3_contrib")):
        raise GailkitError(
            f"{path} is not a PPO, A2C, SAC, TD3, DDPG or DQN model. Load it in a Python file of yours, "
            "as `model`, and pass --expert file.py:model."
        )
    algorithm = find_algorithm(algorithm_name or found)
    if algorithm.name.lower() != found and (algorithm.name, found) != ("DDPG", "td3"):
        raise GailkitError(f"{path} was saved by {found.upper()}, not {algorithm.name}. Leave out --expert-algo.")
    return algorithm


def _read_settings(path: Path) -> dict[str, Any]:
    """The zip's JSON, whose pickles are still text."""
    try:
        with zipfile.ZipFile(path) as archive:
            return dict(json.loads(archive.read("data")))
    except Exception as error:
        raise GailkitError(
            f"{path} is not a Stable-Baselines3 model, or is damaged ({error}). Name the .zip that model.save wrote."
        ) from error


def _notice_missing_statistics(model: BaseAlgorithm, path: Path) -> None:
    """Without its statistics a model gets wrong inputs and raises no error."""
    nearby = sorted(
        file
        for folder in (path.parent, path.with_suffix(""))
        for file in folder.glob("*.pkl")
        if "norm" in file.name.lower()
    )
    cure = (
        f"Pass --vec-normalize {nearby[0] if nearby else 'FILE, the file that VecNormalize.save wrote'}, "
        f"or --vec-normalize {NO_STATISTICS} if its observations were not normalised."
    )
    # Only on-policy models keep an original observation solely under VecNormalize. For the others there are only hints.
    if isinstance(model, OnPolicyAlgorithm):
        if model._last_original_obs is not None:
            raise GailkitError(f"{path} was trained with VecNormalize, whose statistics are not in the zip. {cure}")
    elif nearby or _last_saw_impossible_values(model):
        warn(f"{path} may have been trained with VecNormalize, whose statistics are not in the zip. {cure}")


def _last_saw_impossible_values(model: BaseAlgorithm) -> bool:
    space, last = model.observation_space, model._last_obs
    if not isinstance(space, spaces.Box) or not isinstance(last, np.ndarray):
        return False
    return bool(((last < space.low) | (last > space.high)).any())


def _load_statistics(path: Path, observation_space: spaces.Space) -> VecNormalize:
    cure = "Give --vec-normalize the file that VecNormalize.save wrote for this model."
    try:
        statistics = pickle.loads(path.read_bytes())
    except Exception as error:
        raise GailkitError(f"Cannot load statistics from {path}: {type(error).__name__}: {error}. {cure}") from error
    if not isinstance(statistics, VecNormalize):
        raise GailkitError(f"{path} holds a {type(statistics).__name__}, not VecNormalize statistics. {cure}")
    theirs = statistics.observation_space
    if describe(as_environment_gives(observation_space, theirs)) != describe(theirs):
        raise GailkitError(
            f"{path} is for {describe(theirs)}, but the model observes {describe(observation_space)}. {cure}"
        )
    return statistics
