"""What a format is given, and where it leaves what it learns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from gailkit.demos.episode import Demos
from gailkit.envs.nested import Nested
from gailkit.errors import GailkitError, suggest


@dataclass
class Job:
    path: Path
    obs_keys: Sequence[str] = ()
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    actions_file: Path | None = None
    mask: str | None = None
    limit: int | None = None
    """The most steps that an episode can have, where the user or the environment says."""
    env_space: spaces.Space | None = None
    """The observation space of the environment that the user named."""

    header: Demos = field(default_factory=lambda: Demos([]))
    """What the file says of its environment. A format sets it before its first episode."""
    states_endings: bool = False
    """Whether the file tells a termination from a time limit. If not, "terminated" means only "the episode ended"."""
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user, once, of something found or assumed."""
        if text not in self.notes:
            self.notes.append(text)

    def check_total(self, what: str, declared: Any, found: int) -> None:
        if isinstance(declared, int | np.integer) and declared != found:
            self.note(f"It declares {declared:,} {what} and holds {found:,}. Check that the copy is complete.")

    def choose_keys(self, available: Sequence[str], default: Sequence[str]) -> list[str]:
        """The parts of the observation to read: those of --obs-keys, or else the default ones."""
        for key in self.obs_keys:
            if key not in available:
                raise GailkitError(f"{self.path} has no observation '{key}' for --obs-keys. {suggest(key, available)}")
        wanted = self.env_space.keys() if isinstance(self.env_space, spaces.Dict) else ()
        chosen = list(self.obs_keys or [key for key in available if key.partition("/")[0] in wanted] or default)
        if not chosen:
            raise GailkitError(
                f"{self.path} has no usual observation. Choose with --obs-keys from: {listed(available)}."
            )
        others = [key for key in available if key not in chosen]
        self.note(f"Observations are {listed(chosen)}." + (f" --obs-keys can add {listed(others)}." if others else ""))
        return chosen

    def combine(self, parts: dict[str, np.ndarray], where: str) -> Nested:
        """One vector, in the order of the keys. They stay apart beside an image, or where the space is a Dict."""
        if len({len(values) for values in parts.values()}) > 1:
            rows = ", ".join(f"{key} {len(values)}" for key, values in parts.items())
            raise GailkitError(f"{where} has observations with different numbers of rows ({rows}). Mend or remove it.")
        has_image = any(looks_like_frames(values) for values in parts.values())
        if isinstance(self.env_space, spaces.Dict) or (has_image and len(parts) > 1):
            return nest(parts)
        if len(parts) == 1:
            return next(iter(parts.values()))
        return np.concatenate(
            [values.reshape(len(values), np.prod(values.shape[1:], dtype=int)) for values in parts.values()], axis=1
        )


def looks_like_frames(values: Any) -> bool:
    return len(values.shape) > 2 and values.dtype == np.uint8


def nest(parts: dict[str, np.ndarray]) -> Nested:
    """{"a/b": x} -> {"a": {"b": x}}, and {"": x} -> x."""
    nested: dict[str, Any] = {}
    for key, values in parts.items():
        *parents, last = key.split("/")
        node = nested
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = values
    return nested.get("", nested)


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name)[:60] for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "") or "nothing"


def natural_order(name: object) -> list[Any]:
    """A key under which episode_2 sorts before episode_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", str(name)))]
