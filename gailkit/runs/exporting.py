"""A run's policy as one ONNX file."""

import copy
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gailkit.envs.nested import leaf_at, stack
from gailkit.envs.observations import category_ranges, one_hot
from gailkit.envs.spaces import space_to_json
from gailkit.errors import GailkitError, missing_extra
from gailkit.marks import ONNX_POLICY
from gailkit.ownership import OutputFile
from gailkit.policies.deployed import DeployedPolicy, input_type
from gailkit.policies.policy import Policy
from gailkit.policies.predictor import Predictor
from gailkit.runs.folder import CheckpointName, RunFolder
from gailkit.version import __version__

_TRIAL_STEPS = 4


def export_policy(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    checkpoint: CheckpointName = "best",
    force: bool = False,
) -> Path:
    """Write the run's greedy policy as ONNX, by default to policy.onnx in its folder, and return the file's path."""
    folder = RunFolder(run)
    policy, path = folder.read_policy(checkpoint), folder.path / "policy.onnx" if out is None else Path(out)
    if path.suffix.lower() != ".onnx":
        raise GailkitError(f"gailkit exports ONNX, and {path} does not end in .onnx. Choose another --out.")
    output = OutputFile(path, ONNX_POLICY, force, inputs=[folder.path])
    output.check()
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("Exporting", "onnx")
    deployed = DeployedPolicy(policy).eval()
    content = _convert(deployed)
    _try_out(content, deployed)
    output.write(content)
    return path


def _convert(deployed: DeployedPolicy) -> bytes:
    policy = deployed.policy
    example = tuple(map(torch.from_numpy, _inputs(deployed, _observations(policy, 3, 0), _masks(policy, 3, 0), None)))
    batch = torch.export.Dim("batch")
    try:
        with _quietly():
            program = torch.onnx.export(
                deployed,
                example,
                input_names=deployed.input_names,
                output_names=deployed.output_names,
                dynamic_shapes=(tuple({0: batch} for _ in example),),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise GailkitError(
            f"torch cannot export the '{policy.settings.core}' policy to ONNX. Keep a core's step to plain tensor "
            "operations, with no branch on a value; --debug shows where it failed."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold stack traces, with this machine's paths.
    spaces = {"observation_space": policy.observations.space, "action_space": policy.actions.space}
    for key, value in {"gailkit": __version__, **{name: space_to_json(each) for name, each in spaces.items()}}.items():
        model.metadata_props.add(key=key, value=value)
    return model.SerializeToString()


def _try_out(content: bytes, deployed: DeployedPolicy) -> None:
    """Tracing can silently freeze a branch or a size in a user's core, so the file must prove itself."""
    import onnxruntime

    session, predictor = onnxruntime.InferenceSession(content), Predictor(deployed.policy)
    state = None
    for step in range(_TRIAL_STEPS):
        observations, masks = _observations(deployed.policy, 2, step), _masks(deployed.policy, 2, step)
        feed = dict(zip(deployed.input_names, _inputs(deployed, observations, masks, state), strict=True))
        found = session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})
        action, state = predictor.predict(observations, state, deterministic=True, action_masks=masks)
        pairs = zip(found, (action, *(state or ())), strict=True)
        if not all(np.allclose(theirs, ours, rtol=1e-3, atol=1e-3) for theirs, ours in pairs):
            raise GailkitError(
                "The exported policy does not act as the trained one does, so nothing is written. "
                "Keep a core's step free of randomness and of branches on a value."
            )


def _observations(policy: Policy, count: int, seed: int) -> Any:
    space = copy.deepcopy(policy.observations.space)
    space.seed(seed)
    return stack([space.sample() for _ in range(count)])


def _masks(policy: Policy, count: int, seed: int) -> np.ndarray | None:
    """Masks that allow two random values of each choice, or one if the two are the same."""
    if policy.observations.masks is None:
        return None
    counts = category_ranges(policy.actions.space)[1]
    drawn = np.random.default_rng(seed).integers(counts, size=(2, count, len(counts)))
    return one_hot(drawn, counts).sum(axis=0) > 0


def _inputs(
    deployed: DeployedPolicy, observations: Any, masks: np.ndarray | None, state: tuple[np.ndarray, ...] | None
) -> list[np.ndarray]:
    images = deployed.policy.observations.image_paths
    arrays = [
        leaf_at(observations, path).astype(input_type(space, path in images)) for path, space in deployed.leaves.items()
    ]
    arrays += [] if masks is None else [masks]
    size = deployed.policy.state_size
    return [*arrays, *(state or [np.zeros((len(arrays[0]), size), np.float32)])] if size else arrays


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports much that is no concern of the user's."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
