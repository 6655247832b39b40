"""Key events are posted to pygame's real queue, one entry of a script for each frame shown."""

import pygame
import pytest
from gymnasium import spaces

import gailkit
from gailkit.experts.human import Window
from gailkit.experts.keys import KeyMap
from tests.toy_envs import DelayedCue

pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    show = Window.show

    def run(env, script, **options):
        """ "+left" presses, "-left" releases, "left" taps, and "." does nothing."""
        frames = iter(script.split())

        def show_and_press(*arguments):
            show(*arguments)
            if (entry := next(frames)) != ".":
                kinds = {"+": [pygame.KEYDOWN], "-": [pygame.KEYUP]}.get(entry[0], [pygame.KEYDOWN, pygame.KEYUP])
                for kind in kinds:
                    pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(entry.lstrip("+-"))))

        monkeypatch.setattr(Window, "show", show_and_press)
        demos = gailkit.collect_demos(env, "human", env_kwargs={"max_episode_steps": 4}, fps=1000, **options)
        assert list(frames) == []
        return demos

    return run


def actions(demos):
    return [episode.actions.ravel().tolist() for episode in demos.episodes]


def test_held_and_tapped_keys_become_actions_beside_their_observations(play, tmp_path):
    demos = play("MountainCar-v0", ". . +left . -left right . return", episodes=1, out=tmp_path / "a.h5")
    assert actions(demos) == [[0, 0, 1, 2]]
    assert gailkit.inspect_demos(tmp_path / "a.h5", replay=True)["replay"]["matched"] == 1
    assert "render_mode" not in demos.env_kwargs


def test_where_no_action_is_idle_time_waits_for_a_key(play):
    assert actions(play("CartPole-v1", "left . . right . +left . return", episodes=1)) == [[0, 1, 0, 0]]


def test_an_episode_can_be_discarded_while_it_runs_or_afterwards(play):
    script = "left backspace  left . . . backspace  right . . left return"
    assert actions(play("Pendulum-v1", script, episodes=1)) == [[2, 0, 0, -2]]


@pytest.mark.parametrize("ending", ["escape", "return left escape"])
def test_escape_keeps_the_finished_episodes(play, ending):
    assert actions(play("Acrobot-v1", f"d . . . {ending}", episodes=5, keys="d=2,left=0,none=1")) == [[2, 1, 1, 1]]


def test_stopping_at_once_writes_nothing(play, tmp_path):
    with pytest.raises(gailkit.GailkitError, match="before any episode was kept"):
        play("CartPole-v1", "escape", out=tmp_path / "a.h5")
    assert list(tmp_path.iterdir()) == []


def test_the_largest_held_combination_wins():
    keys = KeyMap("left=[-1,0], up=[0,1], up+left=[-1,1], none=[0,0]", spaces.Box(-1, 1, (2,)))
    chosen = [keys.action(held).tolist() for held in ({"up"}, {"left", "up", "a"}, {"a"})]
    assert chosen == [[0, 1], [-1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [("left=5", "'left=5'"), ("left=0.5", "'left=0.5'"), ("lft=0", "unknown key"), ("escape=0", "run the recording")],
)
def test_wrong_keys_are_explained(play, keys, message):
    with pytest.raises(gailkit.GailkitError, match=message):
        play("CartPole-v1", "", keys=keys)


def test_other_spaces_need_keys_and_a_factory_must_render():
    with pytest.raises(gailkit.GailkitError, match="Pass --keys"):
        KeyMap(None, spaces.Discrete(4))
    with pytest.raises(gailkit.GailkitError, match="rgb_array"):
        gailkit.collect_demos(DelayedCue, "human")
