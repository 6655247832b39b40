"""What the recorder asks of an expert, and the two shapes that experts come in."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np


class Discarded(Exception):
    """Raised by an expert to drop the episode under way."""


class Stopped(Exception):
    """Raised by an expert to end the recording with the episodes that are finished."""


NO_ANSWER = object()
"""What a person answers who leaves the policy in control."""


class Expert(Protocol):
    description: str
    """Who acted, for the file's provenance."""

    def begin_episode(self, seed: int) -> None:
        """Forget the previous episode, and draw this one's random choices from `seed`."""

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        """The action for one raw observation, and the info that came with it."""


class FunctionExpert:
    """Observation in, action out. The callable's `reset()` is called before each episode if it has one.

    A parameter named `info` gets the environment's latest info, and one named `env` gets the environment.
    """

    def __init__(self, function: Callable[..., Any], description: str, env: gym.Env) -> None:
        self._function, self.description, self._env = function, description, env
        names = parameter_names(function)
        self._wants = names & {"info", "env"}
        self._wants_observation = not self._wants or names != self._wants

    def begin_episode(self, seed: int) -> None:
        if callable(reset := getattr(self._function, "reset", None)):
            reset(**({"env": self._env} if "env" in parameter_names(reset) else {}))

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        more = {name: info if name == "info" else self._env for name in self._wants}
        return self._function(observation, **more) if self._wants_observation else self._function(**more)


def parameter_names(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (ValueError, TypeError):  # Some functions that are written in C do not say.
        return set()


class PredictingExpert:
    """Anything with Stable-Baselines3's `predict`. Its memory, if it has any, lasts one episode."""

    def __init__(
        self, model: Any, description: str, stochastic: bool, seed: Callable[[int], object] | None = None
    ) -> None:
        self._model, self.description, self._stochastic, self._seed = model, description, stochastic, seed
        self._state, self._is_first = None, True
        self.action_mask: np.ndarray | None = None
        """The recorder sets it before each step. It is passed on where `predict` takes `action_masks`."""
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters

    def begin_episode(self, seed: int) -> None:
        self._state, self._is_first = None, True
        if self._seed is not None:
            self._seed(seed)

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        masks = {"action_masks": self.action_mask} if self._takes_masks else {}
        action, self._state = self._model.predict(
            observation,
            state=self._state,
            episode_start=np.array([self._is_first]),
            deterministic=not self._stochastic,
            **masks,
        )
        self._is_first = False
        return action
