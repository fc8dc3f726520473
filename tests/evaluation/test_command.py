import json

import pytest

from duc_guard.cli.main import main
from duc_guard.evaluation.server import Unloaded
from tests.support.guards import random_guard

MODEL = "distilbert/distilgpt2"
MARKUP = "<script>alert(1)</script>"


def test_a_run_writes_every_output_and_a_new_guard_reruns_only_its_own_conditions(tmp_path, capsys):
    identity = Unloaded.describe(MODEL).identity
    prompts, out = tmp_path / "prompts.txt", tmp_path / "out"
    prompts.write_text(
        f"\ufeff{MARKUP} I am sorry. I am sorry.\r\n\r\nThe end. The end is near. The end is near.\r\n"
    )
    (files := tmp_path / "files").mkdir()
    (files / "looping.md").write_text("It is a good day to be here. " * 100)

    def run(seed):
        random_guard(identity, tmp_path / "guard", seed=seed)
        arguments = (
            f"eval {MODEL} --guard {tmp_path / 'guard'} --out {out} --prompts {prompts} --tokens 64 "
            "--tasks 0 --temperatures 0 --long-prompts 0 --sweep-prompts 1 --strengths lz=0.001,0.5 "
            f"--conditions on,backstop LZ repetition-detection --second-model {MODEL} "
            f"--real-files 2 --files-root {files}"
        )
        assert main(arguments.split()) == 0
        return capsys.readouterr()

    assert "Replies (transformers): 6 to do, 0 cached" in run(0).err
    results = json.loads((out / "results.json").read_text())
    rows = {(row["name"], row["strength"]): row for row in results["settings"][0]["rows"]}
    loop_tokens = {key: row["measures"]["loop_tokens"] for key, row in rows.items()}
    assert loop_tokens["on", 0]["value"] < loop_tokens["off", 0]["value"]
    assert "fewest loops" in rows["lz", 0.5]["notes"]
    assert (loop_tokens["lz", 0.001]["count"], loop_tokens["lz", 0.5]["count"]) == (1, 2)
    assert rows["repetition_detection", 2]["measures"]["ended"]["value"] == 1
    assert rows["on", 0]["measures"]["escape_loss"]["value"] > 0
    assert [target["met"] for target in results["real_files"]] == [None, False, None]
    page = (out / "report.html").read_text()
    assert MARKUP not in page and "&lt;script&gt;" in page and page.count("<mark>") > 1
    assert "| lz 0.5 (fewest loops" in (out / "results.md").read_text()

    assert "Replies (transformers): 2 to do, 4 cached" in run(1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a MODEL"),
        ("m --tokens 0", "at least 1"),
        ("m --prompts missing.txt:3", "missing.txt"),
        ("--server localhost", "must be a URL"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, capsys):
    assert main(["eval", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "option",
    [
        "--conditions magic",
        "--limit dry=0",
        "--limit dry",
        "--strengths on=1",
        "--strengths dry=nan",
        "--strengths repetition_penalty=0.9",
        "--strengths no_repeat_ngram=2.5",
        "--temperatures -1",
    ],
)
def test_bad_options_are_refused(option, capsys):
    with pytest.raises(SystemExit):
        main(["eval", "m", *option.split()])
    assert f"argument {option.split()[0]}" in capsys.readouterr().err
