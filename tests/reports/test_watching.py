import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from gymnasium import spaces

import gailkit
from gailkit.envs.window import Window
from tests.toy_envs import DelayedCue, tiny_run


class Fade(gym.Env):
    """Its frames get 50 redder at each of its three steps. They have an odd size, which MP4 does not allow."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        self.steps, self.pay = 0, seed % 7
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(1, self.steps, np.float32), self.pay, self.steps == 3, False, {"success": True}

    def render(self):
        return np.full((11, 13, 3), (50 * self.steps, 40, 90), np.uint8) if self.render_mode == "rgb_array" else None


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tiny_run(tmp_path_factory.mktemp("run"), None, env=Fade, algo="rl", steps=32)


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    """Filming in this process chooses renderers, which other tests must not inherit."""
    for name, value in {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "disable"}.items():
        monkeypatch.setenv(name, value)


def reds(path):
    reader = imageio_ffmpeg.read_frames(path)
    next(reader)
    return [round(frame[0] / 50) for frame in reader]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "single_env"), [("film.mp4", False), ("film.GIF", True)])
def test_a_film_shows_every_state_of_the_episodes_that_evaluate_plays(run, tmp_path, name, single_env):
    seen = gailkit.watch(run, tmp_path / name, env=Fade, episodes=2, seed=3, single_env=single_env)
    assert seen.returns == gailkit.evaluate(run, env=Fade, episodes=2, seed=3).returns
    assert reds(seen.film) == [0, 1, 2, 3, 3] * 2
    with pytest.raises(gailkit.GailkitError, match="--force"):
        gailkit.watch(run, seen.film, env=Fade)
    gailkit.watch(run, seen.film, env=Fade, force=True, single_env=True)
    assert len(reds(seen.film)) == 5


def test_mistakes_write_nothing_and_spare_another_programs_film(run, tmp_path):
    (theirs := tmp_path / "theirs.gif").write_bytes(b"GIF89a holiday")
    blind = type("Blind", (Fade,), {"render": lambda self: None})
    for out, env, message in [
        (theirs, Fade, "theirs.gif"),
        (tmp_path / "film.avi", Fade, ".mp4 or .gif"),
        (tmp_path / "film.mp4", blind, "could not be drawn"),
        (tmp_path / "film.mp4", DelayedCue, "The run has observations"),
    ]:
        with pytest.raises(gailkit.GailkitError, match=message):
            gailkit.watch(run, out, env=env, force=True, single_env=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"GIF89a holiday"]


def test_the_window_pauses_and_closes(run, monkeypatch):
    show, shown, keys = Window.show, [], {2: pygame.K_SPACE, 4: pygame.K_SPACE, 9: pygame.K_ESCAPE}

    def show_and_press(window, *arguments):
        window.fps = 1000
        show(window, *arguments)
        window.fps = 1
        shown.append(pygame.display.get_surface().get_at((300, 10)).r // 50)
        if len(shown) in keys:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=keys[len(shown)]))

    monkeypatch.setattr(Window, "show", show_and_press)
    seen = gailkit.watch(run, env=Fade)
    assert shown == [0, 1, 1, 1, 2, 3, 0, 1, 2]
    assert (seen.lengths, seen.successes, seen.film) == ([3], [True], None)


@pytest.mark.slow
def test_a_report_films_in_the_one_instance(run, tmp_path):
    opened = []

    def once():
        assert not opened
        opened.append(Fade())
        return opened[0]

    page = gailkit.report(run, tmp_path / "r.html", env=once, episodes=1, video=True, single_env=True)
    assert "data:video/mp4" in page.read_text()
