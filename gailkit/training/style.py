"""Demos that hold only what the discriminator sees, such as motion capture, and what a run needs beside them."""

from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

from gailkit.common.errors import GailkitError, about
from gailkit.config.facts import StyleFacts
from gailkit.config.schema import Settings
from gailkit.data.episode import Demos, Episode
from gailkit.data.expert_data import Endings, ExpertData, encode_episodes
from gailkit.data.joint_targets import JointTargets
from gailkit.data.origins import measured_origins
from gailkit.envs.actions import ActionLayout, ContinuousActions, action_layout
from gailkit.envs.demo_starts import HOOK, DemoStarts, can_start_from_demos
from gailkit.envs.images import is_image
from gailkit.envs.matching import match_leaves, used_leaves
from gailkit.envs.nested import KeyPath, Nested, leaf_at, leaves, nest
from gailkit.envs.observations import ObservationLayout
from gailkit.envs.spaces import describe, leaf_spaces
from gailkit.envs.view import AMP_OBS, View
from gailkit.formats.native.validation import describe_shapes, keys_for, validate
from gailkit.models.heads.base import working_range
from gailkit.models.policy import Policy
from gailkit.rollout.probing import probe


@dataclass(frozen=True)
class Style:
    view: View | None
    """None where the discriminator sees what the policy sees."""
    demos: Demos
    """With each episode's `view`, and with whole observations: see `_completed`."""
    held: list[Nested]
    """Each episode's observations, as far as the demos really hold them."""
    probed: list[Episode]
    targets: JointTargets | None
    can_start: bool
    actions: ActionLayout

    def facts(self, guesses_actions: bool) -> StyleFacts:
        rewards = [each.rewards for each in self.probed if each.rewards is not None]
        has_rewards = not rewards or not np.isnan(np.concatenate(rewards)).all()
        facts = StyleFacts(self.view.name if self.view else None, has_rewards, self.can_start)
        if self.targets is None or not (guesses_actions and isinstance(self.actions, ContinuousActions)):
            return facts
        guessed = [self.targets.actions(np.asarray(each.view), each.steps) for each in self.demos.episodes]
        low, high = working_range(self.actions, None)
        changes = np.concatenate([np.diff(each, axis=0, append=each[-1:]) for each in guessed]) / ((high - low) / 2)
        stride = self.targets.lead * float(np.sqrt(np.square(changes).mean()))
        return replace(facts, target_fit=self.targets.fit, target_stride=stride)

    def with_surroundings(self, demos: ExpertData, policy: Policy) -> ExpertData:
        lengths = np.array([each.steps for each in self.probed])
        endings = Endings(lengths, np.zeros(len(lengths), bool))
        unlabelled = [replace(each, actions=None) for each in self.probed]
        steps = encode_episodes(unlabelled, endings, policy.observations, policy.actions).flat()
        return replace(demos, surroundings=steps, pose_columns=self.targets.columns if self.targets else None)

    def with_guessed_actions(self, demos: ExpertData, episodes: list[Episode], policy: Policy) -> ExpertData | None:
        """The demos to clone, where actions are joint targets. `episodes` are those that they were encoded from."""
        if self.targets is None:
            return None
        acted = [replace(each, actions=self.targets.actions(np.asarray(each.view), each.steps)) for each in episodes]
        steps = encode_episodes(acted, demos.endings, policy.observations, policy.actions)
        return replace(demos, steps=steps, are_actions_guessed=True)

    def starts(self, settings: Settings, preferred: list[int] | None) -> DemoStarts | None:
        if not (share := settings.rollout.demo_starts):
            return None
        if not self.can_start:
            raise GailkitError(
                f"--demo-starts needs an environment that can be put into a frame of the demos. Give it a method "
                f"{HOOK}(frames, share), or leave the flag out. Gymnasium's MuJoCo tasks need none, where the "
                "observation shows their whole state and no wrapper changes it."
            )
        held = self.held[: settings.demos.max_episodes]
        held = [held[index] for index in preferred or range(len(held))]
        frames = nest({path: np.concatenate([leaf_at(each, path) for each in held]) for path, _ in leaves(held[0])})
        is_part = isinstance(frames, np.ndarray) and self.view and not self.view.info_size
        columns = self.view.layout.parts[0].columns if self.view and is_part else None
        return DemoStarts(frames, share, columns if columns is not None and len(columns) == frames[0].size else None)  # type: ignore[index, union-attr]


