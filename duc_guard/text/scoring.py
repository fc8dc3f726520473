"""Scores a reply piece by piece, so that memory does not grow with its length."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from duc_guard.text.intervals import share_of
from duc_guard.text.loops import Loop, find_loops, merge_loops, reaches_end
from duc_guard.text.periods import MAX_PERIOD
from duc_guard.text.repeats import repeat_score

MAX_LOOPS_LISTED = 1000
_OVERLAP = 4 * MAX_PERIOD  # Three copies of the longest period, with room for separators.


@dataclass
class Score:
    """`loops` lists the first loops found, and `loop_count` counts them all."""

    characters: int = 0
    repeat_score: float = 0.0
    ends_in_loop: bool = False
    loop_count: int = 0
    looped_characters: int = 0
    loops: list[Loop] = field(default_factory=list)

    def add_loops(self, loops: list[Loop]) -> None:
        for loop in loops:
            self.loop_count += 1
            self.looped_characters += loop.end - loop.start
            if self.loop_count <= MAX_LOOPS_LISTED:
                self.loops.append(loop)


def score_pieces(pieces: Iterable[str], n: int = 1, w: float = 1.0) -> Score:
    """The repeat score of several pieces is their mean, weighted by length."""
    score = Score()
    window, content_end = "", 0
    open_loops: list[Loop] = []  # Those that the next window may still extend.
    for piece in filter(None, pieces):
        window = window[-_OVERLAP:] + piece
        if content := len(piece.rstrip()):
            content_end = score.characters + content
        score.characters += len(piece)
        score.repeat_score += (repeat_score(piece, n, w) - score.repeat_score) * (
            len(piece) / score.characters
        )
        loops = find_loops(window)
        if base := score.characters - len(window):
            score.add_loops([loop for loop in open_loops if loop.end <= base])
            moved = (replace(loop, start=loop.start + base, end=loop.end + base) for loop in loops)
            loops = merge_loops([*(loop for loop in open_loops if loop.end > base), *moved])
        open_loops = loops
    score.add_loops(open_loops)
    score.ends_in_loop = reaches_end(open_loops, content_end)
    return score


@dataclass
class Summary:
    """Running totals over many replies."""

    replies: int = 0
    with_loop: int = 0
    ending_in_loop: int = 0
    characters: int = 0
    looped_characters: int = 0
    repeat_score_sum: float = 0.0

    def add(self, score: Score) -> None:
        self.replies += 1
        self.with_loop += bool(score.loops)
        self.ending_in_loop += score.ends_in_loop
        self.characters += score.characters
        self.looped_characters += score.looped_characters
        self.repeat_score_sum += score.repeat_score

    def figures(self) -> dict[str, Any]:
        return {
            "replies": self.replies,
            "hold_a_loop": share_of(self.with_loop, self.replies)._asdict(),
            "end_in_a_loop": share_of(self.ending_in_loop, self.replies)._asdict(),
            "characters": self.characters,
            "looped_characters": self.looped_characters,
            "mean_repeat_score": self.repeat_score_sum / self.replies,
        }
