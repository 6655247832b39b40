from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gailkit.learners.on_policy import entropy_scale, step_scale
from gailkit.training.schedule import Schedule
from tests.synthetic import make_settings


def make_schedule(steps, envs=1, rollout_steps=1, checks=1, algo="gail"):
    sections = {"rollout": {"envs": envs, "steps": rollout_steps}, "selection": {"checks": checks}}
    return Schedule(make_settings(run={"steps": steps, "algo": algo}, **sections))


def along(schedule, name):
    """The attribute after each iteration."""
    values = []
    while not schedule.is_over:
        schedule.advance()
        values.append(getattr(schedule, name))
    return values


def progresses(schedule):
    """What each iteration is told of the run's progress."""
    return [schedule.progress, *along(schedule, "progress")[:-1]]


def test_the_last_iteration_takes_the_steps_that_would_not_fill_another():
    assert along(make_schedule(100, envs=2, rollout_steps=16), "env_steps") == [32, 64, 100]
    assert progresses(make_schedule(100, envs=2, rollout_steps=16)) == [0, 1 / 3, 2 / 3]


@given(st.integers(1, 3000), st.integers(1, 20), st.integers(1, 200))
def test_the_steps_add_up_to_what_was_asked_within_one_for_each_environment(steps, envs, rollout_steps):
    schedule = make_schedule(steps, envs, rollout_steps)
    foreseen, totals = schedule.iterations, along(schedule, "env_steps")
    assert len(totals) == foreseen
    assert all(0 < later - earlier < 2 * envs * rollout_steps for earlier, later in pairwise([0, *totals]))
    assert abs(totals[-1] - steps) < envs


def test_an_extended_run_goes_on_from_an_uneven_end():
    schedule = make_schedule(200, envs=2, rollout_steps=16)
    schedule.iteration, schedule.env_steps = 3, 100
    assert along(schedule, "env_steps") == [132, 164, 200]


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_the_step_scale_starts_at_one_never_rises_and_stays_positive(count):
    scales = list(map(step_scale, progresses(make_schedule(count))))
    assert scales[0] == 1
    assert all(earlier >= later > 0 for earlier, later in pairwise(scales))


def test_the_entropy_bonus_is_gone_for_the_last_two_fifths_of_the_run():
    assert list(map(entropy_scale, progresses(make_schedule(5)))) == pytest.approx([1, 2 / 3, 1 / 3, 0, 0])


@pytest.mark.parametrize(("count", "checks", "due"), [(8, 4, [2, 4, 6, 8]), (10, 3, [4, 7, 10]), (2, 8, [1, 2])])
def test_evaluations_fall_at_the_start_at_the_end_and_evenly_between(count, checks, due):
    schedule = make_schedule(count, checks=checks)
    assert schedule.evaluation_is_due
    assert [number for number, is_due in enumerate(along(schedule, "evaluation_is_due"), start=1) if is_due] == due


def test_cloning_alone_takes_no_steps_and_is_evaluated_once():
    schedule = make_schedule(1000, algo="bc")
    assert (schedule.is_over, schedule.env_steps, schedule.evaluation_is_due) == (True, 0, True)
