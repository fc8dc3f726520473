"""The gate: decides from a reply's tokens alone, row by row, whether it is looping.

Every stage reads only stored values of earlier rows, so any split of a reply into calls gives the
same verdicts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from duc_guard.guard.context import CONTEXT
from duc_guard.guard.droughts import Droughts
from duc_guard.guard.history import CHUNK, REACH, Histories, History, Rows, age_of_latest
from duc_guard.guard.phrases import WORDS_ALLOWANCE, WORDS_KEY, Phrases
from duc_guard.guard.quotes import Quotes
from duc_guard.guard.vocabulary import Vocabulary

LONGEST_CALM = WORDS_ALLOWANCE - 1  # No allowance is smaller.
ECHO_WINDOW, ECHO_COUNT = 64, 48  # A mutating loop: nearly every token is one of a few words.

HOLD, HOLD_PER_STRAIN, MAX_HOLD = 32, 8, 96  # Tokens that the gate stays open after it last saw the loop.
MEMORY = 256  # Tokens for which a relapse reopens it, and over which strain is counted.
RELAPSE_IN_PROSE, RELAPSE = 7, 20  # The drought that reopens it.
STRAIN_PER_LEVEL = 6
MAX_LEVEL = 4.0
END_AT_BOUNDARY, END_ANYWHERE = 24, 56  # Strain at which the reply is ended.


class Verdict(NamedTuple):
    level: Tensor  # 0 while shut; from 1 upwards the longer the loop lasts.
    looping: Tensor
    on_a_copy: Tensor  # Nothing but separators has followed a loop of words.
    ending: Tensor
    reasoning: Tensor
    wordy: Tensor
    period: Tensor  # Distance to the last copy of the row's phrase, or 0.
    calm: Tensor  # How many more tokens the gate is certain to stay shut for, whatever they are.

    def first_open(self) -> int | None:
        opened = self.level.nonzero()
        return int(opened[0]) if len(opened) else None

    def ends_reply(self) -> bool:
        """Whether the backstop, after the last row, forces the end of the reply."""
        return bool(self.ending[-1] and not self.reasoning[-1])


class Gate:
    def __init__(self, vocabulary: Vocabulary, slots: int) -> None:
        self.vocabulary = vocabulary
        self.device = device = vocabulary.kinds.device
        self._ages = torch.arange(REACH, device=device)
        self._phrases = Phrases(vocabulary)
        self._histories = histories = Histories(slots, device)
        self._quotes = Quotes(vocabulary, slots)
        self._droughts = Droughts(histories, self._quotes)
        self.tokens = histories.add(vocabulary.blank, torch.int32)
        self._echoes, self._loops, self._hits = (histories.add(False, torch.bool) for _ in range(3))
        self._reasoning = History(slots, False, torch.bool, device)

    def admit(self, slot: int, prompt: Sequence[int]) -> None:
        """Start a new reply in `slot`."""
        self._histories.clear(slot)
        self._quotes.admit(slot, prompt)
        if markers := self.vocabulary.reasoning:
            # A chat template opens the block in the prompt's last few tokens.
            last = next((token for token in reversed(prompt[-WORDS_KEY:]) if token in markers), None)
            self._reasoning.clear(slot, last == markers[0])

    def step(self, rows: Rows, tokens: Tensor, reach: int = REACH) -> Verdict:
        """Judge new rows. `reach` may be cut to the longest reply's length plus one, to save work."""
        recent = self.tokens.push(rows, tokens.clamp(0, self.vocabulary.blank), CONTEXT + 2).long()
        phrase = self._phrases.read(recent)

        reasoning, current_part = self._follow_reasoning(rows, max(reach, MEMORY))
        drought = self._droughts.follow(rows, phrase, current_part[:, :reach])
        stuck, seen = drought.stuck, drought.period > 0
        echo = phrase.echo & ~drought.prompted
        echoes = self._echoes.push(rows, echo, ECHO_WINDOW).sum(1)
        mutating = echo & (echoes >= ECHO_COUNT)
        remembered = current_part[:, :MEMORY]
        # A sentence or a long line can turn anywhere, but a short item or a counter would be misspelt.
        can_turn = phrase.at_pause | ~(phrase.short_items | phrase.undecided)
        alert = (self._loops.push(rows, (stuck & can_turn) | mutating, MEMORY) & remembered).any(1)
        relapse = seen & (drought.length >= torch.where(phrase.prose, RELAPSE_IN_PROSE, RELAPSE))
        looping = alert & (stuck | mutating | relapse)
        hits = self._hits.push(rows, looping, MEMORY) & remembered

        strain, since_hit = hits.sum(1), age_of_latest(hits)
        is_open = since_hit < (HOLD + HOLD_PER_STRAIN * (strain - 1)).clamp(max=MAX_HOLD)
        calm = (LONGEST_CALM - drought.length).minimum(ECHO_COUNT - 1 - echoes).clamp(min=0)
        return Verdict(
            level=is_open * (1 + (strain - 1) / STRAIN_PER_LEVEL).clamp(1, MAX_LEVEL),
            looping=looping,
            on_a_copy=phrase.wordy & (since_hit <= phrase.trailing_separators),
            ending=is_open & (strain >= torch.where(phrase.at_boundary, END_AT_BOUNDARY, END_ANYWHERE)),
            reasoning=reasoning,
            wordy=phrase.wordy,
            period=drought.period,
            calm=calm * ~(alert | is_open),
        )

    def _follow_reasoning(self, rows: Rows, count: int) -> tuple[Tensor, Tensor]:
        """Whether each row is in a reasoning block, and which of the last `count` tokens follow its end."""
        if not (markers := self.vocabulary.reasoning):
            return torch.zeros_like(rows.slots, dtype=torch.bool), self._ages[None, :count] >= 0
        recent = self.tokens.recent(rows, count)
        opened, closed = (age_of_latest(recent == marker) for marker in markers)
        # A row a whole chunk back was stored by an earlier call.
        inherited = self._reasoning.recent(rows, CHUNK + 1)[:, CHUNK]
        reasoning = torch.where(opened == closed, inherited, opened < closed)
        self._reasoning.push(rows, reasoning, 1)
        return reasoning, self._ages[:count] < closed[:, None]

    def feed(self, slot: int, tokens: Sequence[int], start: int = 0) -> Verdict:
        """Judge one or more consecutive tokens of one reply, of which the first has index `start`."""
        verdicts = []
        for chunk in torch.tensor(tokens, device=self.device).split(CHUNK):
            indices = torch.arange(start, start + len(chunk), device=self.device)
            start += len(chunk)
            verdicts.append(
                self.step(Rows.at(torch.full_like(indices, slot), indices), chunk, reach_for(start))
            )
        return Verdict(*map(torch.cat, zip(*verdicts, strict=True)))


def reach_for(reply_length: int) -> int:
    return min(max(reply_length, 1) + 1, REACH)


def replay(vocabulary: Vocabulary, prompt: Sequence[int], reply: Sequence[int]) -> Verdict:
    """The verdict on each token of a reply that is not empty."""
    gate = Gate(vocabulary, slots=1)
    gate.admit(0, prompt)
    return gate.feed(0, reply)


def first_open(vocabulary: Vocabulary, prompt: Sequence[int], reply: Sequence[int]) -> int | None:
    """The index of the first token of the reply at which the gate is open."""
    return replay(vocabulary, prompt, reply).first_open() if reply else None