def read_style(demos: Demos | None, name: str, env: gym.Env, settings: Settings) -> Style | None:
    """None for a run that needs none of this, since its demos, policy and discriminator all have the same inputs."""
    if demos is None or settings.run.algo in ("bc", "dagger"):
        return None
    space, spec, is_amp = env.observation_space, settings.discriminator.view, settings.run.algo == "amp"
    used = used_leaves(space, settings.policy.keep_obs)
    if not demos.has_actions:  # Those that some files do have are cloned, and are no part of the style.
        demos = replace(demos, episodes=[replace(each, actions=None) for each in demos.episodes])
    validate(replace(demos, observation_space=None, action_space=None), name)
    with about(name):
        sources = match_leaves(_shapes(demos), space, used)
    is_whole = all(path in sources for path in used)
    # Cloning would be blind to what the demos lack, so with actions, GAIL goes without it only when it is asked to.
    has_actions = demos.has_actions and not settings.demos.state_only
    needs_view = is_amp or spec is not None or not (is_whole or has_actions)
    if not (needs_view or settings.rollout.demo_starts):
        return None
    probed = probe(env, may_step=not settings.rollout.single_env)
    view = _view(demos, sources, probed, space, spec, name, is_amp) if needs_view else None
    held = [_held(each, sources, view) for each in demos.episodes]
    if view is not None:
        demos, probed, view = _through(view, demos, sources, probed, used, env)
    actions = action_layout(env.action_space)
    targets = JointTargets.measure(probed) if view and isinstance(actions, ContinuousActions) else None
    can_start = can_start_from_demos(env, not (view and view.info_size))
    return Style(view, demos, held, probed, targets, can_start, actions)


def _shapes(demos: Demos) -> dict[KeyPath, tuple[int, ...]]:
    return {path: values.shape[1:] for path, values in leaves(demos.episodes[0].observations)}


def _amp_obs_path(demos: Demos) -> KeyPath | None:
    """The array of the demos that may hold `amp_obs`: the one of that name, or one without a name."""
    return next((path for path in _shapes(demos) if path[-1:] in ((), (AMP_OBS,))), None)


def _view(
    demos: Demos,
    sources: dict[KeyPath, KeyPath],
    probed: list[Episode],
    space: gym.Space,
    spec: str | None,
    name: str,
    is_amp: bool,
) -> View | None:
    """`amp_obs` where the demos' rows are one or all of its frames, and else what they hold of the observation."""
    shapes, given, path = _shapes(demos), probed[0].view, _amp_obs_path(demos)
    fits_info = given is not None and path is not None and given.shape[1] % np.prod(shapes[path]) == 0
    if path is not None and fits_info and spec in (None, AMP_OBS):
        return View(space, info_size=int(np.prod(shapes[path])))
    holds = f"{name} holds {describe_shapes(demos.episodes[0].observations)}"
    if spec is None and not sources:
        if not is_amp:
            return None
        also = "" if given is None else f', and {given.shape[1]} values in info["{AMP_OBS}"]'
        raise GailkitError(
            f"{holds}, and the environment gives {describe(space)}{also}. If the demos hold only some entries of the "
            "observation, name those with --style-obs, such as --style-obs 0:5."
        )
    if spec is None:
        images = [path for path, leaf in leaf_spaces(space) if is_image(leaf) and path in sources]
        if images and sources.keys() == dict(leaf_spaces(space)).keys():
            return None  # Only the policy's own encoder can read them.
        return View(space, None if () in sources else keys_for([each for each in sources if each not in images], space))
    try:
        layout = ObservationLayout(space, spec)
    except GailkitError as error:
        raise GailkitError(str(error).replace("--keep-obs", "--style-obs")) from error
    if layout.images:
        raise GailkitError("--style-obs cannot take images. Leave it out, and the discriminator sees them as they are.")
    is_part = list(shapes) == [()] and np.prod(shapes[()]) == layout.vector_size and isinstance(space, gym.spaces.Box)
    if not (is_part or all(part.path in sources for part in layout.parts)):
        raise GailkitError(
            f"{holds}, and --style-obs {spec} asks for {layout.vector_size} values of {describe(space)}. "
            "Name what the demos hold."
        )
    return View(space, spec)


