import json
import subprocess
import sys

import pytest

from duc_guard.cli.main import main

LOG = "".join(json.dumps({"text": text}) + "\n" for text in ("All is well.", "Sky: " + "blue " * 9))


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text(LOG)
    return str(path)


def test_json_lines(log, capsys):
    assert main(["score", "--json", log]) == 0
    clean, looping, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert (clean["repeat_score"], clean["loops"], clean["ends_in_loop"]) == (0, [], False)
    assert (looping["line"], looping["repeat_score"], looping["ends_in_loop"]) == (2, 0.9, True)
    assert looping["loops"] == [{"start": 5, "end": 50, "period": 5, "copies": 9, "kind": "exact"}]
    assert (last["summary"]["replies"], last["summary"]["end_in_a_loop"]["value"]) == (2, 0.5)


def test_table_of_loops_only_still_sums_every_reply(log, capsys):
    assert main(["score", "--only-loops", log, log]) == 0
    table = capsys.readouterr().out
    assert table.count("5-50 exact x9") == 2 and f"{log}:1" not in table
    assert "End in a loop        50.0%" in table


def test_standard_input_needs_no_model():
    command = [sys.executable, "-X", "importtime", "-m", "duc_guard", "score", "--json", "-"]
    result = subprocess.run(command, input=LOG, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout.splitlines()[-1])["summary"]["replies"] == 2
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"torch", "vllm", "transformers"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--field", "nope"], "line 1: no field nope"),
        (["--weight", "nan"], "--weight"),
        (["absent"], "absent: No such"),
    ],
)
def test_bad_input_gets_one_message(log, capsys, arguments, message):
    assert main(["score", log, *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
