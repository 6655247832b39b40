"""The expert policies of the GAIL paper (Ho and Ermon, 2016), read from the files of openai/imitation."""

import json
from pathlib import Path

import h5py
import numpy as np

EXPERT_FILES = {
    "Hopper-v5": "log_Hopper-v0_3.h5",
    "Walker2d-v5": "walker_eb5b2e_1.h5",
    "HalfCheetah-v5": "log_HalfCheetah-v0_2.h5",
    "Ant-v5": "log_Ant-v1_0.h5",
    "CartPole-v1": "CartPole-v0.h5",
    "MountainCar-v0": "MountainCar-v0.h5",
}
ACTIVATIONS = {"tanh": np.tanh, "lrelu": lambda values: np.maximum(values, 0.01 * values)}


class PaperExpert:
    """The last snapshot in an expert file: a standardiser, affine layers, and logits or a Gaussian."""

    def __init__(self, path: Path, extra_noise: float = 0.0) -> None:
        with h5py.File(path, "r") as file:
            layers = json.loads(json.loads(file.attrs["args"])["policy_hidden_spec"])
            self.activation = ACTIVATIONS[next(layer["func"] for layer in layers if "func" in layer)]
            (policy,) = file["snapshots"][max(file["snapshots"])].values()
            self.mean, squares = (policy[f"obsnorm/Standardizer/{name}_1_D"][0] for name in ("mean", "meansq"))
            self.deviation = np.sqrt(np.maximum(squares - self.mean**2, 0)) + 1e-6
            groups = [*policy["hidden/FeedforwardNet"].values(), policy["out"]]
            self.layers = [(group["AffineLayer/W"][()], group["AffineLayer/b"][0]) for group in groups]
            self.noise = (
                np.hypot(np.exp(policy["logstdevs_1_Da"][0]), extra_noise) if "logstdevs_1_Da" in policy else None
            )

    def mean_action(self, observation: np.ndarray) -> np.ndarray:
        return np.clip(self._outputs(observation), -1, 1).astype("f4")

    def _outputs(self, observation: np.ndarray) -> np.ndarray:
        # Ant once also reported the six forces on the world body, which are always zero.
        padded = np.insert(observation, min(27, len(observation)), np.zeros(len(self.mean) - len(observation)))
        values = (padded - self.mean) / self.deviation
        for weight, bias in self.layers[:-1]:
            values = self.activation(values @ weight + bias)
        return values @ self.layers[-1][0] + self.layers[-1][1]

    def sample(self, observation: np.ndarray, generator: np.random.Generator) -> np.ndarray | int:
        outputs = self._outputs(observation)
        if self.noise is None:
            weights = np.exp(outputs - outputs.max())
            return int(generator.choice(len(weights), p=weights / weights.sum()))
        return np.clip(outputs + self.noise * generator.standard_normal(len(outputs)), -1, 1).astype("f4")
