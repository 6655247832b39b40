"""Float cameras and depth are images, in any unit."""

import json
import shutil
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict

import gailkit
from gailkit.envs.images import is_image_array
from gailkit.envs.observations import ObservationLayout
from tests.toy_envs import tiny_run

pytestmark = pytest.mark.filterwarnings("ignore::gailkit.GailkitWarning")
GREYS = np.random.default_rng(0).integers(256, size=(6, 12, 12, 4))


class Rig(gym.Env):
    action_space = Box(-1, 1, (1,))

    def __init__(self, colour=(np.float32, 1 / 255), depth=(np.float32, 0.01)):
        self.frames = {
            "colour": (GREYS[..., :3] * colour[1]).astype(colour[0]),
            "depth": (GREYS[..., 3:] * depth[1]).astype(depth[0]),
        }
        self.observation_space = Dict(
            {key: Box(0, each.max(), each.shape[1:], each.dtype) for key, each in self.frames.items()}
        )

    def seen(self, rows):
        return {key: each[rows] for key, each in self.frames.items()}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.seen(0), {}

    def step(self, action):
        self.time += 1
        return self.seen(self.time), 0.0, False, self.time == 5, {}


def trained(out, make, is_frozen):
    actions = np.linspace(-1, 1, 5, dtype=np.float32)[:, None]
    demos = gailkit.Demos([gailkit.Episode(5, make().frames, actions, ending="truncated")])
    run = tiny_run(out, demos, {"policy.frozen_encoder": is_frozen, "cloning.steps": 30}, env=make, steps=32)
    return gailkit.load_policy(run).predict(make().frames, deterministic=True)[0]


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((84, 84, 3), np.float32, True),
        ((3, 16, 16), np.float64, True),
        ((32, 32, 1), np.float16, True),
        ((48, 64), np.uint16, True),
        ((128, 128, 1), np.int16, True),
        ((4, 64, 64), np.float32, True),
        ((4, 16, 16, 3), np.float32, True),
        ((16, 48), np.float32, False),
        ((4, 16, 20), np.float32, False),
        ((1024, 3), np.float32, False),
        ((64, 64), np.int64, False),
    ],
)
def test_tables_and_point_clouds_are_no_images(shape, dtype, expected):
    assert is_image_array(shape, dtype) == expected


def test_a_run_of_release_0_1_that_flattened_depth_acts_exports_and_trains_on_as_before(tmp_path):
    sample = Path(__file__).parents[1] / "data" / "run-v2-depth"
    expected = np.array(json.loads(sample.with_name("run-v2-depth-actions.json").read_text()))
    run, frames = shutil.copytree(sample, tmp_path / "run"), np.random.default_rng(0).random((3, 12, 12, 1), np.float32)
    assert gailkit.load_policy(run).predict(frames, deterministic=True)[0] == pytest.approx(expected, abs=1e-5)
    session = onnxruntime.InferenceSession(gailkit.export_policy(run, opset=15))
    assert session.run(None, {"observation": frames})[0] == pytest.approx(expected, abs=1e-5)
    demos = gailkit.Demos([gailkit.Episode(2, each, np.float32([[0.5], [-0.5]])) for each in (frames, frames[::-1])])
    following = gailkit.train(demos, offline=True, init_from=run, out=tmp_path / "next", settings={"cloning.steps": 1})
    assert gailkit.load_policy(following).module.observations.vector_size == 144


def test_depth_keeps_its_values_and_what_is_out_of_range_reads_as_zero():
    depth = np.full((1, 32, 32), 1.234, np.float32)
    depth[0, 0, :2] = np.inf, np.nan
    assert ObservationLayout(Box(0, np.inf, (32, 32))).encode(depth).pixels[0, :3] == pytest.approx([0, 0, 1.234])


@pytest.mark.parametrize("is_frozen", [True, False])
def test_bytes_and_millimetres_teach_what_floats_and_metres_do_and_onnx_agrees(tmp_path, is_frozen):
    expected = trained(tmp_path / "floats", Rig, is_frozen)
    assert np.ptp(expected) > 0.1
    whole_numbers = partial(Rig, (np.uint8, 1), (np.uint16, 10))
    assert trained(tmp_path / "whole", whole_numbers, is_frozen) == pytest.approx(expected, abs=0.02)
    session = onnxruntime.InferenceSession(gailkit.export_policy(tmp_path / "whole", opset=15))
    frames = whole_numbers().frames
    (found,) = session.run(
        None, {"observation.colour": frames["colour"], "observation.depth": np.float32(frames["depth"])}
    )
    assert found == pytest.approx(expected, abs=0.02)
