"""The run folder: config.toml, run.json, metrics.jsonl and checkpoints/."""

import itertools
import json
import math
import os
import re
import shutil
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from gailkit.errors import GailkitError
from gailkit.files import check_parent, write_atomically, write_failure
from gailkit.settings.schema import Settings
from gailkit.settings.toml import to_toml

FORMAT_VERSION = 1
CheckpointName: TypeAlias = Literal["best", "last"]


class RunRecord(BaseModel):
    """run.json: the facts about a run that are not settings."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    env_id: str | None
    env_kwargs: dict[str, Any]
    expert_return: float | None
    """The mean return of the episodes trained on."""
    demos_hash: str | None
    versions: dict[str, str]


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.config_path = self.path / "config.toml"
        self.record_path = self.path / "run.json"
        self.metrics_path = self.path / "metrics.jsonl"
        self.checkpoints_path = self.path / "checkpoints"

    @classmethod
    def claim_new(cls, name: str) -> "RunFolder":
        """Make an empty folder under runs/. Runs that start at the same moment each get their own."""
        stem = re.sub(r"[^\w.-]+", "-", name)
        for number in itertools.count(1):
            path = Path("runs", f"{stem}-{number}")
            check_parent(path)
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            return cls(path)
        raise AssertionError

    def check_free(self, force: bool) -> None:
        """Refuse a path that holds anything, unless it is a run and `force` is set."""
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            if not self.record_path.is_file():
                raise GailkitError(f"{self.path} exists and is not a gailkit run. Choose another --out.")
            if not force:
                raise GailkitError(
                    f"{self.path} already holds a run. Choose another --out, or pass --force to replace it."
                )
        check_parent(self.record_path)

    def start(self, settings: Settings, record: RunRecord) -> None:
        """Begin a run here. Of an earlier run, only gailkit's own files are replaced."""
        shutil.rmtree(self.checkpoints_path, ignore_errors=True)
        write_atomically(self.record_path, record.model_dump_json(indent=2) + "\n")
        write_atomically(self.config_path, to_toml(settings))
        write_atomically(self.metrics_path, "")

    def read_record(self) -> RunRecord:
        if not self.record_path.is_file():
            problem = "is not a gailkit run: it has no run.json" if self.path.exists() else "does not exist"
            raise GailkitError(f"{self.path} {problem}. Give the folder that `gailkit train` wrote.")
        try:
            content = json.loads(self.record_path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise GailkitError(f"{self.path} was written by a newer gailkit. Upgrade gailkit.")
            return RunRecord.model_validate(content)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise GailkitError(f"{self.record_path} is damaged ({reason}). Copy the run again.") from error

    def checkpoint_path(self, name: str) -> Path:
        return self.checkpoints_path / f"{name}.pt"

    def existing_checkpoint(self, name: CheckpointName) -> Path:
        self.read_record()
        if name not in ("best", "last"):
            raise GailkitError(f"Unknown checkpoint '{name}'. Choose best or last.")
        path = self.checkpoint_path(name)
        if not path.is_file():
            raise GailkitError(f"{self.path} has no '{name}' checkpoint. Let training run for longer, or train again.")
        return path

    def append_metrics(self, metrics: dict[str, float]) -> None:
        line = json.dumps({name: value if math.isfinite(value) else None for name, value in metrics.items()})
        try:
            with self.metrics_path.open("a") as file:
                file.write(line + "\n")
        except OSError as error:
            raise write_failure(self.metrics_path, error) from error

    def read_metrics(self) -> list[dict[str, Any]]:
        """Each whole line; a run that is still going may be in the middle of its last one."""
        return [json.loads(line) for line in self.metrics_path.read_text().split("\n")[:-1]]
