"""A demonstration file that grows by an episode at a time, and survives a kill at any moment.

HDF5 cannot be added to safely in place, so the file is only ever replaced by a longer copy. While episodes come faster
than such copies can be made, each waits in a small file of its own, in the folder `NAME.pending` beside it.
"""

import itertools
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gailkit.demos import store
from gailkit.demos.episode import Demos, Episode
from gailkit.errors import GailkitError
from gailkit.files import sole_writer, writing_to

_LARGEST_COPYING_SHARE = 0.1


class Recording:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, store.pending_folder(path)
        self._count, self._copy_after = 0, 0.0
        self._pending: list[Episode] = []
        self._header: Demos | None = None
        self._latest: Episode | None = None
        if path.exists():
            kept = store.read_file(path)
            self._count, self._latest = len(kept.episodes), kept.episodes[-1]
            for waiting in store.read_pending(path, kept):
                self._note(waiting.episodes[0], waiting)
        self.settle()

    def add(self, episode: Episode, header: Demos) -> None:
        """When this returns, the episode is on the disk."""
        if self._latest is not None and time.monotonic() < self._copy_after:
            provenance = {**header.provenance, "follows": store.mark_of(self._latest)}
            waiting = replace(header, episodes=[episode], provenance=provenance)
            store.save_demos(waiting, self.folder / f"episode_{self._count}.h5", force=True)
            self._note(episode, header)
        else:
            self._note(episode, header)
            self.settle()

    def settle(self) -> None:
        """Move the waiting episodes into the file."""
        if self._pending and self._header is not None:
            started = time.monotonic()
            if self.path.exists():
                store.append_episodes(self._pending, self._header, self.path)
            else:
                store.save_demos(replace(self._header, episodes=self._pending), self.path)
            self._pending = []
            self._copy_after = started + (time.monotonic() - started) / _LARGEST_COPYING_SHARE
        shutil.rmtree(self.folder, ignore_errors=True)

    def _note(self, episode: Episode, header: Demos) -> None:
        provenance = {key: value for key, value in header.provenance.items() if key != "follows"}
        self._header, self._latest = replace(header, provenance=provenance), episode
        self._pending.append(episode)
        self._count += 1


@contextmanager
def recording(path: Path, replaces: bool) -> Iterator[Recording]:
    """Add to `path`, or with `replaces`, record beside it and take its place only once the block has succeeded."""
    target = path
    if replaces and path.exists():
        names = (path.with_name(f"{path.stem}.new{number or ''}{path.suffix}") for number in itertools.count())
        target = next(name for name in names if not name.exists())
    with sole_writer(path):
        growing = Recording(target)
        try:
            yield growing
        except BaseException:
            with suppress(GailkitError):  # They stay where they wait, and the first error is the one to tell.
                growing.settle()
            raise
        growing.settle()
        if target != path:
            with writing_to(path):
                target.replace(path)
            shutil.rmtree(store.pending_folder(path), ignore_errors=True)
