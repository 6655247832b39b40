"""Every setting, documented once, beside its default.

A setting that is marked `BY_TASK` gets its default from a rule in `config/rules/`, unless the user gives it.
The value here applies where no rule sets one.
"""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Value = TypeVar("Value")
BY_TASK = "by task"
Count = Annotated[int, Field(ge=1, le=10**12)]
CountOrZero = Annotated[int, Field(ge=0, le=10**12)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Difference = Annotated[tuple[CountOrZero, CountOrZero, float], Field(strict=False)]  # TOML has lists, and no tuples.
MACHINE_SETTINGS = (
    "run.device",
    "run.threads",
    "run.checkpoint_seconds",
    "run.tensorboard",
    "run.tracker",
    "rollout.workers",
    "rollout.timeout",
    "robot.threads",
)
"""The settings that say where and how a run works, and not what it learns."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class RunSettings(Section):
    algo: Literal["gail", "amp", "airl", "bc", "dagger", "rl"] = "gail"
    """`gail`; `amp`, the demos' style with the environment's task; `airl`, whose reward can be reused; `bc`, cloning
    alone; `dagger`, which asks an expert; or `rl`, on the environment's own reward."""
    task_weight: Annotated[float, Field(ge=0, le=1), BY_TASK] = 0.0
    """The environment's share of the reward, whatever its scale. Default: 0.4 for `amp`, else 0."""
    offline: bool = False
    """Clone with no environment. Held-out episodes choose the checkpoint and stop the training."""
    optimizer: Annotated[str, BY_TASK] = "trpo"
    """`trpo`, `ppo`, `a2c` or a registered one; or off-policy, `sac`, `td3`, `ddpg`, `naf` or `dqn`; or
    `guided`, a critic that chooses among a flow head's chunks. Default: `guided` with that head, else `trpo`."""
    steps: Annotated[Count, BY_TASK] = 100_000
    """Environment steps to learn from. Default: 100,000 for discrete actions, else 200,000 per action entry up to
    a million; for `--robot`, up to five million, the more clips and joints it has. Off-policy: 50,000, or 20,000 per
    action entry up to 100,000. For `dagger`, 20,000."""
    init_from: str | None = None
    """Start from this run's best policy, in place of cloning."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides every random draw of the run."""
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], BY_TASK] = "auto"
    """Where the learner runs. `auto` takes a GPU only for images, or for a vector environment that is on one. Small
    networks are otherwise faster on a CPU."""
    entropy_bonus: Annotated[Weight, BY_TASK] = 0.0
    """The weight of the policy's entropy, relative to standardised advantages. It fades to 0 over the first 60% of
    the run. Default: 0.1 for discrete actions, which would soon stop exploring; else 0. It is also 0 for `airl`, whose
    reward includes an entropy bonus."""
    noise_decay: Annotated[float, Field(ge=1, le=1000), BY_TASK] = 1.0
    """On-policy, a Gaussian policy's noise is divided by this in the course of the run. Default: 3 for `amp`."""
    clear_evidence: Fraction = 0.6
    """On-policy, a step has its full size where the discriminator's evidence against the policy, 2 AUC - 1, is at
    least this, and shrinks in proportion below it. So does the share of chunks that `guided`'s critic chooses. Below
    half of it, the KL penalty's reference stays put. A tiny value gives full steps throughout."""
    threads: Annotated[int, Field(ge=1, le=256), BY_TASK] = 1
    """The learner's threads. Default: 1, or half the cores, up to 4, for images. More threads slow down when other
    programs run."""
    checkpoint_seconds: Weight = 20.0
    """Seconds between checkpoints, in addition to those at each evaluation. 0 saves every iteration."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, under the run's folder."""
    tracker: Literal["wandb", "mlflow"] | None = None
    """Also send the settings and metrics to Weights & Biases or MLflow."""

    @property
    def takes_steps(self) -> bool:
        """Whether it learns from environment steps."""
        return self.algo != "bc"

    @property
    def asks_expert(self) -> bool:
        return self.algo == "dagger"

    @property
    def has_optimizer(self) -> bool:
        """Whether it learns from a reward, and not by cloning alone."""
        return self.algo not in ("bc", "dagger")

    @property
    def is_guided(self) -> bool:
        return self.has_optimizer and self.optimizer == "guided"

    @property
    def is_adversarial(self) -> bool:
        return self.algo in ("gail", "amp", "airl")

    @property
    def takes_view(self) -> bool:
        """Whether its discriminator can have a view of its own, and share the reward with the task."""
        return self.algo in ("gail", "amp")

    @property
    def imitates(self) -> bool:
        """Whether the demos are its goal. If not, it needs none."""
        return self.algo not in ("dagger", "rl")


