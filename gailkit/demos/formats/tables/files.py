"""Which files make up a recording: one table, a table for each episode, or a file for each field."""

import re
from pathlib import Path

from gailkit.demos.formats.job import Job, natural_order

_SUFFIXES = ".csv", ".tsv", ".txt", ".dat"
_FIELDS = {
    "observations": "observations?|obs|states?",
    "actions": "actions?|acts?|acs",
    "rewards": "rewards?|rews?",
    "done": "dones?",
    "terminated": "terminals?|terminated|terminations?",
    "truncated": "timeouts?|truncated|truncations?",
}


def table_files(folder: Path) -> list[Path]:
    """A folder's tables in order. Text files count only where there is no CSV, since they are often notes."""
    files = [each for each in folder.iterdir() if each.suffix.lower() in _SUFFIXES and not each.name.startswith(".")]
    tables = [each for each in files if each.suffix.lower() in _SUFFIXES[:2]]
    return sorted(tables or [each for each in files if each.stem.lower() != "readme"], key=natural_order)


def recordings(job: Job) -> list[dict[str, Path]]:
    """For each recording, its files by the field that they hold. "" is a table of all fields."""
    if job.actions_file:
        return [{"observations": job.path, "actions": job.actions_file}]
    families: dict[str, dict[str, Path]] = {}
    for path in table_files(job.path if job.path.is_dir() else job.path.parent):
        field, rest = _field_in_name(path.name)
        families.setdefault(rest, {})[field] = path
    found = []
    for family in families.values():
        is_split = {"observations", "actions"} <= family.keys()
        found += [family] if is_split else [{"": path} for path in family.values()]
    if job.path.is_dir():
        return found
    return [files for files in found if job.path in files.values()] or [{"": job.path}]


def _field_in_name(name: str) -> tuple[str, str]:
    """expert_actions.csv -> ("actions", "expert_*.csv")."""
    for field, pattern in _FIELDS.items():
        rest, count = re.subn(rf"(?<![a-z])({pattern})(?![a-z])", "*", name, count=1, flags=re.IGNORECASE)
        if count:
            return field, rest
    return "", name
