"""`gailkit inspect-demos`."""

from pathlib import Path
from typing import Any

import click

from gailkit.cli.common import Command, env_flag, env_kwargs_option, print_json, stdout_reserved
from gailkit.errors import GailkitError, warn
from gailkit.shell import command_line


@click.command("inspect-demos", cls=Command)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
@click.option("--replay", is_flag=True, help="Play the actions again from each episode's seed; fail if they differ.")
@click.option(
    "--env", metavar="ID", help="The environment to check against, as ID or module:ID.  [default: the file's]"
)
@env_kwargs_option
def inspect_demos(file: Path, as_json: bool, replay: bool, env: str | None, env_kwargs: dict[str, Any] | None) -> None:
    """Summarise and check a demonstration file."""
    from gailkit.demos import inspection

    with stdout_reserved():
        summary = inspection.inspect_demos(file, replay=replay, env=env, env_kwargs=env_kwargs)
    if as_json:
        print_json(summary)
    else:
        click.echo("\n".join([str(file), *(f"  {label:<14}{text}" for label, text in _rows(summary))]))
    for warning in summary["warnings"]:
        warn(warning)
    if replay and (differences := summary["replay"]["differences"]):
        raise GailkitError(
            f"{len(differences)} of {summary['replay']['replayed']} episodes do not replay ({differences[0]}). "
            "Check the environment's version and --env-kwargs, and that each action is stored beside its observation."
        )
    if not as_json:
        flag = env_flag(env) if summary["env_id"] else ["--env", env or "ID"]
        click.echo(f"Next: {command_line('train', '--demos', file, *flag)}")


def _rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    episodes, arguments = summary["episodes"], summary["env_kwargs"]
    rows = [
        ("Environment", f"{summary['env_id'] or 'not named'}{f' {arguments}' if arguments else ''}"),
        ("Episodes", f"{episodes:,}"),
        ("Steps", f"{summary['steps']:,}"),
        ("Length", _spread(summary, "length")),
        ("Return", _spread(summary, "return")),
        ("Endings", ", ".join(f"{count:,} {ending}" for ending, count in summary["endings"].items() if count)),
        ("Observations", f"{summary['observations']}, final one kept in {summary['final_observations']} of {episodes}"),
        ("Actions", summary["actions"] or "not recorded"),
    ]
    if (rate := summary["success_rate"]) is not None:
        rows.append(("Success", f"{round(rate * episodes):,} of {episodes:,} episodes ({rate:.0%})"))
    if replay := summary["replay"]:
        unseeded = episodes - replay["replayed"]
        skipped = f"; {unseeded} more have no seed" if unseeded else ""
        rows.append(("Replay", f"{replay['matched']} of {replay['replayed']} episodes match{skipped}"))
    return rows


def _spread(summary: dict[str, Any], name: str) -> str:
    mean, std, least, most = (summary[f"{name}_{statistic}"] for statistic in ("mean", "std", "min", "max"))
    return "not recorded" if mean is None else f"mean {mean:.6g}, std {std:.3g}, from {least:.6g} to {most:.6g}"
