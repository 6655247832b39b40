"""`gailkit evaluate`."""

from dataclasses import asdict
from typing import Any

import click

from gailkit.cli.common import Command, env_kwargs_option, print_json, stdout_reserved


@click.command("evaluate", cls=Command)
@click.argument("run")
@click.option("--episodes", type=click.IntRange(min=1), default=20, show_default=True, help="Episodes to play.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Decides the episodes' starts.")
@click.option("--stochastic", is_flag=True, help="Sample actions, in place of taking the most likely.")
@click.option("--checkpoint", type=click.Choice(["best", "last"]), default="best", show_default=True)
@click.option("--env", metavar="ID", help="A Gymnasium id, or module:ID. Default: the run's own.")
@env_kwargs_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def evaluate_command(run: str, as_json: bool, **options: Any) -> None:
    """Score the policy of RUN on the environment's own reward."""
    from gailkit.evaluation.scores import evaluate

    with stdout_reserved():
        result = evaluate(run, **options)
    if as_json:
        print_json(asdict(result))
        return
    mode = "sampled" if options["stochastic"] else "greedy"
    click.echo(f"{run}: {options['checkpoint']} checkpoint, {result.episodes} {mode} episodes")
    click.echo(f"  return  {_shown(result.return_mean)} +- {_shown(result.return_std)}")
    click.echo(f"  length  {result.length_mean:.1f}")
    click.echo(f"  expert  {_shown(result.expert_return)}")
    click.echo(f"  random  {_shown(result.random_return)}")
    click.echo(f"  score   {_shown(result.normalized_score, 3)}  (0 is random, 1 is the expert)")


def _shown(value: float | None, decimals: int = 1) -> str:
    return "unknown" if value is None else f"{value:.{decimals}f}"
