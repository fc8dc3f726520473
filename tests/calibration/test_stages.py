from pathlib import Path

import pytest
import torch

from duc_guard.calibration.stages import Stages
from tests.guard.test_edit import random_edit


def run(folder, first_input=1, fail=False):
    ran = []

    def second(_advance):
        if fail:
            raise KeyboardInterrupt
        ran.append("second")
        return {"edit": random_edit(0, top_k=2), "values": [torch.arange(3), None]}

    stages = Stages(folder, "model")
    stages.run("first", first_input, lambda _: ran.append("first"))
    return stages.run("second", [], second), ran


def test_an_interrupted_run_resumes_and_a_change_reruns_what_follows(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=True)
    assert run(tmp_path)[1] == ["second"]
    result, ran = run(tmp_path)
    assert ran == []
    assert result["edit"].top_k == 2
    torch.testing.assert_close(result["edit"].tensors(), random_edit(0).tensors())
    assert result["values"][0].tolist() == [0, 1, 2]
    assert run(tmp_path, first_input=2)[1] == ["first", "second"]


def test_a_full_disk_or_a_damaged_file_costs_only_its_stage(tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, data):
        write(path, data[:300])
        if len(data) > 300:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_up)
        run(tmp_path)
    assert run(tmp_path)[1] == ["second"]
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-5])
    assert run(tmp_path)[1] == ["second"]
