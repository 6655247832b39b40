"""All that a default may rest on: facts of type, amounts, and measurements of the user's own data and machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Trial(NamedTuple):
    """How one way to clone did, when it was fitted to four fifths of the demos."""

    error: float
    """Relative to a constant action's, on the fitted or the held-out part, whichever is worse.

    A few held-out episodes can be right by luck, and the fitted part shows a clone that has missed a rare cue.
    A mean of the two would favour a clone that has learned an unsteady hand's noise by heart.
    """
    held_out: float
    """On the held-out part: that relative error for continuous actions, or else the mistakes in an episode."""
    distance: float | None = None
    """That of its own episodes to the demos, where it could be played."""
    unexplained: float = 0.0
    """Its error on the fitted part, as a share of the variance of the moves that `data/tracking.py` defines."""
    unforeseen: float = 0.0
    """The same on the held-out part."""
    ending_gap: float = 0.0
    """How far the share of its own episodes that terminate is from the demos'."""


@dataclass(frozen=True)
class DemoFacts:
    mean_length: float
    longest: int
    terminated_share: float
    actions: int
    """How many demonstrated actions there are to learn from."""
    spacing: float | None = None
    """The distance, per standardised input, within which a tenth of all pairs of demonstrated steps lie."""
    repeat_error: float | None = None
    """That of repeating the last action, in the unit of `Trial.unexplained`. It needs consecutive continuous ones."""
    persistence: float = 0.0
    """The steps for which a move lasts."""
    targets: int = 0
    """How many of the action's entries are targets for entries of the observation."""
    stop_at_goal: bool = False
    """Whether the episodes end where they were going, and were not cut off on the way."""
    steps: int = 0


@dataclass(frozen=True)
class StyleFacts:
    """What a probe of the environment showed."""

    view: str | None = None
    """What the discriminator sees, where that is its own."""
    has_rewards: bool = True
    can_start: bool = False
    """Whether the environment can be put into a frame of the demos."""
    target_fit: float | None = None
    """How closely the view follows the actions, where those are joint targets."""
    target_stride: float = 0.0
    """The change of such a target, in a range of [-1, 1], that moves a joint as far in a step as the demos do."""


@dataclass(frozen=True)
class Machine:
    cores: int = 1
    has_cuda: bool = False
    env_is_on_gpu: bool = False
    holds_frames: bool = True
    """Whether it has the memory for all the demos' images at once."""
    step_seconds: float | None = None
    """The time of an environment's step. It is None unless the policy's results are the same with any workers."""


@dataclass(frozen=True)
class Facts:
    continuous: bool
    """Whether the actions are."""
    action_size: int
    observation_size: int = 1
    """The entries of the observation's vector."""
    recurrent: bool = False
    images: bool = False
    goals: bool = False
    """Whether the observation has Gymnasium's desired and achieved goal."""
    periods: list[float] = field(default_factory=list)
    """A turn of each entry of the observation that wraps round in the demos, or else 0. Empty if none does."""
    differences: list[tuple[int, int, float]] = field(default_factory=list)
    masks: bool = False
    """Whether the environment, or offline every episode, gives action masks."""
    origins: Mapping[str, list[float]] = field(default_factory=dict)
    """Where observations and actions must count from, by their setting, for float32 to keep what varies in them."""
    lacks_actions: bool = False
    """Whether there are demos, and they hold observations alone."""
    has_validation_mask: bool = False
    learner: Literal["on-policy", "actor-critic", "q-learning"] | None = "on-policy"
    """None where the policy learns by cloning alone."""
    batch: int | None = None
    """The environments in a vector environment."""
    time_limit: int | None = None
    demos: DemoFacts | None = None
    style: StyleFacts | None = None
    trials: Mapping[str, Trial] = field(default_factory=dict)
    """By `cloning.fit`."""
    machine: Machine = Machine()

    @property
    def is_off_policy(self) -> bool:
        return self.learner in ("actor-critic", "q-learning")
