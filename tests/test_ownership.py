"""gailkit deletes or replaces only what it can prove it wrote, and never an input.

tests/data/outputs-0.1.0 holds what that release wrote, with the pictures cut out of the HTML report.
"""

import json
import os
import shutil
import stat
import threading
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gailkit
from gailkit import GailkitError, marks
from gailkit.cli.main import main
from gailkit.demos.episode import Demos
from gailkit.demos.recording import Recording
from gailkit.ownership import OutputFile, locked
from gailkit.runs.folder import RunFolder
from tests.demos.samples import arrays, episode, write_bare
from tests.toy_envs import CARTPOLE_DEMOS, Stop, tiny_run, weights, write_sweep

DATA = Path(__file__).parent / "data"
RELEASED = DATA / "outputs-0.1.0"
EVENTS = "events.out.tfevents.1.host.1.0"
pytestmark = pytest.mark.filterwarnings("ignore:The expert is poor")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    return Path(shutil.copytree(DATA / "run-v1", "run"))


@pytest.fixture
def pending(monkeypatch):
    """A file with one episode, and nine more that a killed recording left waiting."""
    with monkeypatch.context() as patch:
        patch.setattr("gailkit.demos.recording._LARGEST_COPYING_SHARE", 1e-9)
        growing = Recording(Path("pend.h5"))
        for seed in range(10):
            growing.add(episode(seed=seed), Demos([], "CartPole-v1"))
    assert len(list(Path("pend.h5.pending").iterdir())) == 9
    return growing.path


