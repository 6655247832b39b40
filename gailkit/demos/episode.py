"""Demonstrations in memory."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import spaces

from gailkit.envs.nested import Nested

Ending: TypeAlias = Literal["terminated", "truncated", "unknown"]


@dataclass(frozen=True)
class Episode:
    """One episode of T = `steps` steps. What was not recorded is None or "unknown"; it is never invented."""

    steps: int
    observations: Nested
    """Raw, with T + 1 rows, or T when the final one was not kept."""
    actions: np.ndarray | None = None
    """T rows, as the environment received them."""
    rewards: np.ndarray | None = None
    ending: Ending = "unknown"
    seed: int | None = None
    """The seed of the reset that began the episode."""


@dataclass(frozen=True)
class Demos:
    """Episodes, and what is known of the environment that they come from."""

    episodes: list[Episode]
    env_id: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