class EnvSettings(Section):
    id: str | None = None
    """A Gymnasium id. Default: the demos' own."""
    kwargs: dict[str, Any] | None = None
    """Arguments for the environment. Default: the demos' own."""
    wrappers: list[str] | None = None
    """Wrappers, innermost first. One that has to be imported must be named by `--wrapper` too. Default: the demos'
    own."""
    success: Literal["any", "last"] | None = None
    """Whether success at any step counts, or only at the last, in the demos and in play. Default: the demos' own."""


class RobotSettings(Section):
    DISTURBANCES: ClassVar = ("push", "mass", "friction")
    """The environment's arguments, which `--env-kwargs` can change when a run is evaluated."""

    model: str | None = None
    """`--robot`: a MuJoCo model with a free base. It takes the place of an environment, and the demos are its clips."""
    rate: Annotated[float, Field(ge=5, le=1000)] = 30.0
    """Control steps in a second. The clips are resampled to it."""
    timestep: Annotated[float, Field(ge=1e-5, le=0.02)] | None = None
    """The longest physics step, in seconds. Training takes time in proportion to their number, and many models do
    well at 0.008. Default: the model's own."""
    fps: Positive | None = None
    """Frames in a second, for the clips that do not say."""
    quaternions: Literal["wxyz", "xyzw"] | None = None
    """The order of the base's quaternion, in the clips that do not say. Default: `wxyz`, which is checked."""
    fit: bool = False
    """Hold the clips within the joints' ranges and move them onto the floor, however far off they are, and hold the
    joints that they lack in the model's own pose."""
    weights: list[Positive] | None = None
    """Each clip's share of the commands, the starts and the discriminator's samples, whatever its length. Default:
    the file's `MotionWeight`, or else 1."""
    mirror: bool = False
    """Add each clip's mirror image."""
    stand: str | None = None
    """The keyframe that episodes start from and actions count from. Default: the upright one that is nearest to the
    clips' mean pose, or else that pose."""
    stiffness: Positive | None = None
    """That of the PD controllers which torque motors are given, in N m / rad. Default: the motor's greatest torque
    over 0.4 rad, or less if the robot's weight and the limb's inertia need less."""
    damping: Weight | None = None
    """Theirs, in N m s / rad. Default: what gives the joint 0.7 of critical damping."""
    push: Weight = 0.0
    """About every 3 s, the base's velocity jumps by up to this many m/s along each horizontal axis."""
    mass: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """In each episode, each link's mass is off by up to this share."""
    friction: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """In each episode, the friction is off by up to this share."""
    threads: Annotated[int, Field(ge=1, le=256)] | None = None
    """Threads that step the copies. They do not change the result. Default: the cores, or 1 in a sweep."""


