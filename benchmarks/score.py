"""Speed and memory of `duc-guard score`, and the time that `duc-guard --help` takes.

    python benchmarks/score.py [--megabytes 20] [--log REPLIES.jsonl]

Times are CPU seconds of the whole command, the median of the runs with their range. The built-in text is
Python's own documentation; `--log` adds real replies, repeated up to the size.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count, cycle
from pathlib import Path
from pydoc_data.topics import topics

COMMAND = str(Path(sys.executable).with_name("duc-guard"))
PROSE = "\n".join(topics.values())


def replies() -> Iterator[str]:
    """Replies of 2,000 characters, of which every tenth ends in a loop."""
    for index, at in enumerate(cycle(range(0, len(PROSE) - 2000, 2000))):
        text = PROSE[at : at + 2000]
        if index % 10 == 0:
            text = text[:1000] + text[1000:1100] * 10
        yield json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]}) + "\n"


def write(path: Path, parts: Iterable[str], size: int) -> int:
    written = 0
    with path.open("wb") as file:
        for part in parts:
            written += file.write(part.encode())
            if written >= size:
                break
    return written


def measure(runs: int, *arguments: str) -> tuple[list[float], float]:
    """CPU seconds of each run, and peak memory in MB."""
    usages = []
    for _ in range(runs):
        process = subprocess.Popen(
            [COMMAND, *arguments], stdout=subprocess.DEVNULL, env={**os.environ, "OMP_NUM_THREADS": "1"}
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"duc-guard {' '.join(arguments)} failed")
        usages.append(usage)
    return [usage.ru_utime + usage.ru_stime for usage in usages], max(u.ru_maxrss for u in usages) / 1024


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=float, default=20)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    cases = {
        "log.jsonl": replies,
        "prose.txt": lambda: cycle(PROSE.splitlines(keepends=True)),
        "endless-loop.txt": lambda: cycle(["Wait, check x. So x=3. "]),
        "endless-list.txt": lambda: (f"{n % 999_999}. Sweet potato\n" for n in count(1)),
    }
    if args.log:
        cases["your-log.jsonl"] = lambda: cycle(
            args.log.read_text(encoding="utf-8").splitlines(keepends=True)
        )

    print(f"--help: {spread(measure(5, '--help')[0])} s")
    with tempfile.TemporaryDirectory() as folder:
        tiny = Path(folder, "tiny.txt")
        tiny.write_text("Hello.")
        start_up = statistics.median(measure(5, "score", str(tiny))[0])
        print(f"score start-up: {start_up:.2f} s, included in MB/s and taken out of the ratio")
        print(f"{'input':<18}{'MB/s':<22}{'time at 10x':<13}peak MB at 1x and 10x")
        for name, parts in cases.items():
            path = Path(folder, name)
            write(path, parts(), int(args.megabytes * 1e5))
            small, small_memory = measure(args.runs, "score", "--json", str(path))
            size = write(path, parts(), int(args.megabytes * 1e6))
            large, large_memory = measure(args.runs, "score", "--json", str(path))
            ratio = (statistics.median(large) - start_up) / (statistics.median(small) - start_up)
            speed = spread([size / 1e6 / seconds for seconds in large])
            print(f"{name:<18}{speed:<22}{ratio:<13.1f}{small_memory:.0f}, {large_memory:.0f}", flush=True)


if __name__ == "__main__":
    main()
