import subprocess
import sys
from pathlib import Path


def test_the_gpu_benchmark_runs_in_its_small_form():
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.decode_step"], cwd=Path(__file__).parents[1], text=True
    )
    assert "Batch 256" in output
