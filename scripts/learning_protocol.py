"""The rows of the learning benchmark. Every row uses the default settings, but for those that define it."""

from dataclasses import dataclass, field, replace
from typing import Any

SEEDS = (1, 2, 3)
"""Those of the smaller benchmarks."""
FRESH_SEEDS = (41, 42, 43)
"""They had no part in tuning, which used seeds from 100 up."""
EPISODES = 50
POSITIONS = {"Hopper-v5": "0:5", "Walker2d-v5": "0:8", "HalfCheetah-v5": "0:8", "Ant-v5": "0:13"}
EARLY_ENDING = "CartPole-v1-runaway"


@dataclass(frozen=True)
class Row:
    setting: str
    task: str
    """The name of its demonstration file."""
    steps: int
    published: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    variants: tuple[str, ...] = ("gail", "bc")
    cloned_as: str | None = None
    """The setting whose `bc` runs serve this row too, because cloning takes no steps and has no optimizer."""
    seeds: tuple[int, ...] = FRESH_SEEDS[:1]
    """The seeds of GAIL. The baselines have the first alone."""

    def name(self, variant: str, seed: int) -> str:
        setting = self.cloned_as if variant == "bc" and self.cloned_as else self.setting
        return f"{setting} / {self.task} / {variant} / {seed}"

    def runs(self) -> list[tuple[str, int]]:
        """Each run's variant and seed."""
        return [(variant, seed) for variant in self.variants for seed in self.seeds_of(variant)]

    def seeds_of(self, variant: str) -> tuple[int, ...]:
        return self.seeds if variant == "gail" else self.seeds[:1]

    def varied(self, label: str, changes: dict[str, Any]) -> "Row":
        setting, settings = f"{self.setting}, {label}", self.settings | changes
        return replace(self, setting=setting, settings=settings, variants=("gail",), cloned_as=self.setting)

    def settings_of(self, variant: str, seed: int) -> dict[str, Any]:
        changes = {"gail": {}, "bc": {"run.algo": "bc", "cloning.enabled": True}, "no-bc": {"cloning.enabled": False}}
        return {"run.steps": self.steps, "run.seed": seed, **self.settings, **changes[variant]}


def _sparse(task: str, steps: int, published: str = "") -> Row:
    return Row("200 pairs, MLP", task, steps, published, {"demos.max_episodes": 4, "demos.subsample": 20})


def _with_ppo(task: str) -> Row:
    return _sparse(task, 1_000_000).varied("PPO", {"run.optimizer": "ppo"})


def _short(task: str, steps: int) -> Row:
    return _sparse(task, steps).varied("short", {})


def _blind(task: str, episodes: int, steps: int, published: str = "") -> Row:
    settings = {"demos.max_episodes": episodes, "policy.core": "gru", "policy.keep_obs": POSITIONS[task]}
    setting = f"No velocities, GRU, {episodes} episode{'s' if episodes > 1 else ''}"
    return Row(setting, task, steps, published, settings)


_NO_CLONING = {"cloning.enabled": False}
ROWS = (
    replace(_sparse("Hopper-v5", 600_000, "1.01"), variants=("gail", "bc", "no-bc"), seeds=FRESH_SEEDS),
    replace(_sparse("HalfCheetah-v5", 600_000, "1.01"), variants=("gail", "bc", "no-bc")),
    _sparse("Walker2d-v5", 2_000_000, "0.73"),
    _sparse("Ant-v5", 2_000_000, "0.75"),
    _short("Hopper-v5", 150_000),
    _short("HalfCheetah-v5", 150_000),
    _short("Walker2d-v5", 500_000),
    _short("Ant-v5", 500_000),
    # Two of these four episodes end in a fall, and the score is against the other two.
    replace(_sparse("Hopper-v5-falls", 600_000), seeds=FRESH_SEEDS),
    replace(_sparse("Walker2d-v5-falls", 2_000_000), seeds=FRESH_SEEDS),
    _with_ppo("Hopper-v5"),
    _with_ppo("HalfCheetah-v5"),
    _blind("Hopper-v5", 10, 1_000_000, "0.82"),
    _blind("HalfCheetah-v5", 10, 1_000_000, "0.90"),
    _blind("Walker2d-v5", 10, 2_000_000, "0.90"),
    _blind("Ant-v5", 10, 2_000_000, "0.76"),
    _blind("Hopper-v5", 1, 1_000_000),
    _blind("HalfCheetah-v5", 1, 1_000_000),
    Row("4 episodes, no cloning", "MountainCar-v0", 500_000, "", {"demos.max_episodes": 4, **_NO_CLONING}),
    Row("An expert that ends early, no cloning", EARLY_ENDING, 500_000, "", _NO_CLONING, variants=("gail",)),
)
