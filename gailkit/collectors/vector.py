"""A vector environment, stepped as one batch in the learner's process."""

from typing import Any

import gymnasium as gym
import numpy as np

from gailkit.collectors.base import OpenInstance
from gailkit.collectors.bookmarks import fingerprint
from gailkit.collectors.episodes import Played, Player
from gailkit.collectors.groups import encode_batch
from gailkit.collectors.worker import Assignment, empty_rollout
from gailkit.data.trajectories import Trajectories
from gailkit.envs import stepping
from gailkit.envs.observations import Observations
from gailkit.envs.vector.base import BatchStep
from gailkit.envs.vector.first import batch_of
from gailkit.errors import warn
from gailkit.maths.seeds import derived_seed, stream
from gailkit.policies.actor import Actor

_MOST_REPLAYED_VALUES = 2_000_000
_LOST_FINAL = (
    "The vector environment gives no final observations. So an episode that reaches its time limit loses its last "
    "step, and one that terminates seems to stand still in it. In Isaac Lab, set cfg.compute_final_obs = True."
)
_NOT_REPLAYED = (
    "The vector environment was not replayed to where it was, so it starts fresh episodes. Training goes on, but "
    "not exactly as it would have. A batch replays when its reset's seed and the actions alone decide what happens."
)


class BatchBookmark:
    """Where a batch is: the seed of its latest reset, and every action since. Without a seed, a reset is due."""

    def __init__(self, seed: int | None = None, start: int = 0) -> None:
        self.seed, self.start, self.end = seed, start, start
        """`start` and `end` are checksums of the observations after that reset and after those actions."""
        self.raw_actions: list[np.ndarray] | None = []
        """[T, B, A] for each rollout. None once they are too many to keep in a checkpoint."""
        self.state = np.zeros(0)

    def advance(self, raw_actions: np.ndarray, seen: Observations[np.ndarray], state: np.ndarray) -> None:
        if self.raw_actions is not None:
            self.raw_actions.append(raw_actions)
            if sum(each.size for each in self.raw_actions) > _MOST_REPLAYED_VALUES:
                self.raw_actions = None
        self.end, self.state = fingerprint(seen), state.copy()

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.seed, self.start, self.end, self.state = (
            saved["seed"],
            saved["start"],
            saved["end"],
            saved["state"].numpy(),
        )
        self.raw_actions = None if saved["raw_actions"] is None else [each.numpy() for each in saved["raw_actions"]]