def put(name, content="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)
    return Path(name)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(words, message):
    """The command fails with the message, and no file has changed."""
    before = everything()
    result = CliRunner().invoke(main, words.split() if isinstance(words, str) else words)
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert everything() == before


def record(out, expert=lambda observation: 0, episodes=2, **options):
    return gailkit.collect_demos("CartPole-v1", expert, episodes=episodes, out=out, **options)


TRAIN = ["train", "--demos", str(CARTPOLE_DEMOS), "--workers", "0", "--steps", "64"]


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize("more", [[], ["config.toml", "checkpoints/best.pt"]])
def test_another_tools_folder_with_a_run_json_is_refused(force, more):
    put("theirs/run.json", '{"format_version": 1, "versions": {"torch": "2"}}')
    for name in ["metrics.jsonl", f"tensorboard/{EVENTS}", *more]:
        put(f"theirs/{name}")
    refused([*TRAIN, "--out", "theirs", *force], "is not a gailkit run")


def test_force_deletes_all_the_files_of_a_released_run_and_no_other(run):
    (run / "tensorboard").mkdir()
    for name in ("policy.onnx", "report.html", "report.md", "report.csv", "report.json", f"tensorboard/{EVENTS}"):
        shutil.copy(RELEASED / Path(name).name, run / name)
    shutil.copy(run / "checkpoints/best.pt", run / "checkpoints/best.previous.pt")
    put(run / "checkpoints/.best.pt.0123abcd.tmp")
    mine = [
        put(run / "checkpoints/mine.pt"),
        put(run / "checkpoints/.mine.pt.0123abcd.tmp"),
        put(run / "tensorboard/events.out.tfevents.2.host.2.0"),
        Path(shutil.copy(run / "checkpoints/best.pt", run / "checkpoints/favourite.pt")),
        Path(shutil.copy(RELEASED / "policy.onnx", run / "shipped.onnx")),
        Path(shutil.copy(CARTPOLE_DEMOS, run / "demos.h5")),
    ]
    before = {path: path.read_bytes() for path in mine}
    folder = RunFolder(run)
    with folder.held(), pytest.warns(gailkit.GailkitWarning, match="shipped.onnx is kept"):
        folder.clear()
    assert {path for path in run.rglob("*") if path.is_file()} == {*mine, run / "run.json"}
    with pytest.warns(gailkit.GailkitWarning, match="shipped.onnx is kept"):
        tiny_run(run, run / "demos.h5", force=True, settings={"run.tensorboard": True})
    assert {path: path.read_bytes() for path in mine} == before
    # Whatever training writes today must be known to be gailkit's, or the next --force would leave it behind.
    assert {path for path in run.rglob("*") if path.is_file()} == {*mine, *folder.output.own_files()}


def test_a_users_file_under_a_checkpoints_name_is_not_replaced(run):
    put(run / "checkpoints/best.pt")
    refused([*TRAIN, "--out", "run", "--force"], "best.pt exists and is not a checkpoint that gailkit wrote")


@posix_only
def test_a_run_whose_checkpoints_are_on_another_disk_is_replaced_there(run, monkeypatch):
    (run / "checkpoints").rename("disk")
    (run / "checkpoints").symlink_to("../disk")
    mine = put("disk/mine.pt")

    def stop(*arguments):
        raise Stop

    with monkeypatch.context() as patch:
        patch.setattr("gailkit.runs.folder.RunFolder.start", lambda *a, start=RunFolder.start: stop(start(*a)))
        with pytest.raises(Stop):
            tiny_run(run, seed=1, force=True)
    assert list(Path("disk").iterdir()) == [mine]
    gailkit.train(resume=run)
    assert weights(run) == weights(tiny_run("alone", seed=1))
    assert (run / "checkpoints").is_symlink()


@posix_only
def test_links_never_carry_a_deletion_into_another_run(run):
    shutil.copytree(run, "linked", copy_function=lambda source, link: Path(link).symlink_to(Path(source).absolute()))
    before = {path: content for path, content in everything().items() if path.is_relative_to(run)}
    tiny_run("linked", force=True)
    assert before.items() <= everything().items()
    shutil.rmtree("linked/checkpoints")
    Path("linked/checkpoints").symlink_to("../run/checkpoints")
    refused([*TRAIN, "--out", "linked", "--force"], "is part of the run")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("import-demos obs.csv --actions act.csv --out act.csv --force", "would destroy act.csv"),
        ("import-demos demos.h5 --out demos.h5 --force", "would destroy demos.h5"),
        ("import-demos many --out many/0.h5 --force", "would be taken for one of them"),
        ("import-demos many --out many/all.hdf5", "would be taken for one of them"),
        ("import-demos pend.h5 --out pend.h5.pending/episode_10.h5", "waiting episodes"),
        ("report run --out run/run.json --force", "would destroy run"),
        ("report run --out export-v0/data/metadata.json --force", "is part of the export"),
        ("collect-demos --expert mine.py:expert --out mine.py --force", "would destroy mine.py"),
        ("collect-demos --expert mine:expert --out mine.py --force", "would destroy mine.py"),
        ("collect-demos --expert model --out model.zip --force", "would destroy model.zip"),
        ("collect-demos --expert model --vec-normalize v.pkl --out v.pkl --force", "would destroy v.pkl"),
        ("collect-demos --expert run --out run/checkpoints/best.previous.pt", "is part of the run"),
        ("export-demos export-v0/data/main_data.hdf5 --out export-v0 --force", "would destroy"),
        ("export-demos demos.h5 --out run/tensorboard", "is part of the run"),
        ("train --config run/config.toml --demos old.h5 --out run --force", "would destroy run/config.toml"),
        ("train --init-from run --demos old.h5 --out run/../run --force", "would destroy"),
        ("train --init-from run --demos old.h5 --out run/checkpoints --force", "is part of the run"),
    ],
)
def test_an_output_is_never_an_input_or_inside_one_that_it_would_break(run, pending, words, message):
    for name in ("obs.csv", "act.csv", "mine.py", "model.zip", "v.pkl"):
        put(name)
    Path("many").mkdir()
    for name in ("demos.h5", "many/0.h5", "many/1.h5"):
        shutil.copy(pending, name)
    shutil.copy(DATA / "run-v1-demos.h5", "old.h5")
    shutil.copytree(RELEASED / "export-v0", "export-v0")
    refused(words, message)


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_link_hides_that_the_output_is_the_input(link):
    link(shutil.copy(CARTPOLE_DEMOS, "demos.h5"), "other.h5")
    refused("import-demos demos.h5 --out other.h5 --force", "would destroy demos.h5")