class DemoSettings(Section):
    files: list[str] = []
    """Demonstration files, whose episodes add up."""
    all_episodes: bool = False
    """`--all-demos`: every episode counts alike. Otherwise the better ones are the target, by their own labels."""
    endings: Literal["good", "bad"] | None = None
    """Whether terminating is the goal or a failure. It takes the place of the episodes' own labels."""
    successful_only: bool = False
    """Use only the episodes that are recorded as successes."""
    min_return: float | None = None
    """Use only the episodes with at least this return."""
    max_episodes: Count | None = None
    """Use only the first episodes, of those that are left."""
    validation: Annotated[Annotated[float, Field(gt=0, lt=1)] | str | None, BY_TASK] = None
    """The episodes that `run.offline` holds out: a share, or the name of one of the file's masks. Default: the mask
    `valid` if there is one, else 0.2, or 0.05 with a flow head."""
    weights: list[Positive] = []
    """One for each episode: its share of the discriminator's samples. Default: every step counts alike."""
    subsample: Count = 1
    """Use every Kth transition, from a seeded offset per episode."""
    state_only: Annotated[bool, BY_TASK] = False
    """Ignore the demos' actions. It is switched on automatically when they have none."""
    unknown_ends: Literal["auto", "terminated", "truncated"] = "auto"
    """How to read episodes that do not say why they ended."""
    usual_end: bool = True
    """Find the kind of state that the demos end in. Only terminations like it are paid, and `best` must reach it."""
    other_env: bool = False
    """Accept demos that were recorded in another task with the same spaces."""


class PolicySettings(Section):
    core: str = "mlp"
    """`mlp`, `gru`, `lstm`, or a registered core."""
    head: Annotated[str | None, BY_TASK] = None
    """`gaussian`, `mixture`, `flow`, `categorical`, or a registered head. Default: `flow` where the demonstrator's last
    action tells more of the next than the observation does, as with people; otherwise by the actions and `modes`."""
    trunk: str | None = None
    """A registered network, which takes the place of the feed-forward layers."""
    depth: Annotated[int, Field(ge=2, le=64), BY_TASK] = 2
    """Feed-forward layers. A recurrent core lies between the first two. A flow head has this many residual blocks
    instead, 3 by default."""
    activation: Literal["tanh", "relu", "elu", "silu", "gelu"] = "tanh"
    """That of the feed-forward layers."""
    keep_obs: str | None = None
    """The parts of the observation that the networks see. Default: all."""
    encoder: Annotated[str, BY_TASK] = "cnn"
    """What turns an image into features: `cnn`, `keypoints`, or a registered encoder. Default: `keypoints` in cloning
    with a flow head."""
    images: Literal["all", "uint8", "unstacked"] = "all"
    """Which arrays with an image's shape are images. With `uint8`, float and 16-bit ones are vectors, and with
    `unstacked` so are stacks of colour frames."""
    frozen_encoder: Annotated[bool, BY_TASK] = False
    """Train one image encoder first, and let all the networks share its features. If false, each network trains its
    own as it goes, which is far slower. Default: true with images, where there are demos or the learner is off-policy;
    false for `dagger`, and in cloning with a flow head."""
    image_features: Annotated[int, Field(ge=2, le=4096), BY_TASK] = 32
    """The features that the encoder gives for each camera. Default: 32, or 64 in cloning with a flow head."""
    action_masks: Annotated[bool, BY_TASK] = False
    """Choose only among the actions that the environment's mask allows. Default: true where it gives masks, by an
    `action_masks()` method or in `info["action_mask"]`."""
    goal_offset: Annotated[bool, BY_TASK] = True
    """Where the observation has the keys `desired_goal` and `achieved_goal`, the networks also see their difference."""
    origin: Annotated[list[float], BY_TASK] = []
    """What is subtracted from the observation's entries before they are rounded to float32. Default: the mean of any
    entry that lies over 10,000 deviations from zero, as a latitude or a timestamp does."""
    action_origin: Annotated[list[float], BY_TASK] = []
    """The same for float64 actions."""
    periods: Annotated[list[Weight], BY_TASK] = []
    """A whole turn of each of the observation's entries, in its own unit, or 0 for one that is no angle. The networks
    also see an angle's cosine and sine. Default: for the entries that wrap round in the demos."""
    differences: Annotated[list[Difference], BY_TASK] = []
    """For each `[i, j, gain]`, the networks also see entry i of the observation less gain times entry j. Default: for
    entries that begin apart and end together in the demos, as a hand and a cup do."""
    relative_actions: bool = True
    """Where an action is a target for an observed entry, a flow head counts it from that entry's present value."""
    width: Annotated[Count, BY_TASK] = 64
    """Units in each feed-forward layer. Default: 64, or 128 for `amp`, and 256 with a flow head."""
    memory: Count = 32
    """Units in a recurrent core."""
    memory_span: Annotated[Count, BY_TASK] = 1
    """A GRU's or LSTM's units start with memories from 1 to this many steps. Default: twice the longest
    demonstration, or 1 with the broad `cloning.fit`."""
    window: Annotated[Count, BY_TASK] = 16
    """Steps that a gradient flows back through a recurrent core. Default: 16. With a whitened `cloning.fit`, the
    longest demonstration, within 32 and 128."""
    motion: bool = True
    """Give a recurrent policy, or a flow head, the observation's change since the last step."""
    modes: Annotated[int, Field(ge=1, le=64), BY_TASK] = 1
    """Candidate actions for each state, of which the policy takes the likeliest, so that two routes are not averaged.
    Default: offline with continuous actions, 4, falling to 1 as one fits the held-out episodes better; else 1."""
    chunk: Annotated[int, Field(ge=1, le=1024), BY_TASK] = 1
    """Actions that the policy plans at once, and then plays without a change of mind. Default: 1, or with a flow head
    one and a half times as long as a demonstrated move lasts."""
    candidates: Annotated[int, Field(ge=1, le=64), BY_TASK] = 1
    """Chunks that a flow head draws, each with seven variants, for its critic to choose from. With 1 it has no critic.
    Default: 4 for the `guided` optimizer."""
    candidate_shift: Annotated[Weight, BY_TASK] = 0.15
    """How far those variants are shifted and tilted, in deviations of the demonstrated actions. Default: 1 / sqrt(the
    demos' episodes), and at most 0.15."""
    log_std: Annotated[Annotated[float, Field(ge=-10, le=3)] | None, BY_TASK] = None
    """The log deviation that continuous actions start with, where their range is [-1, 1]. Default: that of half the
    demonstrated actions' size; for joint targets under `amp`, what moves a joint half as fast as the demos do."""


