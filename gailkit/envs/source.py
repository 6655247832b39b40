"""Where environments come from: a Gymnasium id or a factory."""

import importlib
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from gailkit.envs.spaces import check_supported
from gailkit.errors import GailkitError, missing_extra, suggest

EnvLike: TypeAlias = str | Callable[[], gym.Env]
STEPS_WITHOUT_TIME_LIMIT = 10_000
"""The length at which episodes are cut in an environment that has no time limit."""


@dataclass(frozen=True)
class EnvSource:
    """A recipe for environments. It can be sent to another process, where the id need not be registered."""

    id: str | None
    """The registered id, with no module in front; None for a factory."""
    recipe: EnvSpec | Callable[..., gym.Env]
    kwargs: dict[str, Any] = field(default_factory=dict)
    module: str | None = None
    """The module that the user named to register it."""

    @classmethod
    def from_user(cls, env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> "EnvSource":
        """From a command line or a Python call. Only here does `module:ID` import the module."""
        if callable(env):
            return cls(None, env, dict(kwargs or {}))
        if not isinstance(env, str):
            raise GailkitError(
                f"env must be a Gymnasium id or a function that makes an environment, not {type(env).__name__}. "
                "Pass, for example, env=lambda: MyEnv()."
            )
        module, _, env_id = env.rpartition(":")
        if module:
            import_user_module(module)
        return replace(cls.from_stored(env_id, kwargs), module=module or None)

    @classmethod
    def from_stored(cls, env_id: str, kwargs: Mapping[str, Any] | None = None) -> "EnvSource":
        """From an id that a file names. It is looked up in Gymnasium's registry, and never imports a module."""
        module, _, name = env_id.rpartition(":")
        versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
        spec = gym.registry.get(name) or max(versions, key=lambda spec: spec.version or 0, default=None)
        if spec is None:
            nearest = suggest(name, gym.registry)
            raise GailkitError(
                f"Unknown environment '{name}'. {nearest + ' ' if nearest.endswith('?') else ''}"
                f"If a module of yours registers it, pass --env {module or 'MODULE'}:{name}."
            )
        return cls(spec.id, spec, dict(kwargs or {}))

    @classmethod
    def choose(
        cls, env: EnvLike | None, kwargs: Mapping[str, Any] | None, stored_id: str | None, stored_kwargs: dict[str, Any]
    ) -> "EnvSource":
        """The user's environment, or else the one that a file names. The file's arguments go with its own id."""
        source = cls.from_stored(stored_id or "") if env is None else cls.from_user(env)
        is_stored_one = env is None or (source.id is not None and source.id == (stored_id or "").rpartition(":")[2])
        return replace(source, kwargs={**(stored_kwargs if is_stored_one else {}), **(kwargs or {})})

    @property
    def name(self) -> str:
        return self.id or "the environment"

    @property
    def modules(self) -> list[str | None]:
        """The modules that another machine needs in order to build the environment."""
        maker = getattr(self.recipe, "entry_point", None) or getattr(self.recipe, "func", self.recipe)
        return [self.module, maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", None)]

    def make(self, **more_kwargs: Any) -> gym.Env:
        """A new environment whose spaces gailkit supports."""
        kwargs = {**self.kwargs, **more_kwargs}
        try:
            _quieten_mujoco(self.recipe)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                if isinstance(self.recipe, EnvSpec):
                    env = gym.make(self.recipe, **{"disable_env_checker": True, **kwargs})
                else:
                    env = self.recipe(**kwargs)
        except (gym.error.DependencyNotInstalled, ImportError) as error:
            if "mujoco" in str(error).lower() and "mujoco-py" not in str(error).replace("_", "-"):
                raise missing_extra(self.name, "mujoco") from error
            raise GailkitError(f"Cannot build {self.name}: {error}") from error
        except Exception as error:
            cure = "Check --env-kwargs." if kwargs else "Check that it builds by itself."
            raise GailkitError(f"Cannot build {self.name}: {type(error).__name__}: {error}. {cure}") from error
        if not isinstance(env, gym.Env):
            raise GailkitError(f"The environment factory returned {type(env).__name__}. Return one gymnasium.Env.")
        check_supported(env.observation_space, env.action_space)
        return env


def _quieten_mujoco(recipe: object) -> None:
    """MuJoCo repeats its models' deprecation notices for every environment built, and logs to the working folder."""
    if "mujoco" in sys.modules or str(getattr(recipe, "entry_point", "")).startswith("gymnasium.envs.mujoco."):
        import mujoco

        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(lambda text: "deprecated" in text or print(f"MuJoCo: {text}", file=sys.stderr))


def time_limit(env: gym.Env) -> int | None:
    """The most steps that an episode can have, where a TimeLimit wrapper says so."""
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def import_user_module(name: str) -> Any:
    """Import a module that the user named. The working folder is searched too, as `python -m` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise GailkitError(
            f"Cannot import the module '{name}': {type(error).__name__}: {error}. "
            "Check its name, and that it is installed or in the working folder."
        ) from error