def test_an_output_may_lie_inside_an_input_that_it_does_not_harm(run):
    np.savetxt("episode.csv", np.eye(5, 3), delimiter=",", header="obs_0,obs_1,action", comments="")
    for _ in range(2):
        assert CliRunner().invoke(main, ["import-demos", ".", "--force"]).exit_code == 0
    assert marks.REPORT.wrote(gailkit.report(run, run / "report.json", episodes=1))


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("collect-demos", "mine.h5"),
        (f"import-demos {CARTPOLE_DEMOS.name}", "mine.h5"),
        ("export run", "mine.onnx"),
        *(("report run", f"mine.{suffix}") for suffix in ("html", "md", "csv", "json")),
    ],
)
def test_force_does_not_replace_a_file_that_gailkit_did_not_write(run, words, name):
    shutil.copy(CARTPOLE_DEMOS, ".")
    write_bare(name, arrays()) if name.endswith(".h5") else put(name, "My notes on the gailkit report")
    refused(f"{words} --out {name} --force", "replaces only what it wrote")


def test_save_demos_replaces_only_its_own_file_or_an_empty_one():
    with pytest.raises(GailkitError, match="replaces only what it wrote"):
        gailkit.save_demos(Demos([episode()]), put("thesis.h5"), force=True)
    for path in (put("empty.h5", ""), shutil.copy(DATA / "demos-v1.h5", ".")):
        gailkit.save_demos(Demos([episode(7)]), path, force=True)
        assert gailkit.load_demos(path).steps == 7


@pytest.mark.parametrize("suffix", ["html", "md", "csv", "json"])
def test_each_report_format_is_recognised_as_gailkits(run, suffix):
    assert marks.REPORT.wrote(RELEASED / f"report.{suffix}")
    assert marks.REPORT.wrote(gailkit.report(run, f"new.{suffix}", episodes=1))


def test_a_file_that_appears_during_the_work_is_not_replaced():
    output = OutputFile(Path("report.md"), marks.REPORT, force=True)
    output.check()
    put("report.md")
    with pytest.raises(GailkitError, match="replaces only what it wrote"):
        output.write("# gailkit report")


@posix_only
def test_a_device_or_a_read_only_file_is_refused(monkeypatch):
    os.mkfifo("pipe.h5")
    with pytest.raises(GailkitError, match="not a plain file"):
        record("pipe.h5", force=True)
    record("demos.h5")
    monkeypatch.setattr("os.access", lambda path, mode: Path(path).is_dir())  # root may write anything.
    with pytest.raises(GailkitError, match="read-only"):
        record("demos.h5", append=True)


def test_only_an_export_that_is_all_gailkits_is_replaced():
    shutil.copytree(RELEASED / "export-v0", "export-v0")
    notes = put("export-v0/data/notes.txt")
    for _ in range(2):
        gailkit.export_demos(CARTPOLE_DEMOS, "export-v0", force=True)
    assert notes.read_text() == "mine"
    path = Path("export-v0/data/metadata.json")
    ours, released = json.loads(path.read_text()), json.loads((RELEASED / path).read_text())
    minaris = released | {"minari_version": "0.5.4", "dataset_size": 0.1}
    for metadata in (minaris, ours | {"total_episodes": ours["total_episodes"] + 1}):
        path.write_text(json.dumps(metadata))
        refused(["export-demos", str(CARTPOLE_DEMOS), "--out", "export-v0", "--force"], "replaces only what it wrote")


@pytest.mark.filterwarnings("ignore:9 episodes of")
def test_waiting_episodes_are_exported_and_imported(pending):
    assert gailkit.import_demos(pending, "imported.h5").episodes == 10
    assert [each.seed for each in gailkit.load_demos("imported.h5").episodes] == list(range(10))
    gailkit.export_demos(pending, "export-v0")
    assert gailkit.import_demos("export-v0", "back.h5").episodes == 10


@pytest.mark.parametrize("how", ["append", "force"])
def test_a_pending_folder_loses_only_its_episodes(pending, how):
    mine = [put("pend.h5.pending/notes.txt"), put("pend.h5.pending/episode_11.h5")]
    record(pending, **{how: True})
    assert len(gailkit.load_demos(pending).episodes) == (12 if how == "append" else 2)
    assert sorted(Path("pend.h5.pending").iterdir()) == sorted(mine)