class EncoderSettings(Section):
    steps: Count = 2000
    """Gradient steps of the image encoder, before it is frozen."""
    batch_size: Count = 64
    """Frames in a batch."""
    learning_rate: Positive = 2e-3
    """Adam's step size. It falls to 0 over the second half."""
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.06
    """The furthest that a frame is moved at random, as a share of its shorter side: 5 pixels of 84."""
    random_steps: Count = 6000
    """Steps of random actions whose frames it also learns from. `bc` and `--single-env` take none."""
    megabytes: Positive = 600.0
    """The most frames that it holds in memory at a time. Larger demos take turns."""


class RolloutSettings(Section):
    envs: Annotated[Count, BY_TASK] = 32
    """Environments stepped side by side. Default: 32, or 4 off-policy. A vector environment has its own number."""
    steps: Annotated[Count, BY_TASK] = 16
    """Steps of each environment in an iteration. Default: 128, or down to 16 so that a short run has 24 updates.
    Off-policy, 64 in all the environments together. For `dagger`, 500, and on to the episode's end."""
    workers: Annotated[CountOrZero, BY_TASK] = 0
    """Processes that step environments; 0 steps them in the learner. Default: by the cores and a step's cost."""
    single_env: bool = False
    """Open one instance of the environment, once, and use it for everything. It changes several defaults: 50,000
    steps, of which evaluations add about a tenth."""
    demo_starts: Annotated[float, Field(ge=0, le=1), BY_TASK] = 0.0
    """The share of training episodes that start from a frame of the demos. Default: 0.5 for `amp`, where the
    environment can be put into one; else 0."""
    timeout: Annotated[float, Field(gt=0, le=1e6)] = 120.0
    """Seconds after which a call into the environment, or to the expert of `dagger`, counts as hung."""


