from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gailkit import GailkitError
from gailkit.sweeps.plan import plan_runs, read_plan


def plan(tmp_path, text):
    (tmp_path / "sweep.toml").write_text(text)
    return read_plan(tmp_path / "sweep.toml")


def test_every_case_meets_every_point_and_seed(tmp_path):
    runs = plan(
        tmp_path,
        """
        seeds = [0, 7]
        trpo.damping = 0.5
        [grid]
        "trpo.max_kl" = [0.01]
        policy.core = ["mlp", "gru"]
        [[cases]]
        name = "plain"
        [[cases]]
        trpo.damping = 0.25
        """,
    )
    assert len(runs) == 8
    assert (runs[0].name, runs[-1].name) == (
        "plain_mlp_trpo.max_kl=0.01_seed0",
        "trpo.damping=0.25_gru_trpo.max_kl=0.01_seed7",
    )
    assert [run.changes["trpo.damping"] for run in runs] == [0.5] * 4 + [0.25] * 4


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_name_keeps_its_letters_however_they_were_typed(form):
    assert plan_runs({"cases": [{"name": normalize(form, "Noë-猫")}]})[0].name == "Noë-猫_seed0"


def test_demos_are_also_looked_for_beside_the_file(tmp_path):
    (tmp_path / "mine.h5").touch()
    assert plan(tmp_path, 'demos.files = "mine.h5"')[0].changes["demos.files"] == [str(tmp_path / "mine.h5")]


@pytest.mark.slow
@given(st.lists(st.text(max_size=200), min_size=1, max_size=4, unique_by=lambda text: normalize("NFC", text).lower()))
def test_any_values_give_distinct_plain_folder_names(values):
    names = [run.name for run in plan_runs({"grid": {"policy.keep_obs": values}})]
    assert len(set(names)) == len(values)
    assert all(len(name.encode()) < 200 and not set(name) & set('/\\:*?"<>| \0') for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [1]", "Did you mean 'seeds'"),
        ("seeds = 3", "seeds must be a list"),
        ("seeds = [1, 1]", "seed1 twice"),
        ("seeds = [-1]", "run.seed cannot be -1"),
        ("[grid]\nseeds = [1, 2]", "above the first"),
        ("[run]\nsteps = 5\nseeds = [1]", "above the first"),
        ("[grid]\npolicy.core = 'gru'", "must be a list"),
        ("[grid]\noptimizer = ['ppo']", "Did you mean 'run.optimizer'"),
        ("[grid]\ntrpo.max_kl = [0.1, -1]", "trpo.max_kl cannot be -1"),
        ("[cases]\nname = 'a'", r"\[\[cases\]\]"),
        ("grid.run.steps = [1]\n[[cases]]\nrun.steps = 2", "Set it in one place"),
        (f"seeds = {list(range(200))}\ngrid.run.steps = {list(range(1, 200))}", "over 10,000 runs"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_and_the_cure(tmp_path, text, message):
    with pytest.raises(GailkitError, match=f"sweep.toml: .*{message}"):
        plan(tmp_path, text)
