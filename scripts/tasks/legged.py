"""A legged robot that must hold a commanded speed, as a user's own vector environment, and a judge of its gait.

The models and clips are other people's. They lie in `motion` under $GAILKIT_REFERENCE_DATA, and docs/motion.md credits
them.
"""

import os
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.batch import Batch
from scipy.spatial.transform import Rotation

MOTION = Path(os.environ.get("GAILKIT_REFERENCE_DATA", "."), "motion")
RATE, LIMIT = 30, 300  # control steps in a second, and in an episode
ROBOTS = {  # clips, the range of commanded speeds, and the height under which it has fallen
    "a1": ([MOTION / "a1/trot0.npz", MOTION / "a1/trot1.npz"], (0.8, 1.5), 0.17),
    "humanoid": ([MOTION / "humanoid/walk.npz"], (0.8, 1.2), 0.55),
}


def body(qpos, qvel):
    """Height, gravity, linear and angular velocity, joint velocities and joint angles. No place or heading."""
    inverse = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).inv()
    parts = qpos[:, 2], inverse.apply([0, 0, -1.0]), inverse.apply(np.array(qvel[:, :3])), qvel[:, 3:], qpos[:, 7:]
    return np.column_stack(parts).astype(np.float32)


class Legged(gym.vector.VectorEnv):
    """An action is the joints' targets less the clips' mean pose, in radians. Episodes start from the clips."""

    metadata: ClassVar = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    max_episode_steps = LIMIT

    def __init__(self, robot, num_envs=128, clips=None, speeds=None, threads=1):
        own_clips, own_speeds, self.low = ROBOTS[robot]
        self.model = mujoco.MjModel.from_xml_path(str(MOTION / f"{robot}.xml"))
        self.num_envs, self.speeds = num_envs, speeds or own_speeds
        clips = [np.load(path) for path in clips or own_clips]
        self.clips = [body(clip["qpos"], clip["qvel"]) for clip in clips]
        self.qpos, self.qvel = (np.concatenate([clip[key] for clip in clips]) for key in ("qpos", "qvel"))
        self.home = self.qpos[:, 7:].mean(0)
        self.batch = Batch(self.model, num_envs, threads)
        self.command, self.age = np.zeros((num_envs, 1), np.float32), np.zeros(num_envs, int)
        sizes = {"body": self.clips[0].shape[1], "command": 1}
        self.single_observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (size,)) for key, size in sizes.items()}
        )
        self.single_action_space = gym.spaces.Box(-1.5, 1.5, (self.model.nu,))
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, num_envs)

    def _observe(self):
        return {"body": body(self.batch.qpos, self.batch.qvel), "command": self.command.copy()}

    def _restart(self, which):
        self.batch.reset(which, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        frames = self.np_random.integers(len(self.qpos), size=len(which))
        self.batch.qpos[which], self.batch.qvel[which] = self.qpos[frames], self.qvel[frames]
        self.age[which], self.command[which, 0] = 0, self.np_random.uniform(*self.speeds, len(which))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._restart(np.arange(self.num_envs))
        return self._observe(), {}

    def step(self, actions):
        self.batch.ctrl[:] = self.home + actions
        self.batch.step(nstep=round(1 / RATE / self.model.opt.timestep))
        self.age += 1
        seen = self._observe()
        rewards = np.exp(-4 * (seen["body"][:, 4] - self.command[:, 0]) ** 2)
        fell = (seen["body"][:, 0] < self.low) | (seen["body"][:, 3] > -0.5)
        late = (self.age >= LIMIT) & ~fell
        ended = np.flatnonzero(fell | late)
        if not len(ended):
            return seen, rewards, fell, late, {}
        finals = np.full(self.num_envs, None)
        for each in ended:
            finals[each] = {key: values[each] for key, values in seen.items()}
        self._restart(ended)
        return self._observe(), rewards, fell, late, {"final_obs": finals, "_final_obs": fell | late}


def a1(**options):
    return Legged("a1", **options)


def humanoid(**options):
    return Legged("humanoid", **options)


def judge(predict, env):
    """One greedy episode in each of the environment's copies, with `predict(observations, state) -> actions, state`.

    upright is the share that never fell. Over those, after the first second: speed_error, in m/s; pose_error, the RMS
    difference in radians from the joint angles of the nearest frame of the clips; and clip_error, the same from each
    frame to the nearest pose played, which standing still cannot win. For the A1, diagonal and lateral are the
    correlations between the front right thigh and the rear left and right ones: a trot has a high diagonal.
    """
    seen, state, upright, played = env.reset(seed=9000)[0], None, np.ones(env.num_envs, bool), []
    commands = seen["command"][:, 0].copy()
    for _ in range(LIMIT - 1):
        actions, state = predict(seen, state)
        seen, _, fell, _, _ = env.step(actions)
        upright &= ~fell
        played.append(seen["body"])
    if not upright.any():
        return {"upright": 0.0}
    played, joints = np.stack(played)[RATE:, upright], env.model.nu
    angles, shown = played[..., -joints:], np.concatenate(env.clips)[:, -joints:]
    gaps = np.sqrt(((angles[:60, :, None] - shown) ** 2).mean(-1))
    found = {
        "upright": upright.mean(),
        "speed_error": np.abs(played[..., 4].mean(0) - commands[upright]).mean(),
        "pose_error": gaps.min(2).mean(),
        "clip_error": gaps.min(0).mean(),
    }
    if joints == 12:
        for name, other in (("diagonal", 10), ("lateral", 7)):
            found[name] = np.mean([np.corrcoef(one[:, 1], one[:, other])[0, 1] for one in angles.swapaxes(0, 1)])
    return {name: round(float(value), 3) for name, value in found.items()}


def meets_a1_target(found):
    """What the comparison with skrl counts as a trot."""
    if found["upright"] < 0.95:
        return False
    is_close = max(found["pose_error"], found["clip_error"]) <= 0.09
    return is_close and found["speed_error"] <= 0.1 and found["diagonal"] >= 0.6