class CloningSettings(Section):
    enabled: Annotated[bool, BY_TASK] = True
    """False is `--no-bc`: no cloning start and no cloning term. Default: true, except for `airl`, whose reward learns
    what is wrong with a behaviour only if the policy has shown it."""
    fit: Annotated[Literal["broad", "sparse", "whitened"], BY_TASK] = "broad"
    """`broad` fits under much noise, `sparse` switches off the inputs that the expert ignores, and `whitened` finds
    rare cues. The defaults below follow from it. Default: the one that does best on held-out episodes."""
    steps: Annotated[CountOrZero, BY_TASK] = 1000
    """Gradient steps of the cloning start. Default: 2,000 when sparse and 1,500 when whitened. When broad, 1,000,
    rising to 3,000 with many demos: from 4,000 to 8,000 steps of continuous actions. Where an optimizer goes on from a
    built-in network on vectors, it is 1,000. Offline, it is the most steps, 20,000. A flow head takes 2,500 for 1,000
    demonstrated steps, and 17,000 for 25,000."""
    patience: Count = 5
    """Offline, the evaluations without a gain after which the step size falls. The third time, training stops."""
    batch_size: Annotated[Count, BY_TASK] = 512
    """Demonstrated steps in a batch. Default: 512 when broad, else 256."""
    learning_rate: Annotated[Positive, BY_TASK] = 2e-3
    """Adam's step size in the cloning start. Default: 0.002 when broad, else 0.003. Where the steps are cut to 1,000,
    it rises in proportion."""
    noise: Annotated[Weight, BY_TASK] = 0.0
    """The deviation of the noise on standardised inputs. It teaches what to do near the demonstrated states.
    Default when broad: 0.25, falling to 0.05 with many demos, and as low as 0.03 where they crowd together; 0.05 for
    discrete actions, whose sharp boundaries it blurs. When whitened with continuous actions, that up to 0.05.
    Otherwise 0.02."""
    sparsity: Annotated[Weight, BY_TASK] = 0.0
    """The weight of the group lasso on the inputs, relative to a constant action's loss. Default: 0.002 when sparse,
    and 0.003 when whitened with continuous actions."""
    weight_decay: Annotated[Weight, BY_TASK] = 0.0
    """The weight of the squared feed-forward weights, in the same unit. Default: 0.0001 when sparse, and 0.0003 when
    whitened with continuous actions."""
    memory_decay: Annotated[Weight, BY_TASK] = 0.0
    """The weight of the squared recurrent weights of a GRU or LSTM, in the same unit. Default: 0.001 when whitened."""
    anchor: Annotated[Weight, BY_TASK] = 0.0
    """The weight of the policy's KL divergence from its start, beside standardised advantages. Default: up to 0.3, the
    nearer the clone comes to making no error on held-out episodes. GAIL has at least 0.15 on-policy, and 1 with `sac`,
    `td3` or `ddpg`. The reference follows the policy while the evidence is clear; the higher this is, the less."""
    weight: Annotated[Weight, BY_TASK] = 0.5
    """The weight of the cloning term in the policy's loss. Default: 0.5, rising to 3 with many demos or an anchor.
    Off-policy with continuous actions, a hundredth of the demonstrated steps, from 3 to 100."""
    half_life: Annotated[Positive, BY_TASK] = 0.25
    """The share of the run over which that weight halves. Default: 0.25, rising to 1 with many demos or an anchor;
    0.5 off-policy with continuous actions and no anchor."""


