"""How often the gate opens on text that people wrote: source code, Markdown and JSON."""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from duc_guard.guard.gate import first_open
from duc_guard.guard.vocabulary import Vocabulary
from duc_guard.text.intervals import Estimate, share

PIECE = 512
PIECES_PER_FILE = 4  # So that one huge file cannot stand for its kind.
READ_LIMIT = 200_000
SUFFIXES = {"Python": ".py", "Markdown": ".md", "JSON": ".json"}


def pieces(root: Path, suffix: str, tokenizer: Any, seed: int = 0) -> Iterator[tuple[Path, list[int]]]:
    """Pieces of the files under `root`, in a seeded order."""
    rng = random.Random(seed)
    paths = sorted(path for path in root.rglob(f"*{suffix}") if path.is_file())
    rng.shuffle(paths)
    for path in paths:
        with path.open(encoding="utf-8", errors="replace") as file:
            tokens = tokenizer.encode(file.read(READ_LIMIT), add_special_tokens=False, verbose=False)
        starts = range(0, len(tokens) - PIECE + 1, PIECE)
        for start in rng.sample(starts, min(len(starts), PIECES_PER_FILE)):
            yield path, tokens[start : start + PIECE]


def openings(root: Path, tokenizer: Any, vocabulary: Vocabulary, count: int) -> dict[str, Estimate]:
    """By kind of file, the share of up to `count` pieces on which the gate opens."""
    return {
        kind: share(
            first_open(vocabulary, [], piece) is not None
            for _, piece in islice(pieces(root, suffix, tokenizer), count)
        )
        for kind, suffix in SUFFIXES.items()
    }
