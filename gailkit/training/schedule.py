"""What depends on how far a run has come."""

from gailkit.settings.schema import Settings

_LEAST_STEP_SCALE = 0.1


class Schedule:
    """Iterations count from 1. The last one also takes the steps that would not fill another."""

    def __init__(self, settings: Settings) -> None:
        self._envs, self._checks = settings.rollout.envs, settings.selection.checks
        self._steps = settings.rollout.size // self._envs
        self._steps_per_env = max(1, (settings.run.steps or 0) // self._envs)
        self.iterations = 0 if settings.run.algo == "bc" else max(1, self._steps_per_env // self._steps)

    def env_steps(self, iteration: int) -> int:
        """Steps learned from once the iteration is over."""
        is_last = 0 < iteration == self.iterations
        return self._envs * (self._steps_per_env if is_last else iteration * self._steps)

    def rollout_steps(self, iteration: int) -> int:
        return (self.env_steps(iteration) - self.env_steps(iteration - 1)) // self._envs

    def progress(self, iteration: int) -> float:
        """The share of the run that lies before the iteration."""
        return (iteration - 1) / self.iterations

    def step_scale(self, iteration: int) -> float:
        """Whole steps for half the run, and then shrinking ones.

        At a constant step size, policy and discriminator circle each other and the score swings.
        """
        return min(1.0, max(_LEAST_STEP_SCALE, 2 * (1 - self.progress(iteration))))

    def check_is_due(self, iteration: int) -> bool:
        """At the start, at the end, and evenly between."""
        if iteration == 0:
            return True
        return iteration * self._checks // self.iterations > (iteration - 1) * self._checks // self.iterations