class DiscriminatorSettings(Section):
    network: str = "mlp"
    """`mlp`, or a registered network."""
    view: str | None = None
    """`--style-obs`: the parts of the observation that it sees, or `amp_obs`. Default: what the policy sees; for `amp`
    and for demos that hold only a part, what the demos hold."""
    frames: Annotated[int, Field(ge=2, le=64)] = 2
    """The window that it sees: the present frame, the next, and this many less two before them."""
    noise: Annotated[Weight, BY_TASK] = 0.0
    """The deviation of the noise on its standardised inputs while it learns. Default: 0.2 for `amp`, else 0."""
    inputs: Annotated[str | None, BY_TASK] = None
    """`state`, `state_action`, `state_pair`, or registered ones. Default: the state, and what `actions` and `motion`
    add; `state_pair` for `amp`."""
    loss: Annotated[str, BY_TASK] = "logistic"
    """`logistic`, `least_squares`, `hinge`, `wasserstein`, or a registered loss. Default: `least_squares` for `amp`."""
    reward: Annotated[str, BY_TASK] = "softplus"
    """What the policy is paid for an output: `softplus`, `logit`, `log_d`, `quadratic`, or a registered function.
    Default: `quadratic` for `amp`, and else `logit` for the `guided` optimizer."""
    regularizer: str = "gradient_penalty"
    """`gradient_penalty`, `r1`, `unit_gradient`, or a registered one."""
    width: Count = 128
    """Units in each of the two hidden layers."""
    learning_rate: Annotated[Positive, BY_TASK] = 1e-3
    """Adam's step size. Default: 0.001, or 0.003 with `history`."""
    updates: Annotated[Count, BY_TASK] = 10
    """Gradient steps in an iteration. Default: 10, or 60 with `history`. Off-policy, one for 8 steps."""
    batch_size: Annotated[Count, BY_TASK] = 256
    """Transitions from each side in a gradient step. Default: 256, or 128 off-policy."""
    replay: Annotated[Count, BY_TASK] = 10
    """Recent rollouts that the policy's side is drawn from. Default: 10, or off-policy as many as the replay holds."""
    gradient_penalty: Annotated[Weight, BY_TASK] = 0.0
    """The regularizer's weight. Default: 0.3 for continuous actions, 0.1 for discrete ones and for `airl`, and 0.01
    with `history`. Off-policy, 0.15 for each dimension of a continuous action, and at least 0.3. Under `amp` 5, and
    for `guided` 0.025 for each entry of the observation."""
    history: bool = False
    """Show it a summary of the episode so far. That lets it teach a memory without cloning, where observations recur.
    Where each is unique, it would learn the demos by heart."""
    actions: Annotated[bool, BY_TASK] = True
    """Give `gail`'s discriminator the action, where the demos have it. Over many joints, as on a hand, the policy's
    noise gives it away, and false can be better. Default: false for the `guided` optimizer."""
    motion: Annotated[bool, BY_TASK] = False
    """Give it the observation's change. Default: true with a recurrent policy, `keep_obs` or `state_only`."""
    rest_until: Annotated[CountOrZero, BY_TASK] = 0
    """An episode that ends before this step counts as resting in its last state until then, in place of the absorbing
    state. Default: the time limit, for the `guided` optimizer where the demos stop at a goal; else 0, for no rest."""


class CriticSettings(Section):
    gamma: Annotated[float, Field(ge=0, lt=1), BY_TASK] = 0.99
    """The discount. Default: 0.99. Off-policy, 0.98, which rises to 0.99 between 30,000 and 100,000 updates."""
    gae_lambda: Annotated[float, Field(ge=0, le=1), BY_TASK] = 0.95
    """Lambda of generalised advantage estimation."""
    width: Count = 128
    """Units in each of the two hidden layers."""
    learning_rate: Annotated[Positive, BY_TASK] = 1e-3
    """Adam's step size. Default: 0.001. On-policy with continuous actions, up to 0.004, the fewer of the demonstrated
    episodes terminate."""
    warmup: Annotated[CountOrZero, BY_TASK] = 0
    """Iterations in which the critic learns before the policy does. Default: 8 with `init_from` or `rl` after
    cloning, 4 with many demos, else 0; off-policy, 1,000 steps' worth; never over a tenth of the run."""
    epochs: Count = 4
    """Passes over a rollout."""
    fraction: Annotated[Fraction, BY_TASK] = 1.0
    """The share of the rollout that a pass takes, drawn anew for each. Default: 1, or less for the large rollouts of a
    vector environment."""
    batch_size: Count = 512
    """Steps in a minibatch."""


