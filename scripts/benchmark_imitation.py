#!/usr/bin/env python
"""Time the `imitation` package's GAIL to its first score of 0.95 on Hopper, from 200 demonstrated pairs.

It needs old versions of Gymnasium and Stable-Baselines3, so it runs in an environment of its own and imports no
gailkit. The settings are that package's tuned ones for Hopper. The clock stops while the policy is scored. The result
is one JSON object on standard output, which docs/benchmarks/imitation.jsonl collects.

\b
    python -m venv peer
    peer/bin/pip install torch==2.13.0 imitation==1.0.1 stable-baselines3==2.2.1 gymnasium==0.29.1 seals==0.2.1
    peer/bin/pip install mujoco imageio h5py "setuptools<81"
    peer/bin/python scripts/benchmark_imitation.py paper-demos/Hopper-v5.h5 --seed 1

scripts/benchmark_time.py measures gailkit's side.
"""

import argparse
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import h5py
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

RANDOM_RETURN, ENVS, STEPS_PER_ROUND, ROUNDS_PER_CHECK = 20, 8, 4096, 18


def read_pairs(path: Path, generator: np.random.Generator) -> tuple[Transitions, float]:
    """Every 20th transition of the first 4 episodes, and their mean return."""
    with h5py.File(path, "r") as file:
        episodes = [file[f"episode_{index}"] for index in range(4)]
        chosen = [(each, np.arange(generator.integers(20), len(each["actions"]), 20)) for each in episodes]
        now, following, actions = (
            np.concatenate([each[name][()][rows + later] for each, rows in chosen])
            for name, later in (("observations", 0), ("observations", 1), ("actions", 0))
        )
        expert_return = float(np.mean([each["rewards"][()].sum() for each in episodes]))
    infos, dones = np.array([{}] * len(now)), np.zeros(len(now), bool)
    return Transitions(now, actions, infos, following, dones), expert_return


def make_trainer(pairs: Transitions, seed: int, generator: np.random.Generator) -> GAIL:
    env = make_vec_env("Hopper-v4", rng=generator, n_envs=ENVS)
    network = {
        "net_arch": {"pi": [64, 64], "vf": [64, 64]},
        "activation_fn": torch.nn.ReLU,
        "features_extractor_class": NormalizeFeaturesExtractor,
    }
    learner = PPO(
        "MlpPolicy",
        env,
        n_steps=STEPS_PER_ROUND // ENVS,
        batch_size=512,
        n_epochs=20,
        learning_rate=4.4e-5,
        clip_range=0.1,
        gamma=0.995,
        gae_lambda=0.98,
        ent_coef=0.00126,
        vf_coef=0.203,
        max_grad_norm=0.9,
        policy_kwargs=network,
        seed=seed,
    )
    return GAIL(
        demonstrations=pairs,
        demo_batch_size=128,
        venv=env,
        gen_algo=learner,
        reward_net=BasicRewardNet(env.observation_space, env.action_space, normalize_input_layer=RunningNorm),
        n_disc_updates_per_round=8,
        gen_replay_buffer_capacity=4096,
        allow_variable_horizon=True,
        custom_logger=logger.configure(format_strs=[]),
    )


def time_to_score(demos: Path, seed: int, most_steps: int) -> dict[str, object]:
    generator = np.random.default_rng(seed)
    pairs, expert_return = read_pairs(demos, generator)
    trainer, test_env = make_trainer(pairs, seed, generator), make_vec_env("Hopper-v4", rng=generator, n_envs=8)
    steps, seconds, score, curve = 0, 0.0, 0.0, []
    while score < 0.95 and steps < most_steps:
        start = time.perf_counter()
        trainer.train(ROUNDS_PER_CHECK * STEPS_PER_ROUND)
        steps, seconds = steps + ROUNDS_PER_CHECK * STEPS_PER_ROUND, seconds + time.perf_counter() - start
        mean, _ = evaluate_policy(trainer.policy, test_env, n_eval_episodes=8, warn=False)
        score = (mean - RANDOM_RETURN) / (expert_return - RANDOM_RETURN)
        curve.append({"env_steps": steps, "seconds": round(seconds, 1), "score": round(score, 3)})
        print(curve[-1], file=sys.stderr)
    return {"seed": seed, "threads": torch.get_num_threads(), "curve": curve}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=Path, help="Hopper-v5.h5")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--most-steps", type=int, default=3_000_000)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    with redirect_stdout(sys.stderr):
        result = time_to_score(arguments.demos, arguments.seed, arguments.most_steps)
    print(json.dumps(result))
