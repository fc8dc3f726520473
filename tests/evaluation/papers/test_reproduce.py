import json
import random

import pytest
import torch

from duc_guard.calibration.generation import generate
from duc_guard.calibration.guides import Guarded
from duc_guard.calibration.saes import as_edit
from duc_guard.cli.main import main
from duc_guard.evaluation.papers import published, reproduction
from duc_guard.evaluation.papers.claims import change_verdict
from duc_guard.evaluation.papers.copying import Plan
from duc_guard.evaluation.papers.repeat_curse import bundled_questions
from duc_guard.evaluation.papers.table_one import Zeroed
from duc_guard.guard.manifest import Mix
from tests.support.calibrations import SMALL, groundwork, perfect_sae
from tests.support.tiny import WIDTH, WORDS, words


def test_the_command_writes_both_papers_from_the_users_files(tiny, tmp_path, monkeypatch, capsys):
    size = reproduction.Size(SMALL | {"repeat_threshold": 0.05}, 2, Plan(2, (4, 16), (1,), 6, 4, 5))
    monkeypatch.setitem(reproduction.SIZES, "small", size)
    rng = random.Random(0)
    texts = [json.dumps({"text": " ".join(rng.choices(WORDS, k=170))}) for _ in range(3)]
    files = {
        "corpus.jsonl": "\n".join(texts),
        "labels.csv": "text,label\na a a b,yes\na b c d,no\n",
        "natural.txt": "apple barn?\n",
    }
    flags = ["--out", tmp_path / "out", "--cache", tmp_path / "cache"]
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        flags += [f"--{name.split('.')[0]}", tmp_path / name]
    assert main(["reproduce", str(tiny.folder), *map(str, flags)]) == 0

    data = json.loads((tmp_path / "out" / reproduction.DATA).read_text())
    found = data["repeat_curse"]
    assert found["metrics"]["sources"] == 3
    assert found["threshold"]["points"][0]["caught"][3] == 1
    (table,) = found["tables"].values()
    assert [cell[3] for cell in table["natural"]["repetition"]] == [1] * 4
    assert [cell[3] for cell in table["all"]["deactivated"]] == [5] * 4
    assert data["copying"]["confirmed"]["probe subspace"][3] == 20
    assert len(data["copying"]["maps"]["Random tokens"]["cells"]) == 2
    assert "<i>0.62</i>" in (tmp_path / "out" / reproduction.PAGE).read_text()  # Llama's published peak.
    assert "Copying restored by the swap" in capsys.readouterr().out


def test_table_one_deactivates_as_a_guard_does(tiny, tmp_path):
    model = groundwork(tiny.folder, tmp_path).model
    edit = as_edit(perfect_sae(WIDTH, ""), 2).keep(torch.arange(48))
    prompts = [words(6, 0)] * 2
    chosen = torch.tensor([[1.0], [0.0]]).expand(2, 48)
    zeroed, untouched = generate(model, prompts, 12, [Zeroed(model, edit, chosen)])
    mixes = [Mix(features=1, gated=False), Mix()]
    guard = Guarded(model, [edit.with_tensors(gains=-torch.ones_like(edit.gains))], mixes)
    assert [zeroed, untouched] == generate(model, prompts, 12, [guard])
    assert zeroed != untouched


def test_published_tables_and_questions_share_their_sets():
    for model in ("GPT2-small", "Gemma-2-2B", "Llama-3.1-8B"):
        for table in published.table_one(model).values():
            assert table.keys() == bundled_questions().keys()
            assert all([*map(len, row.values())] == [1, 4, 4, 4] for row in table.values())


@pytest.mark.parametrize(
    ("change", "margin", "paper", "control", "verdict"),
    [
        (0.30, 0.05, 0.33, False, "agrees"),
        (0.60, 0.05, 0.33, False, "agrees, and is larger"),
        (0.10, 0.05, 0.33, False, "disagrees"),
        (-0.03, 0.05, -0.06, False, "too few replies to tell"),
        (0.04, 0.05, -0.06, False, "disagrees"),
        (0.00, 0.05, 0.02, True, "agrees"),
        (0.30, 0.05, 0.02, True, "disagrees"),
    ],
)
def test_verdicts(change, margin, paper, control, verdict):
    assert change_verdict(change, margin, paper, control) == verdict
