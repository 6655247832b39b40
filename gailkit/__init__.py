"""gailkit: imitation learning centred on GAIL. docs/python.md lists the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gailkit.version import __version__

# Names load on first use, so that `gailkit --help` and rollout workers start without torch.
_HOMES = {
    "GailkitError": "errors",
    "GailkitWarning": "errors",
    "Demos": "demos.episode",
    "Episode": "demos.episode",
    "collect_demos": "experts.collection",
    "demos_from_arrays": "demos.from_arrays",
    "import_demos": "demos.importing",
    "export_demos": "demos.exporting",
    "inspect_demos": "demos.inspection",
    "load_demos": "demos.store",
    "save_demos": "demos.store",
    "train": "training.api",
    "evaluate": "evaluation.scores",
    "load_policy": "runs.loading",
    "export_policy": "runs.exporting",
    "load_reward": "discriminator.frozen",
    "LearnedReward": "discriminator.frozen",
    "report": "reports.api",
    "watch": "reports.watching",
    "sweep": "sweeps.api",
    "Core": "policies.cores",
    "register_core": "policies.cores",
    "Optimizer": "optimizers",
    "register_optimizer": "optimizers",
}
__all__ = [
    "Core",
    "Demos",
    "Episode",
    "GailkitError",
    "GailkitWarning",
    "LearnedReward",
    "Optimizer",
    "__version__",
    "collect_demos",
    "demos_from_arrays",
    "evaluate",
    "export_demos",
    "export_policy",
    "import_demos",
    "inspect_demos",
    "load_demos",
    "load_policy",
    "load_reward",
    "register_core",
    "register_optimizer",
    "report",
    "save_demos",
    "sweep",
    "train",
    "watch",
]

if TYPE_CHECKING:
    from gailkit.demos.episode import Demos, Episode
    from gailkit.demos.exporting import export_demos
    from gailkit.demos.from_arrays import demos_from_arrays
    from gailkit.demos.importing import import_demos
    from gailkit.demos.inspection import inspect_demos
    from gailkit.demos.store import load_demos, save_demos
    from gailkit.discriminator.frozen import LearnedReward, load_reward
    from gailkit.errors import GailkitError, GailkitWarning
    from gailkit.evaluation.scores import evaluate
    from gailkit.experts.collection import collect_demos
    from gailkit.optimizers import Optimizer, register_optimizer
    from gailkit.policies.cores import Core, register_core
    from gailkit.reports.api import report
    from gailkit.reports.watching import watch
    from gailkit.runs.exporting import export_policy
    from gailkit.runs.loading import load_policy
    from gailkit.sweeps.api import sweep
    from gailkit.training.api import train


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gailkit' has no attribute {name!r}")
    return getattr(import_module(f"gailkit.{_HOMES[name]}"), name)
