"""How far a run has come, and what depends on that."""

from gailkit.settings.schema import Settings

_LEAST_STEP_SCALE = 0.1
_EXPLORING_SHARE = 0.6


class Schedule:
    """`iteration` is the one whose rollout came in last.

    The final one also takes the steps that would not fill another.
    """

    SAVED = ("iteration", "env_steps")

    def __init__(self, settings: Settings) -> None:
        self.iteration, self.env_steps = 0, 0
        self._envs, self._checks = settings.rollout.envs, settings.selection.checks
        self._steps, self._warmup = settings.rollout.size // self._envs, settings.critic.warmup or 0
        self._steps_per_env = settings.total_steps // self._envs

    @property
    def position(self) -> dict[str, float]:
        return {"iteration": self.iteration, "env_steps": self.env_steps}

    @property
    def iterations(self) -> int:
        left = self._steps_left
        return self.iteration + (max(1, left // self._steps) if left else 0)

    @property
    def is_over(self) -> bool:
        return not self._steps_left

    @property
    def next_rollout_steps(self) -> int:
        return self._steps if self._steps_left >= 2 * self._steps else self._steps_left

    def advance(self) -> None:
        self.env_steps += self._envs * self.next_rollout_steps
        self.iteration += 1

    @property
    def progress(self) -> float:
        """The share of the run that lies before this iteration."""
        return (self.iteration - 1) / self.iterations

    @property
    def step_scale(self) -> float:
        """Whole steps for half the run, and then shrinking ones.

        At a constant step size, policy and discriminator circle each other and the score swings.
        """
        return min(1.0, max(_LEAST_STEP_SCALE, 2 * (1 - self.progress)))

    @property
    def entropy_scale(self) -> float:
        """The share of the entropy bonus that is left.

        Near the expert the reward is almost flat, so a lasting bonus keeps the policy random. The discriminator then
        judges episodes that are unlike the greedy ones, whose faults go uncorrected.
        """
        return max(0.0, 1 - self.progress / _EXPLORING_SHARE)

    @property
    def is_warming_up(self) -> bool:
        """An untrained critic's advantages are noise, which would undo a policy that is already good."""
        return self.iteration <= self._warmup

    @property
    def check_is_due(self) -> bool:
        """At the start, at the end, and evenly between."""
        if self.iteration == 0:
            return True
        return self.iteration * self._checks // self.iterations > (self.iteration - 1) * self._checks // self.iterations

    @property
    def _steps_left(self) -> int:
        return max(0, self._steps_per_env - self.env_steps // self._envs)
