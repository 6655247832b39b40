"""The small JSON files that describe datasets."""

import json
from pathlib import Path
from typing import Any

from gailkit.errors import GailkitError

_MOST_BYTES = 64 * 2**20


def read_json_object(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise GailkitError(f"{path} is past the limit of 64 MiB for a description. Check that it is the right file.")
    return json_object(path.read_bytes(), str(path))


def json_object(text: Any, where: str) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str | bytes) else text
    except (ValueError, RecursionError) as error:
        raise GailkitError(f"{where} is not valid JSON ({error}). Copy it again.") from error
    if not isinstance(value, dict):
        raise GailkitError(f"{where} is not a JSON object. Copy it again.")
    return value