class VectorEnvironments(OpenInstance):
    """There is one batch, so an evaluation plays in it too, and training then begins new episodes."""

    SAVED = ("bookmark",)

    def __init__(self, env: gym.Env, assignment: Assignment, replays: bool = True) -> None:
        """Without `replays`, a resumed run takes no step to find its place, and starts fresh episodes."""
        batch = batch_of(env)
        assert batch is not None
        self.env, self.batch, self.job, self.bookmark = env, batch, assignment, BatchBookmark()
        self._replays, self._has_warned = replays, False

    def wait(self) -> None:
        actor, steps, iteration = self._request
        self._next_bookmark = self.bookmark
        if self.bookmark.seed is None:
            self._next_bookmark = self._reset(derived_seed(self.job.seed, "batch", iteration))
        self._rollout = self._collect(actor, steps, stream(self.job.seed, "batch noise", iteration))

    def take(self) -> Trajectories:
        self.bookmark = self._next_bookmark
        self.bookmark.advance(self._rollout.raw_actions, self.seen, self.state)
        return self._rollout

    def play(self, player: Player, actor: Actor, seeds: list[int]) -> list[Played]:
        self.bookmark = BatchBookmark()
        return player.play(actor, [self.env], seeds)

    def catch_up(self) -> None:
        if self.bookmark.seed is not None and not (self._replays and self._replay(self.bookmark)):
            self.bookmark = BatchBookmark()
            warn(_NOT_REPLAYED)

    def _replay(self, mark: BatchBookmark) -> bool:
        if mark.seed is None or mark.raw_actions is None or self._reset(mark.seed).start != mark.start:
            return False
        for raw_actions in (row for rollout in mark.raw_actions for row in rollout):
            self._begin_episodes(self._step(raw_actions))
        self.state = mark.state
        return fingerprint(self.seen) == mark.end

    def _reset(self, seed: int) -> BatchBookmark:
        count = self.batch.count
        self.seen = encode_batch(self.batch, self.batch.reset(seed), self.job.observations, "reset")
        self.state = np.zeros((count, self.job.state_size), np.float32)
        self.lengths, self.returns = np.zeros(count, np.int64), np.zeros(count)
        self.is_resetting = np.zeros(count, bool)
        """The environments that will spend the next call on a reset, and ignore its action."""
        return BatchBookmark(seed, fingerprint(self.seen))

    def _collect(self, actor: Actor, steps: int, generator: np.random.Generator) -> Trajectories:
        actions, count = self.job.actions, self.batch.count
        noise = actions.noise(generator, steps * count).reshape(steps, count, -1)
        rollout = empty_rollout(steps, self.seen, actions.choose(actor(self.seen, self.state)[0], None), self.state)
        for time in range(steps):
            rollout.observations[time], rollout.states[time] = self.seen, self.state
            rollout.first[time], rollout.valid[time] = self.lengths == 0, ~self.is_resetting
            outputs, self.state = actor(self.seen, self.state)
            rollout.raw_actions[time] = raw_actions = actions.choose(outputs, noise[time])
            step = self._step(raw_actions)
            rollout.next_observations[time], rollout.next_states[time] = self.seen, self.state
            rollout.terminated[time], rollout.truncated[time] = step.terminated, step.truncated
            rollout.extras["env_rewards"][time] = step.rewards
            if len(rows := np.flatnonzero(step.terminated | step.truncated)):
                self._note_ends(rollout, time, rows, step)
            self._begin_episodes(step)
        # A step that is no transition stays in the new episode's first state, so that it does not span the reset.
        rollout.observations[~rollout.valid] = rollout.next_observations[~rollout.valid]
        return rollout

    def _step(self, raw_actions: np.ndarray) -> BatchStep:
        step = self.batch.step(self.job.actions.to_env(raw_actions))
        step.rewards[self.is_resetting] = 0
        is_final = (step.terminated | step.truncated) & self.batch.resets_late
        self.seen = encode_batch(self.batch, step.observations, self.job.observations, "step", is_final)
        self.lengths += 1
        self.returns += step.rewards
        return step

    def _begin_episodes(self, step: BatchStep) -> None:
        ended = step.terminated | step.truncated
        rows = np.flatnonzero(ended | self.is_resetting)
        self.lengths[rows], self.returns[rows], self.state[rows] = 0, 0, 0
        self.is_resetting = ended & self.batch.resets_late

    def _note_ends(self, rollout: Trajectories, time: int, rows: np.ndarray, step: BatchStep) -> None:
        rollout.truncated[time, rows] = ~step.terminated[rows]
        rollout.extras["episode_returns"][time, rows] = self.returns[rows]
        rollout.extras["episode_lengths"][time, rows] = self.lengths[rows]
        rollout.extras["episode_successes"][time, rows] = self.batch.successes(rows)
        if step.final is None:
            self._do_without_final(rollout, time, rows)
        elif not self.batch.resets_late:
            rollout.next_observations[time, rows] = stepping.encode(step.final, self.job.observations, "step")

    def _do_without_final(self, rollout: Trajectories, time: int, rows: np.ndarray) -> None:
        """A time limit cannot bootstrap without it, so that episode is cut one step earlier, where all is known."""
        if not self._has_warned:
            self._has_warned = True
            warn(_LOST_FINAL)
        cut, stopped = rows[rollout.truncated[time, rows]], rows[rollout.terminated[time, rows]]
        rollout.next_observations[time, stopped] = rollout.observations[time, stopped]
        if time > 0:
            rollout.truncated[time - 1, cut[~rollout.first[time, cut]]] = True
        rollout.valid[time, cut], rollout.truncated[time, cut] = False, False
        rollout.first[time, cut], rollout.states[time, cut] = True, 0
