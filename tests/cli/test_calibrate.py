import json

import pytest

from duc_guard.calibration import stages
from duc_guard.cli.main import main
from duc_guard.guard.folder import MANIFEST, load_guard
from tests.support.calibrations import SMALL, calibrate
from tests.support.servers import serving


@pytest.fixture(scope="module")
def calibrated(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    assert calibrate(tiny.folder, folder) == 0
    return folder


def test_the_guard_is_cut_down_and_measured(calibrated):
    guard = load_guard(calibrated / "guard")
    assert len(guard.edits[0].decoder) == len(guard.manifest.edits[0].feature_ids) == SMALL["kept_features"]
    assert guard.edits[0].gains.any()
    assert guard.manifest.measurements["held_out"]["modes"].keys() >= {"off", "on"}


def test_a_run_interrupted_at_every_stage_gives_the_same_guard(tiny, calibrated, tmp_path, monkeypatch):
    save = stages._save

    def save_then_interrupt(*args):
        save(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, "_save", save_then_interrupt)
    statuses = [calibrate(tiny.folder, tmp_path)]
    while statuses[-1] == 130:
        assert not (tmp_path / "guard").exists()
        statuses.append(calibrate(tiny.folder, tmp_path))
    assert statuses[-1] == 0
    assert len(statuses) > 10
    assert load_guard(tmp_path / "guard").digest == load_guard(calibrated / "guard").digest


def test_bad_input_gets_one_line(tiny, tmp_path, capsys):
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text('{"prompt": "fine"}\n{"prompt": \n')
    for model, flags, settings, cause in [
        (tiny.folder, ["--prompts", prompts], {}, "line 2"),
        (tmp_path / "no-model", [], {}, "cannot load the model"),
        (tiny.folder, [], {"rounds": 0}, "rounds"),
    ]:
        assert calibrate(model, tmp_path, *flags, **settings) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


def test_inspect_shows_the_guard_and_no_control_codes(calibrated, tmp_path, capsys):
    for path in (calibrated / "guard").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    manifest["model"]["name"] = manifest["edits"][0]["source"] = "\x1b[2J[red]"
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    assert main(["inspect", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert all(text in shown for text in ("[red]", "backstop 1", "Ends in a loop"))
    assert main(["inspect", str(tmp_path / "missing")]) == 2


@pytest.mark.slow
def test_a_third_model_calibrates_and_serves(tmp_path):
    model, guard = "distilbert/distilgpt2", tmp_path / "guard"
    assert main(["calibrate", model, "--out", str(guard), "--cache", str(tmp_path / "cache")]) == 0
    with serving(model, "--guard", guard, "--enforce-eager", log=tmp_path / "log") as server:
        for mode in ("off", "on", "deactivate"):
            server.client.completions.create(
                model=model,
                prompt=[
                    f"The {thing} is" for thing in ("river", "market", "engine", "school", "garden", "museum")
                ],
                max_tokens=160,
                temperature=0,
                extra_body={"vllm_xargs": {"duc_guard": mode}},
            )
        off, on = (server.metric("ducguard_looped_replies_total", mode=mode) for mode in ("off", "on"))
        assert off >= 3
        assert on <= off / 2
        assert server.metric("ducguard_edited_tokens_total", mode="deactivate") > 0
