"""What the benchmark scripts share."""

import json
import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click

reference_demos_option = click.option(
    "--demos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=lambda: Path(os.environ.get("GAILKIT_REFERENCE_DATA", "."), "paper-demos"),
    help="The folder that scripts/record_paper_demos.py wrote. Default: paper-demos under $GAILKIT_REFERENCE_DATA.",
)
reference_data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=lambda: os.environ.get("GAILKIT_REFERENCE_DATA", "."),
    help="The folder that holds paper-demos, paper-experts, tasks and wild. Default: $GAILKIT_REFERENCE_DATA.",
)
DOCS = Path(__file__).parents[1] / "docs"


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "gymnasium", "mujoco"))
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores ({processor}), {platform.system()}, Python {platform.python_version()}, {libraries}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append_line(path: Path, result: dict[str, Any]) -> None:
    if "warnings" in result:  # The commands that a diagnosis suggests hold paths of the machine that ran it.
        result = result | {"warnings": [re.sub(r"\n +gailkit .*", "", each) for each in result["warnings"]]}
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(result) + "\n")


def fill_page(page: Path, blocks: dict[str, str]) -> None:
    """Replace what stands between each pair of `<!-- name -->` and `<!-- /name -->`."""
    marked = re.compile(rf"<!-- ({'|'.join(blocks)}) -->.*?<!-- /\1 -->", re.DOTALL)
    page.write_text(
        marked.sub(lambda match: f"<!-- {match[1]} -->\n{blocks[match[1]]}\n<!-- /{match[1]} -->", page.read_text())
    )


def swept(runs: dict[str, dict[str, Any]], out: Path, **options: Any) -> Iterator[tuple[str, Any]]:
    """Train named sets of settings as a sweep, on a core each, and yield each name with its outcome as it ends."""
    from gailkit.sweeps.api import train_all
    from gailkit.sweeps.plan import PlannedRun

    names = {re.sub(r"\W+", "-", name): name for name in runs}
    planned = [PlannedRun(folder, runs[name] | {"rollout.workers": 0}) for folder, name in names.items()]
    for outcome in train_all(planned, out, **options):
        if outcome.error is None:
            yield names[outcome.run.name], outcome
        else:
            click.echo(f"{names[outcome.run.name]} failed: {outcome.error}", err=True)
