"""Other people's formats. A format translates a file to episodes and nothing more; the name is that of `--format`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gailkit.demos import hdf5, layout, store
from gailkit.demos.episode import Episode
from gailkit.demos.formats import arrow, flat, minari, packed, robots
from gailkit.demos.formats.job import Job
from gailkit.demos.formats.tables.reading import read_tables


@dataclass(frozen=True)
class Format:
    read: Callable[[Job], Iterator[Episode]]
    options: tuple[str, ...] = ()
    """The fields of a `Job`, among those that only some formats use, that this one does."""


def _read_native(job: Job) -> Iterator[Episode]:
    with hdf5.open_hdf5(job.path) as file:
        job.header, job.states_endings = layout.read_header(file, job.path), True
    yield from (episode for _, episode in store.stream_episodes(job.path))


FORMATS = {
    "gailkit": Format(_read_native),
    "minari": Format(minari.read_minari, ("obs_keys",)),
    "d4rl": Format(flat.read_d4rl),
    "d3rlpy": Format(flat.read_d3rlpy),
    "robomimic": Format(robots.read_robomimic, ("obs_keys", "mask")),
    "aloha": Format(robots.read_aloha, ("obs_keys",)),
    "gail": Format(packed.read_gail),
    "stable-baselines": Format(flat.read_stable_baselines),
    "baselines": Format(packed.read_baselines),
    "imitation": Format(packed.read_imitation),
    "imitation-arrow": Format(arrow.read_imitation_arrow),
    "lerobot": Format(arrow.read_lerobot, ("obs_keys",)),
    "csv": Format(read_tables, ("obs_keys", "columns", "actions_file")),
}