class TRPOSettings(Section):
    max_kl: Annotated[Positive, BY_TASK] = 0.05
    """The bound on a step's mean KL divergence. It shrinks over the second half of the run. Default: 0.05, or 0.01
    with `cloning.anchor`."""
    damping: Weight = 0.1
    """Added to the Fisher matrix's diagonal."""
    cg_steps: Count = 10
    """Conjugate-gradient steps."""
    fisher_fraction: Annotated[Fraction, BY_TASK] = 0.25
    """The share of the windows that the Fisher matrix is estimated on. Default: 0.25, or less for the large rollouts
    of a vector environment."""
    fisher: Literal["auto", "general"] = "auto"
    """`auto` takes the fast Fisher product where the policy allows it; `general` differentiates twice."""
    backtracks: Count = 10
    """Step lengths that the line search tries."""


class PPOSettings(Section):
    learning_rate: Annotated[Positive, BY_TASK] = 5e-4
    """Adam's step size. It shrinks over the second half of the run. For `amp`, it follows the policy's noise."""
    clip: Positive = 0.2
    """How far the probability ratio may leave 1."""
    epochs: Count = 5
    """Passes over a rollout."""
    batch_size: Annotated[Count, BY_TASK] = 512
    """Steps in a minibatch. Default: 512, or more for the large rollouts of a vector environment."""
    max_kl: Annotated[Positive, BY_TASK] = 0.05
    """An update stops early once its KL divergence passes this. Default: 0.05, and more for many joints under `amp`."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this length."""


class A2CSettings(Section):
    learning_rate: Positive = 2e-3
    """Adam's step size. It shrinks over the second half of the run."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this length."""


class OffPolicySettings(Section):
    replay_size: Annotated[Count, BY_TASK] = 200_000
    """Steps that the replay holds. Once it is full, each new step replaces the oldest. Default: 200,000, or 400,000
    for `guided`."""
    updates_per_step: Annotated[Positive, BY_TASK] = 0.5
    """The critic's gradient steps for each environment step. Default: 1 in a run of up to 30,000 steps, and 0.5 from
    60,000 or with `naf` and `dqn`. Fewer with over 32 environments. For `guided`, 16,000 in all, within 1/128 and
    1/16 for each step."""
    batch_size: Annotated[Count, BY_TASK] = 128
    """Steps in a batch. Default: 128, or 256 with a recurrent policy, whose steps come in windows, and for
    `guided`."""
    demo_share: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The share of a batch that is demonstrated steps. The cloning term is measured on them."""
    burn_in: CountOrZero = 8
    """Steps before a window that only bring a recurrent state up to date."""
    learning_rate: Annotated[Positive, BY_TASK] = 3e-4
    """Adam's step size for the policy. It shrinks over the second half of the run. Default: 0.0003, and less in a run
    of over 30,000 updates; 0.0005 with `naf` and `dqn`."""
    target_rate: Annotated[Fraction, BY_TASK] = 0.05
    """How far the target networks move towards the learning ones, for each update. Default: 0.05, or 0.02 with `naf`
    and `dqn`."""
    trace: Annotated[float, Field(ge=0, le=1), BY_TASK] = 0.0
    """Lambda of the critic's targets, which look up to 8 steps ahead. 0 gives one-step targets. Default: 0.9, or 0
    with `naf` and `dqn`."""
    layer_norm: bool = True
    """Normalise the critic's hidden layers. With no demos to show the way, false can explore better."""
    policy_delay: Count = 2
    """The critic's updates for each of the policy's, in `sac`, `td3` and `ddpg`."""
    target_entropy: float = -0.75
    """What `sac` steers the entropy to, for each action entry, where its range is [-1, 1]."""
    target_noise: Weight = 0.2
    """The deviation of the noise on the target's action in `td3`, relative to that of the demonstrated actions."""
    first_epsilon: Annotated[float, Field(ge=0, le=1), BY_TASK] = 1.0
    """The chance of a random action when `dqn` starts. Default: 1, or 0.1 after cloning or `init_from`."""
    final_epsilon: Annotated[float, Field(ge=0, le=1)] = 0.05
    """That chance after the first fifth of the run."""


