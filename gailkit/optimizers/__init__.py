"""On-policy optimizers, which turn advantages into a step of the policy. `--optimizer` names one."""

from gailkit.optimizers.a2c import A2C
from gailkit.optimizers.base import Optimizer
from gailkit.optimizers.ppo import PPO
from gailkit.optimizers.trpo import TRPO
from gailkit.plugins import Registry

OPTIMIZERS: Registry[type[Optimizer]] = Registry(
    "optimizer", "gailkit.optimizers", {"trpo": TRPO, "ppo": PPO, "a2c": A2C}
)


def register_optimizer(name: str, optimizer: type[Optimizer]) -> None:
    """Make `optimizer=name` build this optimizer."""
    OPTIMIZERS.register(name, optimizer)
