"""What particular simulators need before an environment is built."""

import sys
from functools import partial
from typing import Any

import numpy as np


def prepare_simulators(recipe: object) -> None:
    entry_point = str(getattr(recipe, "entry_point", ""))
    is_robotics = "gymnasium_robotics" in sys.modules or entry_point.startswith("gymnasium_robotics.")
    if is_robotics:
        _mend_robotics()
    if "mujoco" in sys.modules or entry_point.startswith("gymnasium.envs.mujoco."):
        _quieten_mujoco()
    if "ale_py" in sys.modules:
        ale_py = sys.modules["ale_py"]
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # It greets once in every worker.


def _quieten_mujoco() -> None:
    """MuJoCo repeats its models' deprecation notices for every environment built, and logs to the working folder."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda text: "deprecated" in text or print(f"MuJoCo: {text}", file=sys.stderr))


def _mend_robotics() -> None:
    """Gymnasium-Robotics 1.4 cannot build a Fetch task under MuJoCo 4.2.

    Its four helpers for joints look for a NumPy integer among MuJoCo's enums, which no longer equal one. Where that
    is so, MuJoCo's own access to a joint by its name takes their place.
    """
    import mujoco
    from gymnasium_robotics.utils import mujoco_utils

    hinge = mujoco.mjtJoint.mjJNT_HINGE
    if np.int32(int(hinge)) not in (hinge,):
        for quantity in ("qpos", "qvel"):
            setattr(mujoco_utils, f"get_joint_{quantity}", partial(_read_joint, quantity))
            setattr(mujoco_utils, f"set_joint_{quantity}", partial(_write_joint, quantity))


def _read_joint(quantity: str, model: Any, data: Any, name: str) -> np.ndarray:
    return np.array(getattr(data.joint(name), quantity))


def _write_joint(quantity: str, model: Any, data: Any, name: str, value: Any) -> None:
    np.copyto(getattr(data.joint(name), quantity), value)
