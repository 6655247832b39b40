"""Against the real packages, which write only to the test's folder and send no usage reports."""

import json
import os
import subprocess
import sys
from unittest import mock

import pytest

import gailkit
from gailkit.config.schema import Settings
from gailkit.training import trackers
from tests.toy_envs import CARTPOLE_DEMOS, Stop, log_without_times, stop_after, tiny_run, weights


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("WANDB_", "MLFLOW_"))}
    ours = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    ours |= {f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")}
    with mock.patch.dict(os.environ, kept | ours | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/m.db"}, clear=True):
        yield


def stopped_and_resumed(tracker):
    with pytest.raises(Stop):
        tiny_run("walk", tracker=tracker, callback=stop_after(1))
    return [(line["env_steps"], line["kl"]) for line in log_without_times(gailkit.train(resume="walk"))[1:]]


@pytest.mark.slow
def test_mlflow_has_one_entry_for_a_resumed_run():
    log = stopped_and_resumed("mlflow")
    import mlflow

    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("gailkit").experiment_id])
    assert (run.info.run_name, run.info.status, run.data.params["policy.width"]) == ("walk", "FINISHED", "8")
    assert [(each.step, each.value) for each in client.get_metric_history(run.info.run_id, "kl")] == log


@pytest.mark.slow
def test_mlflow_writes_to_the_working_folder_once_a_bad_address_is_unset(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense:here")
    with pytest.raises(gailkit.GailkitError, match=r"MLFLOW_TRACKING_URI, or unset it to write mlflow\.db"):
        tiny_run("walk", tracker="mlflow")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    tiny_run("walk", tracker="mlflow")
    assert (tmp_path / "mlflow.db").exists()


def test_a_tracker_gets_the_names_of_input_files_without_their_folders(monkeypatch):
    monkeypatch.setitem(trackers.TRACKERS, "mlflow", made := mock.Mock())
    settings = Settings(
        run={"tracker": "mlflow", "init_from": "/home/me/runs/clone"},
        demos={"files": ["/home/me/clips/trot.txt"]},
        robot={"model": "/home/me/models/a1.xml"},
    )
    with trackers.tracking(settings, "id", "walk"):
        sent = made.call_args.args[2]
    assert (sent["run.init_from"], sent["demos.files"], sent["robot.model"]) == ("clone", ["trot.txt"], "a1.xml")


def wandb_records(path):
    """Its file has a header of 7 bytes, and blocks of 32 kB. Each piece of a record has a header of 7 bytes too."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, start, record = path.read_bytes(), 7, b""
    while start + 7 <= len(content):
        size, kind = int.from_bytes(content[start + 4 : start + 6], "little"), content[start + 6]
        record, start = record + content[start + 7 : start + 7 + size], start + 7 + size
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""
        start += -start % 32768 if -start % 32768 < 7 else 0


@pytest.mark.slow
def test_wandb_has_one_id_for_a_resumed_run_and_gets_nothing_of_the_machine(tmp_path, monkeypatch):
    import wandb

    monkeypatch.setattr("sys.argv", ["gailkit", "a-typed-word"])
    monkeypatch.setattr("socket.gethostname", lambda: "the-hosts-name")

    try:
        log = stopped_and_resumed("wandb")
    finally:
        wandb.teardown()
    records = [
        record for path in sorted(tmp_path.glob("wandb/offline-run-*/*.wandb")) for record in wandb_records(path)
    ]
    runs = {(each.run.run_id, each.run.display_name, each.run.project) for each in records if each.HasField("run")}
    assert runs == {(json.loads((tmp_path / "walk/run.json").read_text())["tracker_id"], "walk", "gailkit")}
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item} for each in records
    ]
    assert [(row["env_steps"], row["kl"]) for row in rows if "kl" in row] == log
    assert ("policy.width", "8") in [(item.key, item.value_json) for each in records for item in each.config.update]
    sent = "".join(map(str, records))
    for private in ("a-typed-word", "the-hosts-name", str(tmp_path), str(CARTPOLE_DEMOS.parent), sys.prefix):
        assert private not in sent
    assert not any(each.HasField("stats") or each.run.HasField("git") for each in records)
    assert [path.name for path in tmp_path.glob("wandb/offline-run-*/files/*")] == []
    assert {each.metric.name: each.metric.step_metric for each in records}["kl"] == "env_steps"


def test_a_callers_own_wandb_run_keeps_its_axes_and_stays_open(monkeypatch):
    theirs = mock.Mock()
    monkeypatch.setitem(sys.modules, "wandb", mock.Mock(run=theirs))
    log = log_without_times(tiny_run("run", tracker="wandb"))
    with_axis = {call.args[0] for call in theirs.define_metric.call_args_list if "seconds" not in call.args[0]}
    assert with_axis == {name for line in log for name in line} - {"env_steps"}
    theirs.finish.assert_not_called()


def test_importing_gailkit_switches_off_usage_reports_unless_the_user_has_chosen():
    names = ["ORT_DISABLE_TELEMETRY", "WANDB_ERROR_REPORTING", "MLFLOW_DISABLE_TELEMETRY"]
    script = f"import os, gailkit; print(*map(os.environ.get, {names}))"
    clean = {name: value for name, value in os.environ.items() if name not in names}
    for chosen, expected in (({}, "1 false true"), ({names[1]: "true"}, "1 true true")):
        printed = subprocess.check_output([sys.executable, "-c", script], env=clean | chosen, text=True)
        assert printed.strip() == expected


@pytest.mark.parametrize("tracker", ["wandb", "mlflow"])
def test_a_missing_extra_is_named(tracker, monkeypatch):
    monkeypatch.setitem(sys.modules, tracker, None)
    with pytest.raises(gailkit.GailkitError, match=rf'pip install "\.\[{tracker}\]"'):
        tiny_run("run", tracker=tracker)
    assert not os.path.exists("run/run.json")  # noqa: PTH110


def test_a_tracker_that_fails_later_changes_nothing(monkeypatch):
    broken = mock.Mock(**{"log.side_effect": OSError("the disk is full")})
    monkeypatch.setitem(trackers.TRACKERS, "mlflow", lambda *_: broken)
    with pytest.warns(gailkit.GailkitWarning, match="the disk is full"):
        run = tiny_run("run", tracker="mlflow")
    assert weights(run) == weights(tiny_run("plain"))
    assert (broken.log.call_count, broken.finish.call_args) == (1, mock.call(None))
