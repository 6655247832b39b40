"""The rows of the benchmark beyond locomotion. Every row uses the default settings, but for those that define it."""

from dataclasses import dataclass, field
from typing import Any

EPISODES = 100


@dataclass(frozen=True)
class Task:
    file: str
    env: str
    expert: str | None
    """None for demonstrations that cannot be recorded again."""
    recorded: int
    marks_success: bool = False
    """Whether success is a termination with a reward, in an environment that sets no flag."""


@dataclass(frozen=True)
class Row:
    name: str
    task: Task
    episodes: int
    steps: int | None
    is_rate: bool = True
    """Whether the figure is a success rate, and not a return."""
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (41,)
    """None of them had a part in tuning, which used seeds from 100 up."""

    def run_name(self, algo: str, seed: int) -> str:
        return f"{self.name} / {algo} / {seed}"

    def settings_of(self, algo: str, seed: int) -> dict[str, Any]:
        cloning = {"run.algo": "bc", "cloning.enabled": True} if algo == "bc" else {}
        size = {"run.steps": self.steps, "demos.max_episodes": self.episodes} if self.steps else {}
        return {"run.seed": seed, **size, **self.settings, **cloning}


_TMAZE_100 = Task("tmaze100.h5", "tasks.tmaze:TMaze100-v0", "tasks.tmaze:Expert", 20)
_TMAZE_10 = Task("tmaze10.h5", "tasks.tmaze:TMaze10-v0", "tasks.tmaze:Expert", 20)
REPEAT = Task("repeat_previous.h5", "popgym:popgym-RepeatPreviousEasy-v0", "tasks.experts:RepeatPrevious", 20)
_MEMORY = Task("memory_s11.h5", "tasks.grids:MemoryS11-v0", "tasks.grids:MemoryExpert", 50, marks_success=True)
_DOOR_KEY = Task("doorkey6.h5", "tasks.grids:DoorKey6-v0", "tasks.grids:doorkey_expert", 20, marks_success=True)
TAXI = Task("taxi.h5", "Taxi-v4", "tasks.experts:Taxi", 50, marks_success=True)
_GATE = Task("gate.h5", "tasks.cued:Gate-v0", "tasks.cued:Expert", 20)
_SHAKY_GATE = Task("gate_shaky.h5", "tasks.cued:Gate-v0", "tasks.cued:Shaky", 20)
_LANDER = Task("lander.h5", "LunarLander-v3", "tasks.experts:lander", 10)
_CONTINUOUS_LANDER = Task("lander_continuous.h5", "LunarLanderContinuous-v3", "tasks.experts:lander", 10)
FETCH = Task("fetch_pick_25.h5", "gymnasium_robotics:FetchPickAndPlace-v4", "tasks.experts:fetch_pick", 25)
_UMAZE = Task("umaze_25.h5", "gymnasium_robotics:PointMaze_UMaze-v3", "tasks.experts:umaze", 25)
FORK = Task("fork_10.h5", "tasks.fork:Fork-v0", "tasks.fork:ScriptedPerson", 10)
_SLOW_DRIVER = Task("slow_driver.h5", "MountainCar-v0", "tasks.experts:SlowDriver", 60)
HOVER = Task("../../cases/demos/hover_mixed.h5", "tasks.mixed:Hover-v0", None, 20)
_POLE = Task("../../cases/demos/pole_mixed.h5", "InvertedPendulum-v5", None, 30)
_CART = Task("../../cases/demos/cartpole_mixed.h5", "CartPole-v1", None, 30)
_FICKLE_LANDER = Task("fickle_lander.h5", "LunarLanderContinuous-v3", "tasks.mixed:FickleLander", 25)
_FICKLE_ACROBAT = Task("fickle_acrobat.h5", "Acrobot-v1", "tasks.mixed:FickleAcrobat", 25)

_RECALL = {"discriminator.history": True, "policy.memory_span": 22, "selection.action_error": 1}
_GRU = {"policy.core": "gru"}
_THREE = 41, 42, 43
ROWS = (
    Row("T-maze 100, GRU", _TMAZE_100, 20, 100_000, settings=_GRU),
    Row("T-maze 10, GRU, no cloning", _TMAZE_10, 20, 200_000, settings=_GRU | {"cloning.enabled": False} | _RECALL),
    Row("RepeatPrevious, GRU", REPEAT, 20, 100_000, is_rate=False, settings=_GRU),
    Row("Gate, GRU", _GATE, 20, 200_000, settings=_GRU, seeds=_THREE),
    Row("Gate, unsteady hand, GRU", _SHAKY_GATE, 20, 200_000, settings=_GRU, seeds=_THREE),
    Row("MemoryS11, GRU", _MEMORY, 50, 300_000, settings=_GRU),
    Row("DoorKey 6 x 6, GRU", _DOOR_KEY, 20, 200_000, settings=_GRU, seeds=(42,)),
    Row("Taxi", TAXI, 50, 200_000),
    Row("LunarLander", _LANDER, 3, 400_000, is_rate=False),
    Row("LunarLander continuous, few", _CONTINUOUS_LANDER, 3, 400_000, is_rate=False),
    Row("LunarLander continuous", _CONTINUOUS_LANDER, 10, 400_000, is_rate=False),
    Row("Fetch pick-and-place", FETCH, 25, 300_000, seeds=_THREE),
    Row("PointMaze UMaze", _UMAZE, 25, 300_000, seeds=_THREE),
    Row("Fork", FORK, 10, 400_000),
    Row("MountainCar, slow driver", _SLOW_DRIVER, 60, 300_000, is_rate=False, seeds=_THREE),
)
_TWO_DOORS = Task("two_doors.h5", "tasks.unseen:TwoDoors-v0", "tasks.unseen:two_doors", 10, marks_success=True)
_PUSH = Task("fetch_push.h5", "gymnasium_robotics:FetchPush-v4", "tasks.unseen:fetch_push", 10)
_SWEEP = Task("sweep_into.h5", "tasks.unseen:SweepInto-v0", "tasks.meta_world:expert", 5)
_BALANCE = Task("unsteady_balance.h5", "InvertedDoublePendulum-v5", "tasks.unseen:UnsteadyBalancer", 1)
UNSEEN = (
    Row("Memory: RedBlueDoors 6 x 6, GRU", _TWO_DOORS, 10, 200_000, settings=_GRU, seeds=_THREE),
    Row("Goals: Fetch push", _PUSH, 10, 200_000, seeds=_THREE),
    Row("Contacts: Meta-World sweep-into", _SWEEP, 5, 200_000, seeds=_THREE),
    Row("An unsteady hand: InvertedDoublePendulum", _BALANCE, 1, 200_000, is_rate=False, seeds=_THREE),
)
"""They had no part in choosing the defaults. Each has so few episodes that cloning does poorly."""
MIXED = tuple(
    Row(name, task, task.recorded, None, is_rate=False, seeds=(42, 43, 44) if task is _FICKLE_LANDER else _THREE)
    for name, task in {
        "Hover": HOVER,
        "InvertedPendulum": _POLE,
        "CartPole": _CART,
        "LunarLander continuous, fickle": _FICKLE_LANDER,
        "Acrobot, fickle": _FICKLE_ACROBAT,
    }.items()
)
"""Logs with failures in them, and no setting at all. The lander's seed 41 had a part in tuning."""
