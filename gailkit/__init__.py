"""gailkit: imitation learning centred on GAIL. docs/python.md lists the public names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `gailkit --help` and rollout workers start without torch.
_HOMES = {
    "GailkitError": "errors",
    "GailkitWarning": "errors",
}
__all__ = ["GailkitError", "GailkitWarning"]

if TYPE_CHECKING:
    from gailkit.errors import GailkitError, GailkitWarning


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gailkit' has no attribute {name!r}")
    return getattr(import_module(f"gailkit.{_HOMES[name]}"), name)
