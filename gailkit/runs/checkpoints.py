"""Checkpoint files: tensors and plain values, with a format version. Loading one executes nothing."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from gailkit.envs.spaces import space_from_json, space_to_json
from gailkit.errors import GailkitError
from gailkit.files import write_atomically
from gailkit.policies.policy import Policy
from gailkit.settings.schema import PolicySettings

FORMAT_VERSION = 1


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
    write_atomically(path, buffer.getvalue())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        # torch.load skips the archive's checksums, so a flipped bit would become a wrong weight.
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                raise ValueError("it declares more data than it holds")
            if archive.testzip() is not None:
                raise ValueError("a checksum does not match")
        content = torch.load(path, map_location="cpu", weights_only=True)
        version = int(content["format_version"])
    except Exception as error:
        raise damaged(path, error) from error
    if version > FORMAT_VERSION:
        raise GailkitError(f"{path} has format version {version}, from a newer gailkit. Upgrade gailkit.")
    return content


def damaged(path: Path, error: Exception) -> GailkitError:
    reason = (str(error).splitlines() or [type(error).__name__])[0][:100]
    return GailkitError(
        f"{path} is damaged or is no gailkit checkpoint ({reason}). Copy it again, or use the run's other checkpoint."
    )


def pack_policy(policy: Policy) -> dict[str, Any]:
    """All that is needed to build the policy again, without its environment."""
    return {
        "observation_space": space_to_json(policy.observations.space),
        "action_space": space_to_json(policy.actions.space),
        "settings": policy.settings.model_dump(),
        "weights": {name: value.cpu() for name, value in policy.state_dict().items()},
    }


def read_policy(path: Path) -> Policy:
    content = read_checkpoint(path)
    try:
        packed = content["policy"]
        observation_space, action_space = (
            space_from_json(packed[f"{kind}_space"]) for kind in ("observation", "action")
        )
        # Building a network draws initial weights, which must not disturb the caller's random stream.
        with torch.random.fork_rng(devices=[]):
            policy = Policy(observation_space, action_space, PolicySettings(**packed["settings"]))
        policy.load_state_dict(packed["weights"])
    except GailkitError as error:
        raise GailkitError(f"{path}: {error} A core of your own must be registered before loading.") from error
    except Exception as error:
        raise damaged(path, error) from error
    return policy
