"""`gailkit train`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from gailkit.cli.common import Command, env_kwargs_option, env_option, free_report, success_option, wrapper_option
from gailkit.cli.printing import echo, messages
from gailkit.common.errors import GailkitError
from gailkit.common.shell import command_line
from gailkit.config.flags import FLAGS

_COUNT = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1)


def _share_or_mask(context: click.Context, parameter: click.Parameter, text: str | None) -> float | str | None:
    try:
        share = float(text or "")
    except ValueError:
        return text
    if not 0 < share < 1:
        raise click.BadParameter("Give a share between 0 and 1, such as 0.2, or the name of a mask.")
    return share


class _TrainCommand(Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """One --demos takes all the files that follow it, as a shell's `*` gives them."""
        words: list[str] = []
        for word in args:
            words += ["--demos", word] if words[-2:-1] == ["--demos"] and not word.startswith("-") else [word]
        return super().parse_args(context, words)


@click.command("train", cls=_TrainCommand)
@click.option(
    "--demos", metavar="FILE...", multiple=True, help="Demonstrations, or clips. Default: the one file in demos/."
)
@env_option("the demos' own")
@env_kwargs_option
@wrapper_option
@success_option
@click.option("--robot", metavar="FILE.xml", help="A MuJoCo model, in place of --env. --demos are its motion clips.")
@click.option("--single-env", is_flag=True, default=None, help="Open one instance, once, as for a real robot.")
@click.option("--policy", metavar="mlp|gru|lstm", help="Default: mlp. Take gru where observations hide something.")
@click.option(
    "--head", metavar="NAME", help="gaussian, mixture, flow, categorical or a registered one. Default: by the task."
)
@click.option(
    "--optimizer",
    metavar="NAME",
    help="trpo (the default), ppo or a2c. For fewer steps, off-policy: sac, td3, ddpg, naf or dqn. "
    "For a flow head, guided.",
)
@click.option(
    "--algo",
    type=click.Choice(["gail", "amp", "airl", "bc", "dagger", "rl"]),
    help="Default: gail. amp does the environment's task in the demos' style, airl learns a reward to reuse, bc only "
    "clones, dagger asks --expert, and rl uses the environment's reward.",
)
@click.option(
    "--style-obs", metavar="PARTS", help="What the discriminator sees, as for --keep-obs. Default: what the demos hold."
)
@click.option("--task-weight", type=_SHARE, help="The environment's share of the reward. Default: 0.4 for amp, else 0.")
@click.option("--demo-starts", type=_SHARE, help="The share of episodes that start from a frame of the demos.")
@click.option("--offline", is_flag=True, default=None, help="Clone with no environment, for --algo bc.")
@click.option(
    "--validation",
    metavar="SHARE|MASK",
    callback=_share_or_mask,
    help="The episodes that --offline holds out. Default: the file's mask valid, or 0.2; 0.05 for a flow head.",
)
@click.option("--expert", metavar="SPEC", help="Whom dagger asks, as collect-demos names an expert. human takes over.")
@click.option("--expert-algo", metavar="NAME", help="The algorithm of a Stable-Baselines3 --expert.")
@click.option("--vec-normalize", metavar="FILE", help="Its VecNormalize statistics.")
@click.option("--frame-stack", type=_COUNT, help="The frames that its VecFrameStack held.")
@click.option("--keys", metavar="KEY=ACTION,...", help="The keys of --expert human, as for collect-demos.")
@click.option("--fps", type=float, help="Its steps a second. Default: the environment's own.")
@click.option("--save-demos", type=click.Path(path_type=Path), help="Also write dagger's answers as demonstrations.")
@click.option("--steps", type=_COUNT, help="Environment steps to learn from. Default: by the action space.")
@click.option("--seed", type=click.IntRange(min=0), help="Default: 0.")
@click.option("--out", metavar="RUN", help="Default: a new folder under runs/.")
@click.option("--force", is_flag=True, help="Replace the run at --out.")
@click.option("--resume", metavar="RUN", help="Go on with a run, with its settings. --steps extends it.")
@click.option("--init-from", metavar="RUN", help="Start from another run's best policy.")
@click.option("--state-only", is_flag=True, default=None, help="Ignore the demos' actions.")
@click.option("--all-demos", is_flag=True, default=None, help="Count every episode alike, whatever its labels say.")
@click.option("--endings", type=click.Choice(["good", "bad"]), help="Whether terminating is the goal, or a failure.")
@click.option("--successful-only", is_flag=True, default=None, help="Use only the episodes that succeeded.")
@click.option("--min-return", type=float, metavar="R", help="Use only the episodes with at least this return.")
@click.option("--max-episodes", type=_COUNT, help="Use only the first N episodes.")
@click.option("--subsample", type=_COUNT, help="Use only every Kth transition.")
@click.option(
    "--select",
    type=click.Choice(["distance", "success", "return", "last"]),
    help="What chooses the best checkpoint. Default: the distance to the demos, which needs no reward.",
)
@click.option("--keep-obs", metavar="PARTS", help="See only these parts of the observation: 0:5 or 0,2 or key,key.")
@click.option("--no-bc", is_flag=True, help="No cloning start and no cloning term: GAIL alone.")
@click.option(
    "--workers", type=click.IntRange(min=0), help="Processes that step environments. Default: by cores and cost."
)
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda", "mps"]), help="Default: auto, which takes a GPU for images."
)
@click.option("--ray", metavar="ADDRESS", help="Run the workers on a Ray cluster; local starts a private one.")
@click.option("--tensorboard", is_flag=True, default=None, help="Also log for TensorBoard.")
@click.option("--tracker", type=click.Choice(["wandb", "mlflow"]), help="Also log to Weights & Biases or MLflow.")
@click.option("--config", metavar="FILE.toml", help="Settings, such as a run's config.toml.")
@click.option("--set", "assignments", metavar="SECTION.KEY=VALUE", multiple=True, help="Any setting; repeatable.")
@click.option("--list-settings", is_flag=True, help="Show every setting.")
def train_command(
    demos: tuple[str, ...],
    env: str | None,
    wrappers: tuple[str, ...],
    out: str | None,
    force: bool,
    resume: str | None,
    ray: str | None,
    no_bc: bool,
    config: str | None,
    assignments: tuple[str, ...],
    **flags: Any,
) -> None:
    """Train a policy to imitate demonstrations."""
    from gailkit.config.toml import describe_settings, parse_assignment

    if flags.pop("list_settings"):  # Before the imports below, which take seconds.
        echo(describe_settings())
        return
    from gailkit.algorithms import has_ended
    from gailkit.cli.training_display import TrainingDisplay
    from gailkit.envs.source import flags_to_repeat
    from gailkit.experts.sources import ExpertOptions
    from gailkit.training.api import prepare_run
    from gailkit.training.expert_flags import ExpertFlags
    from gailkit.training.request import gather_changes

    options = ExpertOptions(False, *map(flags.pop, ("expert_algo", "vec_normalize", "frame_stack")))
    asking = ExpertFlags(flags.pop("expert"), options, *map(flags.pop, ("keys", "fps", "save_demos")))
    named = {FLAGS[flag]: value for flag, value in flags.items()}
    named["cloning.enabled"] = False if no_bc else None
    changes = gather_changes(config, dict(map(parse_assignment, assignments)), named)
    files = demos if demos or resume else _demos_by_default(changes, env)
    runner = prepare_run(
        changes, files, env, out, resume, force, ray, config, wrappers, partial(echo, err=True), asking
    )
    run, settings = runner.folder.path, runner.task.settings
    more = [] if settings.run.offline else flags_to_repeat(runner.task.record)
    saving = ["--save-demos", asking.save_demos] if asking.save_demos else []
    go_on = command_line("train", "--resume", run, *more, *asking.flags, *saving, *(["--ray", ray] if ray else []))
    try:
        with TrainingDisplay(runner, messages) as display:
            runner.run(display.update)
    except (KeyboardInterrupt, GailkitError) as stop:
        if runner.has_started:
            stop.add_note(f"To go on: {go_on}")
        raise
    extension = "" if settings.run.offline else " A larger --steps extends it."
    echo(f"Wrote {run}" if display.has_shown else f"{run} is finished.{extension}")
    if not has_ended(settings, runner.folder.metrics.read()):
        echo(f"To go on: {go_on}")
    following = ["report", run, *free_report(run)] if settings.run.offline else ["evaluate", run, *more]
    echo(f"Next: {command_line(*following)}")


def _demos_by_default(changes: dict[str, Any], env: str | None) -> list[Path]:
    from gailkit.config.schema import Settings
    from gailkit.config.toml import with_changes
    from gailkit.runs.folder import RunFolder

    settings = with_changes(Settings(), changes)
    if settings.demos.files or settings.robot.model or not settings.run.imitates:
        return []
    origin = settings.run.init_from
    return [_default_demos(env or settings.env.id or (RunFolder(origin).read_record().env_id if origin else None))]


def _default_demos(env: str | None) -> Path:
    """The file that `collect-demos` wrote by default."""
    from gailkit.formats.native.store import default_path

    found = sorted(Path("demos").glob("*.h5"))
    if env is not None:
        found = [path for path in found if path == default_path(env.rpartition(":")[2])]
    if not found:
        collect = command_line("collect-demos", *(["--env", env] if env else []))
        raise GailkitError(
            f"There are no demonstrations in demos/. Pass --demos FILE, or record some with `{collect}`."
        )
    if len(found) > 1:
        raise GailkitError(
            f"demos/ holds several files ({', '.join(path.name for path in found)}). Choose with --demos."
        )
    return found[0]
