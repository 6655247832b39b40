"""The settings of the tests that demand real learning. They are spelled out, so that a new default moves no test."""

import gailkit

PINNED = {
    "run": {"optimizer": "trpo", "entropy_bonus": 0.0, "threads": 1, "device": "cpu"},
    "policy": {"core": "mlp", "width": 32, "memory": 16, "window": 8, "motion": True},
    "encoder": {"steps": 60, "batch_size": 16, "random_steps": 20},
    "rollout": {"envs": 16, "steps": 32, "workers": 0},
    "cloning": {
        "enabled": False,
        "fit": "broad",
        "anchor": 0.0,
        "steps": 150,
        "batch_size": 256,
        "learning_rate": 5e-3,
        "noise": 0.05,
        "weight": 0.5,
        "half_life": 0.25,
    },
    "discriminator": {
        "width": 32,
        "learning_rate": 3e-3,
        "updates": 8,
        "batch_size": 128,
        "replay": 4,
        "gradient_penalty": 0.1,
        "motion": False,
    },
    "critic": {
        "gamma": 0.95,
        "gae_lambda": 0.9,
        "width": 32,
        "learning_rate": 4e-3,
        "warmup": 0,
        "epochs": 4,
        "batch_size": 256,
    },
    "trpo": {"max_kl": 0.05, "damping": 0.1, "cg_steps": 10, "fisher_fraction": 0.5, "backtracks": 10},
    "ppo": {"learning_rate": 3e-3, "clip": 0.2, "epochs": 4, "batch_size": 256, "max_kl": 0.05},
    "a2c": {"learning_rate": 1e-2},
    "selection": {"checks": 1, "episodes": 2, "averaged_updates": 4},
}
LEARNING = {f"{section}.{key}": value for section, values in PINNED.items() for key, value in values.items()}


def learning_run(out, demos, settings=None, **arguments):
    """Cloning is off unless `settings` switch it on, so whatever is learned comes from the reward."""
    return gailkit.train(demos, out=out, settings=LEARNING | (settings or {}), **arguments)
