"""Holding an environment to Gymnasium's interface and to its own spaces, at every step.

Gymnasium's checker looks at the first step only, and merely warns. But an observation of another shape or type would be
cast and reshaped into something that trains without any error, and teaches nothing.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError, in_brief, warn
from gailkit.envs.actions import random_action
from gailkit.envs.images import is_image
from gailkit.envs.nested import core_shape
from gailkit.envs.spaces import check_supported, describe

OLD_GYM = "Port it to Gymnasium, or wrap it with the shimmy package in a factory."
_OLD_STEP = (
    "The environment's step() gives four values, as under the old gym package. Return five: observation, reward, "
    "terminated, truncated and info. One `done` cannot tell the end of the task from a time limit."
)
_OLD_RESET = (
    "The environment's reset() is written as under the old gym package. Define it as "
    "reset(self, *, seed=None, options=None), and return the observation and an info dict."
)


class Checked(gym.Wrapper):
    """The outermost wrapper of every environment that gailkit builds. A right step costs a few comparisons.

    What has one meaning is converted, such as a list for an array, or a flag in an array. The rest is refused.
    Text is left out of a Dict observation. A reward of None becomes NaN.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        _check_has_spaces(env)
        self.left_out: list[str] = []
        self.observation_space = without_text(env.observation_space, self.left_out)
        check_supported(self.observation_space, self.action_space)
        self._conform = observation_check(self.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        try:
            result = self.env.reset(seed=seed, **({} if options is None else {"options": options}))
        except Exception as error:
            if isinstance(error, TypeError) and _has_old_reset(self.env):
                raise GailkitError(_OLD_RESET) from error
            raise failure("reset", error) from error
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            raise GailkitError(_OLD_RESET)
        return self._conform(result[0]), result[1] or {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except Exception as error:
            raise failure("step", error) from error
        return (
            self._conform(observation),
            reward if isinstance(reward, float) else _reward(reward),
            terminated if type(terminated) is bool else _flag(terminated, "terminated"),
            truncated if type(truncated) is bool else _flag(truncated, "truncated"),
            {} if info is None else info,
        )

    def close(self) -> None:
        """By now the work is done, and a failure to tidy up must not cost its result."""
        try:
            self.env.close()
        except Exception as error:
            warn(f"The environment's close() failed ({type(error).__name__}: {in_brief(error)}). The result stands.")


def as_given(env: gym.Env) -> gym.Env:
    """The environment as the user described it, for the user's own code."""
    return env.env if isinstance(env, Checked) else env


def try_one_step(env: gym.Env) -> None:
    """Most faults of an environment show in its first step, and are then refused before any work."""
    env.action_space.seed(0)
    env.step(random_action(env, env.reset(seed=0)[1]))


def note_left_out(env: gym.Env) -> None:
    if names := getattr(env, "left_out", None):
        warn(
            f"The observation's text ({', '.join(map(repr, names))}) is left out, because networks read numbers. "
            "If the task depends on it, encode it in a wrapper."
        )


@contextmanager
def calling(method: str) -> Iterator[None]:
    """Report any error in the block as raised by the environment's `method`."""
    try:
        yield
    except Exception as error:
        raise failure(method, error) from error


def failure(method: str, error: Exception) -> GailkitError:
    """An error from inside an environment."""
    if isinstance(error, GailkitError):
        return GailkitError(*error.args)
    # An old step() may fail inside any wrapper that unpacks it, and then only Python's words tell what it returned.
    if method == "step" and isinstance(error, ValueError) and "(expected 5, got 4)" in str(error):
        return GailkitError(_OLD_STEP)
    return GailkitError(
        f"The environment raised an error in {method}(): {type(error).__name__}: {error}. --debug shows where."
    )


def _has_old_reset(env: gym.Env) -> bool:
    """Whether the environment, or a wrapper around it, cannot be given `seed` and `options`."""
    try:
        inspect.signature(env.reset).bind_partial(seed=None, options=None)
    except TypeError:
        return True
    except ValueError:  # Compiled code may have no signature.
        return False
    return isinstance(env, gym.Wrapper) and _has_old_reset(env.env)


def observation_check(space: spaces.Space, batch: tuple[int, ...] = (), where: str = "") -> Callable[[Any], Any]:
    """A function that returns an observation as `space` describes it, or raises. `batch` is any leading axes."""
    if isinstance(space, spaces.Dict):
        checks = {key: observation_check(each, batch, f"{where}[{key!r}]") for key, each in space.spaces.items()}
        return partial(_conform_dict, checks, where)
    if isinstance(space, spaces.Tuple):
        members = [observation_check(each, batch, f"{where}[{index}]") for index, each in enumerate(space.spaces)]
        return partial(_conform_tuple, members, where)
    shape, dtype = (*batch, *(space.shape or ())), space.dtype
    is_index = isinstance(space, spaces.Discrete) and not batch

    def check(value: Any) -> Any:
        if type(value) is np.ndarray and value.shape == shape and value.dtype == dtype:
            return value.copy()  # Instances may share one array, which the next one's step would overwrite.
        if is_index and isinstance(value, int | np.integer):
            return value
        array = _conform_array(value, space, shape, where)
        return int(array) if is_index else array

    return check


def _conform_dict(checks: dict[str, Callable[[Any], Any]], where: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise _misfit(where, f"is a {type(value).__name__}, and its space is a Dict")
    try:
        return {key: check(value[key]) for key, check in checks.items()}
    except KeyError as error:
        raise _misfit(where, f"lacks the key {error}, which its space has") from None


def _conform_tuple(checks: list[Callable[[Any], Any]], where: str, value: Any) -> tuple[Any, ...]:
    if not (isinstance(value, tuple | list) or np.ndim(value)) or len(value) != len(checks):
        raise _misfit(where, f"is {value!r:.60}, and its space is a Tuple of {len(checks)}")
    return tuple(check(member) for check, member in zip(checks, value, strict=True))


def _conform_array(value: Any, space: spaces.Space, shape: tuple[int, ...], where: str) -> np.ndarray:
    try:
        array = np.asarray(value).copy()
    except (ValueError, TypeError, RuntimeError) as error:
        raise _misfit(where, f"is no array ({in_brief(error)}), and its space is {describe(space)}") from error
    if array.dtype.kind not in "biuf":
        raise _misfit(where, f"is {value!r:.60}, and its space is {describe(space)}")
    if array.shape != shape:
        if core_shape(array.shape) != core_shape(shape):
            order = ": the axes are in another order" if sorted(array.shape) == sorted(shape) else ""
            raise _misfit(where, f"has shape {array.shape}, and its space is {describe(space)}{order}")
        array = array.reshape(shape)
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f" or array.dtype == dtype:
        return array
    if array.dtype.kind == "f" and is_image(space):
        # A frame from 0 to 1 would be cast to black. One from 0 to 255 only loses its fractions.
        if array.min() >= 0 and (1 < array.max() < 256 or not array.any()):
            return array.astype(dtype)
        raise _misfit(where, f"holds {array.dtype}, and its space is an image of uint8, from 0 to 255")
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    if (cast != array).any():
        raise _misfit(where, f"holds {array[cast != array].flat[0]}, and its space holds {dtype}")
    return cast


def _misfit(where: str, problem: str) -> GailkitError:
    return GailkitError(
        f"The environment's observation{where} {problem}. "
        "Make observation_space and the observations agree, in the environment or in a wrapper."
    )


def _reward(reward: Any) -> float:
    if isinstance(reward, int | np.number):
        return float(reward)
    if reward is None:
        return math.nan
    try:
        return float(np.asarray(reward, dtype=float).item())
    except (ValueError, TypeError, RuntimeError) as error:
        raise GailkitError(
            f"The environment's step() gave the reward {reward!r:.60}, which is not one number. "
            "Return one number, such as a sum of the parts, or None: imitation needs no reward."
        ) from error


def _flag(flag: Any, name: str) -> bool:
    if isinstance(flag, np.bool_) or flag is None:
        return bool(flag)
    values = np.asarray(flag)
    if values.size != 1 or values.dtype.kind not in "biuf":
        raise GailkitError(f"The environment's step() gave {flag!r:.60} as `{name}`. Return one True or False.")
    return bool(values.item())


def _check_has_spaces(env: gym.Env) -> None:
    for name in ("observation_space", "action_space"):
        space = getattr(env, name, None)
        if type(space).__module__.partition(".")[0] == "gym":
            raise GailkitError(f"The environment's {name} comes from the old gym package. Use gymnasium.spaces.")
        if not isinstance(space, spaces.Space):
            raise GailkitError(f"The environment's {name} is {space!r:.60}. Set it to one of gymnasium.spaces.")


def without_text(space: spaces.Space, left_out: list[str]) -> spaces.Space:
    """A Dict without its members of text, such as MiniGrid's mission, whose keys are added to `left_out`."""
    if not isinstance(space, spaces.Dict):
        return space
    texts = [key for key, member in space.spaces.items() if member.dtype is not None and member.dtype.kind == "U"]
    if len(texts) == len(space.spaces):
        return space
    before = len(left_out)
    left_out += texts
    members = [(key, without_text(member, left_out)) for key, member in space.spaces.items() if key not in texts]
    return space if len(left_out) == before else spaces.Dict(members)