def test_waiting_episodes_whose_file_has_moved_go_only_by_force(pending):
    pending.rename("moved.h5")
    refused("collect-demos --out pend.h5 --append", "Move the folder to that file")
    gailkit.save_demos(Demos([episode()]), pending, force=True)
    assert not Path("pend.h5.pending").exists()


@pytest.mark.parametrize("exists", [True, False])
def test_a_recording_that_ends_while_another_loads_its_expert_is_kept(exists):
    if exists:
        record("demos.h5")

    class Slow:
        def __init__(self):
            record("demos.h5", append=True)

        def __call__(self, observation):
            return 1

    record("demos.h5", Slow, append=True)
    demos = gailkit.load_demos("demos.h5")
    assert len({each.seed for each in demos.episodes}) == len(demos.episodes) == 4 + 2 * exists
    assert len(demos.provenance["recordings"]) == 2 + exists


def test_appending_waits_for_the_recording_before_it(monkeypatch):
    is_recording, is_waited_for = threading.Event(), threading.Event()
    monkeypatch.setattr("gailkit.ownership.warn", lambda message: is_waited_for.set())

    def slow(observation):
        is_recording.set()
        return int(is_waited_for.wait(30))

    first = threading.Thread(target=record, args=("demos.h5", slow), kwargs={"append": True})
    first.start()
    assert is_recording.wait(30)
    record("demos.h5", append=True)
    first.join()
    demos = gailkit.load_demos("demos.h5")
    assert [each.actions[0] for each in demos.episodes] == [1, 1, 0, 0]
    assert len({each.seed for each in demos.episodes}) == 4


@posix_only
@pytest.mark.parametrize("how", ["append", "force"])
def test_writing_through_a_link_changes_the_real_file_and_keeps_its_mode(how, monkeypatch):
    monkeypatch.setattr("gailkit.demos.recording._LARGEST_COPYING_SHARE", 1e-9)
    record("disk/real.h5")
    Path("disk/real.h5").chmod(0o600)
    Path("link.h5").symlink_to("disk/real.h5")
    modes = set()

    class Watching:
        def __call__(self, observation):
            modes.update(stat.S_IMODE(path.stat().st_mode) for path in Path("disk").rglob("*.h5"))
            return 1

    record("link.h5", Watching, episodes=3, **{how: True})
    assert Path("link.h5").is_symlink()
    assert len(gailkit.load_demos("disk/real.h5").episodes) == (5 if how == "append" else 3)
    assert modes | {stat.S_IMODE(Path("disk/real.h5").stat().st_mode)} == {0o600}
    assert [path.name for path in Path("disk").iterdir()] == ["real.h5"]


def test_a_hard_linked_backup_keeps_its_content():
    record("demos.h5")
    os.link("demos.h5", "backup.h5")
    with pytest.warns(gailkit.GailkitWarning, match="hard links"):
        record("demos.h5", append=True)
    assert [len(gailkit.load_demos(name).episodes) for name in ("demos.h5", "backup.h5")] == [4, 2]


@pytest.mark.parametrize(("name", "message"), [("report.html", "is not a report"), (".lock", "is not a lock file")])
def test_a_sweep_keeps_other_programs_files(name, message):
    shutil.copytree(DATA / "run-v1", "out/earlier")
    put(f"out/{name}")
    refused(f"sweep {write_sweep('mine.toml', '')} --out out --force", message)


def test_a_sweep_replaces_neither_its_starting_run_nor_another_tools_folder():
    shutil.copytree(DATA / "run-v1", "out/seed0")
    refused(f"sweep {write_sweep('mine.toml', 'run.init_from = ' + repr('out/seed0'))} --out out --force", "destroy")
    put("out/seed0/run.json", "{}")
    refused(f"sweep {write_sweep('mine.toml', '')} --out out --force", "is not a gailkit run")


@posix_only
def test_letting_go_of_a_lock_leaves_that_of_the_next_holder(monkeypatch):
    """Some versions of filelock delete the file again, after another process may have made it anew."""
    path, unlink, deletions = Path("x.lock"), os.unlink, []
    monkeypatch.setattr("os.unlink", lambda name, **options: deletions.append(name) or unlink(name, **options))
    with locked(path, "busy"), pytest.raises(GailkitError, match="busy"), locked(path, "busy"):
        pass
    assert (len(deletions), path.exists()) == (1, False)
