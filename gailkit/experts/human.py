"""A person at the keyboard, as an expert."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from gailkit.demos.episode import Episode
from gailkit.errors import GailkitError, missing_extra
from gailkit.experts.expert import Discarded, Stopped
from gailkit.experts.keys import KeyMap

_BAR_HEIGHT = 56
_LEAST_WIDTH = 600


class Window:
    """Shows frames above two lines of text, and reports the keys."""

    def __init__(self, title: str, fps: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        try:
            import pygame
        except ImportError as error:
            raise missing_extra("--expert human", "human") from error
        self._pygame, self._fps, self._clock = pygame, fps, pygame.time.Clock()
        self._held: set[str] = set()
        try:
            pygame.display.init()
            has_screen = pygame.display.get_driver() not in ("offscreen", "dummy") or "SDL_VIDEODRIVER" in os.environ
        except pygame.error:
            has_screen = False
        if not has_screen:
            raise GailkitError("--expert human needs a screen, and there is none. Run it on a desktop.")
        pygame.font.init()
        pygame.display.set_caption(title)
        self._font = pygame.font.Font(None, 24)

    def check_key(self, name: str) -> None:
        try:
            is_known = self._pygame.key.name(self._pygame.key.key_code(name)) == name
        except ValueError:
            is_known = False
        if not is_known:
            raise GailkitError(f"--keys has the unknown key '{name}'. Use names such as left, up, space, a or 1.")

    def show(self, frame: np.ndarray, *lines: str) -> None:
        pygame = self._pygame
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        image = pygame.transform.scale_by(image, max(1, _LEAST_WIDTH // image.get_width()))
        size = max(_LEAST_WIDTH, image.get_width()), image.get_height() + _BAR_HEIGHT
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        screen.fill("black")
        screen.blit(image, ((size[0] - image.get_width()) // 2, 0))
        for row, line in enumerate(lines):
            screen.blit(self._font.render(line, True, "white"), (10, image.get_height() + 8 + 23 * row))
        pygame.display.flip()
        self._clock.tick(self._fps)

    def keys(self) -> tuple[set[str], set[str]]:
        """The keys that are held, and those pressed since the last call. Closing the window presses escape."""
        pygame, pressed = self._pygame, set()
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                pressed.add("escape")
            elif event.type == pygame.KEYDOWN:
                pressed.add(pygame.key.name(event.key))
                self._held.add(pygame.key.name(event.key))
            elif event.type == pygame.KEYUP:
                self._held.discard(pygame.key.name(event.key))
        return set(self._held), pressed

    def close(self) -> None:
        self._pygame.display.quit()


class HumanExpert:
    """An episode waits for its first key. Where no action stands for "no key", time moves only while one is held."""

    description = "human"

    def __init__(self, env: gym.Env, keys: str | None, fps: float | None) -> None:
        if fps is not None and not fps > 0:
            raise GailkitError(f"--fps is {fps}. Give a number above 0.")
        if env.render_mode != "rgb_array":
            raise GailkitError('--expert human shows the environment\'s frames. Make it with render_mode="rgb_array".')
        self._env, self._keys = env, KeyMap(keys, env.action_space)
        self._window = Window("gailkit", fps or env.metadata.get("render_fps") or 30)
        for name in self._keys.names:
            self._window.check_key(name)
        self._kept = self._steps = 0
        self._is_leaving = False

    def begin_episode(self, seed: int) -> None:
        if self._is_leaving:
            raise Stopped
        self._steps = 0

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        frame = self._frame()
        while True:
            state = f"step {self._steps}" if self._steps else "press a key to start"
            self._window.show(
                frame,
                f"Episode {self._kept + 1}: {state}.   {self._keys.text.replace(',', ', ')}",
                "Backspace discards this episode.   Esc saves the finished ones and stops.",
            )
            held, pressed = self._window.keys()
            if "escape" in pressed:
                raise Stopped
            if "backspace" in pressed:
                raise Discarded
            # A tap may begin and end between two frames.
            action = self._keys.action(held | pressed)
            if action is not None and (self._steps or pressed or held & self._keys.names):
                self._steps += 1
                return action

    def review(self, episode: Episode) -> None:
        frame, pressed = self._frame(), set[str]()
        earned = "" if episode.rewards is None else f", return {episode.total_reward:.6g}"
        while not pressed & {"return", "escape"}:
            self._window.show(
                frame,
                f"Episode {self._kept + 1} is over: {episode.steps} steps{earned}.",
                "Enter keeps it.   Backspace discards it.   Esc keeps it and stops.",
            )
            _, pressed = self._window.keys()
            if "backspace" in pressed:
                raise Discarded
        self._kept, self._is_leaving = self._kept + 1, "escape" in pressed

    def close(self) -> None:
        self._window.close()

    def _frame(self) -> np.ndarray:
        frame = np.asarray(self._env.render())
        if frame.ndim != 3 or frame.shape[2] != 3:
            raise GailkitError(f"The environment's render() gave shape {frame.shape}. Return an RGB image from it.")
        return frame
