#!/usr/bin/env python
"""Time the `imitation` package's DAgger to its first score of 0.95 on Hopper, from one episode and the paper's expert.

Like benchmark_imitation.py, it runs in an environment of its own and imports no gailkit. The settings are that
package's defaults. The clock stops while the policy is scored. The result is one JSON object on standard output.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import h5py
import numpy as np
import torch
from benchmark_imitation import RANDOM_RETURN
from imitation.algorithms.bc import BC
from imitation.algorithms.dagger import SimpleDAggerTrainer
from imitation.data.types import Trajectory
from imitation.policies.base import NonTrainablePolicy
from imitation.util import logger
from imitation.util.util import make_vec_env
from paper_expert import EXPERT_FILES, PaperExpert
from stable_baselines3.common.evaluation import evaluate_policy


class Expert(NonTrainablePolicy):
    paper: PaperExpert

    def _choose_action(self, observation: np.ndarray) -> np.ndarray:
        return self.paper.mean_action(observation)


def time_to_score(data: Path, seed: int, most_questions: int, scratch: str) -> dict[str, object]:
    generator, log = np.random.default_rng(seed), logger.configure(format_strs=[])
    torch.manual_seed(seed)
    env, test_env = (make_vec_env("Hopper-v4", rng=generator, n_envs=count) for count in (1, 8))
    with h5py.File(data / "paper-demos" / "Hopper-v5.h5", "r") as file:
        episode = {name: values[()] for name, values in file["episode_0"].items()}
    expert = Expert(env.observation_space, env.action_space)
    expert.paper = PaperExpert(data / "paper-experts" / EXPERT_FILES["Hopper-v5"])
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    trainer = SimpleDAggerTrainer(
        venv=env,
        scratch_dir=scratch,
        expert_policy=expert,
        rng=generator,
        expert_trajs=[Trajectory(episode["observations"].astype(float), episode["actions"], None, False)],
        bc_trainer=BC(**spaces, rng=generator, custom_logger=log),
        custom_logger=log,
    )
    seconds, questions = 0.0, 0
    while questions < most_questions:
        start = time.perf_counter()
        trainer.train(1, bc_train_kwargs={"progress_bar": False, "log_rollouts_venv": None})  # One round.
        seconds += time.perf_counter() - start
        questions = sum(map(len, trainer._all_demos)) - len(episode["actions"])
        mean, _ = evaluate_policy(trainer.policy, test_env, n_eval_episodes=8, warn=False)
        score = (mean - RANDOM_RETURN) / (episode["rewards"].sum() - RANDOM_RETURN)
        print(questions, seconds, score, file=sys.stderr)
        if score >= 0.95:
            return {"name": f"imitation / time / {seed}", "questions": questions, "seconds": round(seconds, 1)}
    return {"name": f"imitation / time / {seed}", "questions": None, "seconds": None}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds paper-demos and paper-experts.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--most-questions", type=int, default=60_000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr), tempfile.TemporaryDirectory() as folder:
        result = time_to_score(arguments.data, arguments.seed, arguments.most_questions, folder)
    print(json.dumps(result))
