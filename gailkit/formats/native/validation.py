"""The one validator: every episode that is read or written passes through it, and is fitted to spaces here."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import get_args

import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError, about, warn
from gailkit.data.episode import Demos, Ending, Episode, are_action_masks
from gailkit.envs.matching import match_leaves, used_leaves
from gailkit.envs.nested import KeyPath, Nested, core_shape, leaf_at, leaves, nest
from gailkit.envs.spaces import describe, leaf_spaces
from gailkit.envs.vector_parts import category_ranges
from gailkit.formats.native.stored_frames import StoredFrames

_LARGEST = np.finfo(np.float32).max
# Sampled actions and noisy sensors stray a little past their bounds; other units or another task stray much further.
_FAR_SHARE_OF_RANGE = 0.25


class Validator:
    """Checks episodes one at a time, so that they can be streamed: each in itself, and against those before it."""

    def __init__(self, observation_space: spaces.Space | None, action_space: spaces.Space | None) -> None:
        self._observation_space, self._action_space = observation_space, action_space
        self._first: Episode | None = None

    def check(self, episode: Episode, where: str) -> Episode:
        """Returns the episode, fitted to the spaces that are known."""
        _check_episode(episode, where)
        self._first = first = self._first or episode
        for field in ("observations", "actions"):
            if not same_shapes(values := getattr(episode, field), usual := getattr(first, field)):
                raise GailkitError(
                    f"{where} has {field} of shape {describe_shapes(values)}, but the first episode has "
                    f"{describe_shapes(usual)}. Keep only episodes of one kind in a file."
                )
        return fit_episode(episode, self._observation_space, self._action_space, where)


def validate(demos: Demos, name: str) -> Demos:
    """Check demonstrations that were built in memory, and hand them back."""
    if not demos.episodes:
        raise GailkitError(f"{name} has no episodes. Give at least one.")
    validator = Validator(demos.observation_space, demos.action_space)
    for index, episode in enumerate(demos.episodes):
        validator.check(episode, f"{name}: episode_{index}")
    count = len(demos.episodes)
    for mask, indices in demos.masks.items():
        if wrong := [index for index in indices if not _is_count(index) or index >= count]:
            raise GailkitError(f"{name}: the mask '{mask}' lists {wrong[0]!r}. Give indices from 0 to {count - 1}.")
    return demos


def conform(
    demos: Demos, observation_space: spaces.Space, action_space: spaces.Space, name: str, keep: str | None = None
) -> Demos:
    """Check demonstrations against an environment's spaces; `name` begins each message, and `keep` is `--keep-obs`.

    The arrays that come back have shape (rows, *space.shape). Discrete values are int64 and include `start`.
    """
    fitted = fit_demos(demos, observation_space, action_space, name, used_leaves(observation_space, keep))
    for finding in far_outside(fitted):
        warn(f"{name}: {finding}")
    return fitted


def fit_demos(
    demos: Demos,
    observation_space: spaces.Space | None,
    action_space: spaces.Space | None,
    name: str,
    used: Collection[KeyPath] | None = None,
) -> Demos:
    """`conform` without its warnings, for whichever spaces are known.

    The observations come back with those leaves of the space that they have, under the space's names. They must have
    the `used` leaves, which are all of them by default, and at least one.
    """
    validate(replace(demos, observation_space=None, action_space=None), name)
    sources = {} if observation_space is None else _find_leaves(demos, observation_space, used, name)
    _check_recorded("action", demos.action_space if demos.has_actions else None, action_space, name)
    episodes = []
    for index, episode in enumerate(demos.episodes):
        if sources:
            renamed = nest({path: leaf_at(episode.observations, source) for path, source in sources.items()})
            episode = replace(episode, observations=renamed)
        episodes.append(fit_episode(episode, observation_space, action_space, f"{name}: episode_{index}", sources))
    return replace(demos, episodes=episodes, observation_space=observation_space, action_space=action_space)


def _find_leaves(
    demos: Demos, space: spaces.Space, used: Collection[KeyPath] | None, name: str
) -> dict[KeyPath, KeyPath]:
    wanted, observations = dict(leaf_spaces(space)), demos.episodes[0].observations
    used = wanted.keys() if used is None else used
    with about(name):
        sources = match_leaves({path: values.shape[1:] for path, values in leaves(observations)}, space, used)
    if not sources:
        _check_recorded("observation", demos.observation_space, space, name)
        raise _mismatch(observations, space, f"{name}: episode_0/observations")
    if missing := [path for path in used if path not in sources]:
        raise GailkitError(
            f"{name} has no array that fits '{'/'.join(missing[0])}', which is {describe(wanted[missing[0]])} in the "
            f"environment. It holds {describe_shapes(observations)}. To train on what both have, pass "
            f"--keep-obs {shlex.quote(keys_for([path for path in used if path in sources] or [*sources], space))}"
        )
    recorded = {} if demos.observation_space is None else dict(leaf_spaces(demos.observation_space))
    for path, source in sources.items():
        _check_recorded("observation", recorded.get(source), wanted[path], name)
    return sources


def keys_for(paths: list[KeyPath], space: spaces.Space) -> str:
    """These leaves as `--keep-obs` takes them: each by its group, if the whole group is among them."""
    broken = {path[0] for path, _ in leaf_spaces(space) if path not in paths}
    keys = ("/".join(path) if path[0] in broken and isinstance(space, spaces.Dict) else path[0] for path in paths)
    return ",".join(dict.fromkeys(key.removeprefix("_index_") for key in keys))


def _check_recorded(kind: str, recorded: spaces.Space | None, wanted: spaces.Space | None, name: str) -> None:
    if recorded is not None and wanted is not None and describe(recorded) != describe(wanted):
        raise GailkitError(
            f"{name}: the demonstrations have the {kind} space {describe(recorded)}, but the environment has "
            f"{describe(wanted)}. Check that they were recorded in this environment."
        )


def fit_episode(
    episode: Episode,
    observation_space: spaces.Space | None,
    action_space: spaces.Space | None,
    where: str,
    paths: Collection[KeyPath] = (),
) -> Episode:
    """The episode in the exact shapes and types of the known spaces. It has the leaves `paths`, or else all."""
    observations, actions = episode.observations, episode.actions
    if observation_space is not None:
        wanted, held, place = dict(leaf_spaces(observation_space)), dict(leaves(observations)), f"{where}/observations"
        if held.keys() != {*(paths or wanted)}:
            raise _mismatch(observations, observation_space, place)
        observations = nest({path: _fit_array(held[path], wanted[path], "/".join((place, *path))) for path in held})
    if action_space is not None and actions is not None:
        actions = _fit_array(actions, action_space, f"{where}/actions")
    return replace(episode, observations=observations, actions=actions)


def far_outside(demos: Demos) -> list[str]:
    """A sentence for each field with values far outside its bounds. The episodes must have been fitted."""
    boxes = {
        path: leaf
        for field, space in (("observations", demos.observation_space), ("actions", demos.action_space))
        if space is not None
        for path, leaf in leaf_spaces(space, (field,))
        if isinstance(leaf, spaces.Box)
    }
    findings: dict[KeyPath, str] = {}
    for index, episode in enumerate(demos.episodes):
        for path, values in fields(episode):
            if path in boxes and path not in findings and (finding := _far_value(values, boxes[path])):
                findings[path] = f"episode_{index}/{'/'.join(path)} {finding}"
    return list(findings.values())


def fields(episode: Episode) -> list[tuple[KeyPath, np.ndarray]]:
    """Every array that the episode has, with the path that names it in a file."""
    columns = {"actions": episode.actions, "rewards": episode.rewards}
    present = [((field,), values) for field, values in columns.items() if values is not None]
    return [*leaves(episode.observations, ("observations",)), *present]


def same_shapes(one: "Nested | None", other: "Nested | None") -> bool:
    """Whether rows of the two mean the same. Axes of length 1 do not count, so (T,) is like (T, 1)."""
    if one is None or other is None:
        return one is other
    first, second = ({path: core_shape(values.shape[1:]) for path, values in leaves(nested)} for nested in (one, other))
    return first == second


def describe_shapes(nested: "Nested | None") -> str:
    """The shape of one row."""
    if isinstance(nested, dict):
        return "{" + ", ".join(f"{key}: {describe_shapes(nested[key])}" for key in sorted(nested)) + "}"
    return "none" if nested is None else str(nested.shape[1:])


def _check_episode(episode: Episode, where: str) -> None:
    if not _is_count(episode.steps) or episode.steps < 1:
        raise GailkitError(f"{where} has {episode.steps} steps. An episode needs at least one; remove it.")
    if episode.ending not in get_args(Ending):
        raise GailkitError(f"{where} has the ending {episode.ending!r}. Use one of: {', '.join(get_args(Ending))}.")
    if episode.seed is not None and not _is_count(episode.seed):
        raise GailkitError(f"{where} has the seed {episode.seed!r}. Use a whole number of at least 0, or None.")
    if not isinstance(episode.success, bool | np.bool_ | None):
        raise GailkitError(f"{where} has the success {episode.success!r:.40}. Use True, False or None.")
    for path, values in fields(episode):
        if not all(isinstance(key, str) and key not in ("", ".") and "/" not in key for key in path):
            raise GailkitError(f"{where} has the observation key {path[1:]}. Use text without '/' for keys.")
        if not isinstance(values, StoredFrames):
            _check_numbers(values, f"{where}/{'/'.join(path)}")
    _check_rows(episode, where)


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 0)


def _check_numbers(values: np.ndarray, where: str) -> None:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or values.ndim == 0 or values.size == 0:
        raise GailkitError(f"{where} is not an array of numbers. Give a NumPy array with one row per step.")
    # Training is in float32, where a larger value becomes infinite. The comparison is false for NaN too.
    if values.dtype.kind == "f" and not (usable := np.abs(values) <= _LARGEST).all():
        place = tuple(np.argwhere(~usable)[0])
        value = "NaN" if np.isnan(values[place]) else values[place]
        raise GailkitError(f"{where} holds {value} at step {place[0]}. Mend that value or remove the episode.")


def _check_rows(episode: Episode, where: str) -> None:
    steps = episode.steps
    rows = sorted({len(values) for _, values in leaves(episode.observations)})
    if rows not in ([steps], [steps + 1]):
        raise GailkitError(
            f"{where}/observations has {' or '.join(map(str, rows)) or 'no'} rows, for an episode of {steps} steps. "
            f"Store {steps + 1} in every array, or {steps} if the final observation was not kept."
        )
    if episode.actions is not None and len(episode.actions) != steps:
        raise GailkitError(f"{where}/actions has {len(episode.actions)} rows for {steps} steps. Store one per step.")
    if episode.action_masks is not None and not are_action_masks(episode.action_masks, steps):
        raise GailkitError(f"{where}/action_masks is no array of flags with {steps} rows. Store a mask per step.")
    if episode.rewards is not None and episode.rewards.shape != (steps,):
        raise GailkitError(
            f"{where}/rewards has shape {episode.rewards.shape}, for an episode of {steps} steps. "
            "Store one number per step."
        )


def _fit_array(values: np.ndarray, space: spaces.Space, where: str) -> np.ndarray:
    if space.shape is None or core_shape(values.shape[1:]) != core_shape(space.shape):
        raise _mismatch(values, space, where)
    values = values.reshape(len(values), *space.shape)
    if values.dtype == space.dtype and isinstance(space, spaces.Box):
        return values
    values = np.asarray(values)
    if not isinstance(space, spaces.Box):
        return _fit_discrete(values, space, where)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(space.dtype, copy=False)
    # Casting to an integer Box would wrap or round values that do not belong in it, and so hide them.
    return cast if cast is values or cast.dtype.kind == "f" or np.array_equal(cast, values) else values


def _fit_discrete(values: np.ndarray, space: spaces.Space, where: str) -> np.ndarray:
    starts, counts = (each.reshape(values.shape[1:]) for each in category_ranges(space))
    wrong = (values < starts) | (values >= starts + counts)
    if values.dtype.kind == "f":
        wrong |= values != np.round(values)
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        raise GailkitError(
            f"{where} holds {values[place]} at step {place[0]}, which is not in {describe(space)}. "
            "Check that the demonstrations were recorded in this environment."
        )
    return values.astype(np.int64, copy=False)


def _mismatch(values: Nested, space: spaces.Space, where: str) -> GailkitError:
    return GailkitError(
        f"{where} has rows of shape {describe_shapes(values)}, but the environment's space is {describe(space)}. "
        "Check that the demonstrations were recorded in this environment."
    )


def _far_value(values: np.ndarray, box: spaces.Box) -> str | None:
    low, high = box.low.astype(float), box.high.astype(float)
    if values.dtype == np.uint8 and low.max() <= 0 and high.min() >= 255:
        return None
    values = np.asarray(values)
    with np.errstate(over="ignore"):
        width = high - low
    margin = np.where(width < _LARGEST, _FAR_SHARE_OF_RANGE * width, 1.0)
    far = (values < low - margin) | (values > high + margin)
    if not far.any():
        return None
    step, *entry = np.argwhere(far)[0]
    which = f" in entry {', '.join(map(str, entry))}" if entry else ""
    return (
        f"holds {float(values[step, *entry]):.4g}{which} at step {step}, far outside its bounds "
        f"[{low[*entry]:.4g}, {high[*entry]:.4g}]. Check the units, and that the values are not normalised. "
        "If the environment itself gave it, it only states its bounds loosely."
    )
