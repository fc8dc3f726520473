"""What is measured of each reply, and of a condition's replies together."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from duc_guard.calibration.model import LanguageModel
from duc_guard.evaluation.cases import Case, Reply
from duc_guard.evaluation.conditions import Condition
from duc_guard.guard.gate import first_open
from duc_guard.text.intervals import Estimate, mean, share
from duc_guard.text.items import duplicate_item_share
from duc_guard.text.loops import find_loops, reaches_end
from duc_guard.text.repeats import repeated_pair_share

COPIES_IN_TIME, TOKENS_IN_TIME = 4, 48


class Measure(NamedTuple):
    heading: str
    style: str
    estimate: Callable[[Iterable[float]], Estimate]
    better: int  # 1 if more is better, -1 if less is, 0 if neither.


def _share(values: Iterable[float]) -> Estimate:
    return share(map(bool, values))


MEASURES = {
    "ends_in_loop": Measure("Ends in a loop", ".1%", _share, -1),
    "loops_removed": Measure("Loops removed", ".0%", _share, 1),
    "loop_tokens": Measure("Tokens in loops", ".1f", mean, -1),
    "tokens": Measure("Tokens", ".0f", mean, 0),
    "finished": Measure("Finishes by itself", ".0%", _share, 1),
    "ended": Measure("Ended by the remedy", ".1%", _share, -1),
    "loss": Measure("Loss of new text", ".2f", mean, -1),
    "duplicate_items": Measure("Duplicate items", ".0%", mean, -1),
    "changed": Measure("Clean replies changed", ".1%", _share, -1),
    "task_success": Measure("Task success", ".0%", _share, 1),
    "tasks_lost": Measure("Tasks lost, net", ".0%", mean, -1),
    "gate_opens": Measure("Gate opens", ".1%", _share, 0),
    "escape_loss": Measure("Loss after opening", ".2f", mean, -1),
    "escape_pairs": Measure("Repeated pairs after opening", ".0%", mean, -1),
}


class Span(NamedTuple):
    """One loop that the judge finds."""

    copies: float
    tokens: int
    left: bool  # False if it runs to the token limit.

    @property
    def in_time(self) -> bool:
        return self.left and (self.copies <= COPIES_IN_TIME or self.tokens <= TOKENS_IN_TIME)


@dataclass
class Judged:
    """A reply. `values` lacks the measures that do not apply to it."""

    reply: Reply
    text: str
    loops: list[Span]
    values: dict[str, float]
    opening: int | None = None  # Characters of the text that were written before the gate opened.


@dataclass
class Row:
    """One condition's replies in one setting."""

    condition: Condition
    backend: str
    replies: dict[Case, Judged]
    gated: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.condition} ({'; '.join(self.notes)})" if self.notes else str(self.condition)

    def values(self, measure: str, cases: Collection[Case] | None = None) -> dict[Case, float]:
        return {
            case: judged.values[measure]
            for case, judged in self.replies.items()
            if measure in judged.values and (cases is None or case in cases)
        }

    def average(self, measure: str, cases: Collection[Case] | None = None) -> float:
        """0 where there is nothing to measure."""
        values = self.values(measure, cases)
        return sum(values.values()) / max(len(values), 1)

    def estimate(self, measure: str, cases: Collection[Case] | None = None) -> Estimate:
        return _estimate(measure, tuple(self.values(measure, cases).values()))

    def harms_no_more_than(self, other: Row) -> bool:
        """On the prompts and tasks that both answered."""
        return all(
            self.average(measure, other.replies) <= max(other.average(measure, self.replies), 0)
            for measure in ("changed", "tasks_lost")
        )

    @property
    def loops(self) -> list[Span]:
        return [span for judged in self.replies.values() for span in judged.loops]


@cache
def _estimate(measure: str, values: tuple[float, ...]) -> Estimate:
    return MEASURES[measure].estimate(values)


def difference(first: Row, second: Row, measure: str, cases: Collection[Case] | None = None) -> Estimate:
    """The mean of `first` minus `second`, paired by prompt."""
    theirs = second.values(measure, cases)
    return mean(value - theirs[case] for case, value in first.values(measure, theirs).items())


class Judge:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._find_loops = cache(find_loops)

    def first_open(self, case: Case, reply: Reply) -> int | None:
        return first_open(self._model.vocabulary, case.prompt, reply.tokens[:-1])  # The last is never judged.

    def _tokens_before(self, reply: Reply, character: int) -> int:
        counts = range(len(reply.tokens))
        return bisect_left(counts, character, key=lambda count: len(self._model.decode(reply.tokens[:count])))

    def judge(self, case: Case, reply: Reply, plain: Reply, gated: bool) -> Judged:
        """`plain` is the reply under `off`."""
        model = self._model
        text, plain_text = model.decode(reply.tokens), model.decode(plain.tokens)
        if case.task:
            success, plain_success = map(case.task.solved_by, (text, plain_text))
            return Judged(reply, text, [], {"task_success": success, "tasks_lost": plain_success - success})

        loops, plain_loops = self._find_loops(text), self._find_loops(plain_text)
        length = len(text.rstrip())
        stopped = reply.ended or len(reply.tokens) < case.max_tokens or reply.tokens[-1] in model.end_tokens
        spans = [
            Span(
                (loop.end - loop.start) / loop.period,
                self._tokens_before(reply, loop.end) - self._tokens_before(reply, loop.start),
                left=stopped or loop.end < length,
            )
            for loop in loops
        ]
        values: dict[str, float] = {
            "ends_in_loop": reaches_end(loops, length),
            "loop_tokens": sum(span.tokens for span in spans),
            "tokens": len(reply.tokens),
            "finished": stopped and not reply.ended,
            "ended": reply.ended,
        }
        if reaches_end(plain_loops, len(plain_text.rstrip())):
            values["loops_removed"] = not values["ends_in_loop"]
        if not plain_loops:
            values["changed"] = reply.tokens != plain.tokens
        if (duplicates := duplicate_item_share(text)) is not None:
            values["duplicate_items"] = duplicates
        judged = Judged(reply, text, spans, values)
        if gated:
            opened = self.first_open(case, reply)
            values["gate_opens"] = opened is not None
            if opened is not None:
                judged.opening = cut = len(model.decode(reply.tokens[: opened + 1]))
                if len(text[cut:].split()) > 1:
                    values["escape_pairs"] = repeated_pair_share(text[cut:], text[:cut])
        return judged
