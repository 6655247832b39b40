from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gailkit.training.schedule import Schedule
from tests.synthetic import make_settings


def make_schedule(steps, envs=1, rollout_steps=1, checks=1, algo="gail"):
    sections = {"rollout": {"envs": envs, "steps": rollout_steps}, "selection": {"checks": checks}}
    return Schedule(make_settings(run={"steps": steps, "algo": algo}, **sections))


def iterations(schedule):
    return range(1, schedule.iterations + 1)


def test_the_last_iteration_takes_the_steps_that_would_not_fill_another():
    schedule = make_schedule(100, envs=2, rollout_steps=16)
    assert [schedule.rollout_steps(each) for each in iterations(schedule)] == [16, 16, 18]
    assert [schedule.env_steps(each) for each in range(4)] == [0, 32, 64, 100]
    assert [schedule.progress(each) for each in iterations(schedule)] == [0, 1 / 3, 2 / 3]


@given(st.integers(1, 3000), st.integers(1, 20), st.integers(1, 200))
def test_the_steps_add_up_to_what_was_asked_within_one_for_each_environment(steps, envs, rollout_steps):
    schedule = make_schedule(steps, envs, rollout_steps)
    lengths = [schedule.rollout_steps(each) for each in iterations(schedule)]
    assert all(0 < length < 2 * rollout_steps for length in lengths)
    assert envs * sum(lengths) == schedule.env_steps(schedule.iterations)
    assert abs(envs * sum(lengths) - steps) < envs


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_the_step_scale_starts_at_one_never_rises_and_stays_positive(count):
    schedule = make_schedule(count)
    scales = [schedule.step_scale(each) for each in iterations(schedule)]
    assert scales[0] == 1
    assert all(earlier >= later > 0 for earlier, later in pairwise(scales))


@pytest.mark.parametrize(
    ("count", "checks", "due"), [(8, 4, [0, 2, 4, 6, 8]), (10, 3, [0, 4, 7, 10]), (2, 8, [0, 1, 2])]
)
def test_checks_fall_at_the_start_at_the_end_and_evenly_between(count, checks, due):
    schedule = make_schedule(count, checks=checks)
    assert [each for each in range(count + 1) if schedule.check_is_due(each)] == due


def test_cloning_alone_takes_no_steps_and_is_checked_once():
    schedule = make_schedule(1000, algo="bc")
    assert (schedule.iterations, schedule.env_steps(0), schedule.check_is_due(0)) == (0, 0, True)
