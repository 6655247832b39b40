"""Whether a column that is named like an environment's number is one, or a measurement such as the kind of terrain.

Rows are grouped by that number, so a measurement would cut episodes up and join steps that never followed each other.
"""

import numpy as np
from scipy.special import bdtrc

from gailkit.common.errors import GailkitError
from gailkit.formats.readers.episodes.recording import Marks, Recording
from gailkit.formats.readers.job import Job
from gailkit.maths.moments import mean_and_std

_MOST_ROWS, _MOST_VALUES = 10_000, 2**22
_CHANCE = 0.02


def check_env_column(job: Job, recording: Recording, marks: Marks) -> None:
    if "env" not in marks.by_row or "env" in job.columns:
        return
    envs, seen = marks.by_row["env"], recording.one("observations")
    groups = marks.by_row.get("episode", envs)
    rows = min(len(envs), _MOST_ROWS, _MOST_VALUES // max(1, seen.width))
    if 2 * envs.max() > len(envs):
        reason = "most rows have a value of their own"
    elif rows > 1 and _run_on(seen.rows(0, rows).reshape(rows, -1).astype(float), groups[:rows]):
        reason = "the observations run on from row to row when it changes"
    else:
        return
    raise GailkitError(
        f"{recording.where} has a column that is named like the number of an environment, but {reason}. "
        "If it is a measurement, leave it out with --column env= (nothing after it). If not, pass --column env=NAME."
    )


def _run_on(observations: np.ndarray, groups: np.ndarray) -> bool:
    """A sign test: are rows [N, D] nearer to the row above than to the last row of their own group [N]?

    Environments that take regular turns may all be in nearly the same state, so such rows do not count.
    """
    order, gaps = np.argsort(groups, kind="stable"), np.zeros(len(groups), int)
    gaps[order[1:]] = np.diff(order) * (np.diff(groups[order]) == 0)
    rows = np.flatnonzero((gaps[1:] > 1) & (gaps[:-1] > 0) & (np.diff(gaps) != 0)) + 1
    scaled = observations / mean_and_std(observations)[1]
    above, own = (np.abs(scaled[rows] - scaled[rows - back]).sum(axis=1) for back in (1, gaps[rows]))
    return bool(bdtrc((above < own).sum() - 1, (above != own).sum(), 0.5) < _CHANCE)