def _held(episode: Episode, sources: dict[KeyPath, KeyPath], view: View | None) -> Nested:
    if not sources or (view and view.info_size):
        return episode.observations
    return nest({path: leaf_at(episode.observations, source) for path, source in sources.items()})


def _through(
    view: View, demos: Demos, sources: dict[KeyPath, KeyPath], probed: list[Episode], used: list[KeyPath], env: gym.Env
) -> tuple[Demos, list[Episode], View]:
    """The demos and the probe's episodes, each with its frames, and the view with its origin."""
    wanted = {*used, *([] if view.info_size else (part.path for part in view.layout.parts))} - sources.keys()
    samples = {path: np.concatenate([leaf_at(each.observations, path) for each in probed]) for path in sorted(wanted)}
    path = _amp_obs_path(demos) or ()
    shown: dict[KeyPath, tuple[np.ndarray, np.ndarray]] = {}
    if view.info_size:
        probed = [replace(each, view=each.view[:, : view.info_size]) for each in probed if each.view is not None]
        frames = np.concatenate([each.view for each in probed if each.view is not None])
        shown = {leaf: _equal_columns(values, frames) for leaf, values in samples.items() if values[0].ndim < 2}
    elif not sources:
        shown = {(): (view.layout.parts[0].columns, np.arange(view.layout.vector_size))}
    generator = np.random.default_rng(0)
    episodes = [_completed(each, sources, samples, shown, path, generator) for each in demos.episodes]
    if view.info_size:
        rows = [np.asarray(leaf_at(each.observations, path), np.float32) for each in demos.episodes]
        episodes = [replace(each, view=own.reshape(len(own), -1)) for each, own in zip(episodes, rows, strict=True)]
    else:
        origin = measured_origins(view.layout, action_layout(env.action_space), episodes)["policy.origin"]
        view = replace(view, origin=origin)
        episodes, probed = (
            [replace(each, view=view.layout.encode(each.observations).vector) for each in side]
            for side in (episodes, probed)
        )
    return replace(demos, episodes=episodes, observation_space=None), probed, view


def _equal_columns(values: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of a leaf [N, D] that vary and always equal one of the frames' [N, V], and those of the frames."""
    values = values.reshape(len(values), -1).astype(np.float32)
    places = {column.tobytes(): index for index, column in enumerate(frames.T) if np.ptp(column)}
    matches = np.array([places.get(column.tobytes(), -1) for column in values.T])
    return np.flatnonzero(matches >= 0), matches[matches >= 0]


def _completed(
    episode: Episode,
    sources: dict[KeyPath, KeyPath],
    samples: dict[KeyPath, np.ndarray],
    shown: dict[KeyPath, tuple[np.ndarray, np.ndarray]],
    frames_path: KeyPath,
    generator: np.random.Generator,
) -> Episode:
    """What the policy sees and the demos lack, such as a command, is drawn at random from the probe's `samples`.

    That gives those inputs their true scale, and teaches the clone to ignore them. The discriminator never sees them.
    `shown` says which entries of such a leaf the demos do hold after all, and where in their array `frames_path`.
    """
    arrays = {path: leaf_at(episode.observations, source) for path, source in sources.items()}
    rows = episode.steps + episode.has_final_observation
    for path, values in samples.items():
        arrays[path] = values[generator.integers(len(values), size=rows)]
        if path in shown:
            entries, columns = shown[path]
            frames = np.reshape(leaf_at(episode.observations, frames_path), (rows, -1))
            arrays[path].reshape(rows, -1)[:, entries] = frames[:, columns]
    return replace(episode, observations=nest(arrays))
