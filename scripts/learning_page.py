"""From the learning benchmark's results to the tables and curves of docs/benchmarks.md."""

from typing import Any

import numpy as np
from benchmarking import DOCS, fill_page, markdown_table, read_lines
from learning_protocol import EARLY_ENDING, ROWS, Row
from matplotlib.figure import Figure

PAGE = DOCS / "benchmarks.md"
RESULTS, CURVES = DOCS / "benchmarks" / "learning.jsonl", DOCS / "benchmarks" / "curves.png"
Run = dict[str, Any]


def read_results() -> dict[str, Run]:
    return {run["name"]: run for run in read_lines(RESULTS)}


def _runs(results: dict[str, Run], row: Row, variant: str) -> list[Run]:
    """All the seeds, or none: a mean over those that happened to finish first would mislead."""
    names = [row.name(variant, seed) for seed in row.seeds_of(variant)]
    return [results[name] for name in names] if set(names) <= results.keys() else []


def _mean(runs: list[Run], key: str = "score") -> str:
    return f"{np.mean([run[key] for run in runs]):z.2f}" if runs else ""


def _thousands(steps: float) -> str:
    return f"{steps / 1e6:.3g}M" if steps >= 1e6 else f"{steps / 1e3:.0f}k"


def _score(runs: list[Run]) -> str:
    return f"**{_mean(runs)}**" + (f" ({', '.join(_mean([run]) for run in runs)})" if len(runs) > 1 else "")


def score_table(results: dict[str, Run]) -> str:
    lines = []
    for row in ROWS:
        gail, cloning, alone = (_runs(results, row, variant) for variant in ("gail", "bc", "no-bc"))
        if gail and row.task != EARLY_ENDING:
            scores = _score(gail), _mean(gail, "last_score")
            baselines = _mean(cloning), _mean(alone), row.published
            lines.append([row.setting, row.task, _thousands(row.steps), *scores, *baselines])
    header = "Setting", "Task", "Steps", "`best`", "`last`", "`--algo bc`", "`--no-bc`", "Published"
    return markdown_table(header, lines)


def endings_sentence(results: dict[str, Run]) -> str:
    row = next(row for row in ROWS if row.task == EARLY_ENDING)
    if not (runs := _runs(results, row, "gail")):
        return "Not measured yet."
    return (
        "GAIL also learns to end episodes. A CartPole expert that drives off the track does so after "
        f"{runs[0]['expert_length']:.1f} steps, and its imitation with `--no-bc` after {runs[0]['length']:.1f}."
    )


def ranking_sentence(results: dict[str, Run]) -> str:
    """Regret is the highest score at any evaluation, less that of the evaluation with the least distance."""
    regrets = []
    for row in ROWS:
        if (runs := _runs(results, row, "gail")) and row.task != EARLY_ENDING:
            curves = [np.array([(point["distance"], point["score"]) for point in run["curve"]]) for run in runs]
            regrets.append(np.mean([curve[:, 1].max() - curve[curve[:, 0].argmin(), 1] for curve in curves]))
    if not regrets:
        return "Not measured yet."
    return (
        "Choosing `best` by distance and not by the true return costs a row "
        f"{np.mean(regrets):.3f} of score on average, and {max(regrets):.3f} at most."
    )


def draw_curves(results: dict[str, Run]) -> None:
    rows = [row for row in ROWS if _runs(results, row, "gail")]
    figure = Figure(figsize=(12, 2.5 * -(-len(rows) // 4) or 1), layout="constrained")
    for number, row in enumerate(rows, start=1):
        axes = figure.add_subplot(-(-len(rows) // 4), 4, number)
        for variant, color in (("no-bc", "tab:orange"), ("gail", "tab:blue")):
            for run in _runs(results, row, variant):
                points = np.array([(point["env_steps"] / 1e6, point["score"]) for point in run["curve"]])
                axes.plot(*points.T, color=color, linewidth=1)
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set_title(f"{row.task}\n{row.setting}", fontsize=9)
        low, high = axes.get_ylim()
        axes.set(xlabel="million steps", ylabel="score" if number % 4 == 1 else "")
        axes.set_ylim(min(low, -0.1), max(high, 1.3))
    figure.savefig(CURVES, dpi=80)


def write_page() -> None:
    results = read_results()
    blocks = {
        "scores": score_table(results),
        "endings": endings_sentence(results),
        "ranking": ranking_sentence(results),
    }
    fill_page(PAGE, blocks)
    draw_curves(results)
