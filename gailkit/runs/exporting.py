"""A run's policy as one ONNX file."""

import copy
import io
import json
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

from gailkit.common.errors import GailkitError, in_brief, missing_extra
from gailkit.common.marks import ONNX_POLICY
from gailkit.common.ownership import OutputFile
from gailkit.common.version import __version__
from gailkit.envs.nested import leaf_at, stack
from gailkit.envs.spaces import space_to_json
from gailkit.envs.vector_parts import category_ranges, one_hot
from gailkit.models.deployed import DeployedPolicy, input_type
from gailkit.models.policy import Policy
from gailkit.models.predictor import Predictor
from gailkit.runs.folder import CheckpointName, RunFolder

# The oldest operator set that torch's current exporter writes, and so the one that the most runtimes load.
DEFAULT_OPSET = 18
_OLDEST_OPSET = 11
_TRIAL_STEPS = 4


def export_policy(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    checkpoint: CheckpointName = "best",
    opset: int = DEFAULT_OPSET,
    force: bool = False,
) -> Path:
    """Write the run's greedy policy as ONNX, by default to policy.onnx in its folder, and return the file's path.

    `opset` is the version of ONNX's operator set. Give a lower one for a runtime that refuses the default.
    """
    folder = RunFolder(run)
    policy, path = folder.read_policy(checkpoint), folder.path / "policy.onnx" if out is None else Path(out)
    if path.suffix.lower() != ".onnx":
        raise GailkitError(f"gailkit exports ONNX, and {path} does not end in .onnx. Choose another --out.")
    output = OutputFile(path, ONNX_POLICY, force, inputs=[folder.path])
    output.check()
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("Exporting", "onnx")
    _check_opset(opset)
    deployed = DeployedPolicy(policy).eval()
    content = _convert(deployed, opset, folder.read_record().robot)
    _try_out(content, deployed)
    output.write(content)
    return path


def _check_opset(opset: int) -> None:
    import onnx

    newest = onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not _OLDEST_OPSET <= opset <= newest:
        raise GailkitError(f"--opset is {opset!r}. Give a whole number from {_OLDEST_OPSET} to {newest}.")


def _convert(deployed: DeployedPolicy, opset: int, robot: dict[str, Any] | None) -> bytes:
    import onnx

    policy = deployed.policy
    example = tuple(map(torch.from_numpy, _inputs(deployed, _observations(policy, 3, 0), _masks(policy, 3, 0), None)))
    failure = f"torch cannot export the '{policy.settings.core}' policy to ONNX opset {opset}."
    try:
        with _quietly():
            model = (_export if opset >= DEFAULT_OPSET else _export_for_an_old_runtime)(deployed, example, opset)
    except RuntimeError as error:
        advice = "Keep" if opset == DEFAULT_OPSET else f"Try --opset {DEFAULT_OPSET}, and keep"
        raise GailkitError(
            f"{failure} {advice} a core's step to plain tensor operations, with no branch on a value; "
            "--debug shows where it failed."
        ) from error
    # Where torch cannot convert a model to the wanted opset, it returns the unconverted one.
    if any(not each.domain and each.version != opset for each in model.opset_import):
        raise GailkitError(f"{failure} Try --opset {DEFAULT_OPSET}.")
    # A runtime refuses a file format that is newer than itself, whatever the opset.
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # Older formats lack them, and they hold stack traces with this machine's paths.
    spaces = {"observation_space": policy.observations.space, "action_space": policy.actions.space}
    for key, value in {"gailkit": __version__, **{name: space_to_json(each) for name, each in spaces.items()}}.items():
        model.metadata_props.add(key=key, value=value)
    if robot is not None:
        model.metadata_props.add(key="robot", value=json.dumps(robot))
    return model.SerializeToString()


def _export(deployed: DeployedPolicy, example: tuple[torch.Tensor, ...], opset: int) -> Any:
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        deployed,
        example,
        input_names=deployed.input_names,
        output_names=deployed.output_names,
        dynamic_shapes=(tuple({0: batch} for _ in example),),
        opset_version=opset,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _export_for_an_old_runtime(deployed: DeployedPolicy, example: tuple[torch.Tensor, ...], opset: int) -> Any:
    """With torch's earlier exporter. ONNX's version converter cannot take Split or LayerNormalization this far down."""
    import onnx

    file: Any = io.BytesIO()
    torch.onnx.export(
        deployed,
        example,
        file,
        input_names=deployed.input_names,
        output_names=deployed.output_names,
        dynamic_axes={name: {0: "batch"} for name in (*deployed.input_names, *deployed.output_names)},
        opset_version=opset,
        dynamo=False,
    )
    model = onnx.load_model_from_string(file.getvalue())
    # This exporter drops the inputs that --keep-obs hides and loses sizes, but every opset must be called alike.
    for described, names, tensors in (
        (model.graph.input, deployed.input_names, example),
        (model.graph.output, deployed.output_names, deployed(*example)),
    ):
        del described[:]
        for name, tensor in zip(names, tensors, strict=True):
            kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.detach().numpy().dtype)
            described.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *tensor.shape[1:]]))
    return model


def _try_out(content: bytes, deployed: DeployedPolicy) -> None:
    """Tracing can silently freeze a branch or a size in a user's core, so the file must prove itself."""
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(content)
    except Exception as error:  # onnxruntime's errors share no narrower class.
        raise GailkitError(
            f"onnxruntime cannot load the exported policy ({in_brief(error)}), so nothing is written. "
            f"Upgrade onnxruntime, or try another --opset; the default is {DEFAULT_OPSET}."
        ) from error
    predictor, state = Predictor(deployed.policy), None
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
    layout = deployed.policy.observations
    arrays = [
        leaf_at(observations, path).astype(input_type(layout, path, space)) for path, space in deployed.leaves.items()
    ]
    arrays += [] if masks is None else [masks]
    size = deployed.policy.acting_state_size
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