class DAggerSettings(Section):
    updates_per_answer: Positive = 0.5
    """The gradient steps after a round, for each answer that it brought. A round has at least `rollout.steps` steps."""
    least_updates: Count = 200
    """The fewest gradient steps after a round that brought any answer."""


class SelectionSettings(Section):
    by: Annotated[Literal["auto", "distance", "success", "return", "last"], BY_TASK] = "auto"
    """What chooses the `best` checkpoint. `auto` is the distance to the demos, which needs neither reward nor success
    flag, the return for `rl`, and the last for `dagger`. With a task weight, it weighs distance and return by that.
    Default: `last` in cloning with a flow head, whose held-out error says little of how it plays."""
    checks: Annotated[Count, BY_TASK] = 8
    """Evaluations in a run, after the one at its start. Each tries the policy as the `best` checkpoint. Default: 8, or
    as few as 4 where long episodes would make them over a tenth of an on-policy run's steps."""
    episodes: Annotated[Count, BY_TASK] = 8
    """Greedy episodes in an evaluation. Training never learns from them. Default: about 4,000 steps' worth, from 8
    to 48 episodes; 8 with images."""
    action_error: Weight = 0.0
    """The weight, in the distance to the demos, of the policy's error on their actions. It tells a policy that has
    forgotten a cue from one that visits the same states and remembers."""
    averaged_updates: Annotated[Count, BY_TASK] = 8
    """The policy that is tried is a running average over about this many iterations; 1 tries the policy itself.
    Default: 8, or 16 off-policy."""
    stop_when_matched: Annotated[bool, BY_TASK] = False
    """End the run early once the policy has matched the demos, in fresh episodes too. Default: true for `gail`, unless
    `run.steps` is given."""


class PluginSettings(Section):
    """Whatever a registered part declares. The values are checked against that declaration."""

    model_config = ConfigDict(extra="allow")


class Settings(Section):
    run: RunSettings = Field(default_factory=RunSettings)
    env: EnvSettings = Field(default_factory=EnvSettings)
    robot: RobotSettings = Field(default_factory=RobotSettings)
    demos: DemoSettings = Field(default_factory=DemoSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    rollout: RolloutSettings = Field(default_factory=RolloutSettings)
    cloning: CloningSettings = Field(default_factory=CloningSettings)
    discriminator: DiscriminatorSettings = Field(default_factory=DiscriminatorSettings)
    critic: CriticSettings = Field(default_factory=CriticSettings)
    trpo: TRPOSettings = Field(default_factory=TRPOSettings)
    ppo: PPOSettings = Field(default_factory=PPOSettings)
    a2c: A2CSettings = Field(default_factory=A2CSettings)
    off_policy: OffPolicySettings = Field(default_factory=OffPolicySettings)
    dagger: DAggerSettings = Field(default_factory=DAggerSettings)
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    optimizer: PluginSettings = Field(default_factory=PluginSettings)
    core: PluginSettings = Field(default_factory=PluginSettings)
    head: PluginSettings = Field(default_factory=PluginSettings)
    trunk: PluginSettings = Field(default_factory=PluginSettings)
    image_encoder: PluginSettings = Field(default_factory=PluginSettings)

    @property
    def step_budget(self) -> int:
        """`run.steps`, in whole steps of all environments."""
        return self.rollout.envs * max(1, self.run.steps // self.rollout.envs)

    def is_given(self, name: str) -> bool:
        """Whether "section.key" was set, and is not merely at its default."""
        section, key = name.split(".")
        return key in getattr(self, section).model_fields_set

    def given(self, name: str, otherwise: Value) -> Value:
        """The value of "section.key" if it was set."""
        section, key = name.split(".")
        return getattr(getattr(self, section), key) if self.is_given(name) else otherwise
